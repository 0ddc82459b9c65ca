"""Internal: the note on a tenant's namespace that an upgrade has begun and has not yet passed its health gate."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import NamedTuple

from ..._core.names import DOMAIN
from ..._core.stored import Format, known_fields, reading
from ..._kube.client import Kube
from ..._kube.kinds import NAMESPACE
from ..._kube.objects import annotations_of

FORMAT = Format()
UPGRADE_ANNOTATION = f"{DOMAIN}/upgrade"


class Versions(NamedTuple):
    chart_version: str
    kubernetes_version: str


@dataclass(frozen=True)
class Mark:
    before: Versions
    snapshot: str | None
    addons: list[str]
    """The Deployments in kube-system that were ready."""


def read_mark(kube: Kube, namespace: str) -> Mark | None:
    text = annotations_of(kube.get(NAMESPACE, namespace)).get(UPGRADE_ANNOTATION)
    if not text:
        return None
    where = f"annotation {UPGRADE_ANNOTATION} of namespace {namespace}"
    with reading(where, "check the tenant's health, and remove it"):
        data = known_fields(where, FORMAT.migrated(where, json.loads(text)), Mark.__annotations__)
        return Mark(Versions(**data["before"]), data["snapshot"], data["addons"])


def write_mark(kube: Kube, namespace: str, mark: Mark | None) -> None:
    data = mark and FORMAT.stamped({**vars(mark), "before": mark.before._asdict()})
    changes = {"metadata": {"annotations": {UPGRADE_ANNOTATION: data and json.dumps(data)}}}
    kube.request("PATCH", NAMESPACE.path(None, namespace), changes, content_type="application/merge-patch+json")
