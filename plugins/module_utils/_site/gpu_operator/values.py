"""Internal: the variables of role gpu_operator, and the Helm values that they give."""

from __future__ import annotations

import hashlib

from ..._core import input as read
from ..._core.data import Object, dig, merge, nest, to_yaml
from ..._core.errors import Failure
from ..._core.input import dns_name, labels, matching, optional
from ..._core.names import CONTROL_PLANES, HELD_LABEL, RELEASING_TAINT, TENANT_LABEL
from ..._systems.gpu_operator import mofed
from ..._systems.gpu_operator.gpu_use import GPU
from ..._systems.gpu_operator.health import TIME_SLICING
from ..._systems.gpu_operator.mig import OWN_LAYOUTS
from ..installer.variables import RoleVariables, tolerating

_RANCHER_SOCKET = "/run/k3s/containerd/containerd.sock"
_MICROK8S = "/var/snap/microk8s/current/args"
_PRESETS: dict[str, dict[str, str]] = {
    "containerd": {},
    "k3s": {
        "CONTAINERD_CONFIG": "/var/lib/rancher/k3s/agent/etc/containerd/config.toml",
        "CONTAINERD_SOCKET": _RANCHER_SOCKET,
    },
    "rke2": {
        "CONTAINERD_CONFIG": "/var/lib/rancher/rke2/agent/etc/containerd/config.toml",
        "CONTAINERD_SOCKET": _RANCHER_SOCKET,
    },
    "k0s": {"CONTAINERD_CONFIG": "/etc/k0s/containerd.d/nvidia.toml", "CONTAINERD_SOCKET": "/run/k0s/containerd.sock"},
    "microk8s": {
        "CONTAINERD_CONFIG": f"{_MICROK8S}/containerd-template.toml",
        "CONTAINERD_SOCKET": "/var/snap/microk8s/common/run/containerd.sock",
        "RUNTIME_CONFIG_SOURCE": f"file={_MICROK8S}/containerd.toml",
    },
}
# The chart has no single registry value, so each component is set. They are grouped by repository path.
_REPOSITORIES = {
    "nvidia": "operator validator driver devicePlugin gfd nodeStatusExporter sandboxDevicePlugin",
    "nvidia/k8s": "toolkit dcgmExporter",
    "nvidia/cloud-native": "driver.manager dcgm migManager gds gdrcopy vgpuDeviceManager vfioManager "
    "vfioManager.driverManager vgpuManager.driverManager kataSandboxDevicePlugin ccManager",
}
_NFD = "node-feature-discovery"
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def _environment(what: str, value: object) -> dict[str, str]:
    return {
        matching(r"[A-Za-z_]\w*", "CONTAINERD_SOCKET")(f"a name in {what}", name): (
            str(item).lower() if isinstance(item, bool) else read.text(f"{what}.{name}", item)
        )
        for name, item in read.mapping(what, value).items()
    }


def _layouts(what: str, value: object) -> dict[str, str]:
    given = read.mapping(what, value)
    return {
        dns_name(f"a node in {what}", node): labels(f"{what}.{node}", {"layout": read.text(what, layout)})["layout"]
        for node, layout in given.items()
    }


def _own_values(what: str, value: object) -> Object:
    """Read the user's Helm values. Their devicePlugin.env replaces ours, so it gets our entry unless it has one."""
    values: Object = optional(read.mapping, {})(what, value)
    env = dig(values, "devicePlugin.env")
    if not isinstance(env, list) or any(dig(each, "name") == mofed.SWITCH for each in env):
        return values
    return merge(values, {"devicePlugin": {"env": [*env, mofed.OFF]}})


READERS: dict[str, read.Reader] = {
    "values": _own_values,
    "driver": read.one_of("managed", "preinstalled"),
    "driver_version": matching(r"\d+(\.\d+){1,2}|sha256:[0-9a-f]{64}", '"595.91.07"'),
    "driver_kernel_modules": read.one_of("auto", "open", "proprietary"),
    "driver_auto_upgrade": read.switch,
    "driver_parallel_upgrades": read.whole_number,
    "confirm_evict": read.switch,
    "toolkit": read.one_of("managed", "preinstalled"),
    "toolkit_preset": read.one_of(*_PRESETS),
    "toolkit_env": optional(_environment, {}),
    "cdi": read.switch,
    "nri": read.switch,
    "nfd": read.switch,
    "rdma": read.one_of("dma_buf", "peermem", "peermem_host_mofed"),
    "mig_strategy": read.one_of("single", "mixed", "none"),
    "mig_nodes": optional(_layouts, {}),
    "mig_layouts": optional(read.mapping, {}),
    "mig_reboot": read.switch,
    "time_slicing_replicas": read.whole_number,
    "upgrade_crds": read.switch,
    "min_gpu_nodes": read.whole_number,
    "settle_seconds": read.whole_number,
    "validate": read.switch,
    "validation_image": matching(r"\S+", "registry.example.com/cuda-sample:vectoradd"),
}


