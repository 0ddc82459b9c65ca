"""Internal: a manager's settings files, and what we keep beside them between runs."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.stored import Format, known_fields, reading
from .base import files
from .base.conf_file import ConfFile, IniSettings, number
from .controls import GV, PROFILES, SM, Key, Setting
from .opensm import process

FORMAT = Format()
_SEED = ("global_m_key_seed", "SubnetManager")


@dataclass
class Record:
    profile: str = ""
    earlier_profile: str = ""
    """The profile of the backed-up files."""
    outdated: list[str] | None = None
    """The processes that were running when the files last changed."""
    keys: dict[str, int] = field(default_factory=dict)
    """The keys that we set. Ports may still hold a key that the files have lost, so the same one is put back."""


class Configuration:
    def __init__(self, params: Object) -> None:
        self.folder = files.config_dir(params)
        self.is_ufm, self._pid_file = params["backend"] == "ufm", params["pid_file"]
        self.ours = self.folder / ".gpufleet"
        self.paths = {GV: self.folder / GV, SM: self.folder / "opensm" / SM} if self.is_ufm else {SM: self.folder / SM}
        self.saved = {name: self._read(path) for name, path in self.paths.items()}
        self.files = {name: (IniSettings if name == GV else ConfFile)(text or "") for name, text in self.saved.items()}
        self.record = self._read_record()

    @property
    def processes(self) -> list[str]:
        return sorted(process.running(self._pid_file).values())

    @property
    def restart_required(self) -> bool:
        running = self.processes
        return self.record.outdated is not None and (not running or bool(set(running) & set(self.record.outdated)))

    def get(self, setting: Setting) -> str | None:
        return self.files[setting.file].get(setting.name, setting.section) if setting.file in self.files else None

    def has(self, setting: Setting, wanted: str) -> bool:
        """Say whether a setting has the wanted value. Also true where there is nothing that we could set."""
        value = self.get(setting)
        if setting.file not in self.files or (value is None and setting.file == GV and not setting.section):
            return True
        if value is None:
            return setting.is_stock or wanted == setting.weak
        return self.files[setting.file].means(value, wanted)

    def set(self, setting: Setting, wanted: str) -> None:
        if not self.has(setting, wanted):
            self.files[setting.file].set(setting.name, wanted, setting.section)

    def key(self, key: Key) -> int | None:
        """Return a key's value, or None for a stock key or a line that the manager cannot read."""
        # UFM copies the seed over the M_Key when it starts.
        seed = number(self.files[GV].get(*_SEED)) if self.is_ufm and key.name == "m_key" else None
        value = seed or number(self.files[SM].get(key.name))
        return None if value in (0, key.stock) else value

    def set_key(self, key: Key, value: int) -> None:
        places = [(SM, key.name, "")]
        if self.is_ufm and key.name == "m_key":
            places = [(GV, *_SEED)] if value else [*places, (GV, *_SEED)]
        for file, name, section in places:
            if number(self.files[file].get(name, section)) != value:
                self.files[file].set(name, f"0x{value:016x}", section)

    def is_randomized(self, key: Key) -> bool:
        return self.is_ufm and key.name == "sa_key" and (self.files[GV].get("randomize_sa_key") or "").lower() == "true"

    def allowed_sms(self) -> list[int]:
        """Return the allowed subnet managers' GUIDs. A malformed list turns the check off, so it gives none."""
        typed = self.files[SM].get("allowed_sm_guids") or ""
        well_formed = re.fullmatch(r"0x[0-9a-fA-F]{1,16}(,0x[0-9a-fA-F]{1,16})*", typed)
        return sorted({int(guid, 16) for guid in typed.split(",")} - {0}) if well_formed else []

    def own_guid(self) -> int:
        return number(self.files[SM].get("guid")) or 0

    def has_topology(self) -> bool:
        return bool(re.search(r"(?mi)^\s*0x[0-9a-f]+\s*,", files.read(self.folder / "opensm/topoconfig.conf") or ""))

    def save_record(self) -> None:
        files.write(self.ours / "state.json", json.dumps({"format": FORMAT.version, **asdict(self.record)}))

    def _read(self, path: Path) -> str | None:
        text = files.read(path)
        if text is None and self.is_ufm:
            raise Failure(f"there is no {path}", "run this on the active UFM host, or set config_dir or backend.")
        return text

    def _read_record(self) -> Record:
        path = self.ours / "state.json"
        text, where = files.read(path), str(path)
        with reading(where, "restore it from a backup, or move it away"):
            data = FORMAT.migrated(where, json.loads(text)) if text else {}
            record = Record(**known_fields(where, data, Record.__annotations__))
            if record.profile not in ("", *PROFILES):
                raise ValueError(record.profile)
        return record
