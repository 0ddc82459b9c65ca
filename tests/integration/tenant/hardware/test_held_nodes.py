"""A node that a customer gives up stays closed, judged by the real API server, scheduler and node controller."""

import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import name_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.node_policy import ensure_node_policy
from tests.support.cluster import edit, existing, kubectl, pod, ready_for_pods, running, subjects
from tests.support.declared import declared
from tests.support.nodes import away, register_again, taints
from tests.support.running import eventually
from tests.support.tenants import TenantPlaybooks

pytestmark = pytest.mark.slow

HELD, OWNER, NOT_READY = "gpufleet.io/held", "gpufleet.io/tenant", "node.kubernetes.io/not-ready"
STATE, HOME, NODE = "gpufleet-system", "gpu-07", "gpu-08"
UNSET = {"cleaning_package": None}
ANYWHERE = [{"key": NOT_READY, "operator": "Exists"}]


@pytest.fixture(scope="module")
def site(kube, module_tenants):
    module_tenants.onboard("sharer", department="research")
    ready_for_pods(kube, "tenant-sharer")
    # It waits for ever, so that its binding can be tried out.
    kube.create(kinds.POD, pod("waiting", "tenant-sharer", schedulerName="nobody"))
    return module_tenants


@pytest.fixture
def owned(site):
    """The untrusted tenant acme has both nodes."""
    site.onboard("acme", nodes=[HOME, NODE])
    return site


@pytest.fixture
def held(owned):
    """It has given one of them up."""
    owned.onboard("acme", nodes=[HOME], **UNSET)
    return owned


def may_bind(kube, node, path="pods/waiting/binding"):
    body = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "waiting"}, "target": {"name": node}}
    try:
        kube.request("POST", f"/api/v1/namespaces/tenant-sharer/{path}", body, query={"dryRun": "All"})
    except ApiError as error:
        if "that node is not open to this cluster" not in str(error):
            raise
        return False
    return True


def audited(modules, site, folder):
    modules.run("tenant_audit", inventory=declared(site, {}, {"audit_output_dir": folder}), limit=[])
    return json.loads((folder / "audit.json").read_text())


def results(report, check):
    return [(each["status"], each["evidence"]) for each in report["results"] if each["check"] == check]


def test_a_node_that_an_untrusted_tenant_gives_up_is_held_until_it_is_named(audit, kube, owned, playbooks):
    with audit.no_writes():
        planned = owned.onboard("acme", check_mode=True, nodes=[HOME], **UNSET)
    result = owned.onboard("acme", nodes=[HOME], **UNSET)
    assert f"the hold of node {NODE}" in set(subjects(planned)) & set(subjects(result))
    assert result["tenant"]["held"] == planned["tenant"]["held"] == [NODE]
    assert taints(kube, NODE) == {HELD: "awaiting-cleaning"}
    assert "acme" not in json.dumps(kube.get(kinds.NODE, NODE))
    with audit.no_writes():
        assert not owned.onboard("acme", nodes=[HOME], **UNSET)["changed"]
        assert f"run release-node.yml -e release_node_name={NODE}" in owned.refusal("next", nodes=[NODE], **UNSET)
        assert "only 48 of the 48 shared GPUs" in owned.refusal("next", gpus=49)
        assert f"Node {NODE} would be released as it is." in owned.release(NODE, check_mode=True, **UNSET)["summary"]

    plays = TenantPlaybooks(playbooks, owned)
    inventory = plays.inventory({}, tenant_cleaning_package=None)
    finished = playbooks.finish(plays.start("release-node.yml", inventory, release_node_name=NODE)).succeeded()
    assert f"Node {NODE} is released as it is." in finished.text
    assert (taints(kube, NODE), owned.holds()) == ({}, {})
    assert [name_of(node) for node in kube.find(kinds.NODE, labels="gpufleet.io/shared")][-2:] == ["gpu-06", NODE]
    eventually(lambda: may_bind(kube, NODE))
    with audit.no_writes():
        assert f"Node {NODE} is not held." in owned.release(NODE)["summary"]


@pytest.mark.parametrize("variables", [{"trusted": True, **UNSET}, {"cleaning_package": "false"}], ids=str)
def test_a_trusted_tenant_or_an_explicit_false_holds_nothing(kube, owned, variables):
    assert owned.onboard("acme", nodes=[HOME], **variables)["tenant"]["held"] == []
    assert taints(kube, NODE) == {}


