"""A failing node is taken out of use, and nobody gets it back before that is safe."""

import contextlib
import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import labels_of
from tests.support.budgets import down
from tests.support.cluster import existing, kubectl, pod, protect, ready_for_pods, running
from tests.support.declared import declared
from tests.support.nodes import away, reporting, taints
from tests.support.running import eventually
from tests.support.tenants import TenantPlaybooks
from tests.support.volumes import database_on, on_hosts

pytestmark = pytest.mark.slow

HELD, OWNER, SHARED = "gpufleet.io/held", "gpufleet.io/tenant", "gpufleet.io/shared"
HOME, NODE, SPARE = "gpu-07", "gpu-08", "gpu-06"
UNSET = {"cleaning_package": None}
BOTH = {"nodes": [HOME, NODE], "gpus": 16, **UNSET}
XID = {"conditions": [{"type": "SysLogsXIDError", "status": "True", "message": "Xid 79 <fell off>"}]}
SEVEN = {key: {"nvidia.com/gpu": "7"} for key in ("capacity", "allocatable")}
UUID = {"nodeInfo": {"systemUUID": "4C4C4544-0042-3510-8052-B4C04F564433"}}


@pytest.fixture(scope="module")
def site(kube, module_tenants):
    module_tenants.onboard("sharer", gpus=40)
    return module_tenants


@pytest.fixture
def owned(kube, site):
    """The untrusted tenant acme has two nodes."""
    site.onboard("acme", nodes=[HOME, NODE], gpus=16)
    ready_for_pods(kube, "tenant-acme")
    yield site
    if held := site.holds():
        site.release(*held, despite_faults=held)


def start_job(kube, tenant, node, **spec):
    labels = {"vcluster.loft.sh/managed-by": tenant, "job": "long"}
    ready_for_pods(kube, f"tenant-{tenant}")
    body = pod("train", f"tenant-{tenant}", nodeName=node, labels=labels, terminationGracePeriodSeconds=0, **spec)
    kube.create(kinds.POD, body)
    running(kube, "train", f"tenant-{tenant}")


def admits_bound_pod(kube, node):
    """As a Run:ai tenant's pods come, which no taint stops."""
    try:
        body = pod("bound", "tenant-acme", nodeName=node)
        kube.request("POST", kinds.POD.path("tenant-acme"), body, query={"dryRun": "All"})
    except ApiError as error:
        if "that node is not open to this cluster" not in str(error):
            raise
        return False
    return True


def audited(modules, site, folder):
    modules.run(
        "tenant_audit", inventory=declared(site, {}, {"audit_output_dir": folder, "audit_fail_on": "never"}), limit=[]
    )
    report = json.loads((folder / "audit.json").read_text())
    checks = ("gpu-health", "held-nodes", "node-policy", "pool")
    return report, [each["evidence"] for each in report["findings"] if each["check"] in checks]


