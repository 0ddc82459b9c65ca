"""Internal: check the entries of a tenant's quota. Kubernetes accepts many misspelt ones, which then cap nothing."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from decimal import Decimal

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.quantity import as_quantity
from ..._kube.client import Kube
from ..._kube.kinds import NODE

CORE_OBJECTS = ("configmaps", "persistentvolumeclaims", "pods", "replicationcontrollers", "resourcequotas", "secrets")
_COUNTED_OBJECTS = (
    *CORE_OBJECTS,
    *("endpoints", "events", "limitranges", "podtemplates", "serviceaccounts", "services"),
    *("cronjobs.batch", "daemonsets.apps", "deployments.apps", "jobs.batch", "replicasets.apps", "statefulsets.apps"),
    *("ingresses.networking.k8s.io", "networkpolicies.networking.k8s.io", "poddisruptionbudgets.policy"),
)
_GPU = "nvidia.com/gpu"
_KNOWN = (
    *(bound + name for bound in ("", "requests.", "limits.") for name in ("cpu", "memory", "ephemeral-storage")),
    *(*CORE_OBJECTS, "services", "services.loadbalancers", "services.nodeports"),
    *(f"count/{name}" for name in _COUNTED_OBJECTS),
    "requests.storage",
    *(f"requests.{name}" for name in (_GPU, f"{_GPU}.shared", "nvidia.com/pgpu", "nvidia.com/vgpu")),
)
# Keys with a name that the site chooses: a device, a page size, a storage or device class, or an API group.
_OPEN = re.compile(
    r"requests\.[-a-z0-9.]+/[-\w.]+"
    r"|(requests\.)?hugepages-[0-9]+[KMG]i"
    r"|[-a-z0-9.]+\.storageclass\.storage\.k8s\.io/(requests\.storage|persistentvolumeclaims)"
    r"|[-a-z0-9.]+\.deviceclass\.resource\.k8s\.io/devices"
    r"|count/[-a-z0-9]+\.[-a-z0-9.]+",
    re.ASCII,
)
_IN_BYTES = re.compile(
    r"((requests|limits)\.)?(memory|ephemeral-storage|hugepages-\w+)|(.+/)?requests\.storage", re.ASCII
)
_IN_CORES = ("cpu", "requests.cpu", "limits.cpu")
_FEWEST_BYTES = 2**20
_MOST_CORES = 10**6


def check_caps(kube: Kube, quota: Object) -> None:
    """Refuse a key that would cap nothing, and an amount that cannot have been meant."""
    for key, value in quota.items():
        if (amount := as_quantity(value)) is not None:
            _check_key(kube, str(key))
            _check_amount(str(key), value, amount)


def is_in_bytes(key: str) -> bool:
    return bool(_IN_BYTES.fullmatch(key))


def _check_key(kube: Kube, key: str) -> None:
    if key in _KNOWN:
        return
    if not _OPEN.fullmatch(key):
        # A device is capped by its requests alone.
        device = f"requests.{key.removeprefix('limits.')}"
        is_device = _OPEN.fullmatch(device) and "storageclass" not in key and not key.startswith(("count/", "request"))
        meant = device if is_device else _nearest(key, (*_KNOWN, *_of_its_storage_class(key)), 0.75)
    elif not (meant := _nearest(key, _KNOWN, 0.93)) or _is_on_a_node(kube, key.removeprefix("requests.")):
        return
    fix = f"write {meant}" if meant else "write a key such as requests.cpu, requests.storage or count/pods"
    raise Failure(f"quota key {key} names nothing that Kubernetes counts, so it would cap nothing", f"{fix}.")


def _of_its_storage_class(key: str) -> list[str]:
    prefix = f"{key.partition('.')[0]}.storageclass.storage.k8s.io"
    return [f"{prefix}/requests.storage", f"{prefix}/persistentvolumeclaims"] if "storageclass" in key else []


def _nearest(key: str, known: Sequence[str], likeness: float) -> str:
    with_a_group = [each for each in known if each.startswith(f"{key}.")]
    return next(iter(with_a_group or difflib.get_close_matches(key.lower(), known, n=1, cutoff=likeness)), "")


def _is_on_a_node(kube: Kube, resource: str) -> bool:
    return any(resource in dig(node, "status.capacity", {}) for node in kube.find(NODE))


def _check_amount(key: str, value: object, amount: Decimal) -> None:
    if is_in_bytes(key):
        if 0 < amount < _FEWEST_BYTES:
            raise Failure(
                f"quota entry {key} is {value}, which means {amount.normalize():f} bytes", "give a unit, as in 64Gi."
            )
    elif key in _IN_CORES:
        if amount >= _MOST_CORES or str(value).endswith("i"):
            raise Failure(f"quota entry {key} is {value}, which means {amount:.0f} cores", "write it like 64 or 500m.")
    elif amount != amount.to_integral_value():
        raise Failure(f"quota entry {key} is {value}, but it counts whole things", "write a whole number.")
