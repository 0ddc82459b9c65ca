"""Upgrades and pauses of running tenants, with the real Helm and their real API servers."""

import json
import subprocess
import tarfile
from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline, Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.upgrade.gate import soak
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import annotations_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.request import VCluster
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.workload import pause
from lab.upstream.systems import is_real
from tests.support.cluster import existing, gpu_pod, kubectl, ready_for_pods, running
from tests.support.declared import declared
from tests.support.running import eventually
from tests.support.tenants import TenantPlaybooks
from tests.support.upgrades import NEW, OLD, broken_chart

pytestmark = pytest.mark.slow

HOSTS = {"canary": {"gpus": 1}, "asleep": {"gpus": 1, "state": "paused"}}
NO_NEW_PODS = {"hard": {"pods": "0"}, "scopes": ["NotBestEffort"]}
SNAPSHOTS = {"upgrade_snapshot_url": "container:///data/snapshots"}


@pytest.fixture(scope="module")
def fleet(modules, module_tenants):
    """Two tenants of the inventory, one of them paused, and one that a survey made."""
    for name, variables in HOSTS.items():
        module_tenants.onboard(name, started=True, chart_version=OLD, wait=False, **variables)
    modules.run(
        "tenant", origin="survey", **module_tenants.options("surveyed", started=True, gpus=2, chart_version=OLD)
    )
    module_tenants.onboard("canary", started=True, **HOSTS["canary"])
    return module_tenants


def options(fleet, hosts=HOSTS, settings=None, **shared):
    return {"inventory": declared(fleet, hosts, {"upgrade_soak_seconds": 0, **(settings or {})}, **shared)}


def releases(kube, *names):
    return [(each.chart_version, each.revision) for each in (find_release(kube, n, f"tenant-{n}") for n in names)]


def statuses(result):
    return {name: entry["status"] for name, entry in result["upgrade"]["tenants"].items()}


def snapshots(lab, name):
    claim = kubectl("get", "pvc", f"data-{name}-0", f"--namespace=tenant-{name}", "--output=jsonpath={.metadata.uid}")
    return sorted((lab.dir / "volumes" / claim.stdout).glob("*snapshots/*"))


def is_paused(kube, name):
    return kube.get(kinds.STATEFUL_SET, name, f"tenant-{name}")["spec"]["replicas"] == 0


def test_a_failed_canary_leaves_the_others_untouched_until_it_is_mended(
    audit, fleet, kube, lab, modules, playbooks, tmp_path
):
    before = releases(kube, "surveyed", "asleep")
    for of_an_earlier_run in snapshots(lab, "canary"):
        of_an_earlier_run.unlink()
    with audit.requests() as requests:
        broken = {"settings": {**SNAPSHOTS, "upgrade_failure_budget": "100%"}, "chart": broken_chart(lab, tmp_path)}
        failed = modules.attempt("tenant_upgrade", **options(fleet, **broken, timeout=20))
        again = modules.attempt("tenant_upgrade", **options(fleet, **broken, timeout=2))
    for result in (failed, again):
        assert "canary canary failed, so no other tenant was touched" in result["msg"]
        assert statuses(result) == {"canary": "failed", "surveyed": "untouched", "asleep": "paused"}
    assert "cannot migrate the database" in failed["msg"]
    written = {uri.partition("?")[0] for verb, uri in requests if verb not in ("get", "list", "watch")}
    leases = kinds.LEASE.path("gpufleet-system")
    assert {path for path in written if "tenant-canary" not in path} == {leases}
    assert releases(kube, "surveyed", "asleep") == before
    [snapshot] = snapshots(lab, "canary")
    assert again["upgrade"]["tenants"]["canary"]["snapshot"] == f"container:///data/snapshots/{snapshot.name}"
    with tarfile.open(snapshot) as archive:
        assert json.load(archive.extractfile("/vcluster/snapshot/release"))["chartVersion"] == OLD

    subprocess.run(["helm", "rollback", "canary", "--namespace=tenant-canary", "--wait"], check=True)
    fleet.onboard("canary", started=True, gpus=1)
    assert OLD in annotations_of(kube.get(kinds.NAMESPACE, "tenant-canary"))["gpufleet.io/upgrade"]
    held_back = {**HOSTS, "canary": {"gpus": 1, "chart_version": OLD}}
    onwards = modules.run("tenant_upgrade", check_mode=True, **options(fleet, held_back, chart_version=NEW))
    assert onwards["upgrade"]["batches"] == [["canary", "surveyed"]]
    plays = TenantPlaybooks(playbooks, fleet)
    hosts = {"canary": {"tenant_gpus": 1}, "asleep": {"tenant_gpus": 1}}
    inventory = plays.inventory(hosts, tenant_trusted=True, tenant_chart_version=NEW, **SNAPSHOTS)

    def upgrade(*arguments):
        answers = {"upgrade_soak_seconds": "1", "upgrade_skip": "", "tenant_name": ""}
        return playbooks.finish(plays.start("upgrade-tenants.yml", inventory, *arguments, **answers)).succeeded()

    with audit.no_writes():
        preview = upgrade("--check", "--limit=canary").text
    assert f"Canary, canary: planned, chart {OLD} to {NEW}" in preview
    assert "surveyed" not in preview
    done = upgrade().text
    assert f"Batch 1, surveyed: upgraded, chart {OLD} to {NEW}, snapshot container:///data/snapshots/surveyed-" in done
    assert "Paused, and so not upgraded: asleep" in done
    assert [version for version, __ in releases(kube, "canary", "surveyed", "asleep")] == [NEW, NEW, OLD]
    assert len(snapshots(lab, "canary")) == 2
    assert is_paused(kube, "asleep")
    assert "gpufleet.io/upgrade" not in annotations_of(kube.get(kinds.NAMESPACE, "tenant-canary"))
    with audit.no_writes():
        assert not modules.run("tenant_upgrade", **options(fleet, chart_version=NEW))["changed"]
        assert not fleet.onboard("canary", started=True, gpus=1, chart_version=NEW)["changed"]