def test_a_later_false_ends_the_hold(kube, held):
    assert held.onboard("acme", nodes=[HOME], cleaning_package=False)["tenant"]["held"] == []
    assert (taints(kube, NODE), held.holds()) == ({}, {})


def test_a_release_names_a_held_node(audit, modules, held):
    with audit.no_writes():
        for nodes, message in (
            ([], "-e release_node_name=NODE"),
            (["gpu-8"], f"Did you mean {NODE}"),
            ([NODE, HOME], f"{HOME} is not held, but belongs to tenant acme"),
        ):
            assert message in modules.refusal("node_release", **held.release_options(*nodes))


def test_a_move_from_an_untrusted_tenant_needs_a_cleaning_or_ends_in_a_hold(audit, kube, modules, owned):
    def move(to, **hosts):
        settings = {"move_node_name": NODE, "move_node_to": to}
        return {"inventory": declared(owned, {"acme": {"nodes": [HOME]}, **hosts}, settings, **UNSET)}

    owned.onboard("rival", nodes=["gpu-06"])
    with audit.no_writes():
        refusal = modules.refusal("node_move", **move("rival", rival={"nodes": ["gpu-06", NODE]}))
    assert f"{NODE} must be cleaned before rival gets it" in refusal
    assert f"Node {NODE} is held" in modules.run("node_move", **move("pool"))["summary"][0]
    assert taints(kube, NODE) == {HELD: "awaiting-cleaning"}

    # Offboarding finishes and lists what it holds, also a node that is not in the cluster just then.
    with away(kube, "gpu-06"):
        result = owned.offboard("rival", **UNSET)
        eventually(lambda: not may_bind(kube, "gpu-06"))
    assert (result["tenant"]["held"], owned.info("rival")) == (["gpu-06"], None)
    assert result["summary"][-1].endswith("Run release-node.yml -e release_node_name=gpu-06")
    assert not owned.offboard("rival", **UNSET)["changed"]
    owned.release("gpu-06")
    assert taints(kube, "gpu-06") == {}


def test_nodes_that_register_again_take_no_tenants_pod_with_no_run_in_between(kube, modules, held, tmp_path):
    eventually(lambda: not may_bind(kube, NODE))
    for node in (HOME, NODE):
        register_again(kube, node)
        assert not may_bind(kube, node)
        assert not may_bind(kube, node, "bindings")
        # This taint keeps schedulers from choosing the node at all.
        refused = kubectl("taint", "node", node, f"{NOT_READY}:NoSchedule-", check=False)
        assert "lacks its taint" in refused.stderr
    assert may_bind(kube, "gpu-01")
    sharers = {"namespace": "tenant-sharer", "tolerations": ANYWHERE}
    with existing(kube, kinds.POD, pod("eager", nodeSelector={"kubernetes.io/hostname": NODE}, **sharers)):
        eventually(lambda: "not open to this cluster" in str(kube.get(kinds.POD, "eager", "tenant-sharer")["status"]))
        report = audited(modules, held, tmp_path)
        assert dig(kube.get(kinds.POD, "eager", "tenant-sharer"), "spec.nodeName") is None
    [(status, evidence)] = results(report, "node-policy")
    assert (status, NODE in evidence) == ("fail", True)

    held.onboard("acme", nodes=[HOME], **UNSET)
    eventually(lambda: [taints(kube, HOME), taints(kube, NODE)] == [{OWNER: "acme"}, {HELD: "awaiting-cleaning"}])
    ready_for_pods(kube, "tenant-acme")
    own = pod("own", "tenant-acme", nodeSelector={OWNER: "acme"}, tolerations=[{"key": OWNER, "value": "acme"}])
    with existing(kube, kinds.POD, own):
        assert running(kube, "own", "tenant-acme")["spec"]["nodeName"] == HOME


