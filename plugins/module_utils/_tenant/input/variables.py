"""Internal: every tenant_* variable, how it is read, and its default."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._core.errors import Failure, shown, suggestion
from ..._core.input import (
    Reader,
    as_given,
    dns_label,
    list_of,
    mapping,
    names,
    one_of,
    options,
    seconds,
    switch,
    text,
    whole_number,
)
from ..._core.names import DOMAIN, check_dns_label, check_dns_name, check_label_key, checked_labels
from ..._core.node_ranges import node_list
from ..._helm.chart import CHART_OPTIONS
from ..._stack.request import STACK_OPTIONS
from ..._systems.infiniband.base.pkeys import parse_pkey
from ..._systems.kai.shares import UNLIMITED, amount, weight
from ..._systems.network_plugin.objects import DEFAULT_IMAGE, read_image
from ..._systems.platform.licence import LICENCE_OPTIONS
from ..._systems.runai.declared import read_teams
from ..._systems.vcluster.oidc import OIDC_OPTIONS, word
from ..._systems.vcluster.request import EXPOSE_OPTIONS, POD_SECURITY_LEVELS
from ..._systems.vcluster.values import CONTROL_PLANE_CLASS
from ..access.token import read_lifetime
from ..hardware.cleaning import read_cleaning
from ..hardware.packages import check_entry
from .auto_nodes import AUTO_NODES_OPTIONS
from .runai_variables import INHERITED, read_run_settings, read_stored_settings

PREFIX = "tenant_"
PIN = "site_cluster_id"
MISTAKES = "mistakes"
"""The key, among a tenant's variables, of the complaints about what else its host has."""


def _gpus(what: str, value: object) -> float:
    gpus = amount(what, "gpu", value, may_be_unlimited=False)
    if 0 < gpus < 0.001:
        raise Failure(f"{what} is {shown(value)}", "write 0, or 0.001 or more.")
    return gpus


def _limit(resource: str) -> Reader:
    def read(what: str, value: object) -> object:
        number = amount(what, resource, value)
        return "unlimited" if number == UNLIMITED else number if resource == "gpu" else str(value).strip()

    return read


def _taint_key(what: str, key: str) -> str:
    if key.startswith(f"{DOMAIN}/"):
        raise Failure(f"{what} has {shown(key)}, which would open other tenants' nodes", "remove it.")
    return check_label_key(what, key)


def _priority_class(what: str, name: str) -> str:
    if name == CONTROL_PLANE_CLASS:
        raise Failure(f"{what} has {name}, with which the tenant's pods would escape tenant_quota", "remove it.")
    return check_dns_name(what, name)


def _group(what: str, group: str) -> str:
    if not group.isprintable() or len(group) > 512:
        raise Failure(f"{what} has {group[:80]!r}", "a group's name is one line of at most 512 characters.")
    if group.startswith("system:") and not group.startswith("system:serviceaccounts:"):
        raise Failure(
            f"{what} has {shown(group)}, one of Kubernetes' own groups, which may include every pod of the tenant",
            "name a group of people, or system:serviceaccounts:NAMESPACE.",
        )
    return group


def _volume_claim(what: str, claim: str) -> str:
    namespace, slash, name = claim.partition("/")
    if not slash:
        raise Failure(f"{what} has {claim[:80]!r}", "write NAMESPACE/CLAIM, as the tenant sees it, like default/data.")
    return f"{check_dns_label(what, namespace)}/{check_dns_name(what, name)}"


# A group's name may hold spaces.
_groups = names(_group, separators=r"[,\n]")
_STACK = {**STACK_OPTIONS, "src": {**STACK_OPTIONS["src"], "required": True}, "parameters_from": {"type": "dict"}}

