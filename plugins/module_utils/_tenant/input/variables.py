"""Internal: the tenant_* variables of the site and of one run. Those of the spec are read by their layers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._core.errors import Failure, suggestion
from ..._core.input import (
    Reader,
    as_given,
    mapping,
    names,
    one_of,
    options,
    seconds,
    switch,
    text,
)
from ..._core.names import DOMAIN, check_dns_label, check_dns_name, checked_labels
from ..._core.node_ranges import node_list
from ..._helm.chart import CHART_OPTIONS
from ..._state.spec import DEFAULTS
from ..._systems.network_plugin.objects import DEFAULT_IMAGE, read_image
from ..._systems.platform.licence import LICENCE_OPTIONS
from ..._systems.vcluster.oidc import OIDC_OPTIONS
from ..hardware.cleaning import read_cleaning
from ..hardware.health import read_conditions
from .runai_variables import INHERITED, read_run_settings
from .serving import read_annotations

PREFIX = "tenant_"
PIN = "site_cluster_id"
MISTAKES = "mistakes"
"""The key, among a tenant's variables, under which the lookup lists mistakes in the host's other variables."""
LISTED = "listed_nodes"
"""The key under which it gives the nodes that the inventory's tenants list by name."""


def _volume_claim(what: str, claim: str) -> str:
    namespace, slash, name = claim.partition("/")
    if not slash:
        raise Failure(f"{what} has {claim[:80]!r}", "write NAMESPACE/CLAIM, as the tenant sees it, like default/data.")
    return f"{check_dns_label(what, namespace)}/{check_dns_name(what, name)}"


SETTINGS: dict[str, tuple[Reader, Any]] = {
    "name": (as_given, None),
    "all": (switch, False),
    "state": (one_of("present", "paused"), None),
    "confirm_delete": (text, ""),
    "confirm_restore": (names(as_given), []),
    "host_kubeconfig": (as_given, None),
    "host_context": (text, None),
    "kubeconfig_dir": (text, "kubeconfigs"),
    "plan_dir": (text, ""),
    "kubeconfig_delivery": (one_of("file", "secret"), "file"),
    "control_plane_selector": (
        lambda what, value: checked_labels(what, mapping(what, value)),
        {f"{DOMAIN}/control-planes": "true"},
    ),
    "network_policy_enforced": (switch, None),
    "probe_image": (read_image, DEFAULT_IMAGE),
    "example_cuda_image": (read_image, "nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubuntu22.04"),
    "example_python_image": (read_image, "docker.io/library/python:3.13-slim"),
    "overcommit": (switch, False),
    "adopt": (switch, False),
    "abandon_nodes": (node_list(), []),
    "abandon_volumes": (names(_volume_claim), []),
    "confirm_drop_annotations": (read_annotations, []),
    "confirm_delete_teams": (names(as_given, separators=r"[,\n]"), []),
    "cleaning_package": (read_cleaning, None),
    "node_conditions": (read_conditions, {}),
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
"""The reader and the default of each variable that applies to the site or to one run, and is not stored."""

AMOUNTS = {
    *("gpus", "gpu_limit", "gpu_weight", "cpu_limit", "memory_limit", "queue_priority", "quota", "ib_pkey"),
    *("token_serial", "timeout", "port", "quantity", "weight", "limits"),
}
"""The variables, and the keys inside them, that hold numbers. In any other, 0123 or 1.10 is text."""

PASSED_ON = {"values", "stacks", "node_packages", "runai_settings"}
"""The variables that go to another program with YAML's own types, where 0644 is a file mode."""


def complaints(variables: Mapping[str, Any]) -> str:
    """Return a message on each unknown variable and each mistake that the lookup found, or an empty string."""
    known = [PREFIX + name for name in (*DEFAULTS, *SETTINGS)]
    fix = "Remove it, or give it a name that does not start with tenant_."
    unknown = [
        f"{name} is not a known variable. {suggestion(name, known, otherwise=fix)}"
        for name in sorted(variables.keys() - {*known, *INHERITED, PIN, MISTAKES, LISTED})
    ]
    return " ".join([*unknown, *variables.get(MISTAKES, ())])