@pytest.mark.parametrize("loss", ["the ledger, while the node is away", "the entry and the policy", "the entry's text"])
def test_a_lost_ledger_releases_nothing(kube, held, loss):
    if loss.startswith("the ledger"):
        with away(kube, NODE):
            kubectl("delete", "configmap", "ledger", "-n", STATE)
            held.onboard("sharer", department="research")
    else:
        edit(kube, kinds.CONFIG_MAP, "ledger", {"data": {f"hold.{NODE}": "[" if "text" in loss else None}}, STATE)
        kubectl("delete", "validatingadmissionpolicy", "nodes.gpufleet.io")
    # What the hold was for is lost, so not even an explicit false ends it.
    assert f"release_node_name={NODE}" in held.refusal("acme", nodes=[HOME, NODE], cleaning_package=False)
    held.onboard("sharer", department="research")
    assert f"hold.{NODE}" in kube.get(kinds.CONFIG_MAP, "ledger", STATE)["data"]
    assert taints(kube, NODE) == {HELD: "awaiting-cleaning"}
    eventually(lambda: not may_bind(kube, NODE))
    held.release(NODE)
    assert (taints(kube, NODE), held.holds()) == ({}, {})


def test_offboarding_holds_the_node_of_a_tenant_whose_state_is_all_gone(kube, site, name):
    kubectl("label", "node", "gpu-05", f"{OWNER}={name}", f"gpufleet.io/claimed-by={name}")
    assert site.offboard(name, **UNSET)["tenant"]["held"] == ["gpu-05"]
    assert taints(kube, "gpu-05") == {HELD: "awaiting-cleaning"}
    site.release("gpu-05")


def test_the_policy_takes_a_fleet_of_thousands(kube, site):
    owners = {f"gpu-{number:04}.{'rack.' * 12}example.com": "acme" for number in range(5000)}
    ensure_node_policy(kube, Run(), lambda: owners)
    eventually(lambda: not may_bind(kube, max(owners)))
    assert may_bind(kube, "gpu-01")
    site.onboard("sharer", department="research")


def test_the_audit_lists_holds_and_counts_gpus_as_the_ledger_does(kube, modules, held, tmp_path):
    def container(name, gpus, **fields):
        return {"name": name, "image": "example.invalid/a", "resources": {"limits": {"nvidia.com/gpu": gpus}}, **fields}

    containers = {"containers": [container("a", 1)], "initContainers": [container("b", 2, restartPolicy="Always")]}
    kubectl("label", "node", "gpu-01", "kai.scheduler/node-pool=other")
    try:
        with existing(kube, kinds.POD, pod("sidecar", "tenant-sharer", nodeName="gpu-02", **containers)):
            report = audited(modules, held, tmp_path)
        assert "only 40 of the 40 shared GPUs" in held.refusal("next", gpus=41)
    finally:
        kubectl("label", "node", "gpu-01", "kai.scheduler/node-pool-")
    assert results(report, "capacity") == [("pass", "Guaranteed: 0 GPUs, and the shared pool has 40 ready.")]
    assert [node["used"] for node in report["nodes"] if node["name"] == "gpu-02"] == [{"sharer": 3}]
    [row] = report["held"]
    assert (row["name"], row["reason"], row["tenant"], row["needs_cleaning"]) == (
        NODE,
        "awaiting-cleaning",
        "acme",
        True,
    )
    [finding] = [each for each in report["findings"] if each["check"] in ("held-nodes", "node-policy")]
    assert finding["evidence"] == f"Node {NODE} is held (awaiting cleaning) since tenant acme gave it up."
    assert "Held nodes" in (tmp_path / "audit.html").read_text()


def test_a_department_has_one_kind_of_tenant_and_an_older_mix_can_be_split(audit, kube, modules, owned, tmp_path):
    mixed = {"nodes": [HOME, NODE], "department": "research"}
    with audit.no_writes():
        assert "tenant_department research has shared tenants (sharer)" in owned.refusal("acme", **mixed)
        assert "has dedicated tenants (acme)" in owned.refusal("next", department="dedicated-tenants")

    claim = json.loads(kube.get(kinds.CONFIG_MAP, "ledger", STATE)["data"]["tenant.acme"]) | {"department": "research"}
    edit(kube, kinds.CONFIG_MAP, "ledger", {"data": {"tenant.acme": json.dumps(claim)}}, STATE)
    owned.onboard("acme", **mixed)
    assert "has dedicated tenants (acme)" in owned.refusal("sharer", department="research", gpus=1)
    [(status, evidence)] = results(audited(modules, owned, tmp_path), "departments")
    assert (status, "both shared and dedicated" in evidence) == ("fail", True)
    owned.onboard("acme", nodes=[HOME, NODE])
    assert owned.onboard("sharer", check_mode=True, department="research", gpus=1)["changed"]
