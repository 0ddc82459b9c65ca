"""Internal: the tuning packages of NVIDIA's AI Cluster Runtime, as a preset."""

from __future__ import annotations

from ..._core.data import Object

PRESET: Object = {
    "type": "dict",
    "options": {
        "name": {"type": "str", "required": True, "choices": ["aicr_tuning"]},
        "accelerator": {"type": "str", "required": True, "choices": ["h100", "gb200"]},
        "intent": {
            "type": "str",
            "default": "performance",
            "choices": ["performance", "inference", "multiNodeTraining"],
        },
        "service": {"type": "str", "choices": ["eks"]},
        "registry": {"type": "str", "default": "ghcr.io/nvidia/nodewright-packages"},
    },
}


def preset_packages(preset: Object) -> Object:
    registry = preset["registry"].rstrip("/")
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