SPEC: dict[str, tuple[Reader, Any]] = {
    "isolation": (one_of("shared", "dedicated", "private"), "shared"),
    "trusted": (switch, False),
    "department": (dns_label, None),
    "nodes": (node_list(), []),
    "auto_nodes": (list_of(options(AUTO_NODES_OPTIONS)), []),
    "ib_pkey": (parse_pkey, None),
    "node_packages": (list_of(check_entry), []),
    "gpus": (_gpus, None),
    "gpu_limit": (_limit("gpu"), "unlimited"),
    "gpu_weight": (weight, 1),
    "gpu_fractions": (switch, None),
    "max_grace_seconds": (seconds, 600),
    "max_pod_cpu": (_limit("cpu"), "8"),
    "max_pod_memory": (_limit("memory"), "32Gi"),
    "cpu_limit": (_limit("cpu"), "unlimited"),
    "memory_limit": (_limit("memory"), "unlimited"),
    "queue_priority": (whole_number, None),
    "priority_classes": (names(_priority_class), ["train", "build-preemptible", "build", "inference"]),
    "tolerated_taints": (names(_taint_key), []),
    "pod_security": (one_of(*POD_SECURITY_LEVELS), "baseline"),
    "quota": (mapping, {}),
    "expose": (options(EXPOSE_OPTIONS), None),
    "admin_groups": (_groups, []),
    "viewer_groups": (_groups, []),
    "member_groups": (_groups, []),
    "oidc_client_id": (word, None),
    "token_lifetime": (read_lifetime, None),
    "token_role": (word, "cluster-admin"),
    "token_serial": (whole_number, 1),
    "values": (mapping, {}),
    "stacks": (list_of(options(_STACK)), []),
    "runai": (one_of("dedicated", "central"), ""),
    "runai_teams": (read_teams, []),
    "runai_settings": (read_stored_settings, {}),
}
"""What a tenant is. Its record keeps these."""

SETTINGS: dict[str, tuple[Reader, Any]] = {
    "name": (as_given, None),
    "all": (switch, False),
    "state": (one_of("present", "paused"), None),
    "confirm_delete": (text, ""),
    "host_kubeconfig": (as_given, None),
    "host_context": (text, None),
    "kubeconfig_dir": (text, "kubeconfigs"),
    "kubeconfig_delivery": (one_of("file", "secret"), "file"),
    "control_plane_selector": (
        lambda what, value: checked_labels(what, mapping(what, value)),
        {f"{DOMAIN}/control-planes": "true"},
    ),
    "network_policy_enforced": (switch, None),
    "probe_image": (read_image, DEFAULT_IMAGE),
    "overcommit": (switch, False),
    "adopt": (switch, False),
    "abandon_nodes": (node_list(), []),
    "abandon_volumes": (names(_volume_claim), []),
    "confirm_delete_teams": (names(as_given, separators=r"[,\n]"), []),
    "cleaning_package": (read_cleaning, None),
    "oidc": (options(OIDC_OPTIONS), {}),
    "licence": (options(LICENCE_OPTIONS), {}),
    "runai_settings": (read_run_settings, {}),
    "chart": (options(CHART_OPTIONS), {}),
    "chart_version": (as_given, None),
    "kubernetes_version": (as_given, None),
    "image_registry": (text, ""),
    "helm_binary": (text, "helm"),
    "wait": (switch, True),
    "timeout": (seconds, 600),
}
"""The site, and this one run."""

AMOUNTS = {
    *("gpus", "gpu_limit", "gpu_weight", "cpu_limit", "memory_limit", "queue_priority", "quota", "ib_pkey"),
    *("token_serial", "timeout", "port", "quantity", "weight", "limits"),
}
"""The variables, and the keys inside them, that hold numbers. In any other, 0123 or 1.10 is text."""

PASSED_ON = {"values", "stacks", "node_packages", "runai_settings"}
"""The variables that go to another program with YAML's own types, where 0644 is a file mode."""


def complaints(variables: Mapping[str, Any]) -> str:
    """Return a sentence on each unknown variable and each mistake that the lookup found, or nothing."""
    known = [PREFIX + name for name in (*SPEC, *SETTINGS)]
    fix = "Remove it, or give it a name that does not start with tenant_."
    unknown = [
        f"{name} is not a known variable. {suggestion(name, known, otherwise=fix)}"
        for name in sorted(variables.keys() - {*known, *INHERITED, PIN, MISTAKES})
    ]
    return " ".join([*unknown, *variables.get(MISTAKES, ())])
