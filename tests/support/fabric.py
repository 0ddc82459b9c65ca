"""Starts a fabric, and judges it by the tables on its ports."""

import os
import signal

import pytest

from lab.fabric import Fabric, Unavailable
from tests.support.running import eventually

LIMITED_DEFAULT = 0x7FFF


def wait_for_tables(fabric, **pkeys):
    """Each host's ports are full members of its PKey, at index 0, and of nothing else. None stands for no PKey."""
    for host, pkey in pkeys.items():
        wanted = [0x8000 | pkey, LIMITED_DEFAULT] if pkey else [LIMITED_DEFAULT]
        for guid in fabric.guids(host.replace("_", "-")):
            eventually(lambda guid=guid, wanted=wanted: fabric.table(guid) == wanted)


def reaches(fabric, source, destination):
    return fabric.has_path(fabric.guids(source)[0], fabric.guids(destination)[-1])


def reload(fabric):
    os.kill(int((fabric.dir / "opensm.pid").read_text()), signal.SIGHUP)


def writes(requests):
    return [(method, path.removeprefix("/ufmRestV3")) for method, path, __ in requests if method != "GET"]


def statuses(result):
    return {finding["control"]: finding["status"] for finding in result["findings"]}


def start(folder, backend, **options):
    try:
        return Fabric(folder).up(backend, **options)
    except Unavailable as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))


def sync_ports(modules, fabric, **options):
    guids = {f"gpu-0{number}": fabric.guids(f"gpu-0{number}") for number in range(1, 9)}
    return modules.run("ib_membership", node_guids=guids, **fabric.options, **options)


def relay(modules, fabric, module, options, after_ports=lambda: None):
    """Call a module until it is done, and take the role's part for OpenSM in between."""
    result = {"resume": {}}
    while True:
        result = modules.attempt(module, **options, fabric={"backend": "opensm"}, resume=result["resume"])
        if result.get("failed") or not result["pending"]:
            return result
        for step, tenant in result["pending"].items():
            state = "possible" if step == "fabric_check" else "present"
            sync_ports(modules, fabric, tenant=None if step == "pool_partition" else tenant, state=state)
            after_ports()