@pytest.mark.soak
def test_upgrades_keep_their_last_two_snapshots_and_a_retry_keeps_its_first(kube, lab, modules, tenants, name):
    def upgrade(version, **variables):
        given = options(tenants, {name: {"kubernetes_version": version, **variables}}, trusted=True)
        return modules.attempt("tenant_upgrade", limit=[name], **given)["upgrade"]["tenants"][name]

    def kept():
        return [f"container:///data/upgrade-snapshots/{file.name}" for file in snapshots(lab, name)]

    tenants.onboard(name, started=True)
    # As a run leaves it that was stopped before it saw its snapshot end.
    upgrade("v1.36.1")
    noted = kube.get(kinds.NAMESPACE, f"tenant-{name}")["metadata"]["annotations"]["gpufleet.io/snapshots"]
    kubectl("annotate", f"ns/tenant-{name}", "gpufleet.io/snapshots-", f"gpufleet.io/unfinished-snapshots={noted}")
    taken = [upgrade(version)["snapshot"] for version in ("v1.36.2", "v1.36.3")]
    assert kept() == taken

    no_pods = kinds.RESOURCE_QUOTA.new("no-new-pods", f"tenant-{name}", spec=NO_NEW_PODS)
    with existing(kube, kinds.RESOURCE_QUOTA, no_pods):
        failed = upgrade("v1.36.4", timeout=10)
    assert failed["status"] == "failed"
    assert kept() == [*taken, failed["snapshot"]]
    # The StatefulSet's controller would otherwise try again only after its backoff.
    kubectl("annotate", f"statefulset/{name}", f"--namespace=tenant-{name}", "retry=now")
    retried = upgrade("v1.36.4")
    assert (retried["status"], retried["snapshot"]) == ("upgraded", failed["snapshot"])
    assert kept() == [taken[1], failed["snapshot"]]
    assert kube.find(kinds.CONFIG_MAP, f"tenant-{name}", labels="vcluster.loft.sh/snapshot-request") == []


def test_a_snapshot_that_fails_stops_the_upgrade_and_leaves_no_credential(fleet, kube, modules):
    before = releases(kube, "canary")
    store = {
        "upgrade_snapshot_url": "s3://backups/tenants",
        "upgrade_snapshot_options": {
            "access_key_id": "key-id",
            "secret_access_key": "hunter2-hunter2",
            "url": "https://localhost",
        },
    }
    result = modules.attempt("tenant_upgrade", **options(fleet, settings=store, kubernetes_version="v1.36.1"))
    assert "ended as Failed" in result["msg"]
    assert ("connection refused" if is_real("vcluster") else "the lab has no s3 storage") in result["msg"]
    assert "hunter2" not in json.dumps(result)
    assert releases(kube, "canary") == before
    assert kube.find(kinds.SECRET, "tenant-canary", labels="vcluster.loft.sh/snapshot-request") == []


def test_a_canary_that_has_failed_since_its_upgrade_stops_the_run(audit, fleet, modules):
    pod = ("annotate", "pod/surveyed-0", "--namespace=tenant-surveyed")
    hosts = {**HOSTS, "canary": {"gpus": 1, "kubernetes_version": "v1.36.1"}}
    kubectl(*pod, "lab.gpufleet.io/fail=out of memory")
    try:
        kubectl("wait", *pod[1:], "--for=condition=Ready=false")
        with audit.no_writes():
            result = modules.attempt(
                "tenant_upgrade", **options(fleet, hosts, {"upgrade_canaries": "surveyed"}, timeout=2)
            )
    finally:
        kubectl(*pod, "lab.gpufleet.io/fail-")
    assert "canary surveyed failed, so no other tenant was touched" in result["msg"]
    assert statuses(result) == {"canary": "untouched", "surveyed": "failed", "asleep": "paused"}


