"""Internal: whether a server can become a node, judged from its survey."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ...._core.data import Object
from ...._core.errors import Failure
from ...._core.run import Run

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
KUBELET_PORT = 10250

_OLDEST = {"debian": 12, "ubuntu": 22, "rhel": 8, "rocky": 9, "centos": 9, "almalinux": 9}
_LISTED_BY_VCLUSTER = {"ubuntu": (22, 24), "rhel": (8, 9, 10), "rocky": (9, 10), "centos": (9,)}


def check_machine(run: Run, name: str, machine: Object, ports: Sequence[int], least_gib: int) -> None:
    """Refuse a machine that cannot become a node, and list all of its faults at once."""
    faults = [*_os_faults(machine), *_host_faults(machine, ports, least_gib)]
    if faults:
        raise Failure(f"{name} cannot be installed, and was not changed:\n- " + "\n- ".join(faults))
    system = machine["os"]
    if _major(system) not in _LISTED_BY_VCLUSTER.get(system["id"], ()):
        run.warn(f"vCluster does not list {system['name']} among its supported systems.")
    if machine["has_swap"]:
        run.warn(f"{name} has swap, with which a kubelet does not start by default; turn it off.")


def _os_faults(machine: Object) -> Iterator[str]:
    system = machine["os"]
    if not _installer(system):
        yield f"{system['name']} is not supported; install a system of the Debian or Red Hat family."
    elif system["version"] and _major(system) < _OLDEST.get(system["id"], 0):
        yield f"{system['name']} is too old; install version {_OLDEST[system['id']]} or later."
    if machine["selinux_enforcing"] and (system["id"], _major(system)) not in (("rhel", 8), ("rhel", 9)):
        yield "SELinux is enforcing, which vCluster supports only on RHEL 8 and 9; disable it."
    if machine["architecture"] not in ARCHITECTURES:
        yield f"there is no vCluster for {machine['architecture']}; use {' or '.join(ARCHITECTURES)}."
    if not machine["has_systemd"]:
        yield "systemd is not running; boot with it."


def _host_faults(machine: Object, ports: Sequence[int], least_gib: int) -> Iterator[str]:
    if missing := " ".join(machine["missing_programs"]):
        yield f"programs are missing; run {_installer(machine['os']) or 'the package manager to'} install {missing}."
    for port in sorted(set(ports) & set(machine["listening_ports"])):
        yield f"port {port} is in use; stop the program that listens on it."
    if machine["free_gib"] < least_gib:
        yield f"/var/lib has {machine['free_gib']} GiB free and needs {least_gib}; make room."


def _installer(system: Object) -> str | None:
    family = {system["id"], *system["like"]}
    return "apt-get" if family & {"debian", "ubuntu"} else "dnf" if family & {"rhel", "centos"} else None


def _major(system: Object) -> int:
    found = re.match(r"[0-9]+", system["version"])
    return int(found[0]) if found else 0
