"""Restores of one tenant on the host where its backup was made, with a real S3 server."""

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import annotations_of, name_of
from tests.support.accounts import kubeconfig_with, token_of
from tests.support.cluster import edit, gpu_pod, kubectl, pod, ready_for_pods, running
from tests.support.declared import declared
from tests.support.gangs import member
from tests.support.restores import Restorable, opens
from tests.support.running import eventually

pytestmark = pytest.mark.slow

JOB = kinds.Kind("batch/v1", "Job", "jobs")


def claim_with_a_pod(inside, name, namespace="default"):
    """The host's name for a new claim's volume, once a pod has made it bind."""
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    inside.create(kinds.VOLUME_CLAIM, kinds.VOLUME_CLAIM.new(name, namespace, spec=spec))
    ready_for_pods(inside, namespace)
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    inside.create(kinds.POD, pod(f"uses-{name}", namespace, volumes=volumes))
    return bound_volume(inside, name, namespace)


def bound_volume(inside, name, namespace="default"):
    eventually(lambda: dig(inside.get(kinds.VOLUME_CLAIM, name, namespace), "status.phase") == "Bound")
    return inside.get(kinds.VOLUME_CLAIM, name, namespace)["spec"]["volumeName"]


def test_a_restore_in_place_brings_back_objects_but_no_revoked_login_and_keeps_newer_volumes(
    audit, kube, lab, modules, name, s3, tenants, tmp_path
):
    tenant = Restorable(modules, tenants, s3, name, gpus=3, gpu_limit=3, admin_groups=["leads", "interns"])
    tenant.onboard()
    tenant.write("early")
    revoked = tenant.keep_login(tmp_path / "revoked.yaml")
    with tenant.inside() as inside:
        old_volume = claim_with_a_pod(inside, "old")
        once = pod(restartPolicy="Never")["spec"]
        inside.create(JOB, JOB.new("once", "default", spec={"template": {"spec": once}}))
        inside.create(kinds.POD, gpu_pod(name, "runs"))
        running(inside, "runs", "default")
        for rank in range(2):
            inside.create(kinds.POD, member(f"waits-{rank}", size=2, gpus=2))
        for each in ("runs", "waits-0", "waits-1"):
            eventually(lambda each=each: "pod-group-name" in annotations_of(inside.get(kinds.POD, each, "default")))
        eventually(lambda: dig(inside.get(JOB, "once", "default"), "status.completionTime"))
        policy = inside.find(kinds.POLICY)[0]
        inside.delete(kinds.POLICY, policy)
    own = {"kubeconfig": tenants.kubeconfig(name)}
    kubectl("create", "rolebinding", "leaver", "--namespace=default", "--clusterrole=edit", "--user=eve", **own)
    url = tenant.back_up()

    tenant.write("late")
    kubectl("delete", "rolebinding", "leaver", "--namespace=default", **own)
    tenant.onboard(admin_groups=["leads"], token_serial=2)
    current = tenant.keep_login(tmp_path / "current.yaml")
    with tenant.inside() as inside:
        inside.create(kinds.NAMESPACE, kinds.NAMESPACE.new("later"))
        new_volume = claim_with_a_pod(inside, "new", "later")

    stranger = url.replace(f"/{name}/", "/other/")
    copy, part = url[:-15] + "20200101-000000", f"{url}/snapshot.tar.gz.age"
    s3.copy(url, copy)
    whole = s3.read(part)
    with audit.no_writes():
        plan = tenant.attempt(check_mode=True, confirm=None)
        assert "tenant_confirm_restore is not set" in tenant.attempt(confirm=None)["msg"]
        assert "tenant_confirm_restore is other" in tenant.attempt(confirm="other")["msg"]
        assert "backup_passphrase does not open" in tenant.attempt(backup_passphrase="another long passphrase")["msg"]
        assert "is a backup of tenant other" in tenant.attempt(restore_from=stranger)["msg"]
        assert "is a copy of backup" in tenant.attempt(restore_from="2020-01-01")["msg"]
        s3.write(part, whole[:-20] + bytes(20))
        assert f"snapshot.tar.gz.age of backup {url} is damaged" in tenant.attempt()["msg"]
    s3.write(part, whole)
    assert plan["changed"]
    assert plan["summary"][0] == f"Tenant {name}: restore in place from {url}"
    assert "  Volume claims that are newer than the snapshot, and stay: later/new" in plan["summary"]

    tenant.account = kubeconfig_with(lab, token_of(lab, "onboard"))
    tenant.variables |= {"gpus": 5, "gpu_limit": 5}
    loaded = tenant.load()
    assert not loaded.get("failed"), loaded["msg"]
    assert tenant.stage(kube) == "loaded"
    with tenant.inside() as inside:
        assert inside.get(kinds.CLUSTER_ROLE_BINDING, "gpufleet-admin-groups") is None
    assert not opens(revoked)
    assert kubectl("get", "secrets", "--namespace=default", "--as=eve", check=False, **own).returncode
    assert loaded["warnings"][0].endswith("not given back: ClusterRole edit of User eve in default.")
    assert tenant.attempt()["tenants"][0]["needs_data"] is False
    tenant.onboard()

    assert tenant.stage(kube) is None
    assert tenant.written() == ["early"]
    assert (opens(revoked), opens(current)) == (False, True)
    with tenant.inside() as inside:
        admins = inside.get(kinds.CLUSTER_ROLE_BINDING, "gpufleet-admin-groups")["subjects"]
        assert [each["name"] for each in admins] == ["leads"]
        assert inside.get(kinds.POLICY, name_of(policy))
        for each in ("runs", "waits-0", "waits-1", "uses-old"):
            running(inside, each, "default")
        assert (bound_volume(inside, "old"), bound_volume(inside, "new", "later")) == (old_volume, new_volume)
        assert inside.find(kinds.POD, "default", labels="job-name=once") == []
        assert inside.get(JOB, "once", "default")["status"]["succeeded"] == 1
    assert dig(kube.get(kinds.VOLUME, new_volume), "status.phase") == "Bound"
    assert not tenant.onboard()["changed"]


