"""Internal: each tenant's last spec and its origin. It is a Secret, since Helm values may hold secrets."""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from typing import Any

from .._core.data import Object, dig
from .._core.names import DOMAIN, STATE_NAMESPACE, TENANT_LABEL
from .._core.run import Run, Subject
from .._core.secrecy import screened
from .._core.stored import Format, known_fields
from .._kube.client import Kube
from .._kube.kinds import SECRET
from .._kube.objects import labels_of
from .._kube.stored_object import StoredObject
from .spec import DEFAULTS, TenantSpec

_FREE_FORM = [each.name for each in fields(TenantSpec) if not each.repr]

_ORIGIN_LABEL = f"{DOMAIN}/origin"


def _with_progress(data: Object) -> Object:
    """Migrate a record to format 2, which adds how far runs have come."""
    return {**data, "has_cluster": "null", "is_revoking": "false"}


FORMAT = Format(_with_progress)


@dataclass(frozen=True)
class Record:
    origin: str
    """Where the spec came from: inventory or survey."""
    given: Object
    """The spec's variables that had a value, without their prefix."""
    has_cluster: bool | None = False
    """Whether its cluster was installed, and so must never be created afresh. None if that is not known."""
    is_revoking: bool = False
    """Whether the spec took away access that may still be in force inside the tenant's cluster."""
    chosen: tuple[str, ...] = ()
    """The nodes that were chosen for tenant_node_count. They stand in the spec as if they had been listed."""

    @property
    def spec(self) -> TenantSpec:
        return TenantSpec(**{**self.given, "nodes": list(self.chosen)} if self.chosen else self.given)

    def with_nodes(self, nodes: Collection[str]) -> Record:
        """Return the record with other nodes, as listed or as chosen ones, whichever it has."""
        if self.given.get("node_count"):
            return replace(self, chosen=tuple(sorted(nodes)))
        return replace(self, given={**self.given, "nodes": list(nodes)})


def record_name(tenant: str) -> str:
    return f"tenant-{tenant}"


def read_record(kube: Kube, name: str) -> Record | None:
    secret = _stored(name).get(kube)
    return None if secret is None else record_in(name, secret)


def record_in(name: str, secret: Object) -> Record:
    where = str(_stored(name).subject)
    with _stored(name).opened(secret, ("origin", "spec", "has_cluster", "is_revoking", "chosen")) as data:
        spec = known_fields(where, json.loads(data["spec"]), DEFAULTS)
        _check_shape(data["origin"], spec)
        progress = json.loads(data["has_cluster"]), json.loads(data["is_revoking"])
        return Record(data["origin"], spec, *progress, chosen=tuple(data.get("chosen", "").split()))


def labelled_as_surveys(kube: Kube) -> set[str]:
    """Find tenants that a survey made, without reading their records. One from an earlier release lacks the label."""
    found = kube.find_metadata(SECRET, STATE_NAMESPACE, labels=f"{TENANT_LABEL},{_ORIGIN_LABEL}=survey")
    return {labels_of(each)[TENANT_LABEL] for each in found}


def write_record(kube: Kube, run: Run, name: str, stored: Record | None, record: Record) -> None:
    if stored == record:
        return
    before = stored.chosen if stored else ()
    if not stored or replace(stored, chosen=record.chosen) != record:
        run.change(_subject(name), *printable_records(stored, record))
    if before != record.chosen:
        run.change(_subject(name), {"chosen": list(before)}, {"chosen": list(record.chosen)})
    if not run.check_mode:
        _store(kube, name, record)


def note_progress(kube: Kube, run: Run, name: str, stored: Record, **progress: Any) -> Record:
    """Store how far the run has come. That is a change of its own only where the run has made no other."""
    record = replace(stored, **progress)
    if record != stored and not run.changes:
        run.change(_subject(name), {key: getattr(stored, key) for key in progress}, progress)
    if record != stored and not run.check_mode:
        _store(kube, name, record)
    return record


def remove_record(kube: Kube, run: Run, name: str) -> None:
    _stored(name).remove(kube, run)


def printable_records(before: Record | None, after: Record) -> tuple[Object | None, Object]:
    old, new = before.given if before else {}, after.given
    hidden = screened(*({key: _by_name(spec[key]) for key in _FREE_FORM if key in spec} for spec in (old, new)))
    return {"origin": before.origin, **old, **hidden[0]} if before else None, {
        "origin": after.origin,
        **new,
        **hidden[1],
    }


def _by_name(value: Any) -> Any:
    """Key a list of named entries, such as stacks, by their names, so that a diff can tell which one changes."""
    names = [dig(entry, "name") for entry in value] if isinstance(value, list) else []
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        return value
    return {name: {key: item for key, item in entry.items() if key != "name"} for name, entry in zip(names, value)}


def _stored(name: str) -> StoredObject:
    fix = "delete it, and then onboard the tenant from the inventory or run restore.yml; or offboard the tenant"
    return StoredObject(SECRET, record_name(name), fix, FORMAT, labels={TENANT_LABEL: name})


def _store(kube: Kube, name: str, record: Record) -> None:
    data = {"spec": record.given, "has_cluster": record.has_cluster, "is_revoking": record.is_revoking}
    stored = replace(_stored(name), labels={TENANT_LABEL: name, _ORIGIN_LABEL: record.origin})
    texts = {"origin": record.origin, **({"chosen": " ".join(record.chosen)} if record.chosen else {})}
    stored.save(kube, {**texts, **{key: json.dumps(value) for key, value in data.items()}})


def _check_shape(origin: str, spec: Object) -> None:
    if origin not in ("inventory", "survey"):
        raise ValueError(origin)
    for name, default in DEFAULTS.items():
        if isinstance(default, (list, dict)) and not isinstance(spec.get(name, default), type(default)):
            raise TypeError(name)
    if not all("name" in entry for key in ("stacks", "runai_teams") for entry in map(dict, spec.get(key, []))):
        raise KeyError("name")


def _subject(name: str) -> Subject:
    return Subject("record", name, f"the record of tenant {name}")
