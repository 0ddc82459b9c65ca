"""Internal: install, reconfigure, upgrade and reset one control-plane node of vCluster Standalone."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.run import CHANGED, HIDDEN, Deadline, Run, Subject
from ..._core.secrecy import screened
from ..._kube.wait import Wait
from . import files, system, web
from .memlock import ensure_memlock

UNIT = "vcluster.service"
_PLATFORM_KEY = Path("/etc/vcluster/secrets/platform.env")
_PLATFORM_DROP_IN = Path(f"{files.VCLUSTER_UNIT}.d/platform.conf")
_MOST_RESTARTS = 5


@dataclass(frozen=True)
class Node:
    """One node's part of the plan."""

    name: str
    step: str
    version: str
    kubernetes_version: str
    fixed: Object
    artifacts: list[Object]
    peers: list[str]
    config: Object = field(repr=False)
    platform: Object = field(repr=False)

    @property
    def settings(self) -> dict[Path, str]:
        """The files that the service reads when it starts, with their text. Empty text means it must not exist."""
        platform = self.platform
        variables = {"HOST": platform.get("host"), "PROJECT_NAME": platform.get("project"), "INSTANCE_NAME": self.name}
        lines = ["[Service]", f"EnvironmentFile=-{_PLATFORM_KEY}"]
        lines += [f'Environment=LOFT_PLATFORM_{key}="{value}"' for key, value in variables.items()]
        return {
            # JSON is YAML too, and needs no library here.
            files.VCLUSTER_CONFIG: json.dumps(self.config, indent=2, sort_keys=True, ensure_ascii=False) + "\n",
            _PLATFORM_KEY: f"LOFT_PLATFORM_ACCESS_KEY={platform['access_key']}\n" if platform else "",
            _PLATFORM_DROP_IN: "\n".join([*lines, ""]) if platform else "",
        }

    @property
    def digest(self) -> str:
        return hashlib.sha256("\0".join(self.settings.values()).encode()).hexdigest()


def ensure_prepared(run: Run, node: Node, download_ca_cert: str, deadline: Deadline) -> None:
    """Download the artifacts and prepare the node. All nodes can do this at once, before any is installed."""
    for artifact in node.artifacts:
        web.ensure_verified(
            run, Path(artifact["path"]), artifact["url"], artifact["sha256"], download_ca_cert, deadline
        )
    system.ensure_sysctls(run)
    if node.step == "keep":
        # Start all nodes together, since one node alone has no quorum and would never get ready.
        system.ensure_running(run, UNIT)


def ensure_installed(run: Run, node: Node, join_url: str, token: str, deadline: Deadline) -> None:
    # Here and not with the preparations, so that the nodes restart containerd one at a time.
    ensure_memlock(run)
    if node.step == "keep":
        _ensure_configured(run, node, deadline)
        return
    record = files.read_record()
    before = {key: record[key] for key in ("version", "kubernetes_version")} if node.step == "upgrade" else None
    after = {"version": node.version, "kubernetes_version": node.kubernetes_version}
    if not run.change(Subject("control plane", node.name, f"control plane of {node.name}"), before, after):
        return
    if node.step == "upgrade":
        _wait_for_peers(run, node, deadline)
        # From here on, nobody can tell which version the node runs until it has been seen ready.
        files.write_record(**{**record, "upgrading_to": after})
    else:
        files.write_record(role="control-plane", cluster=node.name)
    # An installed service restarts in a loop without its configuration file.
    _write(node.settings)
    if files.VCLUSTER_UNIT.exists():
        system.systemctl("stop", UNIT)
    flags = _flags(node) + (["--join-token", token, "--join-endpoint", join_url] if node.step == "join" else [])
    # A copy, since the installer puts the file that it is given in place of ours.
    draft = files.HOME / "vcluster.yaml"
    files.write(draft, node.settings[files.VCLUSTER_CONFIG])
    try:
        system.run_script("the installer", files.HOME / "installer", [*flags, "--config", str(draft)], deadline)
    except Failure as failure:
        raise Failure(f"{failure}\n{system.journal(UNIT)}" if files.VCLUSTER_UNIT.exists() else str(failure)) from None
    finally:
        draft.unlink()
    _write(node.settings)
    _wait_until_ready(run, deadline, as_node=True)
    _record_success(node)
    ensure_memlock(run)


def ensure_reset(run: Run, deadline: Deadline) -> None:
    record = files.read_record()
    if (record or files.HOME.exists()) and run.change(
        Subject("control plane", str(record.get("cluster")), "control plane"),
        {"cluster": record.get("cluster")},
        None,
        destroys=True,
    ):
        if files.VCLUSTER_UNIT.exists():
            system.systemctl("stop", UNIT)
        if files.VCLUSTER_JOIN_SCRIPT.exists():
            system.run_script("the join script's reset", files.VCLUSTER_JOIN_SCRIPT, ["--reset-only"], deadline)
        if record:
            system.run_script("the installer's reset", files.HOME / "installer", ["--reset-only"], deadline)
        for path in (
            files.VCLUSTER_CONFIG,
            _PLATFORM_KEY,
            _PLATFORM_DROP_IN,
            system.SYSCTL_FILE,
            files.MEMLOCK_DROP_IN,
        ):
            path.unlink(missing_ok=True)
        files.forget()


