"""Internal: check who owns a resource before changing it."""

from __future__ import annotations

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.names import TENANT_LABEL
from ..._kube.objects import is_ours, labels_of, name_of


def is_aicr(item: Object) -> bool:
    return labels_of(item).get("app.kubernetes.io/created-by") == "aicr"


def check_may_touch(item: Object, *, adopt: bool) -> None:
    subject = f"{item['kind']} {name_of(item)}"
    if is_aicr(item):
        raise Failure(f"{subject} belongs to AI Cluster Runtime, which would undo any change", "choose another name.")
    if not is_ours(item) and not adopt:
        raise Failure(f"{subject} was not made by this collection", "choose another name, or set adopt: true.")


def check_may_rewrite(item: Object, labels: Object, *, adopt: bool) -> None:
    check_may_touch(item, adopt=adopt)
    owner = labels_of(item).get(TENANT_LABEL)
    if owner != labels.get(TENANT_LABEL):
        whose = f"belongs to tenant {owner}" if owner else "exists and is not this tenant's"
        raise Failure(f"{item['kind']} {name_of(item)} {whose}", "choose another name.")
