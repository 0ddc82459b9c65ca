"""Internal: put a security profile into a manager's files, or put the earlier files back."""

from __future__ import annotations

import copy
import re
import secrets
from pathlib import Path

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.run import HIDDEN, Run, Subject
from .base import files
from .base.guids import format_guid, format_guids, parse_guids
from .base.pkeys import DEFAULT_PARTITION
from .configuration import Configuration
from .controls import ALL_ONES, BARE_METAL, GV, KEYS, PROFILES, SECURED, SETTABLE, SM, STATIC_TOPOLOGY, Control, Key
from .opensm.manager import OpenSM

_SHOWN = [setting for control in (*SETTABLE, STATIC_TOPOLOGY) for setting in control.settings]


def apply_profile(config: Configuration, run: Run, params: Object) -> bool:
    """Write a profile to the manager's files, and return whether they changed in a way that needs a restart."""
    level, recorded = PROFILES.index(params["profile"]), copy.deepcopy(config.record)
    opensm = None if config.is_ufm else OpenSM(config.folder, params, run)
    current = _current_level(config, opensm)
    _check_request(params, level, current)
    given, before = _given_keys(params, config), _view(config)
    for control in SETTABLE:
        if not (config.is_ufm or control.upstream):
            continue
        if control.level <= level:
            _harden(config, control, given, params["rotate_keys"])
        elif params["clear_keys"] if control.locks_ports else control.level <= current:
            _weaken(config, control)
    if config.is_ufm:
        _set_allowed_sms(config, params, level)
        _set_topology(config, params["static_topology"])
    if opensm:
        # Before opensm.conf changes, since the reload would load that too.
        opensm.set_default("limited" if level >= BARE_METAL else "full")

    after = _view(config)
    edited = [name for name, settings in config.files.items() if settings.text != (config.saved[name] or "")]
    for name in edited:
        run.change(_file(config.paths[name]), *_sides(before[name], after[name]))
    config.record.profile = params["profile"]
    if recorded.profile != params["profile"]:
        run.change(Subject("profile", params["profile"], "the profile"), recorded.profile or None, params["profile"])
    if not config.restart_required:
        # The restart has happened, so a later outage must not look like a reason to go back to the backup.
        config.record.outdated = None
    if not run.check_mode and (edited or config.record != recorded):
        _write(config, {name: config.files[name].text for name in edited}, earlier_profile=recorded.profile)
    return bool(edited)


def restore_backup(config: Configuration, run: Run) -> bool:
    backup = {name: files.read(config.ours / f"{name}.backup") for name in config.paths}
    if None in backup.values() or config.record.outdated is None:
        raise Failure("there is no backup to go back to, since the manager has run with these files", "see its log.")
    edited = {name: text or "" for name, text in backup.items() if text != (config.saved[name] or "")}
    for name in edited:
        run.change(_file(config.paths[name]), {"version": "current"}, {"version": "backup"})
    if edited and not run.check_mode:
        config.record.profile, config.record.outdated = config.record.earlier_profile, config.processes
        config.save_record()
        for name, text in edited.items():
            files.write(config.ours / f"{name}.rejected", config.saved[name])
            files.write(config.paths[name], text)
    return bool(edited)


def _write(config: Configuration, texts: dict[str, str], *, earlier_profile: str) -> None:
    """Write the record and then the files, so that a killed run loses neither a key nor the need to restart."""
    if texts and not config.restart_required:
        # While a restart is due, the backup stays what the manager is known to run with.
        config.record.earlier_profile = earlier_profile
        for name, text in config.saved.items():
            files.write(config.ours / f"{name}.backup", text or "")
    if texts:
        config.record.outdated = config.processes
    config.save_record()
    for name, text in texts.items():
        files.write(config.paths[name], text)


def _default(opensm: OpenSM) -> str:
    return opensm.rules.table(0)[DEFAULT_PARTITION].membership


def _current_level(config: Configuration, opensm: OpenSM | None) -> int:
    limited = _default(opensm) == "limited" if opensm else config.has(SETTABLE[0].settings[0], "limited")
    return max(PROFILES.index(config.record.profile or PROFILES[0]), BARE_METAL if limited else 0)


