"""Tenants with nodes, ports and proxies of their own, so that many can wait for their locks at once."""

import contextlib
import json
import re
import ssl
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import BINDING, POLICY
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import (
    annotations_of,
    labels_of,
    name_of,
    secret_data,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import QUEUE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.fences.policy import POLICY_NAME
from lab.fabric import topology
from lab.faults import before_api_server, before_ufm
from tests.support.faults.runs import Running
from tests.support.running import eventually

MOST_LANES = 10
NODES_IN_A_LANE = 3
PORTS = MOST_LANES * NODES_IN_A_LANE
STEPS = ("onboard", "move", "offboard")
POOL = 0xFFF
OWNER = "gpufleet.io/tenant"
SYSTEM = "gpufleet-system"


def is_step(request):
    """A write, other than the renewal of a lock."""
    return request.is_write and not (request.method == "PATCH" and "/leases/" in request.path)


def at_once(work, items):
    """Every failure is reported, since each took long to find."""
    with ThreadPoolExecutor(MOST_LANES) as pool:
        futures = [pool.submit(work, item) for item in items]
    if errors := [future.exception() for future in futures if future.exception()]:
        raise BaseExceptionGroup("some lanes failed", errors)
    return [future.result() for future in futures]


class Site:
    """The lab, a fabric under UFM, and nodes that are there for these tests alone."""

    def __init__(self, lab, kube, modules, tenants, fabric, folder):
        self.lab, self.kube, self.modules, self.tenants = lab, kube, modules, tenants
        self.fabric, self.folder = fabric, folder
        names = [f"lane{lane:02}-{node}" for lane in range(MOST_LANES) for node in range(NODES_IN_A_LANE)]
        self.ports = {
            name: adapter.guid for name, adapter in zip(names, topology.adapters(PORTS)[-PORTS:], strict=True)
        }
        self.nodes = []
        self._trust = ssl.create_default_context(cafile=fabric.options["ufm_ca_cert"])

    def add_nodes(self, lanes):
        status = self.kube.get(kinds.NODE, "gpu-01")["status"]
        for name in list(self.ports)[len(self.nodes) : lanes * NODES_IN_A_LANE]:
            self.kube.create(kinds.NODE, kinds.NODE.new(name, status=status))
            self.nodes.append(name)
        eventually(lambda: not any("not-ready" in str(node["spec"]) for node in self.kube.find(kinds.NODE)))
        guids = {name: [f"{self.ports[name]:#018x}"] for name in self.nodes}
        self.modules.run("ib_membership", node_guids=guids, **self.fabric.options)

    @contextlib.contextmanager
    def lanes(self, count):
        self.add_nodes(count)
        with contextlib.ExitStack() as exits:
            lanes = [Lane(self, number, exits) for number in range(count)]
            at_once(Lane.reset, lanes)
            yield lanes

    def run(self, module, options, *, api=None, ufm=None, pkey_range=None, start=None):
        """Not yet started. Without proxies, it goes straight to the servers."""
        cluster = api.options if api else {"kubeconfig": str(self.lab.kubeconfig)}
        pkeys = {"pkey_range": pkey_range} if pkey_range else {}
        options = {**options, **cluster, "fabric": {"backend": "ufm", **pkeys}}
        return Running(self.folder, module, options, {**cluster, **(ufm or self.fabric).options, **pkeys}, start)

    def removal(self, name):
        return {**self.tenants.options(name, confirm_delete=name), "state": "absent"}

    def remove(self, names):
        results = at_once(lambda name: self.run("tenant", self.removal(name)).start().result(), names)
        assert [result["error"] for result in results if result["error"]] == []

    def clear(self):
        try:
            self.remove(self.tenants.names & self.claims().keys())
        finally:
            self.kube.delete(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("fabric", SYSTEM))
            for name in self.nodes:
                self.kube.delete(kinds.NODE, kinds.NODE.new(name))

    def claims(self):
        data = dig(self.kube.get(kinds.CONFIG_MAP, "ledger", SYSTEM), "data", {})
        return {key.removeprefix("tenant."): json.loads(value) for key, value in data.items() if "." in key}

    def partitions(self):
        """The PKeys that UFM gives each node."""
        options = self.fabric.options
        url = f"{options['ufm_url']}/ufmRestV3/resources/pkeys?guids_data=true"
        request = urllib.request.Request(url, headers={"Authorization": f"Basic {options['ufm_token']}"})
        with urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self._trust)
        ).open(request) as reply:
            members = {pkey: [each["guid"] for each in found["guids"]] for pkey, found in json.load(reply).items()}
        return {
            node: [int(pkey, 16) for pkey, guids in members.items() if f"{port:016x}" in guids]
            for node, port in self.ports.items()
        }

    def check_invariants(self, tenants, nodes):
        """Nothing has two owners, and no tenant has access without its fences."""
        claims, partitions = self.claims(), self.partitions()
        pkeys = [claim["pkey"] for claim in claims.values() if claim.get("pkey")]
        assert len(set(pkeys)) == len(pkeys), claims
        for name in nodes:
            node = self.kube.get(kinds.NODE, name)
            label = labels_of(node).get(OWNER)
            taints = {taint["key"]: taint.get("value") for taint in dig(node, "spec.taints", [])}
            holders = [tenant for tenant, claim in claims.items() if name in claim.get("nodes", [])]
            own = [claims[tenant]["pkey"] for tenant in holders]
            seen = f"{name}: label {label}, taints {taints}, held by {holders}, in {partitions[name]}"
            assert len(holders) <= 1, seen
            assert partitions[name] in ([], [POOL], own), seen
            if label:
                assert (holders, taints.get(OWNER), partitions[name]) == ([label], label, own), seen
            if OWNER not in taints:
                assert partitions[name] == [POOL], seen
        for name in tenants:
            namespace = f"tenant-{name}"
            workload = self.kube.get(kinds.STATEFUL_SET, name, namespace)
            if dig(workload, "spec.replicas") or self.kube.find(kinds.POD, namespace):
                self._check_fences(name, namespace, claims)

    def _check_fences(self, name, namespace, claims):
        assert name in claims, f"{name} runs without a claim"
        queue = self.kube.get(QUEUE, name)
        assert queue, f"{name} runs without a queue"
        assert self.kube.get(QUEUE, queue["spec"]["parentQueue"]), f"{name} runs without a department"
        assert all(self.kube.get(kind, POLICY_NAME) for kind in (POLICY, BINDING)), f"{name} runs without admission"
        assert labels_of(self.kube.get(kinds.NAMESPACE, namespace)).get(OWNER) == name, f"{name} evades admission"
        policies = {f"{name}-control-plane", f"{name}-workloads"}
        live = set(map(name_of, self.kube.find(kinds.NETWORK_POLICY, namespace)))
        assert policies <= live, f"{name} runs without network policies {policies - live}"


