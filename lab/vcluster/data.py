"""A control plane's files and datastore, and the commands of its image that work on them."""

import io
import json
import tarfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .. import apiserver, layout, pki
from ..execute import STDERR, Session
from ..kube import CLAIMS, Kube
from ..objects import Json, dig, name_of, uid_of
from ..upstream.inputs import VOLUMES
from .release import STORES_BESIDES_SQLITE, Release
from .stored_pods import unscheduled

RELEASE_ENTRY = "/vcluster/snapshot/release"
REGISTRY = "/registry"
FILE_PROGRAMS = ("cat", "rm", "sh", "sha256sum")


@dataclass(frozen=True)
class Data:
    release: Release
    prefix: str
    """Where in the lab's etcd its objects are."""
    mounts: Mapping[str, Path]
    scratch: Path
    """The folder for the files that are on no claim, and so go with the pod."""
    is_served: bool
    """Whether the pod runs a server for an embedded store."""

    @classmethod
    async def of(cls, host: Kube, pod: Json, release: Release, prefix: str, *, is_served: bool) -> Self:
        claims = {volume["name"]: dig(volume, "persistentVolumeClaim.claimName") for volume in pod["spec"]["volumes"]}
        mounts = {
            mount["mountPath"]: VOLUMES / uid_of(await host.call("GET", CLAIMS.path(release.namespace, claim)))
            for mount in pod["spec"]["containers"][0]["volumeMounts"]
            if (claim := claims[mount["name"]])
        }
        scratch = layout.tenant_dir(release.namespace, release.name) / f"{name_of(pod)}-files"
        return cls(release, prefix, mounts, scratch, is_served)

    def file(self, path: str) -> Path:
        """Return the lab's file for a path in the container."""
        mount = next((each for each in self.mounts if Path(path).is_relative_to(each)), "/")
        file = self.mounts.get(mount, self.scratch) / Path(path).relative_to(mount)
        file.parent.mkdir(parents=True, exist_ok=True)
        return file

    async def run(self, command: list[str], session: Session) -> int:
        """Run `/vcluster snapshot`, `/vcluster restore`, or this machine's program on the container's files."""
        try:
            match command:
                case ["env", variable, "/vcluster", "snapshot" | "restore" as verb]:
                    options = json.loads(pki.decode(variable.removeprefix("VCLUSTER_STORAGE_OPTIONS=")))
                    await (self.save if verb == "snapshot" else self._restore)(options)
                    return 0
                case [program, *words] if program in FILE_PROGRAMS:
                    mapped = [str(self.file(word)) if word.startswith("/") else word for word in words]
                    return await session.run([program, *mapped], {"PATH": "/usr/bin:/bin"})
            raise OSError(f"{command[0]}: not found")
        except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error) as error:
            await session.send(STDERR, f"error: {error}\n".encode())
            return 1

    async def save(self, options: Json) -> None:
        """Write every key into an archive, also where upstream would save embedded etcd's own file."""
        if self._is_embedded and not self.is_served:
            raise OSError("failed to create etcd client: error waiting for etcd")
        entries = {RELEASE_ENTRY: json.dumps(options["release"]).encode()} if "release" in options else {}
        entries |= {REGISTRY + key: value for key, value in (await apiserver.dump(self.prefix)).items()}
        with tarfile.open(self.file(options["container"]["path"]), "w:gz", compresslevel=3) as archive:
            for key, value in entries.items():
                entry = tarfile.TarInfo(key)
                entry.size = len(value)
                archive.addfile(entry, io.BytesIO(value))

    async def _restore(self, options: Json) -> None:
        """Replace every key. After an error an embedded store is put back, and any other stays erased."""
        with tarfile.open(self.file(options["container"]["path"]), "r:gz") as archive:
            entries = {each.name: file.read() for each in archive if (file := archive.extractfile(each))}
        before = await apiserver.dump(self.prefix)
        await apiserver.erase(self.prefix)
        try:
            resets = "" if self.release.enabled("privateNodes") else f"{REGISTRY}/pods/"
            objects = {
                key.removeprefix(REGISTRY): unscheduled(value) if resets and key.startswith(resets) else value
                for key, value in entries.items()
                if key.startswith(f"{REGISTRY}/")
            }
            await apiserver.store(self.prefix, objects)
        except (OSError, ValueError):
            if self._is_embedded:
                await apiserver.erase(self.prefix)
                await apiserver.store(self.prefix, before)
            raise

    @property
    def _is_embedded(self) -> bool:
        outside = set(STORES_BESIDES_SQLITE) - {"etcd.embedded"}
        return not any(self.release.enabled(f"controlPlane.backingStore.{store}") for store in outside)
