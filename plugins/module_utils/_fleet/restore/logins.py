"""Internal: edit a snapshot so that no login which was revoked since works again, not even for a moment."""

from __future__ import annotations

import uuid
from collections.abc import Iterator

from ..._kube.protobuf import ANNOTATIONS, METADATA, UID, Message, Stored
from ..._state.spec import TenantSpec
from ..._systems.vcluster.datastore import Entries, key_of, objects_in
from ..._tenant.access.authorities import TRUSTED, TRUSTED_NAMESPACE
from ..._tenant.access.groups import BINDINGS
from ..._tenant.access.token import ACCOUNT, ACCOUNT_NAMESPACE, TERMS, terms

_SECRET_TYPE = 3
_TOKEN_TYPES = ("kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token")
_SUBJECTS, _ROLE = 2, 3
_KIND, _ROLE_KIND, _NAME = 1, 2, 3


def keep_logins_revoked(entries: Entries, newest: Entries, spec: TenantSpec) -> None:
    """Let the tokens count that did in the newest known state, and leave it to onboarding to grant roles again."""
    for name in (*BINDINGS.values(), ACCOUNT):
        entries.pop(key_of("clusterrolebindings", name), None)
    # It may list an authority that was revoked since, and the API server writes it anew.
    entries.pop(key_of("configmaps", TRUSTED_NAMESPACE, TRUSTED), None)
    # A token names its account's UID, so that deleting the account revokes it.
    for key, account in objects_in(entries, "serviceaccounts"):
        later = Stored.read(newest.get(key))
        uid = later.uid if later else str(uuid.uuid4())
        if uid != account.uid:
            entries[key] = bytes(account.with_part(METADATA, account.metadata.with_field(UID, Message(uid.encode()))))
    for key, secret in objects_in(entries, "secrets"):
        later = Stored.read(newest.get(key))
        is_token = secret.body.text(_SECRET_TYPE) in _TOKEN_TYPES
        if is_token and (not later or later.uid != secret.uid):
            del entries[key]
    key = key_of("serviceaccounts", ACCOUNT_NAMESPACE, ACCOUNT)
    entries.pop(key, None)
    ours = Stored.read(newest.get(key))
    if ours and ours.metadata.mapping(ANNOTATIONS).get(TERMS, Message()).text() == terms(spec):
        entries[key] = bytes(ours)


def keep_roles_revoked(entries: Entries, newest: Entries) -> list[str]:
    """Take each user and group out of a binding whose role it has lost since, and return those roles in words.

    Service accounts keep theirs, which restored programs need. So does a namespace that was deleted as a whole.
    """
    granted = {_grant(binding, each) for __, binding in _bindings(newest) for each in binding.body.all(_SUBJECTS)}
    revoked = set()
    for key, binding in _bindings(entries):
        home = Stored.read(newest.get(key_of("namespaces", binding.namespace or "kube-system")))
        if not home or home.is_terminating or (key in newest and not Stored.read(newest[key])):
            continue
        people = (each for each in binding.body.all(_SUBJECTS) if each.text(_KIND) != "ServiceAccount")
        if lost := [each for each in people if _grant(binding, each) not in granted]:
            entries[key] = bytes(Stored(binding.envelope, binding.body.without(_SUBJECTS, lost.__contains__)))
            revoked |= {_grant(binding, each) for each in lost}
    return sorted(revoked)


def _bindings(entries: Entries) -> Iterator[tuple[str, Stored]]:
    yield from objects_in(entries, "clusterrolebindings")
    yield from objects_in(entries, "rolebindings")


def _grant(binding: Stored, subject: Message) -> str:
    role, where = binding.body.at(_ROLE), f" in {binding.namespace}" if binding.namespace else ""
    return f"{role.text(_ROLE_KIND)} {role.text(_NAME)} of {subject.text(_KIND)} {subject.text(_NAME)}{where}"
