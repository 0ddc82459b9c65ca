"""Internal: query the fabric itself with the programs of infiniband-diags."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ...._core.errors import Failure
from ...._core.scratch import nameless_file, path_of
from ..base.model import Port

_QUERIES_AT_ONCE = 4
_QUERY_SECONDS = 20
_HOST_PORT = re.compile(r"^CA +(\d+) +(\d+) (0x[0-9a-f]{16}) .*?\( '(.*?)' - '", re.MULTILINE)


class Seen(NamedTuple):
    port: Port
    lid: int


class NoAnswer(Failure):
    pass


class Diags:
    def __init__(self, folder: str | None, m_key: int, seconds: int) -> None:
        self._path = folder or os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
        self._m_key, self._seconds = m_key, max(seconds, _QUERY_SECONDS)

    def master(self) -> int:
        """Return the port GUID of the master subnet manager."""
        # A manager in the middle of a sweep is slow to answer.
        output = self._run("sminfo", "--timeout", "5000")
        found = re.search(r"sm guid (0x[0-9a-f]+),.*SMINFO_MASTER", output)
        if not found:
            raise NoAnswer(f"no subnet manager is in charge ({output.strip()}); wait for OpenSM, or see its log.")
        return int(found[1], 16)

    def ports(self) -> dict[int, Seen]:
        found = {}
        for lid, number, guid, description in _HOST_PORT.findall(self._run("ibnetdiscover", "-p", whole_fabric=True)):
            host, __, device = description.partition(" ")
            found[int(guid, 16)] = Seen(Port(host, f"{device}/{number}"), int(lid))
        return found

    def tables(self, lids: Mapping[int, int]) -> dict[int, list[int] | None]:
        """Return each port's PKey table, slot by slot, or None for a port that does not answer."""
        with ThreadPoolExecutor(_QUERIES_AT_ONCE) as pool:
            return dict(zip(lids, pool.map(self._table, lids.values())))

    def _table(self, lid: int) -> list[int] | None:
        try:
            output = self._run("smpquery", "pkeys", str(lid)) if lid else ""
        except NoAnswer:
            return None
        return [int(slot, 16) for slot in re.findall(r"\b0x[0-9a-f]{4}\b", output)] or None

    def _run(self, name: str, *arguments: str, whole_fabric: bool = False) -> str:
        program = shutil.which(name, path=self._path)
        if not program:
            raise Failure(f"cannot find {name}", "install infiniband-diags on the manager's host, or set diags_dir.")
        seconds = self._seconds if whole_fabric else _QUERY_SECONDS
        # Protected ports answer only to the M_Key, which must not be on a command line.
        with nameless_file(f"m_key={self._m_key:#x}\n".encode() if self._m_key else b"") as config:
            try:
                done = subprocess.run(
                    [program, "--config", path_of(config), *arguments],
                    pass_fds=[config.fileno()],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="replace",
                    timeout=seconds,
                    check=False,
                )
            except subprocess.TimeoutExpired:
                raise NoAnswer(f"{name} gave no answer in {seconds} s; check this host's InfiniBand link.") from None
        if done.returncode:
            cause = " ".join((done.stderr + done.stdout).split())[-300:]
            raise NoAnswer(f"{name} failed: {cause}. Check that OpenSM and this host's link are up, and use become.")
        return done.stdout