@pytest.mark.soak
def test_an_offboarded_tenant_comes_back_with_its_address_its_last_logins_and_a_retained_volume(
    kube, modules, name, s3, tenants, tmp_path
):
    tenant = Restorable(modules, tenants, s3, name, nodes=["gpu-07"])
    tenant.onboard()
    revoked = tenant.keep_login(tmp_path / "revoked.yaml")
    tenant.write("early")
    with tenant.inside() as inside:
        retained, lost, __ = (claim_with_a_pod(inside, each) for each in ("retained", "lost", "scratch"))
    edit(kube, kinds.VOLUME, retained, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    first = tenant.back_up()
    tenant.write("late")
    tenant.onboard(token_serial=2)
    current = tenant.keep_login(tmp_path / "current.yaml")
    tenant.back_up()
    tenants.offboard(name)

    rival = f"{name}-rival"
    tenants.onboard(rival, nodes=["gpu-07"])
    refused = tenant.attempt()
    assert f"gpu-07, which tenant {rival} owns" in refused["msg"]
    assert not refused["changed"]
    tenants.offboard(rival)

    tenant.variables["abandon_volumes"] = ["default/scratch"]
    loaded = tenant.restore(restore_from=first)
    assert f"wait for lost volumes: default/lost for {lost}" in loaded["summary"][1]
    assert loaded["summary"][2].endswith("new, empty volumes: default/scratch")
    assert loaded["warnings"] == []
    assert tenant.written() == ["early"]
    assert (opens(revoked), opens(current)) == (False, True)
    with tenant.inside() as inside:
        assert running(inside, "uses-retained", "default")["spec"]["nodeName"] == "gpu-07"
        assert bound_volume(inside, "retained") == retained
        running(inside, "uses-scratch", "default")
        eventually(lambda: dig(inside.get(kinds.VOLUME_CLAIM, "lost", "default"), "status.phase") == "Pending")

    tenants.offboard(name)
    kube.delete(kinds.VOLUME, kube.get(kinds.VOLUME, retained))
    tenant.onboard()
    assert f"is of another cluster that had the name {name}" in tenant.attempt()["msg"]


@pytest.mark.soak
def test_keys_that_were_rotated_after_the_backup_stay_revoked(modules, name, s3, tenants, tmp_path):
    tenant = Restorable(modules, tenants, s3, name)
    tenant.onboard()
    tenant.write("early")
    tenant.back_up()
    leaked = yaml.safe_load(tenants.kubeconfig(name).read_text())["users"]
    token = yaml.safe_load(tenant.keep_login(tmp_path / "login.yaml").read_text())["users"]
    # Without the store's variables, no backup gets the new keys.
    assert "has new keys" in modules.attempt("tenant_rotation", inventory=declared(tenants, {}, {}, name=name))["msg"]
    rotated = tmp_path / "rotated.yaml"
    rotated.write_text(tenants.kubeconfig(name).read_text())

    def lets_in(users):
        """A thief would trust whatever certificate the server has now."""
        stolen = tmp_path / "stolen.yaml"
        stolen.write_text(yaml.safe_dump(yaml.safe_load(tenants.kubeconfig(name).read_text()) | {"users": users}))
        return opens(stolen)

    tenant.restore()
    assert (lets_in(leaked), lets_in(token), opens(rotated)) == (False, False, True)
    with tenant.inside() as inside:
        trusted = eventually(lambda: inside.get(kinds.CONFIG_MAP, "extension-apiserver-authentication", "kube-system"))
    assert trusted["data"]["client-ca-file"].count("BEGIN CERTIFICATE") == 1
    tenants.offboard(name)
    assert any("Its keys were revoked" in line for line in tenant.attempt(check_mode=True)["summary"])
    tenant.restore()
    assert (lets_in(leaked), lets_in(token), tenant.written()) == (False, False, ["early"])


@pytest.mark.soak
def test_a_paused_tenant_stays_paused(kube, modules, name, s3, tenants):
    tenant = Restorable(modules, tenants, s3, name, state="present")
    tenant.onboard()
    tenant.write("early")
    tenant.back_up()
    tenant.write("late")
    tenant.onboard(state="paused")
    for is_offboarded in (False, True):
        if is_offboarded:
            tenants.offboard(name)
        tenant.restore()
        assert kube.get(kinds.STATEFUL_SET, name, tenant.namespace)["spec"]["replicas"] == 0
        assert (tenant.stage(kube), kube.find(kinds.POD, tenant.namespace)) == (None, [])
        tenant.onboard(state="present")
        assert tenant.written() == ["early"]
        tenant.onboard(state="paused")
