"""Internal: write, read and remove local kubeconfig files."""

from __future__ import annotations

import contextlib
import stat
from pathlib import Path

from .._core.data import Object, dig, load_document
from .._core.files import write_file
from .._core.run import HIDDEN, Run, Subject

with contextlib.suppress(ImportError):
    import yaml


def kubeconfig_text(kubeconfig: Object) -> str:
    """Format a kubeconfig as YAML. Python's own emitter takes ten times as long over its certificates."""
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(kubeconfig, Dumper=dumper, width=1000, allow_unicode=True)


def ensure_file(run: Run, path: Path, kubeconfig: Object) -> None:
    content = kubeconfig_text(kubeconfig).encode()
    after = {"mode": "0600", "server": dig(kubeconfig["clusters"][0], "cluster.server"), "content": HIDDEN}
    before = None
    if path.exists():
        mode = f"{stat.S_IMODE(path.stat().st_mode):04o}"
        before = {**after, "mode": mode} if path.read_bytes() == content else {"mode": mode, "content": "(outdated)"}
    if before != after and run.change(Subject("file", str(path)), before, after):
        write_file(path, content)


def remove_file(run: Run, path: Path) -> None:
    if path.is_file() and run.change(Subject("file", str(path)), {"content": HIDDEN}, None):
        path.unlink()


def clusters_in(path: Path) -> list[Object]:
    """Return a kubeconfig file's clusters, or none if the file is unreadable or not a kubeconfig."""
    try:
        return [dict(entry["cluster"]) for entry in load_document(path.read_bytes())["clusters"]]
    except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError):
        return []
