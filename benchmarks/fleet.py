"""Fill a lab with a large fleet in seconds: python -m benchmarks.fleet --dir LAB --tenants 200

Two tenants are onboarded, a shared and a dedicated one, and the rest are copies of all that those left in etcd. No
control plane runs. The lab is frozen before the first copy, so that nothing reacts to them; take it down afterwards.
"""

import argparse
import json
from pathlib import Path

from lab import Lab
from lab.host import GPU, node_status

from .copies import Renaming, copy, renamed, stored
from .measuring import UNSTARTED, Bench

PODS_OF_A_TENANT = 5
_ONE_DEDICATED_IN = 10
_SHARED, _DEDICATED = "team0000", "solo0000"
_NODES = {_SHARED: "pool0000", _DEDICATED: "ownd0000"}
_ADDRESSES = {_SHARED: "10.200.100.100", _DEDICATED: "10.201.100.100"}
_LEDGER = ("configmap/ledger", "--namespace=gpufleet-system")
_VARIABLES = {**UNSTARTED, "tenant_gpus": 4, "tenant_network_policy_enforced": True, "tenant_cleaning_package": False}


class Fleet:
    """A lab's tenants and nodes, which can only grow. Every tenth tenant is dedicated, and has one node."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._tenants = dict.fromkeys(_NODES, 1)
        self._pool_nodes = 1
        for sample in _NODES:
            self._create(_node(sample))
        self._onboard_samples()
        for sample in _NODES:
            self._create(*(_pod(sample, number) for number in range(PODS_OF_A_TENANT)))
        bench.call("kubectl", "wait", "pods", "--all-namespaces", "--selector=sample", "--for=condition=Ready")
        self._objects = {
            sample: stored(bench, lambda key, value, name=sample: _is_of(name, key, value))  # type: ignore[misc]
            for sample in _NODES
        }
        self._node_objects = stored(bench, lambda key, _value: key.startswith("/registry/minions/"))

    @property
    def inventory(self) -> str:
        """Write the inventory of all tenants, and return the argument that names it."""
        hosts = {
            renamed(sample, names): json.loads(renamed(json.dumps(_own_variables(sample)), names))
            for sample, count in self._tenants.items()
            for names in (_renaming(sample, number) for number in range(count))
        }
        return self._bench.inventory(hosts, **_VARIABLES)

    def add_nodes(self, total: int) -> None:
        """Add nodes to the pool until the fleet has this many. The lab's own nine come on top."""
        wanted = max(self._pool_nodes, total - self._tenants[_DEDICATED])
        self._copy_node(_SHARED, range(self._pool_nodes, wanted))
        self._pool_nodes = wanted

    def grow(self, tenants: int, nodes: int = 0) -> None:
        """Freeze the lab, and add tenants until it has this many, each with its pods and a node for them."""
        self._bench.lab.freeze()
        dedicated = max(tenants // _ONE_DEDICATED_IN, 1)
        ledger = json.loads(self._bench.call("kubectl", "get", *_LEDGER, "--output=json"))["data"]
        claims = {}
        for sample, count in ((_DEDICATED, dedicated), (_SHARED, tenants - dedicated)):
            numbers = range(self._tenants[sample], count)
            self._tenants[sample] = max(self._tenants[sample], count)
            if sample == _DEDICATED:
                self._copy_node(sample, numbers)
            else:
                self.add_nodes(max(tenants, nodes))
            # Even and odd, so that no shared tenant has a dedicated one's addresses.
            renamings = {2 * number + (sample == _SHARED): _renaming(sample, number) for number in numbers}
            copy(self._bench, self._objects[sample], renamings)
            key = f"tenant.{sample}"
            claims |= {renamed(key, names): renamed(ledger[key], names) for names in renamings.values()}
        patch = self._bench.write("claims.json", {"data": claims})
        self._bench.call("kubectl", "patch", *_LEDGER, "--type=merge", f"--patch-file={patch}")
        # This brings what the tenants share up to date, such as their departments' quotas.
        self._onboard_samples()

    def _onboard_samples(self) -> None:
        self._bench.play("onboard-tenant.yml", self.inventory, f"--limit={_SHARED},{_DEDICATED}")

    def _copy_node(self, sample: str, numbers: range) -> None:
        key = f"/registry/minions/{_NODES[sample]}"
        copy(self._bench, {key: self._node_objects[key]}, {number: _renaming(sample, number) for number in numbers})

    def _create(self, *items: object) -> None:
        manifest = {"apiVersion": "v1", "kind": "List", "items": items}
        self._bench.call("kubectl", "create", "--filename=-", "--validate=false", stdin=json.dumps(manifest))


def _renaming(sample: str, number: int) -> Renaming:
    address = f"{_ADDRESSES[sample][:7]}{100 + number // 100}.{100 + number % 100}"
    return {**{name: f"{name[:4]}{number:04}" for name in (sample, _NODES[sample])}, _ADDRESSES[sample]: address}


def _own_variables(sample: str) -> dict[str, object]:
    return {"tenant_isolation": "dedicated", "tenant_nodes": [_NODES[sample]]} if sample == _DEDICATED else {}


def _is_of(sample: str, key: str, value: bytes) -> bool:
    is_volume = key.startswith("/registry/persistentvolumes/") and sample.encode() in value
    return is_volume or (sample in key and not key.startswith("/registry/events/"))


def _node(sample: str) -> dict[str, object]:
    """Return a GPU node with about as many labels and images as a real one, which is most of its size."""
    name = _NODES[sample]
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.FEATURE{number}": "true" for number in range(60)}
    labels |= {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "nvidia.com/gpu.present": "true"}
    capacity = {"cpu": "128", "memory": "1Ti", "ephemeral-storage": "4Ti", "pods": "250", GPU: "8"}
    images = [
        {"names": [f"registry.example.com/image-{number}@sha256:{64 * 'a'}"], "sizeBytes": 10**9}
        for number in range(30)
    ]
    status = {**node_status(capacity, _ADDRESSES[sample], 10250), "images": images}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status}


def _pod(sample: str, number: int) -> dict[str, object]:
    """Return a GPU pod as a tenant's syncer would write it."""
    labels = {
        "sample": "true",
        "kai.scheduler/queue": sample,
        "vcluster.loft.sh/managed-by": sample,
        "vcluster.loft.sh/namespace": "default",
    }
    container = {
        "name": "main",
        "image": "example.invalid/train:1",
        "env": [{"name": f"SETTING_{each}", "value": "a value"} for each in range(15)],
        "resources": {"limits": {GPU: "1"}},
    }
    spec = {
        "containers": [container],
        "schedulerName": "kai-scheduler",
        "automountServiceAccountToken": False,
        "nodeSelector": {"kubernetes.io/hostname": _NODES[sample]},
        "tolerations": [{"key": "gpufleet.io/tenant", "value": sample}],
    }
    metadata = {"name": f"train-{number}-x-default-x-{sample}", "namespace": f"tenant-{sample}", "labels": labels}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", required=True, help="a new lab, without tenants")
    parser.add_argument("--tenants", type=int, default=200)
    parser.add_argument("--nodes", type=int, default=0, help="as many as tenants by default")
    arguments = parser.parse_args()
    lab = Lab(Path(arguments.dir)).up()
    fleet = Fleet(Bench(lab, lab.dir))
    fleet.grow(arguments.tenants, arguments.nodes)
    print(f". {lab.dir}/env; ansible-playbook {fleet.inventory} onboard-tenant.yml")


if __name__ == "__main__":
    main()