def test_one_tenant_that_cannot_be_upgraded_stops_all_before_any_write(audit, fleet, modules):
    def refusal(**given):
        return modules.refusal("tenant_upgrade", **options(fleet, **{"kubernetes_version": "v1.36.1", **given}))

    with audit.no_writes():
        assert "one minor version at a time" in refusal(kubernetes_version="v1.38.0")
        assert "canary: vCluster cannot go back" in refusal(hosts={"canary": {"chart_version": "0.35.3"}})
        assert "upgrade_canaries has canry, which is not onboarded" in refusal(settings={"upgrade_canaries": "canry"})
        lost = refusal(settings={"upgrade_snapshot_url": "container:///tmp/snapshots"})
        assert "canary: it can get no snapshot there: /tmp/snapshots is on no persistent volume" in lost
        assert "no onboarded tenant is selected" in refusal(name="canary", settings={"upgrade_skip": "canary"})

        def preview(**given):
            return modules.run(
                "tenant_upgrade", check_mode=True, **options(fleet, kubernetes_version="v1.36.1", **given)
            )

        assert statuses(preview(name="surveyed")) == {"surveyed": "planned"}
        assert preview(settings={"upgrade_canaries": "surveyed"})["upgrade"]["batches"] == [["surveyed"], ["canary"]]
        of_another_inventory = preview(hosts={})
        assert statuses(of_another_inventory) == {"surveyed": "planned"}
        assert "not in this one: asleep, canary" in of_another_inventory["warnings"][0]


def test_a_pause_frees_the_gpus_keeps_the_data_and_ends_only_on_request(audit, fleet, kube, modules):
    def onboard(*answered, **variables):
        return modules.run("tenant", answered=answered, **fleet.options("canary", started=True, gpus=1, **variables))

    def share():
        gpu = json.loads(kubectl("get", "queue", "canary", "-o", "json").stdout)["spec"]["resources"]["gpu"]
        return gpu["quota"], gpu["limit"], fleet.info("canary")["gpus"]

    with fleet.inside("canary") as inside:
        ready_for_pods(inside, "default")
        inside.create(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("notes", "default", data={"kept": "yes"}))
        inside.create(kinds.POD, gpu_pod("canary"))
        running(inside, "train", "default")
    assert onboard("tenant_state", state="paused")["tenant"]["state"] == "paused"
    assert kube.find(kinds.POD, "tenant-canary") == []
    assert share() == (0, 0, 0)

    with audit.no_writes():
        assert onboard()["tenant"]["state"] == "paused"
        assert "paused by a survey or with -e, and stays so" in " ".join(onboard(state="present")["warnings"])
    assert "wait until it is resumed" in " ".join(onboard(pod_security="restricted")["warnings"])
    assert is_paused(kube, "canary")

    assert onboard("tenant_state", state="present")["tenant"]["ready"]
    assert share() == (1, -1, 1)
    with fleet.inside("canary") as inside:
        assert dig(inside.get(kinds.CONFIG_MAP, "notes", "default"), "data.kept") == "yes"


def test_a_cluster_that_was_paused_by_hand_stays_so(kube, tenants, name):
    tenants.onboard(name)
    pause(kube, Run(), name, f"tenant-{name}", Deadline(60))
    assert "was paused by hand" in " ".join(
        tenants.onboard(name, state="present", pod_security="restricted")["warnings"]
    )
    assert is_paused(kube, name)


def test_a_control_plane_that_restarts_during_the_soak_fails_the_gate(kube, tenants, name):
    namespace = f"tenant-{name}"
    tenants.onboard(name)
    first = eventually(lambda: kube.get(kinds.POD, f"{name}-0", namespace))

    class Restarting:
        """The pod is replaced after the first look at it."""

        def __getattr__(self, attribute):
            return getattr(kube, attribute)

        def find(self, *arguments, **options):
            self.find = kube.find
            found = kube.find(*arguments, **options)
            kube.delete(kinds.POD, first)
            return found

    with pytest.raises(Failure, match="restarted within 60 s"):
        soak(Restarting(), Run(), SimpleNamespace(cluster=VCluster(name, namespace)), 60)


def test_a_variable_that_cannot_be_evaluated_is_named_with_its_tenant(fleet, playbooks):
    plays = TenantPlaybooks(playbooks, fleet)
    hosts = {"canary": {"tenant_chart_version": "{{ pinned }}"}, "asleep": {"tenant_priority": "{{ omit }}"}}
    inventory = plays.inventory(hosts, tenant_trusted=True)
    run = playbooks.finish(plays.start("gpufleet.tenancy.upgrade_tenants", inventory, "--check"))
    assert run.code
    assert "canary: tenant_chart_version cannot be evaluated: 'pinned' is undefined" in run.text
    assert "asleep:" not in run.text
