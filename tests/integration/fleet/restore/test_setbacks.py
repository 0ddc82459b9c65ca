"""Restores that fail, that are killed, and that follow a failed upgrade."""

import base64
import json
import os

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import nest, to_quoted_yaml
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.restore import load
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.upgrade.mark import read_mark
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.datastore import packed, read_snapshot
from tests.support.backups import archive_of, back_up
from tests.support.cluster import pod, ready_for_pods, running
from tests.support.declared import declared
from tests.support.fleet import Fleet
from tests.support.marks import licensed
from tests.support.restores import Restorable, opens
from tests.support.runai_tenants import LICENCE
from tests.support.running import eventually
from tests.support.upgrades import NEW, OLD, broken_chart

pytestmark = [pytest.mark.slow, pytest.mark.soak]

EXTERNAL_ETCD = nest({"controlPlane.backingStore.etcd.external": {"enabled": True, "endpoint": "etcd.example:2379"}})


class Killed(BaseException):
    """Ends a run where it stands."""


def once(monkeypatch, owner, name, replacement):
    """Replace a function for one call. The replacement gets the original first."""
    original = getattr(owner, name)

    def call(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        return replacement(original, *arguments, **options)

    monkeypatch.setattr(owner, name, call)


def with_an_entry_that_etcd_refuses(packed, entries):
    return packed({**entries, "/registry/too-large": os.urandom(3 * 2**20)})


def killed_afterwards(original, *arguments, **options):
    original(*arguments, **options)
    raise Killed


def refuse(*_arguments, **_options):
    raise Failure("it does not start")


def early_and_late(tenant):
    tenant.onboard()
    tenant.write("early")
    tenant.back_up()
    tenant.write("late")


@pytest.mark.parametrize(
    "values", [{}, pytest.param(EXTERNAL_ETCD, marks=pytest.mark.stand_in("vcluster", reason="it has no other store"))]
)
def test_a_failed_restore_leaves_the_tenant_as_it_was(kube, modules, monkeypatch, name, s3, tenants, tmp_path, values):
    tenant = Restorable(modules, tenants, s3, name, values=values)
    early_and_late(tenant)
    login = tenant.keep_login(tmp_path / "login.yaml")
    with tenant.inside() as inside:
        ready_for_pods(inside, "default")
        inside.create(kinds.POD, pod("work"))
        running(inside, "work", "default")

    def host_pod():
        return kube.get(kinds.POD, f"work-x-default-x-{name}", tenant.namespace)["metadata"]["uid"]

    before = host_pod()
    once(monkeypatch, load, "packed", with_an_entry_that_etcd_refuses)
    message = tenant.load()["msg"]
    assert "loading the snapshot in pod" in message
    assert "The restore was undone" in message
    assert tenant.stage(kube) is None
    eventually(lambda: opens(login))
    assert tenant.written() == ["early", "late"]
    with tenant.inside() as inside:
        running(inside, "work", "default")
    # SQLite is put back by vCluster, so that not even a pod restarts.
    assert (host_pod() == before) == (not values)
    assert [url for url in s3.urls(tenant.store["backup_url"]) if "before-restore" in url] == []


def test_a_killed_restore_stops_other_runs_and_is_finished_by_a_rerun(
    kube, modules, monkeypatch, name, playbooks, s3, tenants
):
    tenant = Restorable(modules, tenants, s3, name)
    early_and_late(tenant)
    once(monkeypatch, load.transfer, "load_snapshot", killed_afterwards)
    with pytest.raises(Killed):
        tenant.load()

    unfinished = f"its restore has not ended; let it end or, if it was stopped, run restore.yml -e tenant_name={name}"
    fleet = declared(tenants, {name: {}}, {})
    assert unfinished in tenants.refusal(name, **tenant.variables, state="present")
    assert unfinished in modules.refusal("tenant_upgrade", inventory=fleet)
    assert unfinished in back_up(modules, tenants, tenant.store, name)["msg"]
    findings = Fleet(modules, playbooks, tenants, {}).audit()["findings"]
    [finding] = [each for each in findings if (each["tenant"], each["check"]) == (name, "ledger")]
    assert finding["evidence"] == "Its restore has begun, and has not ended."
    assert f"-e tenant_confirm_restore={name}" in finding["fix"]

    # The rerun's way back leads to the data from before the first run.
    once(monkeypatch, load, "ensure_access", refuse)
    assert "The restore was undone" in tenant.load()["msg"]
    tenant.onboard()
    assert tenant.written() == ["early", "late"]

    once(monkeypatch, load, "resume", killed_afterwards)
    with pytest.raises(Killed):
        tenant.load()
    tenant.restore()
    assert (tenant.written(), tenant.stage(kube)) == (["early"], None)


@licensed
def test_embedded_etcd_keeps_its_way_back_after_a_kill_before_the_load(modules, monkeypatch, name, s3, tenants):
    values = nest({"controlPlane.backingStore.etcd.embedded.enabled": True})
    tenant = Restorable(modules, tenants, s3, name, values=values, licence=LICENCE)
    early_and_late(tenant)
    once(monkeypatch, load, "stop_and_admit_pods", killed_afterwards)
    with pytest.raises(Killed):
        tenant.load()
    once(monkeypatch, load, "create_claims", refuse)
    assert "The restore was undone" in tenant.load()["msg"]
    tenant.onboard()
    assert tenant.written() == ["early", "late"]


def test_a_failed_upgrade_is_taken_back_from_its_own_snapshot(
    kube, lab, modules, monkeypatch, name, s3, tenants, tmp_path
):
    tenant = Restorable(modules, tenants, s3, name, chart_version=OLD)
    tenant.store = {}
    tenant.onboard()
    tenant.write("early")
    assert "it has no unfinished upgrade" in tenant.attempt(restore_from="upgrade")["msg"]
    upgrade = declared(tenants, {name: {}}, {}, chart=broken_chart(lab, tmp_path), timeout=10)
    assert "cannot migrate the database" in modules.attempt("tenant_upgrade", inventory=upgrade)["msg"]

    def version():
        return find_release(kube, name, tenant.namespace).chart_version

    tenant.variables["chart_version"] = NEW
    plan = tenant.attempt(check_mode=True, restore_from="upgrade")["summary"]
    assert f"restore in place from container:///data/upgrade-snapshots/{name}-" in plan[0]
    assert f"It runs vCluster {OLD} with" in plan[2]
    once(monkeypatch, load, "packed", with_an_entry_that_etcd_refuses)
    assert "The restore was undone" in tenant.load(restore_from="upgrade")["msg"]
    assert version() == NEW

    tenant.restore(restore_from="upgrade")
    assert (version(), read_mark(kube, tenant.namespace), tenant.written()) == (OLD, None, ["early"])
    assert kube.get(kinds.RESOURCE_QUOTA, "vcluster-restore", tenant.namespace) is None


def test_a_lost_database_replaces_no_backup_and_is_restored_without_undo(kube, modules, name, s3, tenants):
    tenant = Restorable(modules, tenants, s3, name, state="present")
    tenant.store["backup_keep"] = 1
    early_and_late(tenant)
    tenant.onboard(state="paused")
    kube.delete(kinds.VOLUME_CLAIM, kube.get(kinds.VOLUME_CLAIM, f"data-{name}-0", tenant.namespace))
    eventually(lambda: not kube.get(kinds.VOLUME_CLAIM, f"data-{name}-0", tenant.namespace))

    assert "its database is empty" in back_up(modules, tenants, tenant.store, name)["msg"]
    assert f"name {name} in restore_without_undo" in tenant.load()["msg"]
    tenant.restore(restore_without_undo=name)
    tenant.onboard(state="present")
    assert tenant.written() == ["early"]


def test_a_tenant_that_was_gone_can_be_given_up_or_tried_again_after_a_failure(
    kube, modules, monkeypatch, name, s3, tenants
):
    tenant = Restorable(modules, tenants, s3, name, nodes=["gpu-07"])
    early_and_late(tenant)
    for __ in ("given up", "tried again"):
        tenants.offboard(name)
        assert (tenants.info(name), kube.get(kinds.NAMESPACE, tenant.namespace)) == (None, None)
        once(monkeypatch, load, "packed", with_an_entry_that_etcd_refuses)
        assert "It stays stopped, and keeps its claim" in tenant.load()["msg"]
        assert kube.find(kinds.POD, tenant.namespace) == []
    tenant.restore()
    assert (tenant.written(), tenant.stage(kube)) == (["early"], None)


def test_an_upgrades_snapshot_can_be_in_a_store_or_in_a_file(kube, modules, name, s3, tenants, tmp_path):
    tenant = Restorable(modules, tenants, s3, name)
    early_and_late(tenant)
    with archive_of(tenant.store) as archive, archive.open(*archive.find(name)).snapshot() as file:
        entries = read_snapshot("it", file.read()).entries
    release = find_release(kube, name, tenant.namespace)
    described = {"releaseName": name, "releaseNamespace": tenant.namespace, "chartVersion": release.chart_version}
    described["values"] = base64.b64encode(to_quoted_yaml(release.values).encode()).decode()
    snapshot = packed({"/vcluster/snapshot/release": json.dumps(described).encode(), **entries})
    url, path = f"{tenant.store['backup_url']}/{name}-20261130-040000.tar.gz", tmp_path / "snapshot.tar.gz"
    tenant.store = {"upgrade_snapshot_options": s3.options}
    assert "cannot read file://" in tenant.attempt(restore_from=f"file://{path}")["msg"]
    s3.write(url, snapshot)
    path.write_bytes(snapshot)
    for source in (url, f"file://{path}"):
        tenant.write("later")
        tenant.restore(restore_from=source)
        assert tenant.written() == ["early"]
