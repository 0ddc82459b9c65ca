"""Internal: whether NVIDIA's runtime would start containers that did not ask for it.

It gives a container the GPUs that NVIDIA_VISIBLE_DEVICES names, and an image can set that where no admission policy
sees it. The rules follow the operator's `TransformToolkit`, and the flags of the toolkit's installer.
"""

from __future__ import annotations

import re

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.objects import labels_of, name_of
from .health import PRESENT, active_policy

EFFECT = "so any image can take its node's GPUs outside the quota"
AS_DEFAULT = "NVIDIA_RUNTIME_SET_AS_DEFAULT"

# The installer obeys the first that is set, and takes true if none is.
_SWITCHES = (AS_DEFAULT, "CONTAINERD_SET_AS_DEFAULT", "DOCKER_SET_AS_DEFAULT")
_NAMES = ("NVIDIA_RUNTIME_NAME", "CONTAINERD_RUNTIME_CLASS", "DOCKER_RUNTIME_NAME")
_CRIO_MODE = "CRIO_CONFIG_MODE"
_FALSE = ("false", "f", "0")
_FIRST_SAFE_OPERATOR = (25, 10)


def check_values(kube: Kube, values: Object, version: str) -> None:
    """Refuse Helm values that would let containers bypass the GPU quota."""
    if fault := _fault(kube, values, version):
        raise Failure(
            f"with these variables {fault[0]}, {EFFECT}",
            f"{fault[1]}. gpu_operator_cdi sets cdi.enabled, and gpu_operator_toolkit_env sets toolkit.env.",
        )


def check_live_policy(kube: Kube) -> None:
    if fault := live_fault(kube):
        raise Failure(f"{fault[0]}, {EFFECT}", f"{fault[1]}.")


def live_fault(kube: Kube) -> tuple[str, str] | None:
    """Return the cause and the fix if the cluster's own ClusterPolicy lets containers bypass the GPU quota."""
    policy = active_policy(kube)
    fault = policy and _fault(kube, policy.get("spec", {}), labels_of(policy).get("app.kubernetes.io/version", ""))
    if not policy or not fault:
        return None
    name = name_of(policy)
    return f"by ClusterPolicy {name}, {fault[0]}", f"{fault[1]}, with site.yml or kubectl edit clusterpolicy {name}"


def manages_toolkit(spec: Object) -> bool:
    return str(dig(spec, "toolkit.enabled")).lower() != "false"


def _fault(kube: Kube, spec: Object, version: str) -> tuple[str, str] | None:
    """Return the cause and fix of a quota bypass, or None. Helm values and a ClusterPolicy spec share their paths."""
    if not manages_toolkit(spec):
        return None
    given = {str(dig(each, "name")): str(dig(each, "value", "")) for each in _entries(dig(spec, "toolkit.env"))}
    has_cdi = str(dig(spec, "cdi.enabled", True)).lower() == "true"
    is_old = _is_old(version)
    # What the operator sets by itself, and toolkit.env overrides.
    own = {AS_DEFAULT: "false"} if has_cdi and not is_old else {}
    env = {_CRIO_MODE: "config" if has_cdi or is_old else "hook", **own, **given}

    if env[_CRIO_MODE] == "hook" and _runs_crio(kube):
        return (
            "CRI-O runs NVIDIA's hook in every container",
            f"turn cdi.enabled on, and take {_CRIO_MODE} out of toolkit.env",
        )
    switch = next((name for name in _SWITCHES if name in env), None)
    if switch is None:
        reason = f"operator {version} is older than v25.10" if is_old else "cdi.enabled is off"
        fix = "upgrade it" if is_old else "turn it on"
        return f"NVIDIA's is the default runtime, since {reason}", f'{fix}, or give toolkit.env {AS_DEFAULT} "false"'
    if env[switch].lower() not in _FALSE:
        return f"NVIDIA's is the default runtime, since toolkit.env sets {switch}", 'make that "false"'
    # As runc it replaces the default runtime, and under any such name the admission policy does not know it.
    names = {"operator.runtimeClass": dig(spec, "operator.runtimeClass"), **{name: env.get(name) for name in _NAMES}}
    for where, name in names.items():
        if name and "nvidia" not in str(name):
            return f"NVIDIA's runtime passes for another, since {where} is {name}", "choose a name with nvidia in it"
    return None


def _entries(env: object) -> list[object]:
    return env if isinstance(env, list) else []


def _is_old(version: str) -> bool:
    """Say whether this operator version keeps NVIDIA's runtime as the default even with CDI."""
    found = re.match(r"v?(\d+)\.(\d+)\.", version)
    return found is not None and (int(found[1]), int(found[2])) < _FIRST_SAFE_OPERATOR


def _runs_crio(kube: Kube) -> bool:
    """Say whether CRI-O runs a GPU node or, before the operator has found those, any node."""
    nodes = kube.find(NODE, labels=f"{PRESENT}=true") or kube.find(NODE)
    return any(dig(node, "status.nodeInfo.containerRuntimeVersion", "").startswith("cri-o") for node in nodes)