def _check_request(params: Object, level: int, current: int) -> None:
    if level < current and params["confirm_downgrade"] != params["profile"]:
        raise Failure(
            f"this is weaker than {PROFILES[current]}, which the fabric has",
            f"to go on, set confirm_downgrade: {params['profile']}.",
        )
    if params["clear_keys"] and level == SECURED:
        raise Failure("clear_keys would undo this profile", "choose a weaker one, or use rotate_keys.")
    if params["rotate_keys"] and level < SECURED:
        raise Failure(f"only {PROFILES[SECURED]} sets keys", "choose it, or leave rotate_keys out.")


def _given_keys(params: Object, config: Configuration) -> dict[str, int]:
    given = {}
    for name, typed in (params["management_keys"] or {}).items():
        if typed in (None, ""):
            continue
        if not isinstance(typed, str) or not re.fullmatch(r"(?i)0x[0-9a-f]{1,16}|[0-9a-f]{16}", typed.strip()):
            raise Failure(f"management_keys.{name} must be 0x and up to 16 hexadecimal digits", "quote it.")
        given[name] = int(typed, 16)
        if given[name] in (0, 1) or (given[name] == ALL_ONES and not config.is_ufm):
            raise Failure(f"management_keys.{name} is a value that everyone knows", "give a random one.")
    return given


def _harden(config: Configuration, control: Control, given: dict[str, int], rotate: list[str]) -> None:
    for setting in control.settings:
        config.set(setting, setting.hardened)
    if not control.key:
        return
    name, live = control.key.name, config.key(control.key)
    if config.is_randomized(control.key):
        if name in given:
            raise Failure(
                f"{GV} has randomize_sa_key = true, so UFM chooses the key", "leave management_keys.sa_key out."
            )
        return
    if live and given.get(name, live) != live and name not in rotate:
        raise Failure(
            f"management_keys.{name} is not the key in use, and a change can lock the manager out",
            f"correct it, or set rotate_keys: [{name}].",
        )
    kept = None if name in rotate else live or config.record.keys.get(name)
    config.record.keys[name] = given.get(name) or kept or 2 + secrets.randbelow(ALL_ONES - 2)
    config.set_key(control.key, config.record.keys[name])


def _weaken(config: Configuration, control: Control) -> None:
    for setting in control.settings:
        if setting.weak is not None:
            config.set(setting, setting.weak)
    if control.key and control.locks_ports and config.key(control.key):
        config.set_key(control.key, control.key.stock)
        config.record.keys.pop(control.key.name, None)


def _set_allowed_sms(config: Configuration, params: Object, level: int) -> None:
    given, own = parse_guids("allowed_sm_guids", params["allowed_sm_guids"]), config.own_guid()
    guids = given or config.allowed_sms()
    if (given or level == SECURED) and (not guids or (own and own not in guids)):
        raise Failure(
            "allowed_sm_guids must list the port GUID of every UFM, standby too",
            f"each is the guid in its {SM}{f', here {format_guid(own)}' if own else ''}.",
        )
    if guids != config.allowed_sms():
        config.files[SM].set("allowed_sm_guids", ",".join(format_guids(guids)))


def _set_topology(config: Configuration, wanted: bool | None) -> None:
    if wanted and not config.has_topology():
        raise Failure(
            f"static_topology would leave every link out of the fabric, since {config.folder}/opensm/topoconfig.conf "
            "lists none",
            "have UFM generate that file first.",
        )
    if wanted is not None:
        config.set(STATIC_TOPOLOGY.settings[0], str(wanted).lower())


def _view(config: Configuration) -> dict[str, Object]:
    """Return the settings that profiles change, by file. Keys are numbers, and all else is text."""
    view: dict[str, Object] = {GV: {}, SM: {"allowed_sm_guids": config.files[SM].get("allowed_sm_guids")}}
    for setting in _SHOWN:
        view[setting.file][setting.name] = config.get(setting)
    for key in KEYS.values():
        view[_file_of(config, key)][key.name] = config.key(key)
    return view


def _file_of(config: Configuration, key: Key) -> str:
    return GV if config.is_ufm and key.name == "m_key" else SM


def _sides(before: Object, after: Object) -> tuple[Object, Object]:
    changed = [name for name in after if before[name] != after[name]]

    def shown(side: Object, secret: str) -> Object:
        return {name: secret if name in KEYS else side[name] for name in changed if side[name] is not None}

    return shown(before, HIDDEN), shown(after, "(hidden, changed)")


def _file(path: Path) -> Subject:
    return Subject("file", str(path), str(path))
