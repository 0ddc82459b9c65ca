"""The tenant module: refusals, the ledger, queues and drift."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.client import Kube
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import BINDING, POLICY
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import QUEUE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.platform.licence import (
    SECRET_NAME,
    licence_secret,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.removal import warn_of_retained_volumes
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant import offboard
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.fences.policy import POLICY_NAME
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.fences.pool_queue import POOL_QUEUE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.storage.mounts import (
    DATASETS_POLICY,
    ensure_mount_policy,
)
from tests.support.cluster import NEVER_STARTS, edit, existing, kubectl, lab_chart, scratch_namespace, subjects
from tests.support.running import ROOT


def shares(kube, queue, resource="gpu"):
    return kube.get(QUEUE, queue)["spec"]["resources"][resource]


@pytest.fixture(scope="module")
def neighbours(module_tenants):
    """They leave 56 shared GPUs, 40 of them guaranteed."""
    module_tenants.onboard("owner", nodes=["gpu-01"], department="customers")
    module_tenants.onboard("sharer", gpus=40, department="research")


REFUSALS = [
    ({"gpu": 4}, "tenant_gpu is not a known variable. Did you mean tenant_gpus?"),
    ({"gpus": -1}, "tenant_gpus is -1; write an amount of zero or more, like 4 or 0.5"),
    ({"gpus": "4 GPUs"}, "tenant_gpus is '4 GPUs'"),
    ({"gpus": 4, "gpu_limit": 2}, "tenant_gpus (4) is above tenant_gpu_limit (2)"),
    ({"trusted": "false"}, "tenant_trusted is false, and shared nodes share a kernel"),
    ({"isolation": "dedicated"}, "tenant_nodes is empty"),
    ({"nodes": ["gpu-01"]}, "tenant_nodes has gpu-01, which tenant owner owns"),
    ({"nodes": ["gpu-8"]}, "gpu-8, which is not a node of the host; join it or remove it. Did you mean gpu-08?"),
    ({"nodes": ["cpu-01"]}, "cpu-01, which runs control plane tenant-owner/owner-0"),
    ({"gpus": 16.5}, "tenant_gpus is 16.5, but only 16 of the 56 shared GPUs are not yet guaranteed"),
    ({"nodes": ["gpu-02"], "gpus": 9}, "tenant_gpus is 9, but its nodes have 8 GPUs"),
    ({"nodes": ["gpu-02", "gpu-03", "gpu-04"]}, "would leave 32 shared GPUs, and 40 are guaranteed"),
    ({"nodes": ["gpu-02"], "network_policy_enforced": False}, "tenant_network_policy_enforced are both false"),
    ({"department": "sharer"}, "tenant_department sharer is a tenant's name"),
    ({"department": "default-queue"}, "queue default-queue exists and is not ours"),
    ({"control_plane_selector": {"none": "such"}}, "kubectl label node NODE none=such"),
    ({"control_plane_selector": {"nvidia.com/gpu.present": True}}, "select CPU-only nodes"),
    ({"values": nest({"sync.toHost.namespaces.enabled": True})}, "puts pods outside the namespace"),
    ({"values": nest({"sync.toHost.resourceClaims.enabled": True})}, "enabled needs a vCluster Platform licence"),
    ({"nodes": ["gpu-02"], "values": nest({"policies.networkPolicy.enabled": None})}, "opens the host's network"),
    ({"nodes": ["gpu-02"], "values": nest({"policies.networkPolicy.workload": None})}, "opens private and link-local"),
    ({"values": nest({"experimental.syncSettings": None})}, "changes experimental.syncSettings.setOwner"),
    ({"values": nest({"policies.resourceQuota.quota": ["a"]})}, "quota in tenant_values must be a mapping"),
    ({"values": nest({"controlPlane.ingress.annotations": ["a=b"]})}, "annotations in tenant_values must be a mapping"),
    ({"values": {"snyc": {}}}, "does not accept its values"),
    ({"chart_version": "0.36.9"}, "cannot fetch chart"),
    ({"admin_groups": ["leads"], "expose": {"type": "cluster_ip"}}, "set tenant_expose.type to node_port"),
    ({"kubeconfig_dir": "/dev/null/x"}, "set tenant_kubeconfig_dir to a folder"),
]


@pytest.mark.parametrize(("variables", "message"), REFUSALS, ids=[message[:50] for __, message in REFUSALS])
def test_bad_input_gets_one_message_and_writes_nothing(audit, neighbours, tenants, name, variables, message):
    with audit.no_writes():
        refusal = tenants.refusal(name, **variables)
    assert refusal.startswith(f"Tenant {name}: ")
    assert message in refusal


@pytest.mark.parametrize(
    ("bad_name", "message"),
    [
        ("Team_A", "not a valid name"),
        ("a" * 53, "has 53 characters"),
        ("1st", "starts with a digit"),
        ("research", "is the department of tenant sharer"),
    ],
)
def test_a_bad_name_is_refused(audit, neighbours, tenants, bad_name, message):
    with audit.no_writes():
        assert message in tenants.refusal(bad_name)


def test_the_hosts_kubeconfig_is_never_overwritten(lab, tenants):
    tenants.folder.mkdir()
    tenants.kubeconfig("host").write_text(lab.kubeconfig.read_text())
    assert "is the host cluster's kubeconfig" in tenants.refusal("host")
    assert "is the host cluster's kubeconfig" in tenants.refusal("host", kubeconfig_delivery="secret")
    assert not tenants.offboard("host")["changed"]


def test_a_host_that_is_unreachable_or_has_no_kai_is_refused(modules, tenants, cluster):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        nowhere = {"host": f"https://127.0.0.1:{unused.getsockname()[1]}", "api_key": "key"}
        assert "cannot reach the cluster" in modules.refusal("tenant", **tenants.options("lost"), **nowhere)
    without_kai = cluster.run(return_kubeconfig=True)["kubeconfig"]
    assert "KAI Scheduler is not installed" in tenants.refusal("lost", host_kubeconfig=without_kai)
    assert "KAI Scheduler is not installed" in modules.refusal("kai_queue", name="lost", kubeconfig=without_kai)


def test_overcommit_allows_guarantees_for_nodes_yet_to_come(tenants, name):
    tenants.onboard(name, gpus=512, overcommit=True)
    # Without it the fleet is over its guarantees, and must still let a tenant shrink.
    assert tenants.onboard(name, gpus=500)["tenant"]["gpus"] == 500
    assert "shared GPUs are not yet guaranteed" in tenants.refusal(name, gpus=501)


def test_a_node_whose_gpus_are_not_offered_for_a_moment_keeps_the_guarantee(kube, tenants, name):
    def offer(count):
        status = json.dumps({"status": {"allocatable": {"nvidia.com/gpu": str(count)}}})
        kubectl("patch", "node", name, "--subresource=status", f"--patch={status}")

    with existing(kube, kinds.NODE, kinds.NODE.new(name, metadata={"labels": {"nvidia.com/gpu.present": "true"}})):
        offer(4)
        assert tenants.onboard(name, nodes=[name])["tenant"]["gpus"] == 4
        offer(0)
        again = tenants.onboard(name, nodes=[name])
        assert (again["changed"], again["tenant"]["gpus"]) == (False, 4)
        assert f"No GPU is offered by {name}" in " ".join(again["warnings"])
        offer(2)
        assert tenants.onboard(name, nodes=[name])["tenant"]["gpus"] == 2
        tenants.offboard(name)


def test_an_empty_licence_asks_for_none_and_a_platform_that_is_gone_gives_none(kube, tenants, name):
    tenants.onboard(name, licence={})
    assert kube.get(kinds.SECRET, SECRET_NAME, f"tenant-{name}") is None
    site = licence_secret("gpufleet-system", {"host": "localhost", "access_key": "key", "project": "p"})
    with existing(kube, kinds.SECRET, site):
        refusal = tenants.refusal(name, values=nest({"sync.toHost.resourceClaims.enabled": True}))
    assert "the site's vCluster Platform does not answer" in refusal


def test_a_private_tenant_is_told_what_has_no_effect_and_is_described_alike_by_both_modules(tenants, name):
    licence = {"host": "localhost", "access_key": "key"}
    nodes = [{"provider": "p", "static": [{"name": "a", "quantity": 1}]}]
    result = tenants.onboard(name, isolation="private", auto_nodes=nodes, licence=licence, pod_security="restricted")
    assert "With private nodes, these variables have no effect: tenant_pod_security." in result["warnings"]
    described = [{key: each[key] for key in ("department", "gpus")} for each in (result["tenant"], tenants.info(name))]
    assert described == [{"department": "", "gpus": 0}] * 2


def test_a_token_is_not_given_up_where_it_cannot_be_revoked(tenants, name):
    tenants.onboard(name, token_lifetime="1d")
    assert "taken back through its own API" in tenants.refusal(name, expose={"type": "cluster_ip"})


def test_no_folder_is_needed_where_no_file_is_kept(tenants, name):
    result = tenants.onboard(name, kubeconfig_delivery="secret", kubeconfig_dir="/dev/null/x")
    assert result["tenant"]["kubeconfig_path"] is None


def test_a_file_from_before_the_switch_to_secrets_is_named_and_not_deleted(tenants, name):
    path = Path(tenants.onboard(name, started=True)["tenant"]["kubeconfig_path"])
    warning = f"{path} is no longer kept up to date, but may still open the cluster; delete it."
    assert warning in tenants.onboard(name, started=True, kubeconfig_delivery="secret")["warnings"]
    path.unlink()
    assert warning not in tenants.onboard(name, started=True, kubeconfig_delivery="secret")["warnings"]


def test_a_retained_volume_is_warned_of_before_it_is_marked_as_released(kube, name):
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": "/data"},
        "persistentVolumeReclaimPolicy": "Retain",
        "claimRef": {"namespace": name, "name": "data"},
    }
    with existing(kube, kinds.VOLUME, kinds.VOLUME.new(name, spec=spec)):
        warn_of_retained_volumes(kube, run := Run(), name)
    assert run.warnings == [f"Volumes {name} of namespace {name} are set to Retain and still hold its data."]


def test_queues_hang_under_a_department_that_holds_their_sum(kube, tenants):
    tenants.onboard(
        "q-one", department="left", gpus=0.1, gpu_limit=2, gpu_weight=3, cpu_limit="64", queue_priority="200"
    )
    tenants.onboard("q-two", department="left", gpus="200m")
    spec = kube.get(QUEUE, "q-one")["spec"]
    assert (spec["parentQueue"], spec["priority"]) == ("left", 200)
    assert spec["resources"] == {
        "gpu": {"quota": 0.1, "limit": 2, "overQuotaWeight": 3},
        "cpu": {"quota": 64000, "limit": 64000, "overQuotaWeight": 1},
        "memory": {"quota": -1, "limit": -1, "overQuotaWeight": 1},
    }
    assert (shares(kube, "left")["quota"], shares(kube, "left", "cpu")["quota"]) == (0.3, -1)

    tenants.onboard("q-one", department="right", gpus=0.05)
    assert (shares(kube, "left")["quota"], shares(kube, "right")["quota"]) == (0.2, 0.05)
    assert "priority" not in kube.get(QUEUE, "q-one")["spec"]
    planned = tenants.onboard("q-two", check_mode=True, department="right", gpus=0.2)
    assert subjects(tenants.onboard("q-two", department="right", gpus=0.2)) == subjects(planned)
    assert kube.get(QUEUE, "left") is None


def test_onboarding_restores_every_setting_that_admission_reads_also_those_that_should_be_absent(kube, tenants, name):
    def settings():
        return kube.get(kinds.NAMESPACE, f"tenant-{name}")["metadata"]["annotations"]

    tenants.onboard(name)
    before, rules = settings(), str(kube.get(POLICY, POLICY_NAME)["spec"])
    read = set(re.findall(r"namespaceObject\.metadata\.\?annotations\[\?\\?'([-\w./]+)", rules))
    assert {"gpufleet.io/scheduler", "gpufleet.io/domains", "gpufleet.io/datasets"} <= read - before.keys()
    edit(kube, kinds.NAMESPACE, f"tenant-{name}", {"metadata": {"annotations": dict.fromkeys(read, "own")}})
    tenants.onboard(name)
    assert settings() == before


def test_offboarding_proves_that_its_own_things_are_gone_and_not_those_that_tenants_share(
    kube, tenants, name, monkeypatch
):
    def removal_followed_by(writes):
        with monkeypatch.context() as patched:
            patched.setattr(offboard, "rehearse_then_apply", lambda *given: (remove(*given), writes()))
            return tenants.attempt_removal(name)

    def leftovers_of_another_run():
        ensure_mount_policy(kube, Run())
        kube.create(QUEUE, QUEUE.new(POOL_QUEUE, spec=spec))

    remove, own = offboard.rehearse_then_apply, {"labels": {"gpufleet.io/tenant": name}}
    tenants.onboard(name)
    spec = {"resources": kube.get(QUEUE, name)["spec"]["resources"]}
    assert removal_followed_by(leftovers_of_another_run).get("msg") is None
    result = removal_followed_by(lambda: kube.create(QUEUE, QUEUE.new(name, metadata=own, spec=spec)))
    assert f"Queue {name} came back" in result["msg"]
    tenants.offboard(name)
    assert [kube.get(POLICY, DATASETS_POLICY), kube.get(QUEUE, POOL_QUEUE), kube.get(QUEUE, name)] == [None] * 3


def test_runs_at_once_never_guarantee_more_than_exists(kube, neighbours, tenants):
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda n: tenants.attempt(f"racer-{n}", gpus=5, department="racers"), range(6)))
    failures = [result["msg"] for result in results if result.get("failed")]
    assert len(failures) == 3
    assert all("only 1 of the 56 shared GPUs" in message for message in failures)
    assert shares(kube, "racers")["quota"] == 15


def test_drift_in_the_fences_is_shown_and_repaired(kube, audit, tenants, name):
    options = {"nodes": ["gpu-08"], "gpus": 2, "gpu_limit": 4, "department": f"{name}-d"}
    tenants.onboard(name, **options)
    exempt = {"spec": {"matchConstraints": {"objectSelector": {"matchLabels": {"never": "true"}}}}}
    edit(kube, POLICY, POLICY_NAME, exempt)
    kube.delete(BINDING, kube.get(BINDING, POLICY_NAME))
    kubectl("label", "namespace", f"tenant-{name}", "gpufleet.io/tenant-")
    edit(kube, QUEUE, f"{name}-d", {"spec": {"resources": {"gpu": {"quota": 0}}}})
    edit(kube, QUEUE, name, {"spec": {"resources": {"gpu": {"limit": -1}}}})
    kubectl("taint", "node", "gpu-08", "gpufleet.io/tenant-")

    with audit.no_writes():
        planned = tenants.onboard(name, check_mode=True, **options)
    assert subjects(planned) == [
        f"ValidatingAdmissionPolicy {POLICY_NAME}",
        f"ValidatingAdmissionPolicyBinding {POLICY_NAME}",
        f"Namespace tenant-{name}",
        f"Queue {name}-d",
        f"Queue {name}",
        "Node gpu-08",
    ]
    assert tenants.onboard(name, **options)["diff"] == planned["diff"]
    assert not tenants.onboard(name, **options)["changed"]


def test_a_dedicated_tenant_is_not_planned_to_borrow(tenants, name):
    summary = tenants.onboard(name, check_mode=True, nodes=["gpu-08"])["summary"]
    assert "GPUs: 8 guaranteed, on its own nodes only, in department dedicated-tenants" in summary


def test_an_existing_tenant_keeps_its_versions_and_isolation(tenants, name):
    tenants.onboard(name, chart_version="0.35.3")
    result = tenants.onboard(name, chart_version="0.36.1", kubernetes_version="v1.36.2")
    assert (result["changed"], result["tenant"]["chart_version"]) == (False, "0.35.3")
    assert "keeps vCluster 0.35.3" in result["warnings"][0]
    assert "tenant_isolation is fixed" in tenants.refusal(name, nodes=["gpu-08"])


def test_what_is_not_ours_is_adopted_or_deleted_only_when_told(kube, modules, tenants, name):
    with scratch_namespace(kube, f"tenant-{name}"):
        modules.run("kai_queue", name=name)
        assert "exists and is not a tenant's" in tenants.refusal(name)
        assert not tenants.offboard(name)["changed"]
        for origin in ("inventory", "survey"):
            result = modules.run("tenant", state="absent", origin=origin, **tenants.options(name, confirm_delete=name))
            assert ("is still in the inventory" in result["summary"][-1]) == (origin == "inventory")
        assert tenants.onboard(name, adopt=True)["changed"]
        assert not tenants.onboard(name)["changed"]
        tenants.offboard(name)
        assert kube.get(QUEUE, name) is None


def test_adoption_installs_no_empty_cluster_beside_one_in_another_namespace(lab, kube, modules, tenants, name):
    with scratch_namespace(kube, name):
        options = {"chart": lab_chart(lab), "values": NEVER_STARTS, "wait": False}
        modules.run("vcluster_tenant", name=name, namespace=name, **options)
        for check_mode in (True, False):
            refusal = modules.refusal("tenant", check_mode=check_mode, **tenants.options(name, adopt=True))
            assert f"vCluster {name} is in namespace {name}, but only one in tenant-{name} can be adopted" in refusal
        assert (kube.get(kinds.NAMESPACE, f"tenant-{name}"), tenants.info(name)) == (None, None)
        assert tenants.onboard(name, check_mode=True)["changed"]


@pytest.mark.parametrize("lost", [["vcluster"], ["vcluster", "tenant"]], ids=["one label", "both labels"])
def test_offboarding_stops_the_cluster_whatever_became_of_the_labels_or_variables(kube, tenants, name, lost):
    namespace = f"tenant-{name}"
    tenants.onboard(name)
    kubectl("label", "namespace", namespace, *(f"gpufleet.io/{label}-" for label in lost))
    assert "tenant_gpu is not a known variable" in tenants.offboard(name, gpu=1, gpus="many")["warnings"][0]
    assert kube.find(kinds.POD, namespace) == kube.find(kinds.SECRET, namespace) == []
    assert bool(kube.get(kinds.NAMESPACE, namespace)) == (len(lost) == 2)
    kube.delete(kinds.NAMESPACE, kinds.NAMESPACE.new(namespace))


def test_a_newer_ledger_is_left_alone(kube, neighbours, tenants, name):
    edit(kube, kinds.CONFIG_MAP, "ledger", {"data": {"format": "3"}}, "gpufleet-system")
    try:
        assert "newer release (it has format 3, and this one reads up to 2); upgrade" in tenants.refusal(name)
    finally:
        edit(kube, kinds.CONFIG_MAP, "ledger", {"data": {"format": "2"}}, "gpufleet-system")


class Stopper:
    """Lets a run make one write, and ends it at the next."""

    def __init__(self, monkeypatch):
        self.allowed = None
        request = Kube.request

        def counted(kube, method, path, *arguments, **options):
            if method != "GET" and "/leases" not in path and self.allowed is not None:
                if self.allowed == 0:
                    raise Failure("stopped")
                self.allowed -= 1
            return request(kube, method, path, *arguments, **options)

        monkeypatch.setattr(Kube, "request", counted)

    def steps(self, attempt):
        """Yields after each stop, until a run gets to its end."""
        for __ in range(40):
            self.allowed = 1
            result = attempt()
            self.allowed = None
            if not result.get("failed"):
                return
            assert result["msg"].endswith("stopped"), result["msg"]
            yield
        pytest.fail("the runs make no progress")


def test_a_run_stopped_after_any_write_fails_closed_and_the_next_goes_on(kube, modules, tenants, name, monkeypatch):
    stopper = Stopper(monkeypatch)

    def check_fences():
        claimed = (tenants.info(name) or {}).get("nodes", [])
        for node in kube.find(kinds.NODE, labels=f"gpufleet.io/tenant={name}"):
            assert node["metadata"]["name"] in claimed
            assert {"key": "gpufleet.io/tenant", "value": name, "effect": "NoSchedule"} in node["spec"]["taints"]
        if kube.get(kinds.STATEFUL_SET, name, f"tenant-{name}"):
            assert claimed
            assert kube.get(QUEUE, name)
            assert kube.get(BINDING, POLICY_NAME)
            assert kube.get(kinds.NAMESPACE, f"tenant-{name}")["metadata"]["labels"]["gpufleet.io/tenant"] == name

    removal = tenants.options(name, confirm_delete=name)
    for attempt in (
        lambda: tenants.attempt(name, nodes=["gpu-07"], department=f"{name}-a"),
        lambda: tenants.attempt(name, nodes=["gpu-08"], department=f"{name}-b", gpus=1),
        lambda: modules.attempt("tenant", state="absent", **removal),
    ):
        assert sum(1 for __ in stopper.steps(attempt) if not check_fences()) >= 5
        assert not attempt()["changed"]
    assert [queue for queue in kube.find(QUEUE) if queue["metadata"]["name"].startswith(name)] == []
    assert [dig(kube.get(kinds.NODE, node), "spec.taints") for node in ("gpu-07", "gpu-08")] == [None, None]


def test_a_half_removed_tenant_cannot_be_onboarded_over(modules, tenants, name, monkeypatch):
    tenants.onboard(name)
    next(
        Stopper(monkeypatch).steps(
            lambda: modules.attempt("tenant", state="absent", **tenants.options(name, confirm_delete=name))
        )
    )
    assert "its offboarding did not finish" in tenants.refusal(name)


def test_a_narrow_token_is_handed_out_and_the_files_and_groups_follow_the_inventory(tenants, name):
    viewer = {"started": True, "token_lifetime": "1d", "token_role": "view"}
    tenants.onboard(name, admin_groups="a, b", viewer_groups=["c"], **viewer)
    file, login = tenants.kubeconfig(name), tenants.folder / f"{name}.login.yaml"
    assert kubectl("auth", "can-i", "delete", "pods", kubeconfig=login, check=False).stdout == "no\n"
    content = file.read_text()
    file.write_text("stale")
    file.chmod(0o644)

    # A stack that cannot be installed must not keep a group in, nor let a new one in.
    broken = {"name": "tools", "src": str(ROOT / "examples/stacks/tools"), "timeout": 1}
    broken["health_checks"] = [{"task": "settings", "kind": "Pod", "name": "none", "condition": "status"}]
    result = tenants.attempt(name, admin_groups=["b", "new"], stacks=[broken], **viewer)
    assert "stack tools of tenant_stacks" in result["msg"]
    assert (file.read_text(), file.stat().st_mode & 0o777) == (content, 0o600)
    bindings = {
        change["after_header"]: change["after"] for change in result["diff"] if "Binding" in change["after_header"]
    }
    assert bindings["ClusterRoleBinding gpufleet-viewer-groups"] == ""
    admins = yaml.safe_load(bindings["ClusterRoleBinding gpufleet-admin-groups"])["subjects"]
    assert [subject["name"] for subject in admins] == ["b"]
