"""Internal: each tenant's last spec and its origin. It is a Secret, since Helm values may hold secrets."""

from __future__ import annotations

import json
from dataclasses import dataclass

from .._data import Object
from .._kube.client import Kube
from .._kube.ensure import ensure_deleted
from .._kube.kinds import SECRET
from .._kube.objects import encoded, secret_data
from .._names import OURS, STATE_NAMESPACE, TENANT_LABEL
from .._run import Run, masked
from .._stored import check_format

FORMAT = "1"
_FREE_FORM = ("values", "stacks", "node_packages", "auto_nodes", "runai_settings")


@dataclass(frozen=True)
class Record:
    origin: str
    """inventory or survey"""
    spec: Object
    """The spec variables that had a value, without their prefix."""


def read_record(kube: Kube, name: str) -> Record | None:
    data = {key: value.decode() for key, value in secret_data(_secret(kube, name)).items()}
    if not data:
        return None
    check_format(f"Secret {STATE_NAMESPACE}/tenant-{name}", data, FORMAT)
    return Record(data["origin"], json.loads(data["spec"]))


def write_record(kube: Kube, run: Run, name: str, stored: Record | None, record: Record) -> None:
    if stored != record and run.change(f"the record of tenant {name}", *printable_records(stored, record)):
        data = encoded({"format": FORMAT, "origin": record.origin, "spec": json.dumps(record.spec)})
        metadata = {"labels": {**OURS, TENANT_LABEL: name}}
        kube.apply(SECRET, SECRET.new(f"tenant-{name}", STATE_NAMESPACE, metadata=metadata, data=data))


def remove_record(kube: Kube, run: Run, name: str) -> None:
    ensure_deleted(kube, run, SECRET, _secret(kube, name))


def printable_records(before: Record | None, after: Record) -> tuple[Object | None, Object]:
    old, new = before.spec if before else {}, after.spec
    hidden = masked(*({key: spec[key] for key in _FREE_FORM if key in spec} for spec in (old, new)))
    return {"origin": before.origin, **old, **hidden[0]} if before else None, {
        "origin": after.origin,
        **new,
        **hidden[1],
    }


def _secret(kube: Kube, name: str) -> Object | None:
    return kube.get(SECRET, f"tenant-{name}", STATE_NAMESPACE)