class Lane:
    """Tenant `new` is onboarded, is given a node of tenant `old`, and is offboarded."""

    def __init__(self, site, number, exits):
        self.site, self.name = site, f"lane{number:02}"
        self.new, self.old = f"{self.name}-new", f"{self.name}-old"
        self.nodes = [f"{self.name}-{node}" for node in range(NODES_IN_A_LANE)]
        self.pkeys = {self.new: 0x100 + 2 * number, self.old: 0x101 + 2 * number}
        self.api = exits.enter_context(before_api_server(site.lab, site.folder))
        self.ufm = exits.enter_context(before_ufm(site.fabric, site.folder))
        self.is_started = False

    def steer(self, before=lambda request: None, after=lambda request, status: None):
        for proxy in (self.api, self.ufm):
            proxy.before, proxy.after = before, after

    def run(self, step):
        """Not yet started."""
        tenants, (home, moved, other) = self.site.tenants, self.nodes
        after_move = {self.new: self._spec(self.new, home, moved), self.old: self._spec(self.old, other)}
        move = {"move_node_name": moved, "move_node_to": self.new}
        module, options = {
            "onboard": ("tenant", tenants.options(self.new, started=self.is_started, **self._spec(self.new, home))),
            "move": ("node_move", {"inventory": self._inventory(after_move, move)}),
            "offboard": ("tenant", self.site.removal(self.new)),
            "shrink": ("tenant", tenants.options(self.old, **after_move[self.old])),
            "reset": ("tenant", tenants.options(self.old, **self._spec(self.old, moved, other))),
        }[step]
        return self.site.run(module, options, api=self.api, ufm=self.ufm)

    def take(self, step):
        """Whether it changed anything."""
        result = self.run(step).start().result()
        assert not result["error"], f"{step}: {result['error']}"
        return result["changed"]

    def reset(self):
        self.steer()
        if self.new in self.site.claims():
            self.take("offboard")
        self.take("reset")

    def check_invariants(self):
        self.site.check_invariants([self.new, self.old], self.nodes)

    def state(self):
        """All that is this lane's, spelt alike for every lane."""
        kube = self.site.kube
        names = {POOL: "pool", **{pkey: name for name, pkey in self.pkeys.items()}}

        def own(kind, namespace=None):
            return {name_of(each): each for each in kube.find(kind, namespace) if self.name in name_of(each)}

        stored = kube.get(kinds.CONFIG_MAP, "fabric", SYSTEM)["data"]["pkeys"].split()
        partitions = self.site.partitions()
        state = {
            "claims": {name: claim for name, claim in self.site.claims().items() if self.name in name},
            "records": {
                name: json.loads(secret_data(each)["spec"]) for name, each in own(kinds.SECRET, SYSTEM).items()
            },
            "locks": sorted(own(kinds.LEASE, SYSTEM)),
            "nodes": {name: [labels_of(each), each["spec"]] for name, each in own(kinds.NODE).items()},
            "queues": {name: [labels_of(each), each["spec"]] for name, each in own(QUEUE).items()},
            "namespaces": {
                name: [labels_of(each), annotations_of(each)] for name, each in own(kinds.NAMESPACE).items()
            },
            "roles": [sorted(own(kind)) for kind in (kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING)],
            "releases": [self._release(name) for name in self.pkeys],
            "partitions": {node: [names[pkey] for pkey in partitions[node]] for node in self.nodes},
            "stored partitions": [name for name, pkey in self.pkeys.items() if hex(pkey) in stored],
            "files": sorted(path.name for path in self.site.tenants.folder.glob(f"*{self.name}*")),
        }
        text = re.sub(r'pkey": (\d+)', lambda found: f'pkey": "{names[int(found[1])]}"', json.dumps(state))
        return json.loads(text.replace(self.name, "lane"))

    def _release(self, name):
        release = find_release(self.site.kube, name, f"tenant-{name}")
        return release and {
            "status": release.status,
            "values": release.values,
            "drift": [str(change.subject) for change in release.drift(self.site.kube)],
        }

    def _inventory(self, specs, settings):
        """As the lookup declared_tenants gives it."""

        def entry(spec):
            return {"variables": self.site.tenants.options(self.new, **spec)["variables"], "error": ""}

        return {
            "tenants": {name: entry(spec) for name, spec in specs.items()},
            "others": entry({}),
            "settings": {"variables": settings, "error": ""},
        }

    def _spec(self, name, *nodes):
        return {"isolation": "dedicated", "nodes": nodes, "ib_pkey": self.pkeys[name], "department": self.name}
