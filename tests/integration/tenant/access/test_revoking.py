"""Access is taken away first and under the tenant's Lease, and a run that could not take it away fails."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline, Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.lock import locked
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.tenant_record import Record
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.platform.licence import (
    SECRET_NAME,
    licence_secret,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant import onboard
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.access.revoke import waits_for_runai
from tests.support.cluster import NEVER_STARTS, existing, kubectl, subjects
from tests.support.running import eventually

pytestmark = pytest.mark.slow

ACCESS = {"started": True, "admin_groups": ["leads", "interns"], "token_lifetime": "1d"}
REVOKED = {**ACCESS, "admin_groups": ["leads"], "token_serial": 2}
LICENCE = {"host": "localhost", "access_key": "key"}
LEASE = "namespace-tenant-team"


@pytest.fixture
def team(module_tenants):
    module_tenants.onboard("team", **ACCESS)
    return module_tenants


def admins(team):
    with team.inside("team") as inside:
        return [
            each["name"]
            for each in dig(inside.get(kinds.CLUSTER_ROLE_BINDING, "gpufleet-admin-groups"), "subjects", [])
        ]


def token_account(team):
    with team.inside("team") as inside:
        return dig(inside.get(kinds.SERVICE_ACCOUNT, "gpufleet-login", "kube-system"), "metadata.uid")


def test_access_goes_before_a_restart_that_the_run_does_not_wait_for(team):
    account, restart = token_account(team), nest({"controlPlane.statefulSet.pods.labels": {"edit": "1"}})
    result = team.onboard("team", **REVOKED, wait=False, values=restart)
    subjects = [change["after_header"] for change in result["diff"]]
    assert subjects.index("ClusterRoleBinding gpufleet-admin-groups") < subjects.index("Helm release tenant-team/team")
    eventually(lambda: team.onboard("team", check_mode=True, **REVOKED, values=restart)["tenant"]["ready"])
    assert admins(team) == ["leads"]
    assert token_account(team) != account


def test_a_run_that_could_not_revoke_fails_and_so_does_the_next(kube, team):
    team.onboard("team", **ACCESS, wait=False, values=NEVER_STARTS)
    eventually(lambda: not team.onboard("team", check_mode=True, **ACCESS, values=NEVER_STARTS)["tenant"]["ready"])
    for __ in range(2):
        message = team.attempt("team", **REVOKED, wait=False, values=NEVER_STARTS, timeout=1)["msg"]
        assert "is still in force, since its API does not answer" in message
    assert "since its cluster is paused" in team.attempt("team", **REVOKED, state="paused")["msg"]

    team.onboard("team", **REVOKED, wait=False, state="present")
    assert admins(team) == ["leads"]
    assert not team.onboard("team", **REVOKED)["changed"]


def test_a_tenant_without_its_record_is_revoked_first_too(team):
    kubectl("delete", "secret", "tenant-team", "-n", "gpufleet-system")
    team.onboard("team", **REVOKED, wait=False, values=nest({"controlPlane.statefulSet.pods.labels": {"edit": "2"}}))
    eventually(lambda: team.onboard("team", check_mode=True, **REVOKED)["tenant"]["ready"])
    assert admins(team) == ["leads"]


def test_a_paused_tenant_refuses_a_revocation_before_it_is_stored(audit, team):
    team.onboard("team", **ACCESS, state="paused")
    with audit.no_writes():
        assert "since its cluster is paused" in team.refusal("team", **REVOKED, state="paused")
    assert not team.onboard("team", **ACCESS, state="paused")["changed"]
    team.onboard("team", **ACCESS, state="present")


@pytest.mark.parametrize(("members", "waits"), [([{"group": "a"}], False), ([], True)])
def test_only_a_teams_lost_member_waits_for_runai(members, waits):
    def record(members, **spec):
        return Record("inventory", {"runai": "central", "runai_teams": [{"name": "t", "members": members}], **spec})

    assert waits_for_runai(record([{"group": "a"}], admin_groups=["leads"]), record(members)) == waits


def test_groups_and_tokens_change_only_under_the_lease(lab, kube, team):
    kubectl("delete", "clusterrolebinding", "gpufleet-admin-groups", kubeconfig=team.kubeconfig("team"))
    with connect({"kubeconfig": str(lab.kubeconfig)}, Run()) as other, locked(other, Run(), LEASE, Deadline(10)):
        assert LEASE in team.attempt("team", **ACCESS, timeout=2)["msg"]
        assert admins(team) == []
    team.onboard("team", **ACCESS)
    kubectl("delete", "serviceaccount", "gpufleet-login", "-n", "kube-system", kubeconfig=team.kubeconfig("team"))
    with connect({"kubeconfig": str(lab.kubeconfig)}, Run()) as other, locked(other, Run(), LEASE, Deadline(10)):
        assert LEASE in team.attempt("team", **ACCESS, timeout=2)["msg"]
        assert token_account(team) is None


def test_a_run_that_was_overtaken_does_not_give_back_what_was_revoked(team, monkeypatch):
    ensure_inside = onboard.ensure_inside

    def overtaken(*arguments):
        monkeypatch.undo()
        team.onboard("team", **REVOKED)
        return ensure_inside(*arguments)

    monkeypatch.setattr(onboard, "ensure_inside", overtaken)
    assert "another run has changed it" in team.attempt("team", **ACCESS)["msg"]
    assert admins(team) == ["leads"]


def test_a_licence_that_is_removed_takes_its_key_along(kube, tenants, name):
    namespace, licensed = f"tenant-{name}", nest({"sync.toHost.resourceClaims.enabled": True})
    tenants.onboard(name, licence=LICENCE, values=licensed)
    assert "so it would keep the former key" in tenants.refusal(name, values=licensed)
    tenants.onboard(name)
    assert kube.get(kinds.SECRET, SECRET_NAME, namespace) is None

    by_hand = {
        **licence_secret(namespace, {**LICENCE, "project": "p"}),
        "metadata": {"name": SECRET_NAME, "namespace": namespace},
    }
    with existing(kube, kinds.SECRET, by_hand):
        opened = [f"NetworkPolicy {namespace}/{name}-{each}" for each in ("control-plane", "to-localhost-443")]
        assert subjects(tenants.onboard(name)) == opened