def _ensure_configured(run: Run, node: Node, deadline: Deadline) -> None:
    old = {path: files.read(path) for path in node.settings}
    changed = [path for path, text in node.settings.items() if text != old[path]]
    for path in changed:
        run.change(Subject("file", str(path)), *_sides(path, old[path], node.settings[path]))
    # The record is written last, so a run that stopped between the files and the restart is finished here.
    must_restart = bool(changed) or files.read_record().get("applied") != node.digest
    if must_restart:
        run.change(Subject("service", UNIT), {"settings": "old"}, {"settings": "new"}, disrupts=True)
    if run.check_mode:
        return
    if not must_restart:
        _wait_until_ready(run, deadline)
        return
    _wait_for_peers(run, node, deadline)
    try:
        _restart_with(run, node.settings, deadline)
    except Failure as failure:
        try:
            _restart_with(run, old, Deadline(deadline.seconds))
            outcome = "and it is ready again"
        except Failure:
            outcome = "but it is not ready with them either"
        raise Failure(
            "the new settings failed.", f"This node has its old ones back, {outcome}. Cause: {failure}"
        ) from None
    _record_success(node)


def _sides(path: Path, old: str, new: str) -> tuple[Any, Any]:
    if path == _PLATFORM_KEY:
        return HIDDEN if old else None, CHANGED if new else None
    if path == _PLATFORM_DROP_IN:
        return old.splitlines() or None, new.splitlines() or None
    try:
        return screened(json.loads(old), json.loads(new))
    except ValueError:
        return "(edited by hand)", screened(None, json.loads(new))[1]


def _flags(node: Node) -> list[str]:
    flags = ["--vcluster-name", node.name, "--vcluster-version", f"v{node.version}", "--skip-download", "--skip-wait"]
    paths = {artifact["name"]: artifact["path"] for artifact in node.artifacts}
    flags += ["--binary", paths["binary"]]
    if "bundle" in paths:
        flags += ["--vcluster-kubernetes-bundle", paths["bundle"]]
    if node.platform:
        flags += ["--platform-access-key", node.platform["access_key"], "--platform-host", node.platform["host"]]
        flags += ["--platform-project", node.platform["project"], "--platform-instance-name", node.name]
    return flags


def _write(settings: dict[Path, str]) -> None:
    for path, text in settings.items():
        if text:
            files.write(path, text, 0o644 if path == _PLATFORM_DROP_IN else 0o600)
        else:
            path.unlink(missing_ok=True)
    system.systemctl("daemon-reload")


def _restart_with(run: Run, settings: dict[Path, str], deadline: Deadline) -> None:
    _write(settings)
    # The unit has no start timeout, so a plain restart could hang for ever.
    system.systemctl("stop", UNIT)
    system.systemctl("start", "--no-block", UNIT)
    _wait_until_ready(run, deadline)


def _wait_until_ready(run: Run, deadline: Deadline, *, as_node: bool = False) -> None:
    """Wait for the API and, with `as_node`, for the kubelet, which joins later and may need the token until then."""
    restarts_before = int(system.unit_state(UNIT)["NRestarts"])

    def missing() -> str | None:
        state = system.unit_state(UNIT)
        if state["ActiveState"] == "failed" or int(state["NRestarts"]) - restarts_before >= _MOST_RESTARTS:
            raise Failure(f"{UNIT} keeps failing.", f"Fix the cause and run again.\n{system.journal(UNIT)}")
        if not files.VCLUSTER_KUBECONFIG.exists():
            return f"there is no {files.VCLUSTER_KUBECONFIG} yet"
        is_joining = as_node and not files.KUBELET_CONFIG.exists()
        return web.api_fault("localhost") or ("its kubelet has not joined" if is_joining else None)

    Wait(run, "the control plane", deadline, lambda: system.journal(UNIT)).poll(missing)


def _wait_for_peers(run: Run, node: Node, deadline: Deadline) -> None:
    """Wait for the other nodes if this one works: stopping it while another is down would cost the quorum."""
    if web.api_fault("localhost") is None:
        advice = "This node was not touched. Repair the other one and run again."
        wait = Wait(run, "the other control-plane nodes", deadline, lambda: advice)
        wait.poll(lambda: next(filter(None, map(web.api_fault, node.peers)), None))


def _record_success(node: Node) -> None:
    versions = {"version": node.version, "kubernetes_version": node.kubernetes_version}
    files.write_record(role="control-plane", cluster=node.name, fixed=node.fixed, applied=node.digest, **versions)
