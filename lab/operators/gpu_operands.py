"""The eight DaemonSets that the GPU Operator makes from a ClusterPolicy with the chart's defaults."""

import hashlib
import json
from dataclasses import dataclass

from ..objects import STEERING, Json, annotations, dig
from .gpu_nodes import DEPLOY
from .operator import workload

DRIVER = "nvidia-driver-daemonset"
VALIDATOR = "nvidia-operator-validator"
MANAGED_BY = "app.kubernetes.io/managed-by"
_MPS = "nvidia-device-plugin-mps-control-daemon"
_INSTALLATION = "DRIVER_CONFIG_DIGEST"
_REVISION = STEERING + "revision"


@dataclass(frozen=True)
class Operand:
    key: str
    """Its section of the ClusterPolicy."""
    name: str
    state: str
    """Its name in the ClusterPolicy's status."""
    label: str
    """The end of the node label that it selects."""

    def is_enabled(self, policy: Json) -> bool:
        return bool(dig(policy, f"spec.{self.key}.enabled", True))


OPERANDS = (
    Operand("driver", DRIVER, "state-driver", "driver"),
    Operand("toolkit", "nvidia-container-toolkit-daemonset", "state-container-toolkit", "container-toolkit"),
    Operand("validator", VALIDATOR, "state-operator-validation", "operator-validator"),
    Operand("devicePlugin", "nvidia-device-plugin-daemonset", "state-device-plugin", "device-plugin"),
    Operand("devicePlugin", _MPS, "state-mps-control-daemon", "device-plugin"),
    Operand("dcgmExporter", "nvidia-dcgm-exporter", "state-dcgm-exporter", "dcgm-exporter"),
    Operand("gfd", "gpu-feature-discovery", "gpu-feature-discovery", "gpu-feature-discovery"),
    Operand("migManager", "nvidia-mig-manager", "state-mig-manager", "mig-manager"),
)


def daemon_set(namespace: str, operand: Operand, policy: Json) -> Json:
    spec, common = policy["spec"][operand.key], dig(policy, "spec.daemonsets", {})
    is_driver, config = operand.name == DRIVER, dig(spec, "config.name")
    image = f"{spec['repository']}/{spec['image']}:{spec['version']}{'-ubuntu24.04' if is_driver else ''}"
    env = _own_env(operand, policy) | {each["name"]: each["value"] for each in spec.get("env", [])}
    container = {"name": "main", "image": image, "env": [{"name": name, "value": value} for name, value in env.items()]}
    needs = [DEPLOY + operand.label, *(["nvidia.com/mps.capable"] if operand.name == _MPS else [])]
    pod = {
        "nodeSelector": dict.fromkeys(needs, "true"),
        "tolerations": common.get("tolerations", []),
        "containers": [container],
        "volumes": [{"name": config, "configMap": {"name": config}}] if config else [],
    }
    marks = {**common.get("labels", {}), MANAGED_BY: "gpu-operator"}
    marks |= {"app.kubernetes.io/component": "nvidia-driver"} if is_driver else {}
    notes = common.get("annotations", {})
    notes = notes | {_REVISION: _digest([pod, marks, notes])}
    strategy = {"type": "OnDelete"} if is_driver else {"rollingUpdate": {"maxUnavailable": "100%"}}
    return workload("DaemonSet", namespace, operand.name, marks, pod, notes, updateStrategy=strategy)


def is_current(pod: Json, owner: Json) -> bool:
    return annotations(pod)[_REVISION] == annotations(owner["spec"]["template"])[_REVISION]


def installs_the_same(pod: Json, owner: Json) -> bool:
    """Say whether a new driver pod would find its driver loaded already, as after a change of tolerations."""
    old, new = (each["spec"]["containers"][0]["env"][0] for each in (pod, owner["spec"]["template"]))
    return bool(old == new)


def _own_env(operand: Operand, policy: Json) -> dict[str, str]:
    """Without CDI the toolkit is told nothing, and so makes NVIDIA's the default runtime."""
    if operand.name == DRIVER:
        return {_INSTALLATION: _digest(policy["spec"]["driver"] | {"upgradePolicy": None})}
    has_cdi = operand.key == "toolkit" and dig(policy, "spec.cdi.enabled")
    return {"NVIDIA_RUNTIME_SET_AS_DEFAULT": "false"} if has_cdi else {}


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]
