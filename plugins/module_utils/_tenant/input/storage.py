"""Internal: read tenant_storage and tenant_datasets, and say what they mean for the tenant's cluster."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from dataclasses import replace
from decimal import Decimal

from ..._core.data import Object, dig
from ..._core.errors import Failure, shown
from ..._core.input import dns_label, dns_name, is_blank, list_of, mapping, matching, record, text, texts
from ..._core.names import DOMAIN
from ..._core.quantity import as_quantity
from ..._state.spec import TenantSpec
from ..._systems.vcluster.headroom import spelt
from ..._systems.vcluster.request import VCluster
from ..._systems.vcluster.shapes import is_on
from ..._systems.vcluster.values import CLASS_SYNC, default_values, with_user_values

UNLIMITED = "unlimited"
DATASET_SIZE = "1Mi"
"""What a dataset's volume and claim say of their size. It limits nothing, and a quota counts it."""

_MEBIBYTE = 2**20
_DATASET_SHARE = {"requests.storage": _MEBIBYTE, "persistentvolumeclaims": 1, "count/persistentvolumeclaims": 1}
_EXAMPLE = "{fast: 2Ti, bulk: unlimited}"


def read_storage(what: str, value: object) -> Object | str:
    if isinstance(value, str) and value.strip().lower() == UNLIMITED:
        return UNLIMITED
    try:
        given = mapping(what, value)
    except Failure:
        raise Failure(f"{what} is {shown(value)}", f"give each StorageClass a size, as in {_EXAMPLE}.") from None
    for name in (name for name, size in given.items() if is_blank(size)):
        raise Failure(f"{what} has {shown(name)} without a size", f"write it like {_EXAMPLE}.")
    return {dns_name(f"{what}'s class", name): _size(f"{what}.{name}", size) for name, size in given.items()}


def _size(what: str, value: object) -> str:
    size, amount = str(value).strip(), as_quantity(value)
    if size.lower() == UNLIMITED:
        return UNLIMITED
    if amount is None or not 0 <= amount < 2**62:
        raise Failure(f"{what} is {shown(value)}", "write a size like 500Gi or 2Ti, or unlimited.")
    if 0 < amount < _MEBIBYTE:
        raise Failure(f"{what} is {size}, which means {amount.normalize():f} bytes", "give a unit, as in 500Gi.")
    return size


def _filled(what: str, value: object) -> str:
    if not (given := text(what, value)):
        raise Failure(f"{what} is empty", "fill it in.")
    return given


def _attributes(what: str, value: object) -> dict[str, str]:
    return {
        str(key): str(item).lower() if isinstance(item, bool) else text(f"{what}.{key}", item)
        for key, item in mapping(what, value).items()
    }


def _secret(what: str, value: object) -> str:
    namespace, name = matching(r"[^/]+/[^/]+", "NAMESPACE/NAME")(what, value).split("/")
    return f"{dns_label(what, namespace)}/{dns_name(what, name)}"


def _mount_options(what: str, value: object) -> list[str]:
    found = [option for item in texts(what, value, str.split) for option in re.split(r"[,\s]+", item) if option]
    if "rw" in found:
        raise Failure(f"{what} has rw, and a dataset is read-only", "remove it.")
    return found


_EXPORT = record(
    {
        "server": matching(r"[A-Za-z0-9][-\w.]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*", "nfs.example.com"),
        "path": matching(r"/.*", "/exports/imagenet"),
    },
    required=("server", "path"),
)


def _nfs(what: str, value: object) -> Object:
    """Read an export, also in the form that mount takes."""
    found = re.fullmatch(r"\[?([^\s/{\]]+)\]?:(/(?!/).*)", value.strip()) if isinstance(value, str) else None
    if isinstance(value, str) and not found and not re.match(r"\s*(\{|server:|path:)", value):
        raise Failure(f"{what} is {shown(value)}", "write SERVER:/PATH, as in nfs.example.com:/exports/imagenet.")
    return _EXPORT(what, {"server": found[1], "path": found[2]} if found else value)


_CSI = record(
    {
        "driver": matching(r"[A-Za-z0-9]([-A-Za-z0-9.]{0,61}[A-Za-z0-9])?", "nfs.csi.k8s.io"),
        "volume_handle": _filled,
        "volume_attributes": _attributes,
        "fs_type": _filled,
        "node_stage_secret": _secret,
        "node_publish_secret": _secret,
    },
    required=("driver", "volume_handle"),
)
_DATASET = record(
    {"name": dns_name, "namespace": dns_label, "nfs": _nfs, "csi": _CSI, "mount_options": _mount_options},
    required=("name",),
)


def read_datasets(what: str, value: object) -> list[Object]:
    datasets = [{"namespace": "default", **each} for each in list_of(_DATASET)(what, value)]
    for each in datasets:
        if ("nfs" in each) == ("csi" in each):
            cause = "both nfs and csi" if "nfs" in each else "neither nfs nor csi"
            raise Failure(f"{each['name']} in {what} has {cause}", "give one, as in nfs: nfs.example.com:/exports/a.")
    for claim, count in Counter(f"{each['namespace']}/{each['name']}" for each in datasets).items():
        if count > 1:
            raise Failure(f"{what} has the claim {claim} twice", "keep one, or give one another name or namespace.")
    return datasets


def sizes_of(spec: TenantSpec) -> Object | None:
    """Return the tenant's classes with their sizes, or None if we do not limit its storage."""
    return None if isinstance(spec.storage, str) or spec.isolation == "private" else spec.storage


def datasets_of(spec: TenantSpec) -> list[Object]:
    return [] if spec.isolation == "private" else spec.datasets


def class_label(tenant: str) -> str:
    """Return the label that shows a class to a tenant. Other tenants see it too, so it does not spell the name."""
    return f"storage.{DOMAIN}/{hashlib.sha256(tenant.encode()).hexdigest()[:20]}"


def with_storage(cluster: VCluster, spec: TenantSpec) -> VCluster:
    """Return the cluster with a cap for each class, room for its datasets' claims, and only its classes in sight."""
    sizes, count = sizes_of(spec), len(datasets_of(spec))
    if sizes is None and not count:
        return cluster
    quota = dict(cluster.quota)
    for key, share in _DATASET_SHARE.items():
        if count and (cap := as_quantity(quota.get(key))) is not None:
            quota[key] = spelt(key, cap + Decimal(share * count))
    for name, size in (sizes or {}).items():
        if (key := f"{name}.storageclass.storage.k8s.io/requests.storage") in quota:
            raise Failure(f"tenant_storage and tenant_quota both cap class {name}", f"remove {key} from tenant_quota.")
        quota |= {} if size == UNLIMITED else {key: size}
    cluster = replace(cluster, quota=quota, class_label="" if sizes is None else class_label(cluster.name))
    _check_values(cluster, "tenant_datasets" if sizes is None else "tenant_storage")
    return cluster


def _check_values(cluster: VCluster, variable: str) -> None:
    ours = default_values(cluster, "", "")
    values = with_user_values(ours, cluster.values)
    own_kinds = ("sync.toHost.persistentVolumes", "sync.toHost.storageClasses")
    changed = [path for path in own_kinds if is_on(values, path)]
    if dig(values, "sync.toHost.persistentVolumeClaims.enabled") is False:
        changed.append("sync.toHost.persistentVolumeClaims")
    if cluster.class_label and dig(values, CLASS_SYNC) != dig(ours, CLASS_SYNC):
        changed.append(CLASS_SYNC)
    for path in changed:
        raise Failure(f"tenant_values changes {path}, with which {variable} cannot work", "remove one of the two.")
