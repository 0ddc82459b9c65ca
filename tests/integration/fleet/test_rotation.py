"""New keys after a leak, and new certificates before the old ones expire."""

import signal

import pytest
import yaml
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.x509 import load_pem_x509_certificates

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core import pki
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline, Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.backup.keys import keys_to_restore
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import (
    encoded,
    name_of,
    secret_texts,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.rotations import ROTATIONS
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster import certificates
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.eviction import tenant_api
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.host_names import host_name
from tests.support.accounts import kubeconfig_with, token_of
from tests.support.backups import archive_of, back_up
from tests.support.cluster import pod, ready_for_pods, running
from tests.support.declared import declared
from tests.support.fleet import Fleet, statuses
from tests.support.marks import licensed
from tests.support.planning import Planner, verdicts
from tests.support.runai_tenants import LICENCE, PRIVATE
from tests.support.running import eventually
from tests.support.workloads import service

NAME = "leaky"
NAMESPACE = f"tenant-{NAME}"


@pytest.fixture(scope="module")
def fleet(modules, playbooks, module_tenants):
    return Fleet(modules, playbooks, module_tenants, {NAME: {"tenant_trusted": True}}).onboard()


@pytest.fixture
def rotate(lab, modules, module_tenants):
    """With the rights of the account that examples/ ships."""
    account = kubeconfig_with(lab, token_of(lab, "onboard"))

    def rotate(name=NAME, check_mode=False, abandon_nodes=None, **variables):
        inventory = declared(module_tenants, {}, variables, name=name, abandon_nodes=abandon_nodes)
        return modules.attempt("tenant_rotation", check_mode=check_mode, inventory=inventory, kubeconfig=account)

    return rotate


def kubeconfigs(fleet, name=NAME):
    """The administrator's, and the one with a token."""
    return [yaml.safe_load((fleet.tenants.folder / f"{name}{end}").read_text()) for end in (".yaml", ".login.yaml")]


def status_of(user, trusting):
    """What the API answers to one kubeconfig's credentials. A thief would not check the server's certificate."""
    with connect({"kubeconfig": {**trusting, "users": user["users"]}}, Run()) as inside:
        try:
            inside.request("GET", "/api/v1/namespaces/default/secrets", retry=False)
        except ApiError as error:
            return error.status
    return 200


def keys(kube, name=NAME):
    return certificates.certificates_secret(kube, name, f"tenant-{name}")


def trusted_by_aggregated_apis(kube, name=NAME):
    """The fingerprints of the client authorities that a server such as metrics-server accepts."""
    with tenant_api(kube, name, f"tenant-{name}") as inside:
        found = eventually(lambda: inside.get(kinds.CONFIG_MAP, "extension-apiserver-authentication", "kube-system"))
    return [
        each.fingerprint(SHA256()).hex()
        for each in load_pem_x509_certificates(found["data"]["client-ca-file"].encode())
    ]


def test_a_rotation_needs_a_named_tenant_and_has_a_plan(kube, fleet, rotate, audit):
    with audit.no_writes():
        assert "add -e tenant_name=NAME" in rotate("")["msg"]
        assert "it is not onboarded. Did you mean leaky?" in rotate("leeky")["msg"]
        plan = rotate(check_mode=True)
    assert (plan["changed"], plan["diff"][0]["after_header"]) == (True, f"the keys of tenant {NAME}")
    assert "Earlier kubeconfigs and tokens would fail." in plan["summary"][0]


def test_old_credentials_fail_and_no_restore_brings_them_back(s3, kube, modules, fleet, rotate, monkeypatch):
    store, old, leaked = s3.variables(), kubeconfigs(fleet), keys(kube)["data"]
    with fleet.tenants.inside(NAME) as inside:
        ready_for_pods(inside, "default")
        inside.create(kinds.DEPLOYMENT, service("operator", count=0))
        inside.create(kinds.POD, pod("training"))
        training = running(inside, "training", "default")
        operator = name_of(eventually(lambda: inside.find(kinds.POD, "default", labels="app=operator"))[0])
        running(inside, operator, "default")
    assert [status_of(each, each) for each in old] == [200, 200]
    before = back_up(modules, fleet.tenants, store, NAME)["backup"]["tenants"][NAME]["url"]

    with monkeypatch.context() as patch:
        patch.setattr(certificates, "restart_with", stop)
        assert rotate(**store)["failed"]
    halfway = keys(kube)["data"]
    report = fleet.audit(audit_fail_on="never")
    assert [statuses(report, NAME)[check] for check in ("rotation", "backup")] == ["fail", "fail"]
    with archive_of(store) as archive:
        backup = archive.open(archive.place_at(before))
        assert keys_to_restore(kube, archive, backup) is None

        result = rotate(**store)
        assert not result.get("failed"), result["msg"]
        assert keys(kube)["data"] == halfway
        assert "This run only finishes an interrupted rotation. Run it again for newer keys." in result["summary"]
        assert trusted_by_aggregated_apis(kube) == [certificates.authority_of(keys(kube))]
        assert {key for key in leaked if leaked[key] == halfway[key]} <= {"etcd-ca.crt", "etcd-ca.key"}
        assert not ROTATIONS.read(kube)[NAME].unfinished
        # As on a new host, which has only the store.
        ROTATIONS.write(kube, {NAME: None})
        assert keys_to_restore(kube, archive, backup) == halfway

    new = kubeconfigs(fleet)
    assert [status_of(each, new[0]) for each in (*old, *new)] == [401, 401, 200, 200]
    done = result["rotation"]
    assert (f"default/{operator}" in done["restarted_pods"], done["kept_pods"]) == (True, ["default/training"])
    with fleet.tenants.inside(NAME) as inside:
        assert running(inside, "training", "default")["metadata"]["uid"] == training["metadata"]["uid"]
        eventually(lambda: not inside.get(kinds.POD, operator, "default"))
        successor = name_of(eventually(lambda: inside.find(kinds.POD, "default", labels="app=operator"))[0])
        running(inside, successor, "default")
    secret = kube.get(kinds.SECRET, host_name(f"{successor}-sa-token", "default", NAME), NAMESPACE)
    [token] = secret_texts(secret).values()
    # The API knows the new pod's token, whose account may read no Secret.
    assert status_of({"users": [{"name": NAME, "user": {"token": token}}]}, new[0]) == 403
    assert not fleet.tenants.onboard(NAME, started=True, check_mode=True)["changed"]


def stop(*_):
    raise Failure("stopped")


def test_onboarding_renews_a_kubeconfig_also_where_nothing_else_differs(kube, modules, fleet, monkeypatch):
    """vCluster renews at its start whatever has under 90 days left, so the clock moves instead."""
    planner, hosts, old = Planner(modules, fleet.tenants), {NAME: {"started": True}}, kubeconfigs(fleet)
    ageing = secret_texts(kube.get(kinds.SECRET, f"vc-{NAME}", NAMESPACE))["client-certificate"]
    assert verdicts(planner.plan(hosts)) == {NAME: "unchanged"}
    is_due = pki.is_due
    monkeypatch.setattr(pki, "is_due", lambda cert, days: is_due(cert, days + 310 * (cert == ageing)))
    assert verdicts(planner.plan(hosts)) != {NAME: "unchanged"}
    assert planner.run(hosts) == {}
    new = kubeconfigs(fleet)
    assert (new[0]["users"] != old[0]["users"], new[0]["clusters"]) == (True, old[0]["clusters"])
    assert [status_of(each, each) for each in (*old, *new)] == [200] * 4
    assert verdicts(planner.plan(hosts)) == {NAME: "unchanged"}


@pytest.mark.slow
def test_the_playbook_rotates_and_fails_loudly_if_no_backup_records_it(s3, kube, modules, fleet):
    if not kube.get(kinds.CONFIG_MAP, "backups", "gpufleet-system"):
        back_up(modules, fleet.tenants, s3.variables(), NAME)
    old = kubeconfigs(fleet)
    done = fleet.play("rotate-credentials.yml", "--diff", tenant_name=NAME)
    assert done.code
    assert "a restore on a new host would bring the old ones back, since backup_url is not set" in done.text
    assert "Log in: export KUBECONFIG=" in done.text
    new = kubeconfigs(fleet)
    assert [status_of(each, new[0]) for each in (*old, *new)] == [401, 401, 200, 200]
    assert new[1]["users"][0]["user"]["token"] not in done.output


@pytest.mark.soak
def test_a_killed_playbook_is_finished_by_a_rerun(kube, plays, playbooks, tenants, name, modules):
    fleet = Fleet(modules, playbooks, tenants, {name: {"tenant_trusted": True}}).onboard()
    old, leaked, inventory = kubeconfigs(fleet, name), keys(kube, name)["data"], plays.inventory(fleet.hosts)
    with plays.start("rotate-credentials.yml", inventory, tenant_name=name) as process:
        eventually(lambda: keys(kube, name)["data"] != leaked)
        process.send_signal(signal.SIGKILL)
    halfway = keys(kube, name)["data"]
    assert ROTATIONS.read(kube)[name].unfinished
    playbooks.finish(plays.start("rotate-credentials.yml", inventory, tenant_name=name)).succeeded()
    new = kubeconfigs(fleet, name)
    assert keys(kube, name)["data"] == halfway
    assert [status_of(each, new[0]) for each in (*old, *new)] == [401, 401, 200, 200]


@pytest.mark.soak
def test_a_paused_tenant_stays_paused_and_wakes_with_new_keys(kube, fleet, rotate, name):
    fleet.tenants.onboard(name, started=True)
    old = kubeconfigs(fleet, name)
    fleet.tenants.onboard(name, started=True, state="paused")
    assert "It is paused" in rotate(name)["summary"][1]
    assert dig(kube.get(kinds.STATEFUL_SET, name, f"tenant-{name}"), "spec.replicas") == 0
    fleet.tenants.onboard(name, started=True, state="present")
    new = kubeconfigs(fleet, name)
    assert [status_of(each, new[0]) for each in (*old, *new)] == [401, 401, 200, 200]
    assert trusted_by_aggregated_apis(kube, name) == [certificates.authority_of(keys(kube, name))]


@pytest.mark.soak
@pytest.mark.parametrize("state", ["present", "paused"])
def test_aggregated_apis_behind_a_cluster_ip_forget_the_old_authority(kube, fleet, rotate, name, state):
    hidden = {"started": True, "expose": {"type": "cluster_ip"}}
    fleet.tenants.onboard(name, **hidden)
    old = trusted_by_aggregated_apis(kube, name)
    fleet.tenants.onboard(name, **hidden, state=state)
    result = rotate(name)
    assert result["rotation"], result["msg"]
    fleet.tenants.onboard(name, **hidden, state="present")
    assert trusted_by_aggregated_apis(kube, name) == [certificates.authority_of(keys(kube, name))] != old
    [cluster] = yaml.safe_load(fleet.tenants.kubeconfig(name).read_text())["clusters"]
    assert cluster["cluster"]["certificate-authority-data"] == keys(kube, name)["data"]["ca.crt"]


@pytest.mark.soak
@pytest.mark.stand_in("vcluster", reason="it renews nothing by itself, like older releases")
def test_onboarding_renews_a_kubeconfig_that_has_expired(kube, fleet, name):
    fleet.tenants.onboard(name, started=True)
    secret, namespace = keys(kube, name), f"tenant-{name}"
    files = secret_texts(secret)
    expired = pki.reissued(files["admin.crt"], pki.Pair(files["ca.crt"], files["ca.key"]), days=0)
    data = kube.patch(kinds.SECRET, secret, {"data": encoded({"admin.crt": expired.cert, "admin.key": expired.key})})
    certificates.restart_with(kube, name, namespace, data["data"])
    certificates.wait_for_export(kube, name, namespace, lambda files: expired.cert in files.values(), Deadline(60))
    fleet.tenants.onboard(name, started=True)
    assert [status_of(each, each) for each in kubeconfigs(fleet, name)] == [200, 200]


@pytest.mark.soak
@licensed
def test_a_private_tenants_auto_nodes_are_cut_off_only_when_named(fleet, rotate, name, audit):
    fleet.tenants.onboard(name, started=True, licence=LICENCE, trusted=False, **PRIVATE)
    with audit.no_writes():
        assert "its machines trust the old authority, so new keys would cut a off" in rotate(name)["msg"]
    old = yaml.safe_load(fleet.tenants.kubeconfig(name).read_text())
    result = rotate(name, abandon_nodes="a")
    assert not result.get("failed"), result["msg"]
    new = yaml.safe_load(fleet.tenants.kubeconfig(name).read_text())
    # The stand-in for a private cluster checks a client's certificate in the handshake, so there is no status.
    assert [status_of(each, new) for each in (old, new)] == [0, 200]
