"""Internal: where a chart comes from, and what is in it."""

from __future__ import annotations

import hashlib
import json
import re
import tarfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from .._core.data import Object, load_document, load_documents
from .._core.errors import Failure
from .shared import once

CHART_OPTIONS: Object = {
    "name": {"type": "str"},
    "repo_url": {"type": "str"},
    "path": {"type": "path"},
    "username": {"type": "str"},
    "password": {"type": "str", "no_log": True},
    "ca_cert": {"type": "path"},
    "validate_certs": {"type": "bool", "default": True},
}
_CRD_FILE = re.compile(r"(charts/[^/]+/)*crds/.+\.(ya?ml|json)")


@dataclass(frozen=True)
class Chart:
    """A chart in a repository (https:// or oci://), or at a local path."""

    name: str = ""
    version: str = ""
    repo_url: str = ""
    path: str = ""
    username: str = ""
    password: str = field(default="", repr=False)
    ca_cert: str = ""
    validate_certs: bool = True

    def __str__(self) -> str:
        return self.path or " ".join(filter(None, (self.name, self.version, "from", self.repo_url)))


@dataclass(frozen=True)
class ChartFiles:
    """A local chart, as a folder or an archive."""

    path: Path
    shared_folder: Path | None = None
    """Where the tasks of a run keep what they have parsed of a chart that cannot change."""

    @property
    def version(self) -> str:
        return str(self._read("Chart.yaml").get("version", ""))

    @cached_property
    def defaults(self) -> Object:
        return self._read("values.yaml")

    @property
    def digest(self) -> str:
        """Hash the chart's files, to tell an edited local chart from the installed one of the same version."""
        digest = hashlib.sha256()
        for file in sorted(self.path.rglob("*")) if self.path.is_dir() else [self.path]:
            if file.is_file():
                digest.update(b"%s\0%s\0" % (bytes(file.relative_to(self.path)), file.read_bytes()))
        return digest.hexdigest()[:40]

    @property
    def crds(self) -> list[Object]:
        """Return the objects in the chart's crds folder, and in those of its unpacked subcharts."""
        if self.path.is_dir():
            files = [file for file in sorted(self.path.rglob("*")) if file.is_file()]
            texts = [file.read_bytes() for file in files if _CRD_FILE.fullmatch(str(file.relative_to(self.path)))]
        else:
            with tarfile.open(self.path) as archive:
                members = (archive.extractfile(m) for m in archive if _CRD_FILE.fullmatch(m.name.partition("/")[2]))
                texts = [member.read() for member in members if member]
        return [document for text in texts for document in load_documents(text)]

    def _read(self, name: str) -> Object:
        if self.shared_folder is None:
            return self._parsed(name)
        file = once(self.shared_folder, (str(self.path), name), lambda: json.dumps(self._parsed(name)).encode())
        return dict(json.loads(file.read_bytes()))

    def _parsed(self, name: str) -> Object:
        try:
            if self.path.is_dir():
                text = (self.path / name).read_bytes() if (self.path / name).exists() else b""
            else:
                with tarfile.open(self.path) as archive:
                    files = (archive.extractfile(m) for m in archive if m.name.split("/")[1:] == [name])
                    text = next((file.read() for file in files if file), b"")
        except (OSError, tarfile.TarError):
            raise Failure(f"{self.path} is not a chart folder or archive", "correct the path.") from None
        return dict(load_document(text) or {})
