"""Internal: edit a snapshot so that no login which was revoked since works again, not even for a moment."""

from __future__ import annotations

import uuid

from ..._kube.protobuf import ANNOTATIONS, METADATA, UID, Message, Stored
from ..._state.spec import TenantSpec
from ..._systems.vcluster.datastore import Entries, key_of, objects_in
from ..._tenant.access.groups import BINDINGS
from ..._tenant.access.token import ACCOUNT, ACCOUNT_NAMESPACE, TERMS, terms

_SECRET_TYPE = 3


def keep_logins_revoked(entries: Entries, newest: Entries, spec: TenantSpec) -> None:
    """Let the tokens count that did in the newest known state, and leave it to onboarding to grant roles again."""
    for name in (*BINDINGS.values(), ACCOUNT):
        entries.pop(key_of("clusterrolebindings", name), None)
    # A token names its account's UID, so that deleting the account revokes it.
    for key, account in objects_in(entries, "serviceaccounts"):
        later = Stored.read(newest.get(key))
        uid = later.uid if later else str(uuid.uuid4())
        if uid != account.uid:
            entries[key] = bytes(account.with_part(METADATA, account.metadata.with_field(UID, Message(uid.encode()))))
    for key, secret in objects_in(entries, "secrets"):
        later = Stored.read(newest.get(key))
        is_token = secret.body.text(_SECRET_TYPE) == "kubernetes.io/service-account-token"
        if is_token and (not later or later.uid != secret.uid):
            del entries[key]
    key = key_of("serviceaccounts", ACCOUNT_NAMESPACE, ACCOUNT)
    entries.pop(key, None)
    ours = Stored.read(newest.get(key))
    if ours and ours.metadata.mapping(ANNOTATIONS).get(TERMS, Message()).text() == terms(spec):
        entries[key] = bytes(ours)
