"""Internal: the tenant's kubeconfig on the machine that runs the playbook."""

from __future__ import annotations

import os
import stat
import tempfile
from pathlib import Path

from .._data import Object, dig, to_yaml
from .._errors import Failure
from .._run import HIDDEN, Run


def check_writable(path: Path, host_server: str) -> None:
    if path.is_file() and host_server in path.read_text(errors="replace").split():
        raise Failure(f"{path} is the host cluster's kubeconfig; choose another name or tenant_kubeconfig_dir.")
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK) or path.is_dir():
        raise Failure(f"cannot write {path}; set tenant_kubeconfig_dir to a folder that you can write to.")


def ensure_file(run: Run, path: Path, kubeconfig: Object) -> None:
    content = to_yaml(kubeconfig).encode()
    after = {"mode": "0600", "server": dig(kubeconfig["clusters"][0], "cluster.server"), "content": HIDDEN}
    before = None
    if path.exists():
        mode = f"{stat.S_IMODE(path.stat().st_mode):04o}"
        before = {**after, "mode": mode} if path.read_bytes() == content else {"mode": mode, "content": "(outdated)"}
    if before != after and run.change(f"file {path}", before, after):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Created with mode 0600 and then renamed, so it is never readable or half written.
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
            file.write(content)
        Path(file.name).replace(path)


def remove_file(run: Run, path: Path) -> None:
    if path.is_file() and run.change(f"file {path}", {"content": HIDDEN}, None):
        path.unlink()
