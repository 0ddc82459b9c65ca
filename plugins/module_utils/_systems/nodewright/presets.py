"""Internal: ready-made packages: the tuning of NVIDIA's AI Cluster Runtime, and the memlock limit that RDMA needs."""

from __future__ import annotations

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.input import matching

PRESET: Object = {
    "type": "dict",
    "options": {
        "name": {"type": "str", "required": True, "choices": ["aicr_tuning", "rdma_memlock"]},
        "accelerator": {"type": "str", "choices": ["h100", "gb200"]},
        "intent": {
            "type": "str",
            "default": "performance",
            "choices": ["performance", "inference", "multiNodeTraining"],
        },
        "service": {"type": "str", "choices": ["eks"]},
        "unit": {"type": "str"},
        "registry": {"type": "str", "default": "ghcr.io/nvidia/nodewright-packages"},
    },
}


def preset_packages(preset: Object) -> Object:
    registry, is_memlock = preset["registry"].rstrip("/"), preset["name"] == "rdma_memlock"
    for key in filter(preset.get, ("accelerator", "service") if is_memlock else ("unit",)):
        raise Failure(f"preset.{key} has no effect on {preset['name']}", "remove it.")
    return _memlock(registry, preset.get("unit") or "containerd") if is_memlock else _tuning(registry, preset)


def _memlock(registry: str, given: str) -> Object:
    """Return a package of plain scripts, since the checks of NVIDIA's tuning package skip a limit of infinity."""
    unit = matching(r"\w[\w.-]*", "containerd or rke2-agent")("preset.unit", given).removesuffix(".service")
    folder, show = f"/etc/systemd/system/{unit}.service.d", f"systemctl show {unit}.service --value --property"
    steps = {
        "config": [
            f"systemctl is-active {unit}.service",
            f"mkdir -p {folder}",
            f"printf '[Service]\\nLimitMEMLOCK=infinity\\n' >{folder}/90-gpufleet-memlock.conf",
            "systemctl daemon-reload",
        ],
        "config_check": [f"{show} LimitMEMLOCK | grep -x infinity"],
        "post_interrupt_check": [f"grep -E '^Max locked memory +unlimited' \"/proc/$({show} MainPID)/limits\""],
    }
    restart = {"type": "service", "services": [unit]}
    package = {
        "image": f"{registry}/shellscript",
        "version": "1.1.2",
        "configMap": {
            f"{step}.sh": "\n".join(["#!/bin/bash", "set -eux", *lines, ""]) for step, lines in steps.items()
        },
        "interrupt": restart,
        "configInterrupts": {"config.sh": restart},
    }
    return {"rdma-memlock": package}


def _tuning(registry: str, preset: Object) -> Object:
    if not preset.get("accelerator"):
        raise Failure("preset aicr_tuning has no accelerator", "write h100 or gb200.")
    platform = {key: preset[key] for key in ("accelerator", "service") if preset.get(key)}
    tuned = {
        "image": f"{registry}/nvidia-tuned",
        "version": "0.3.0",
        "configMap": {**platform, "intent": preset["intent"]},
        "env": [{"name": "INTERRUPT", "value": "true"}],
        "interrupt": {"type": "reboot"},
    }
    if "service" not in platform:
        return {"nvidia-tuned": tuned}  # nvidia-setup knows only managed services' hosts.

    def setup(*, kernel: bool) -> Object:
        return {
            "image": f"{registry}/nvidia-setup",
            "version": "0.9.0",
            "configMap": platform,
            "env": [{"name": "NVIDIA_SETUP_INSTALL_KERNEL", "value": str(kernel).lower()}],
            "resources": {"cpuRequest": "2", "cpuLimit": "4", "memoryRequest": "4Gi", "memoryLimit": "8Gi"},
            "interrupt": {"type": "reboot"},
        }

    return {
        "nvidia-setup-kernel": setup(kernel=True),
        "nvidia-tuned": {**tuned, "dependsOn": ["nvidia-setup-kernel"]},
        "nvidia-setup-full": {**setup(kernel=False), "dependsOn": ["nvidia-tuned"]},
    }
