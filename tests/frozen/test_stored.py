"""What a release stored opens whole in every later one. A sample is never edited: a new format gets a new one."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.stored import Format
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.upgrade.mark import read_mark
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.node_cache import NodeCache
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import encoded
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.gateway.keys import read_keys
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.runai.plane import read_central
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack import state as stack
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state import ports as fabric
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.restore_mark import restore_mark
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.tenant_record import read_record
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.infiniband.configuration import Configuration
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.node_pools import read_node_pools
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.machine import files as machine
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.runai import record as runai
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.layers import SPEC

SAMPLES = Path(__file__).with_name("format-1")
"""Every store. The folder of a later format has only the stores that changed in it."""


class Stored:
    """Answers reads from a sample."""

    def __init__(self, version=1):
        objects = json.loads((SAMPLES.with_name(f"format-{version}") / "cluster.json").read_text())["items"]
        self.objects = {(each["kind"], each["metadata"]["name"]): each for each in objects}
        self.node_cache = NodeCache(Run(), "")

    def get(self, kind, name, namespace=None):
        found = self.objects.get((kind.name, name))
        return found if found and found["metadata"].get("namespace") == namespace else None

    def find(self, kind, namespace=None, *, labels=""):
        return []

    find_metadata = find
    live = property(lambda self: self)

    def once(self, derive, *arguments):
        return derive(self, *arguments)

    def edit(self, kind, name, **texts):
        stored = self.objects[kind, name]
        if kind == "Namespace":
            annotations = stored["metadata"]["annotations"]
            annotations["gpufleet.io/upgrade"] = json.dumps(json.loads(annotations["gpufleet.io/upgrade"]) | texts)
        else:
            stored["data"].update(encoded(texts) if kind == "Secret" else texts)
        return self


def holds(read, stored):
    """A later release may know more fields."""
    return {key: read[key] for key in stored} == stored


def test_the_ledger():
    claims = {name: asdict(claim) for name, claim in Ledger(Stored(), Run()).claims().items()}
    assert sorted(claims) == ["acme", "bank", "nlp"]
    assert holds(claims["nlp"], {"isolation": "shared", "department": "research", "gpus": 0.5, "paused": "survey"})
    assert holds(claims["bank"], {"isolation": "private", "nodes": ["m1"], "runai": "central", "closing": True})
    acme = {
        "isolation": "dedicated",
        "gpus": 16,
        "nodes": ["gpu-06", "gpu-07", "gpu-08"],
        "pkey": 0x1001,
        "arriving": ["gpu-08"],
        "leaving": ["gpu-06"],
        "cleaning": {"gpu-06": "5e1f0a9c"},
        "cleaned": ["gpu-06"],
        "former_departments": ["trial"],
    }
    assert holds(claims["acme"], acme)


def test_the_ledgers_domains():
    claim = Ledger(Stored(2), Run()).claims()["nlp"]
    assert (claim.domains, claim.hosts) == (["nlp.example.com"], ["nlp.k8s.example.com"])


def test_node_pools():
    stored = Stored(2)
    claim = Ledger(stored, Run()).claims()["vision"]
    assert (claim.gpus, claim.pools, claim.former_pools) == (20, {"l40s": 4, "h100": 16}, ["a100"])
    stored.find = lambda kind: [stored.get(kind, "h100")]
    pool = read_node_pools(stored)["h100"]
    assert (pool.node_selector, pool.nodes) == ({"nvidia.com/gpu.product": ["NVIDIA-H100-80GB-HBM3"]}, ["gpu-09"])


def test_a_restores_mark():
    mark = restore_mark(Ledger(Stored(2), Run()).claims()["vision"])
    assert (mark.source, mark.was, mark.stage, mark.revision) == ("s3://backups/a", "running", "loading", "3")


def test_the_ledgers_holds():
    assert Ledger(Stored(), Run()).holds() == {}
    held = {node: asdict(hold) for node, hold in Ledger(Stored(2), Run()).holds().items()}
    assert holds(held["gpu-06"], {"reason": "awaiting-cleaning", "cleaning": "5e1f0a9c", "is_ending": True})
    assert holds(held["m1"], {"tenant": "bank", "needs_naming": True})
    quarantine = {"needs_cleaning": True, "is_draining": True, "note": "Xid 79", "machine": "4c4c4544-0042"}
    assert holds(held["gpu-05"], {"reason": "quarantined", **quarantine})
    assert holds(held["gpu-04"], {"needs_acceptance": True, "attempt": "5f3a9c01", "is_testing_fabric": True})


def test_the_ledgers_acceptance():
    assert not Ledger(Stored(), Run()).requires_acceptance()
    assert Ledger(Stored(2), Run()).requires_acceptance()


def test_the_ledgers_gpus():
    assert Ledger(Stored(), Run()).gpus_had() == {}
    assert Ledger(Stored(2), Run()).gpus_had() == {"gpu-05": (56, "NVIDIA-H100-80GB-HBM3", "all-1g.10gb")}


@pytest.mark.parametrize(("version", "progress"), [(1, (None, False)), (2, (True, True))])
def test_a_tenants_record(version, progress):
    record = read_record(Stored(version), "acme")
    assert (record.origin, record.has_cluster, record.is_revoking) == ("survey", *progress)
    assert record.given.keys() <= SPEC.keys()
    assert holds(
        record.given, {"gpus": 16, "ib_pkey": 0x1001, "nodes": ["gpu-07", "gpu-08"], "admin_groups": ["R&D é"]}
    )
    assert holds(record.given["stacks"][0], {"name": "tools", "parameters": {"greeting": "hi"}})


def test_a_record_of_nodes_by_number():
    spec = read_record(Stored(2), "counted").spec
    assert (spec.node_count, spec.nodes) == (2, ["gpu-11", "gpu-12"])
    assert spec.node_selector == {"nvidia.com/gpu.product": "NVIDIA-L40S"}


@pytest.mark.parametrize(("version", "kept"), [(1, {}), (2, {"Namespace/data": "7c1d"})])
def test_a_stacks_state(version, kept):
    state = stack.Store(Stored(version), "tools").load()
    assert state.kept == kept
    assert (state.phase, state.secrets, list(state.orphans)) == ("Degraded", ["sample-password"], ["old"])
    assert holds(vars(state.tasks["db"]), {"application_name": "tools-db", "namespace": "data", "phase": "Healthy"})
    assert holds(vars(state.tasks["web"]), {"depends_on": ["db"], "reason": "Timeout", "message": "0 of 1 ready"})
    assert state.orphans["old"].leaving == [["v1", "ConfigMap", "data", "old", "9b2e"]]
    assert (state.outputs["db"]["host"], state.accepted, state.rendered) == ("db.data", {"db": "d1"}, {"k1": "text"})
    assert state.published == {"host": {"task": "db", "output": "host", "sensitive": False}}


def test_the_fabrics_ports():
    facts = fabric.Store(Stored(), Run()).facts
    assert (facts.node_guids, facts.pkeys) == ({"gpu-07": [0x2C903000E0B72, 0x2C903000E0B73]}, {0xFFF, 0x1001})


def test_an_upgrade_that_was_begun():
    mark = read_mark(Stored(), "tenant-acme")
    assert (tuple(mark.before), mark.snapshot, mark.addons) == (("0.35.0", "v1.34.0"), "s3://backups/acme", ["coredns"])


def test_a_runai_registration():
    record = runai.Record(Stored(), Run(), "runai-cluster-bank")
    assert (record.name, record.url, record.uuid) == ("bank", "https://runai.example.com", "3f0c")
    assert (record.client_secret, record.made) == ("sample-secret", {"department/research": "7"})


def test_the_central_runai_control_plane():
    stored = {"domain": "runai.example.com", "version": "2.26.1", "username": "admin", "password": "sample-password"}
    assert holds(asdict(read_central(Stored())), stored)


def test_the_gateways_keys():
    stored = {"cookie_secret": "sample-cookie", "cookie_secret_serial": "2", "next_ca_key": "key 2", "regions": "eu us"}
    assert holds(asdict(read_keys(Stored())), stored)


def test_a_machines_record(monkeypatch):
    monkeypatch.setattr(machine, "RECORD", SAMPLES / "machine.json")
    assert holds(machine.read_record(), {"role": "worker", "cluster": "bank", "leaving_as": "m1"})
    monkeypatch.setattr(machine, "RECORD", SAMPLES / "control-plane.json")
    fixed = {"backing_store": "etcd.embedded", "pod_cidr": "10.244.0.0/16", "service_cidr": "10.96.0.0/12"}
    assert holds(machine.read_record(), {"role": "control-plane", "fixed": fixed, "version": "0.36.1"})


@pytest.fixture
def manager_folder(tmp_path):
    (tmp_path / ".gpufleet").mkdir()
    (tmp_path / ".gpufleet/state.json").write_text((SAMPLES / "subnet-manager.json").read_text())
    return tmp_path


def test_a_subnet_managers_record(manager_folder):
    record = Configuration({"backend": "opensm", "config_dir": str(manager_folder), "pid_file": None}).record
    assert (record.profile, record.earlier_profile, record.keys) == ("bare_metal_cloud", "general", {"m_key": 0x1234})


READERS = {
    ("ConfigMap", "ledger"): lambda kube: Ledger(kube, Run()).claims(),
    ("Secret", "tenant-acme"): lambda kube: read_record(kube, "acme"),
    ("ConfigMap", "stack-tools"): lambda kube: stack.Store(kube, "tools").load(),
    ("ConfigMap", "fabric"): lambda kube: fabric.Store(kube, Run()).facts,
    ("Namespace", "tenant-acme"): lambda kube: read_mark(kube, "tenant-acme"),
    ("Secret", "runai-cluster-bank"): lambda kube: runai.Record(kube, Run(), "runai-cluster-bank").uuid,
    ("Secret", "runai-central"): read_central,
    ("Secret", "identity-gateway"): read_keys,
}
VERDICTS = [("99", "was written by a newer release"), ("one", "is damaged")]


@pytest.mark.parametrize(("version", "verdict"), VERDICTS)
@pytest.mark.parametrize(("kind", "name"), READERS)
def test_a_newer_format_is_told_from_damage_and_names_its_object(kind, name, version, verdict):
    with pytest.raises(Failure, match=f"{name} {verdict}"):
        READERS[kind, name](Stored().edit(kind, name, format=version))


@pytest.mark.parametrize(("version", "verdict"), VERDICTS)
def test_so_it_is_with_files_on_servers(monkeypatch, manager_folder, version, verdict):
    path = manager_folder / ".gpufleet/state.json"
    path.write_text(json.dumps({"format": version}))
    monkeypatch.setattr(machine, "RECORD", path)
    with pytest.raises(Failure, match=f"state.json {verdict}"):
        machine.read_record()
    with pytest.raises(Failure, match=f"state.json {verdict}"):
        Configuration({"backend": "opensm", "config_dir": str(manager_folder), "pid_file": None})


@pytest.mark.parametrize(("kind", "name"), READERS)
def test_a_field_from_a_later_release_is_not_called_damage(kind, name):
    later = {"tenant.nlp": '{"isolation": "shared", "later": 1}'} if name == "ledger" else {"later": "1"}
    with pytest.raises(Failure, match=r"newer release \(this one does not know the field later"):
        READERS[kind, name](Stored().edit(kind, name, **later))


@pytest.mark.parametrize(("kind", "name"), READERS)
def test_every_store_passes_its_sample_through_the_next_migration(monkeypatch, kind, name):
    expected, migrated, original = READERS[kind, name](Stored()), [], Format.migrated

    def with_one_more(self, where, stored):
        later = Format(*self.migrations, lambda data: migrated.append(where) or data)
        return original(later, where, stored)

    monkeypatch.setattr(Format, "migrated", with_one_more)
    assert READERS[kind, name](Stored()) == expected
    assert [where for where in migrated if name in where]


def test_migrations_run_in_order_from_the_stored_format_on():
    steps = Format(*(lambda data, step=step: {"steps": data["steps"] + step} for step in "ab"))
    read = [steps.migrated("it", {"format": version, "steps": ""})["steps"] for version in "123"]
    assert (read, steps.stamped({})) == (["ab", "b", ""], {"format": "3"})
