"""Internal: the flags that make Helm 3 or Helm 4 pass its manifests through our post-renderer."""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Sequence

from . import post_renderer
from .post_renderer import Edit
from .program import Helm

_LAUNCHER = "env"


def editing_flags(helm: Helm, edits: Sequence[Edit]) -> list[str]:
    if not edits:
        return []
    folder = helm.folder()
    # Write a copy of the script, since a module that runs on another machine has its code only in an archive.
    (folder / "edit.py").write_text(inspect.getsource(post_renderer), encoding="utf-8")
    (folder / "edits.json").write_text(json.dumps(edits))
    arguments = [sys.executable, folder / "edit.py", folder / "edits.json"]
    renderer = _plugin(helm) if helm.major_version >= 4 else _LAUNCHER
    return [f"--post-renderer={renderer}", *(f"--post-renderer-args={each}" for each in arguments)]


def _plugin(helm: Helm) -> str:
    """Install the launcher as a plugin, which is the only kind of post-renderer that Helm 4 runs."""
    folder = helm.folder()
    plugin = {
        "apiVersion": "v1",
        "type": "postrenderer/v1",
        "name": folder.name,
        "version": "1.0.0",
        "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [{"command": _LAUNCHER}]},
    }
    (folder / "plugin.yaml").write_text(json.dumps(plugin))
    # Move the finished folder into place, since another task's Helm may be reading the plugins.
    helm.plugins_folder.mkdir(exist_ok=True)
    return folder.rename(helm.plugins_folder / folder.name).name
