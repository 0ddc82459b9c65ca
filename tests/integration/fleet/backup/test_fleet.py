"""Backups of running tenants, on a real S3 server."""

import base64
import json
import tarfile

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.backup import layout, saving
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.identity import cluster_id
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import encoded, name_of
from tests.support.accounts import kubeconfig_with, token_of
from tests.support.backups import archive_of, back_up
from tests.support.cluster import existing
from tests.support.fleet import Fleet, evidence, statuses
from tests.support.marks import licensed
from tests.support.runai_tenants import LICENCE, PRIVATE
from tests.support.running import eventually
from tests.support.s3 import PASSPHRASE

RUNNING, PAUSED = "saved", "saved-asleep"
SECRET = "the-tenants-own-password"


@pytest.fixture(scope="module")
def fleet(kube, modules, playbooks, module_tenants):
    hosts = {name: {"tenant_trusted": True} for name in (RUNNING, PAUSED)}
    fleet = Fleet(modules, playbooks, module_tenants, hosts).onboard()
    with module_tenants.inside(RUNNING) as inside:
        inside.create(kinds.SECRET, kinds.SECRET.new("database", "default", data=encoded({"password": SECRET})))
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        inside.create(kinds.VOLUME_CLAIM, kinds.VOLUME_CLAIM.new("checkpoints", "default", spec=spec))
    eventually(lambda: kube.get(kinds.VOLUME_CLAIM, f"checkpoints-x-default-x-{RUNNING}", f"tenant-{RUNNING}"))
    hosts[PAUSED]["tenant_state"] = "paused"
    return fleet.onboard(PAUSED)


@pytest.fixture(scope="module")
def store(s3):
    return s3.variables(keep=1)


@pytest.fixture
def save(lab, modules, fleet, store):
    """With the rights of the account that examples/ ships."""
    account = kubeconfig_with(lab, token_of(lab, "onboard"))
    return lambda *names, **options: back_up(modules, fleet.tenants, store, *names, kubeconfig=account, **options)


def test_a_plan_writes_nothing(s3, save, store, audit):
    with audit.no_writes():
        result = save(RUNNING, check_mode=True)
    assert (result["changed"], result["backup"]["tenants"][RUNNING]["status"]) == (True, "planned")
    assert s3.urls(store["backup_url"]) == []


def test_a_backup_holds_the_snapshot_the_keys_and_the_sites_state(s3, kube, save, store):
    with existing(kube, kinds.SECRET, kinds.SECRET.new("of-a-later-feature", "gpufleet-system")):
        result = save(RUNNING, PAUSED)
    assert not result.get("failed"), result["msg"]
    assert "  Not covered: the data of claims default/checkpoints" in result["summary"]
    assert result["backup"]["tenants"][PAUSED]["uncovered_claims"] == []

    with archive_of(store) as archive:
        site, running, paused = (archive.open(*archive.find(name)) for name in (layout.SITE, RUNNING, PAUSED))
        with running.snapshot() as file, tarfile.open(fileobj=file) as snapshot:
            assert SECRET.encode() in snapshot.extractfile("/registry/secrets/default/database").read()
        with paused.snapshot() as file, tarfile.open(fileobj=file) as snapshot:
            assert "/registry/namespaces/default" in snapshot.getnames()
        state, stored = running.state(), set(map(name_of, site.state()["objects"]))
    assert state["certs"] == kube.get(kinds.SECRET, f"{RUNNING}-certs", f"tenant-{RUNNING}")["data"]
    assert {"ca.key", "sa.key"} <= state["certs"].keys()
    assert list(map(name_of, state["objects"])) == [f"tenant-{RUNNING}"]
    assert {"ledger", f"tenant-{RUNNING}", f"tenant-{PAUSED}", "of-a-later-feature"} <= stored
    assert "kube-root-ca.crt" not in stored
    assert (running.place.host, sorted(running.manifest["versions"])) == (cluster_id(kube), ["chart", "kubernetes"])

    assert kube.get(kinds.STATEFUL_SET, PAUSED, f"tenant-{PAUSED}")["spec"]["replicas"] == 0
    assert kube.find(kinds.POD, f"tenant-{PAUSED}") == []
    found = [each for kind in (kinds.POD, kinds.CONFIG_MAP, kinds.SECRET) for each in kube.find(kind)]
    decoded = [base64.b64decode(value) for each in kube.find(kinds.SECRET) for value in each.get("data", {}).values()]
    for secret in (s3.options["secret_access_key"], PASSPHRASE):
        assert secret not in f"{found} {decoded} {result}"