def test_a_failing_node_is_found_quarantined_within_its_budget_and_returned(audit, kube, modules, owned, tmp_path):
    start_job(kube, "acme", NODE)
    budget = protect(kube, "tenant-acme", {"job": "long"})
    faults = "SysLogsXIDError is True (Xid 79 <fell off>); it offers 7 GPUs, and had 8"
    with reporting(kube, NODE, XID | SEVEN):
        assert audited(modules, owned, tmp_path)[1] == [f"Node {NODE} is not healthy: {faults}."]

        blocked = modules.attempt("node_hold", **owned.hold_options(NODE, timeout=1))["msg"]
        assert all(text in blocked for text in ("takes no new pods, but is not drained", "tenant-acme/train is held"))
        assert owned.holds()[NODE].is_draining
        assert labels_of(kube.get(kinds.NODE, NODE))[OWNER] == "acme"
        eventually(lambda: not admits_bound_pod(kube, NODE))
        assert admits_bound_pod(kube, HOME)

        kube.delete(kinds.DISRUPTION_BUDGET, budget)
        assert owned.hold(NODE)["summary"][:-1] == [
            f"Node {NODE} is held (quarantined: {faults}).",
            "It returns to tenant acme when it is released, unless that tenant is given another first.",
            "A guarantee falls short: tenant acme is guaranteed 16 GPUs, and its nodes have 8.",
        ]
        assert kube.get(kinds.POD, "train", "tenant-acme") is None
        assert taints(kube, NODE) == {OWNER: "acme", HELD: "quarantined"}
        assert OWNER not in labels_of(kube.get(kinds.NODE, NODE))

        with audit.no_writes():
            assert not owned.hold(NODE)["changed"]
            assert not owned.onboard("acme", **BOTH)["changed"]
            assert "which tenant acme owns" in owned.refusal("next", nodes=[NODE])
            assert f"is not healthy ({faults})" in modules.refusal("node_release", **owned.release_options(NODE))
        report, findings = audited(modules, owned, tmp_path)
        assert findings == [f"Node {NODE} is held (quarantined: {faults})."]
        assert [(each["kept_for"], each["faults"]) for each in report["held"]] == [("acme", faults)]
        section = (tmp_path / "audit.html").read_text().partition("<h2>Held nodes")[2].partition("</section>")[0]
        assert all(text in section for text in ("quarantined", "Xid 79 &lt;fell off&gt;", "Kept for tenant acme"))

    with away(kube, NODE):
        assert owned.onboard("acme", **BOTH, gpu_weight=2)["tenant"]["gpus"] == 16
        assert "is not in the cluster" in modules.refusal("node_release", **owned.release_options(NODE))
    assert f"Node {NODE} is back with tenant acme." in owned.release(NODE, **UNSET)["summary"]
    eventually(lambda: taints(kube, NODE) == {OWNER: "acme"} and admits_bound_pod(kube, NODE))
    assert not owned.onboard("acme", **BOTH, gpu_weight=2)["changed"]


def test_a_spare_replaces_a_dead_node_which_is_let_go_only_once_it_is_off(audit, kube, modules, owned):
    assert owned.hold(SPARE, reason="spare")["summary"][1] == "Every guarantee is still covered."
    start_job(kube, "acme", NODE, tolerations=[{"key": "node.kubernetes.io/out-of-service", "operator": "Exists"}])
    replaced = {**BOTH, "nodes": [HOME, SPARE]}
    with down(kube, NODE):
        result = owned.hold(NODE)
        assert result["not_drained"] == [NODE]
        assert "it is down, and 1 pod may still run there" in result["summary"][1]

        without = {"acme": {**BOTH, "isolation": "dedicated", "nodes": [HOME], "gpus": 8}}
        move = declared(owned, without, {"move_node_name": NODE, "move_node_to": "pool"})
        assert "is down, and its pods may run" in modules.refusal("node_move", inventory=move)

        assert f"Node {NODE} is down and may still run pods" in str(owned.onboard("acme", **replaced)["warnings"])
        assert (taints(kube, SPARE), owned.info("acme")["nodes"]) == ({OWNER: "acme"}, [SPARE, HOME, NODE])
        assert owned.holds()[NODE].is_draining
        with audit.no_writes():
            assert not owned.onboard("acme", **replaced)["changed"]

        kubectl("taint", "node", NODE, "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute")
        assert owned.onboard("acme", **replaced)["tenant"]["held"] == [NODE]
        assert (kube.get(kinds.POD, "train", "tenant-acme"), owned.info("acme")["nodes"]) == (None, [SPARE, HOME])
        with audit.no_writes():
            assert "cannot be a spare, since it is down" in modules.refusal(
                "node_hold", **owned.hold_options(NODE, reason="spare")
            )

    # Neither the repair nor a new reason makes anybody forget what acme left on the disks.
    assert "(spare), and needs cleaning after tenant acme" in owned.hold(NODE, reason="spare")["summary"][0]
    with audit.no_writes():
        assert "needs cleaning" in modules.refusal("node_release", **owned.release_options(NODE, **UNSET))
        assert "set tenant_cleaning_package" in owned.refusal("next", nodes=[NODE], **UNSET)
    owned.release(NODE, cleaning_package=False)
    assert (taints(kube, NODE), labels_of(kube.get(kinds.NODE, NODE))[SHARED]) == ({}, "true")


