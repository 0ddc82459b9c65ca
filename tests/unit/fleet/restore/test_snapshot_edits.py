"""Reading snapshots, and the edits that a restore makes before one is loaded."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.stored import Damaged
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.restore import workloads
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.restore.logins import (
    keep_logins_revoked,
    keep_roles_revoked,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.restore.sources import from_snapshot
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.protobuf import Message, Stored
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.spec import TenantSpec
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.datastore import (
    gathered,
    packed,
    read_snapshot,
    with_a_cluster,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.access.token import TERMS, terms

LOGIN = "/registry/serviceaccounts/kube-system/gpufleet-login"


def message(*fields):
    """A message from pairs of a number and a text or another message."""
    parts = [(number, Message(value.encode()) if isinstance(value, str) else value) for number, value in fields]
    return Message(b"".join(Message().with_field(*part).data for part in parts))


def stored(uid, *fields, notes=None, labels=None, owner=None):
    maps = [(n, message((1, k), (2, v))) for n, each in ((12, notes), (11, labels)) for k, v in (each or {}).items()]
    metadata = message((5, uid), *maps, *([(13, message((4, owner)))] if owner else []))
    return bytes(Stored(Message(), message((1, metadata), *fields)))


def phase(name):
    return 3, message((1, name))


CLUSTER = {"/registry/namespaces/kube-system": stored("cluster-1")}


@given(st.dictionaries(st.integers(1, 2**20), st.binary(max_size=300), min_size=1), st.binary(max_size=300))
def test_editing_one_field_leaves_the_others(fields, value):
    number = 8 << 21
    original = Message(b"\x08\xff\x01" + message(*((key + 1, Message(data)) for key, data in fields.items())).data)
    edited = original.with_field(number, Message(value))
    assert edited.at(number).data == value
    assert edited.without(number) == original
    assert {key: edited.at(key + 1).data for key in fields} == fields


def test_a_snapshot_keeps_long_keys_and_shows_any_damage():
    entries = CLUSTER | {f"/registry/secrets/{'n' * 63}/{'s' * 253}": b"\0value"}
    whole = packed(entries)
    assert read_snapshot("it", whole).entries == entries
    for broken in (whole[:-9], whole[:-8] + bytes(8), gzip.compress(b"no archive"), b"", packed({"/registry/a": b""})):
        with pytest.raises(Damaged, match="it is damaged"):
            read_snapshot("it", broken)


@pytest.mark.parametrize("release", [b'{"releaseName": "bank", "releaseNamespace": "tenant-bank"}', b"{}"])
def test_a_snapshot_of_another_tenant_or_of_nobody_is_refused(release):
    with pytest.raises(Failure, match="choose one of tenant acme"):
        from_snapshot("acme", "file:///a", packed({"/vcluster/snapshot/release": release, **CLUSTER}), 1)


def test_finished_work_does_not_run_again_and_the_rest_loses_kais_marks():
    marks = {"notes": {"pod-group-name": "g", "own": "1"}, "labels": {"runai-gpu-group": "a", "app": "x"}}
    ended = stored("job", (3, message((1, message((1, "Complete"), (2, "True"))))))
    entries = {
        "/registry/pods/a/waits": stored("1", phase("Pending"), **marks),
        "/registry/pods/a/done": stored("2", phase("Succeeded")),
        "/registry/pods/a/failed-since": stored("3", phase("Running")),
        "/registry/pods/a/namesake-failed": stored("4", phase("Running")),
        "/registry/pods/a/of-a-job": stored("5", phase("Running"), owner="job"),
        "/registry/jobs/a/done-since": stored("job"),
    }
    newest = {
        "/registry/pods/a/failed-since": stored("3", phase("Failed")),
        "/registry/pods/a/namesake-failed": stored("other", phase("Failed")),
        "/registry/jobs/a/done-since": ended,
    }
    workloads.keep_finished_jobs(entries, newest)
    workloads.ready_pods_to_return(entries, newest, has_host_queue=True)
    assert [key.rpartition("/")[2] for key in entries] == ["waits", "namesake-failed", "done-since"]
    assert entries["/registry/jobs/a/done-since"] == ended
    metadata = Stored.read(entries["/registry/pods/a/waits"]).metadata
    assert (list(metadata.mapping(12)), list(metadata.mapping(11))) == (["own"], ["app"])


def test_the_tokens_that_count_are_those_of_the_newest_state():
    account, secret = "/registry/serviceaccounts/a/", "/registry/secrets/a/"
    legacy, spec = (3, "kubernetes.io/service-account-token"), TenantSpec(token_serial=2)
    entries = {account + name: stored(name) for name in ("kept", "deleted", "made-anew")}
    entries |= {secret + "revoked": stored("s", legacy), secret + "opaque": stored("o"), secret + "sealed": b"k8s:enc:"}
    entries |= {LOGIN: stored("first"), "/registry/clusterrolebindings/gpufleet-viewer-groups": stored("b")}
    newest = {account + "kept": stored("kept"), account + "made-anew": stored("second")}
    newest[LOGIN] = stored("current", notes={TERMS: terms(spec)})

    keep_logins_revoked(entries, newest, spec)
    uids = {key.rpartition("/")[2]: found and found.uid for key in entries for found in [Stored.read(entries[key])]}
    assert uids.pop("deleted") != "deleted"
    assert uids == {"kept": "kept", "made-anew": "second", "opaque": "o", "sealed": None, "gpufleet-login": "current"}
    keep_logins_revoked(entries, newest, TenantSpec(token_serial=3))
    assert LOGIN not in entries


def test_a_join_token_that_was_deleted_stays_so():
    kept, deleted = (f"/registry/secrets/kube-system/bootstrap-token-{each}" for each in "ab")
    entries = {key: stored(key, (3, "bootstrap.kubernetes.io/token")) for key in (kept, deleted)}
    keep_logins_revoked(entries, {kept: entries[kept]}, TenantSpec())
    assert list(entries) == [kept]


def test_a_private_tenant_has_the_machines_that_it_last_had():
    entries = {"/registry/minions/left": b"1", "/registry/leases/kube-node-lease/left": b"2", **CLUSTER}
    workloads.follow_machines(entries, {"/registry/minions/joined": b"3", "/registry/secrets/a/b": b"4"})
    assert entries == {**CLUSTER, "/registry/minions/joined": b"3"}


def test_a_snapshot_over_the_limit_is_refused_however_well_it_packs():
    small = packed(CLUSTER | {f"/registry/configmaps/a/{n}": bytes(2**20) for n in range(3)})
    assert len(read_snapshot("it", gathered("it", [small[:9], small[9:]], 1), 4).entries) == 4
    with pytest.raises(Failure, match="it holds more than 2 MiB; raise restore_max_mib"):
        read_snapshot("it", small, 2)
    with pytest.raises(Failure, match="it holds more than 1 MiB"):
        gathered("it", [bytes(2**20), b"1"], 1)


@pytest.mark.parametrize("size", [1, 2**20])
def test_the_snapshot_of_an_empty_database_is_refused(size):
    def passed_on(whole):
        return b"".join(with_a_cluster(whole[start : start + size] for start in range(0, len(whole), size)))

    whole = packed({"/registry/configmaps/a/b": bytes(3 * 2**20), **CLUSTER, "/registry/pods/a/b": bytes(2**21)})
    assert passed_on(whole) == whole
    with pytest.raises(Failure, match="its database is empty"):
        passed_on(packed({"/registry/health": b"{}"}))


def test_people_do_not_get_back_a_role_that_the_tenant_took_away():
    def binding(namespace, role, *subjects):
        listed = [(2, message((1, kind), (3, name))) for kind, name in map(str.split, subjects)]
        return bytes(
            Stored(Message(), message((1, message((3, namespace))), *listed, (3, message((2, "Role"), (3, role)))))
        )

    wide, own = "/registry/clusterrolebindings/", "/registry/rolebindings/"
    entries = {
        wide + "deleted": binding("", "admin", "User eve", "ServiceAccount operator"),
        own + "a/edited": binding("a", "edit", "User ann", "Group interns"),
        own + "a/renamed": binding("a", "view", "User bob"),
        own + "deleted/whole": binding("deleted", "edit", "User ann"),
    }
    newest = CLUSTER | {
        "/registry/namespaces/a": stored("a"),
        own + "a/edited": binding("a", "edit", "User ann"),
        own + "a/new-name": binding("a", "view", "User bob", "Group interns"),
    }
    left = {
        wide + "deleted": binding("", "admin", "ServiceAccount operator"),
        own + "a/edited": newest[own + "a/edited"],
    }
    expected = entries | left
    assert keep_roles_revoked(entries, newest) == ["Role admin of User eve", "Role edit of Group interns in a"]
    assert entries == expected