def test_one_tenants_failure_fails_the_run_and_keeps_its_last_backup(s3, save, store, monkeypatch):
    def download(kube, run, release, deadline):
        for chunk in whole(kube, run, release, deadline):
            yield chunk
            if release.name == PAUSED:
                raise Failure("the connection broke")

    whole, before = saving.download_snapshot, save(RUNNING, PAUSED)["backup"]["tenants"]
    monkeypatch.setattr(saving, "download_snapshot", download)
    result = save(RUNNING, PAUSED)
    assert result["msg"] == f"Backup: 1 of 3 backups failed.\nTenant {PAUSED}: the connection broke"
    after = result["backup"]["tenants"]
    assert (after[RUNNING]["status"], after[RUNNING]["pruned"], after[PAUSED]["status"]) == ("saved", 1, "failed")
    left = {url.rpartition("/")[0] for url in s3.urls(store["backup_url"])}
    assert left == {result["backup"]["site"]["url"], after[RUNNING]["url"], before[PAUSED]["url"]}


def test_the_audit_reports_a_backup_that_is_too_old_without_the_stores_keys(kube, fleet, save):
    save(RUNNING)
    record = kube.get(kinds.CONFIG_MAP, "backups", "gpufleet-system")
    old = json.loads(record["data"][f"tenant.{RUNNING}"]) | {"time": "2020-01-01T00:00:00Z"}
    kube.patch(kinds.CONFIG_MAP, record, {"data": {f"tenant.{RUNNING}": json.dumps(old)}})
    report = fleet.audit({"limit": [RUNNING]}, audit_fail_on="never")
    assert (statuses(report, "")["backup"], statuses(report, RUNNING)["backup"]) == ("pass", "fail")
    assert "2020-01-01" in evidence(report, RUNNING, "backup")
    gauges = (fleet.folder / "audit.prom").read_text()
    assert f'gpufleet_backup_timestamp_seconds{{tenant="{RUNNING}"}} 1577836800\n' in gauges


def test_a_tenant_that_is_not_onboarded_is_refused(save):
    assert "no onboarded tenant is selected" in save("nobody")["msg"]


@pytest.mark.soak
@licensed
def test_a_private_tenant_is_saved_with_the_claims_of_its_own_cluster(tenants, name, modules, store):
    tenants.onboard(name, started=True, licence=LICENCE, trusted=False, **PRIVATE)
    with tenants.inside(name) as inside:
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        inside.create(kinds.VOLUME_CLAIM, kinds.VOLUME_CLAIM.new("scratch", "default", spec=spec))
    entry = back_up(modules, tenants, store, name)["backup"]["tenants"][name]
    assert (entry["status"], entry["uncovered_claims"]) == ("saved", ["default/scratch"])


@pytest.mark.soak
def test_an_offboarded_tenants_backup_stays_also_when_its_name_is_used_again(s3, tenants, name, modules, store):
    tenants.onboard(name, started=True)
    first = back_up(modules, tenants, store, name)["backup"]["tenants"][name]["url"]
    tenants.offboard(name)
    tenants.onboard(name, started=True)
    assert back_up(modules, tenants, store, name)["backup"]["tenants"][name]["status"] == "saved"
    assert len(s3.urls(first)) == len(layout.FILES)


@pytest.mark.slow
def test_the_playbook_shows_no_secret(s3, fleet, store):
    done = fleet.play("backup.yml", "-vvv", "--diff", tenant_name=RUNNING, backup_dir="of another role", **store)
    assert f"Tenant {RUNNING}: " in done.succeeded().text
    assert "saved and read back" in done.text
    assert PAUSED not in done.text
    assert not any(secret in done.output for secret in (PASSPHRASE, s3.options["secret_access_key"]))