def test_the_playbook_quarantines_shared_nodes_and_leaves_a_host_pod_with_its_disk(audit, kube, owned, playbooks):
    plays = TenantPlaybooks(playbooks, owned)
    start_job(kube, "sharer", "gpu-01")
    with database_on("gpu-02", kube, "site-storage", on_hosts("gpu-02")):
        with audit.no_writes():
            assert "would be held" in owned.hold("gpu-01", check_mode=True)["summary"][0]
        answers = ["--extra-vars=hold_node_name=gpu-01,gpu-02"]
        process = plays.start("hold-node.yml", plays.inventory({}), *answers, hold_node_note="ticket <7>")
        text = playbooks.finish(process).succeeded().text
        assert "Node gpu-02 is held (quarantined: ticket <7>)." in text
        assert "tenant sharer is guaranteed 40 GPUs, and the shared nodes have 32" in text
        assert "That pod is left running" in text
        assert kube.get(kinds.POD, "database", "site-storage")
    assert kube.get(kinds.POD, "train", "tenant-sharer") is None
    assert (taints(kube, "gpu-01"), SHARED in labels_of(kube.get(kinds.NODE, "gpu-01"))) == (
        {HELD: "quarantined"},
        False,
    )
    assert owned.onboard("sharer", gpus=40, gpu_weight=2)["changed"]


def test_bad_input_is_refused_before_any_write(audit, modules, owned):
    with audit.no_writes():
        for nodes, options, message in (
            ([], {}, "-e hold_node_name=NODE"),
            (["gpu-01", "gpu-8"], {}, f"Did you mean {NODE}"),
            (["gpu-01"], {"reason": "quarantine"}, "Did you mean quarantined"),
            (["gpu-01"], {"note": "x" * 301}, "shorten it"),
            (["gpu-01"], {"node_conditions": {"Fan": "broken"}}, "tenant_node_conditions.Fan"),
            ([NODE], {"reason": "spare"}, "belongs to tenant acme, and a spare is for any tenant"),
        ):
            assert message in modules.refusal("node_hold", **owned.hold_options(*nodes, **options))


def test_a_machine_that_returns_under_a_new_name_is_held_and_owes_its_cleaning(kube, modules, owned):
    with reporting(kube, NODE, UUID):
        owned.hold(NODE)
        renamed = kinds.NODE.new("gpu-99", status=kube.get(kinds.NODE, NODE)["status"])
    with away(kube, NODE), existing(kube, kinds.NODE, renamed):
        assert "gpu-99, and it is held (quarantined)" in owned.refusal("next", nodes=["gpu-99"])
        assert "joined under the name gpu-99" in str(owned.onboard("sharer", gpus=40)["warnings"])
        assert (taints(kube, "gpu-99")[HELD], SHARED in labels_of(kube.get(kinds.NODE, "gpu-99"))) == (
            "quarantined",
            False,
        )
        assert "needs cleaning after tenant acme" in owned.holds()["gpu-99"].describe("it")
        owned.release("gpu-99", despite_faults=["gpu-99"])
        assert list(owned.holds()) == [NODE]


def test_a_lost_ledger_neither_opens_a_quarantine_nor_takes_a_node_for_drained(kube, owned):
    start_job(kube, "acme", HOME)
    with down(kube, HOME):
        owned.hold(HOME, NODE)
        kubectl("delete", "configmap", "ledger", "-n", "gpufleet-system")
        owned.onboard("acme", **BOTH)
        assert {node: (hold.reason, hold.is_draining) for node, hold in owned.holds().items()} == {
            HOME: ("quarantined", True),
            NODE: ("quarantined", False),
        }
    assert owned.info("acme")["nodes"] == [HOME, NODE]
    assert owned.hold(HOME)["not_drained"] == []


def test_gpus_that_were_changed_on_purpose_become_what_the_node_has(kube, modules, owned, tmp_path):
    with contextlib.ExitStack() as undo:
        undo.callback(owned.release, HOME, despite_faults=[HOME])
        undo.callback(kubectl, "label", "node", HOME, "nvidia.com/gpu.product-")
        for product in ("NVIDIA-H100-80GB-HBM3", "NVIDIA-L40S"):
            kubectl("label", "--overwrite", "node", HOME, f"nvidia.com/gpu.product={product}")
            owned.onboard("sharer", gpus=40)
        swap = f"Node {HOME} is not healthy: its GPUs are NVIDIA-L40S, and were NVIDIA-H100-80GB-HBM3."
        assert audited(modules, owned, tmp_path)[1] == [swap]
        owned.release(HOME, despite_faults=[HOME])
        assert audited(modules, owned, tmp_path)[1] == []