def check_settings(settings: RoleVariables) -> None:
    if settings["nri"] and not (settings["cdi"] and settings["toolkit"] == "managed"):
        raise Failure("gpu_operator_nri needs gpu_operator_cdi and a managed toolkit", "turn those on, or it off.")
    if settings["rdma"] != "dma_buf" and settings["driver"] != "managed":
        raise Failure(
            "gpu_operator_rdma loads nvidia-peermem with a managed driver only", "load it on the hosts instead."
        )
    if not settings["time_slicing_replicas"]:
        raise Failure("gpu_operator_time_slicing_replicas is 0", "write 1 for no time-slicing.")
    strategy, custom = settings["mig_strategy"], settings["mig_layouts"]
    for node, layout in settings["mig_nodes"].items():
        if custom and layout not in {*custom, "all-disabled"}:
            raise Failure(
                f"gpu_operator_mig_layouts replaces NVIDIA's layouts and lacks {layout}, for {node}", "add it."
            )
        if (strategy == "none" and layout != "all-disabled") or (strategy, layout) == ("single", "all-balanced"):
            raise Failure(
                f"with gpu_operator_mig_strategy {strategy}, {node} would offer no GPU in layout {layout}",
                "write mixed.",
            )


def helm_values(settings: RoleVariables, *, on_held_nodes: bool = True) -> Object:
    environment = {**_PRESETS[settings["toolkit_preset"]], **settings["toolkit_env"]}
    flat: Object = {
        "driver.enabled": settings["driver"] == "managed",
        "driver.version": settings["driver_version"],
        "driver.kernelModuleType": settings["driver_kernel_modules"],
        "driver.upgradePolicy.autoUpgrade": settings["driver_auto_upgrade"],
        "driver.upgradePolicy.maxParallelUpgrades": settings["driver_parallel_upgrades"],
        "driver.rdma.enabled": settings["rdma"] != "dma_buf",
        "driver.rdma.useHostMofed": settings["rdma"] == "peermem_host_mofed",
        "toolkit.enabled": settings["toolkit"] == "managed",
        "toolkit.env": [{"name": name, "value": value} for name, value in environment.items()],
        "devicePlugin.env": [mofed.OFF],
        "cdi.enabled": settings["cdi"],
        "cdi.nriPluginEnabled": settings["nri"],
        "nfd.enabled": settings["nfd"],
        "operator.upgradeCRD": settings["upgrade_crds"],
    }
    flat |= _tolerations(settings, on_held_nodes=on_held_nodes)
    return nest({**flat, **_images(settings), **_mig(settings), **_time_slicing(settings)})


def runs_on_held_nodes(values: Object) -> bool:
    lists = (dig(values, f"{path}.tolerations", []) for path in ("daemonsets", f"{_NFD}.worker"))
    return any(each.get("key") == HELD_LABEL for tolerations in lists for each in tolerations)


def validation_image(settings: RoleVariables) -> str:
    image = str(settings["validation_image"])
    is_mirrored = settings["image_registry"] and image.startswith("nvcr.io/")
    return settings["image_registry"] + image.removeprefix("nvcr.io") if is_mirrored else image


def _tolerations(settings: RoleVariables, *, on_held_nodes: bool) -> Object:
    """Return the tolerations, which replace the chart's own. Only DaemonSets may run on a tenant's nodes."""
    is_given = any(each.get("key") == HELD_LABEL for each in settings["tolerations"])
    held = [HELD_LABEL] if on_held_nodes and not is_given else []
    daemons = tolerating(GPU, TENANT_LABEL, RELEASING_TAINT, CONTROL_PLANES, *held) + settings["tolerations"]
    services = tolerating(_CONTROL_PLANE, CONTROL_PLANES) + settings["tolerations"]
    return {
        "daemonsets.tolerations": daemons,
        f"{_NFD}.worker.tolerations": tolerating(_CONTROL_PLANE) + daemons,
        **{f"{path}.tolerations": services for path in ("operator", f"{_NFD}.master", f"{_NFD}.gc")},
    }


def _images(settings: RoleVariables) -> Object:
    registry, secrets = settings["image_registry"], settings["image_pull_secrets"]
    components = {name: path for path, names in _REPOSITORIES.items() for name in names.split()}
    flat: Object = {}
    if registry:
        flat.update({f"{name}.repository": f"{registry}/{path}" for name, path in components.items()})
        flat[f"{_NFD}.image.repository"] = f"{registry}/nfd/{_NFD}"
    if secrets:
        flat.update({f"{name}.imagePullSecrets": secrets for name in components if "." not in name})
        flat[f"{_NFD}.imagePullSecrets"] = [{"name": name} for name in secrets]
    return flat


def _mig(settings: RoleVariables) -> Object:
    flat: Object = {"mig.strategy": settings["mig_strategy"]}
    if settings["mig_reboot"]:
        flat["migManager.env"] = [{"name": "WITH_REBOOT", "value": "true"}]
    if settings["mig_layouts"]:
        # Every node that is not listed has this layout.
        layouts = {"all-disabled": [{"devices": "all", "mig-enabled": False}], **settings["mig_layouts"]}
        data = {"config.yaml": to_yaml({"version": "v1", "mig-configs": layouts})}
        # The MIG manager applies an edited layout only when it starts, which a renamed ConfigMap makes it do.
        name = f"{OWN_LAYOUTS}{hashlib.sha256(data['config.yaml'].encode()).hexdigest()[:10]}"
        flat["migManager.config"] = {"create": True, "name": name, "data": data}
    return flat


def _time_slicing(settings: RoleVariables) -> Object:
    replicas = settings["time_slicing_replicas"]
    if replicas == 1:
        return {}
    config = {"version": "v1", "sharing": {"timeSlicing": {"resources": [{"name": GPU, "replicas": replicas}]}}}
    # The device plugin does not see an edited ConfigMap, but a renamed one restarts it.
    name = f"{TIME_SLICING}-{replicas}"
    return {"devicePlugin.config": {"create": True, "name": name, "default": "all", "data": {"all": to_yaml(config)}}}
