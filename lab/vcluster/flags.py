"""The extra flags of a tenant's API server, with the ConfigMaps that its pod mounts for them."""

import re
from pathlib import Path

from ..apiserver import MUTATING_POLICY_FLAGS
from ..control import Cluster
from ..kube import CONFIG_MAPS
from ..kubelet import Crash
from ..objects import Json, dig, key_of
from .release import Release

EXTRA_ARGS = "controlPlane.distro.k8s.apiServer.extraArgs"
LISTS = ("-admission-plugins", "feature-gates", "runtime-config")


def with_arguments(flags: dict[str, str], arguments: list[str]) -> dict[str, str]:
    flags = dict(flags)
    for flag, value in (each.removeprefix("--").partition("=")[::2] for each in arguments):
        # The API server adds up the lists of a repeated flag.
        flags[flag] = f"{flags[flag]},{value}" if flag in flags and flag.endswith(LISTS) else value
    return flags


async def extra_flags(host: Cluster, release: Release, pod: Json, folder: Path) -> dict[str, str]:
    """Paths under a mount lead into the folder, where the files follow their ConfigMap as a kubelet makes them."""
    flags = with_arguments(_served_by_default(release), release.get(EXTRA_ARGS, []))
    sources = {volume["name"]: dig(volume, "configMap.name") for volume in pod["spec"]["volumes"]}
    for mount in dig(pod["spec"]["containers"][0], "volumeMounts", []):
        if source := sources.get(mount["name"]):
            await _project(host, release.namespace, source, folder / mount["name"])
            for flag, value in flags.items():
                if Path(value).is_relative_to(mount["mountPath"]):
                    flags[flag] = str((folder / mount["name"] / Path(value).relative_to(mount["mountPath"])).absolute())
    return flags


def _served_by_default(release: Release) -> dict[str, str]:
    minor = re.match(r"v1\.(\d+)", str(release.get("controlPlane.distro.k8s.image.tag", "")))
    return dict(MUTATING_POLICY_FLAGS) if minor and int(minor[1]) >= 36 else {}


async def _project(host: Cluster, namespace: str, name: str, folder: Path) -> None:
    def write(config_map: Json) -> None:
        for file, text in dig(config_map, "data", {}).items() if key_of(config_map) == (namespace, name) else ():
            (folder / ".next").write_text(text)
            (folder / ".next").replace(folder / file)

    config_maps = await host.watch(CONFIG_MAPS, namespace)
    if not config_maps.get((namespace, name)):
        raise Crash(f'MountVolume.SetUp failed: configmap "{name}" not found')
    folder.mkdir(parents=True, exist_ok=True)
    config_maps.listen(write)
