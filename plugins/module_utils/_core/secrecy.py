"""Internal: decide what a diff may show of free-form settings, such as Helm values, which cannot declare a secret.

A value is hidden unless there is a reason to show it: we set that field ourselves, or both its key and its form are
those of a harmless setting, such as a version.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from .run import CHANGED, HIDDEN, Run

SECRET_NAME = re.compile(r"passw|secret$|token$|credential|(api|access|private|secret)_?key$", re.IGNORECASE)
"""Matches the name of a field that almost surely holds a secret."""

_DOUBTFUL_NAME = re.compile(r"pass|pwd|secret|token|cred|licen[cs]e|(auth|keys?|salt|pin|seed)$", re.IGNORECASE)
_SECRET_TEXT = re.compile(
    r"PRIVATE KEY-|://[^/\s]{1,500}@|\b(hf_|nvapi-|gh[pousr]_|glpat-|xox[a-z]-|AKIA|eyJ)[\w-]{12}"
    r"|(?i:bearer [\w.-]{8}|(password|passwd|secret|token|(api|access|private|licen[cs]e)[-_]?key)[\"']? ?[:=] ?\S)"
)
_VERSION = r"v?\d{1,4}(\.\d{1,8}){0,3}([-+_][a-z0-9][a-z0-9._-]{0,30})?"
_IMAGE = rf"(?=.*[./])[a-z0-9.-]+(:\d+)?(/[a-z0-9._-]+)*(:({_VERSION}|latest))?(@sha256:[0-9a-f]{{64}})?"
_HARMLESS = [
    (re.compile(rf"({ending})$", re.IGNORECASE), re.compile(form))
    for ending, form in {
        "version|tag": rf"{_VERSION}|latest",
        "image|repository|registry": _IMAGE,
        "cpu|memory|storage|size|gpus?|pods": r"\d{1,12}(\.\d+)?([mkMGT]|[KMGT]i)?",
        "port|count|replicas|seconds|priority|user|group|quantity": r"\d{1,5}",
        "timeout|interval|period": r"(\d{1,5}(ms|[smhd])?){1,3}",
        "class|class_?name|namespace": r"[a-z][a-z0-9.-]{0,62}",
    }.items()
]
_KEYWORDS = re.compile(
    r"true|false|auto|none|always|never|ifnotpresent|exists|equal|noschedule|prefernoschedule|noexecute"
    r"|clusterip|nodeport|loadbalancer|tcp|udp|debug|info|warn|warning|error|reboot",
    re.IGNORECASE,
)
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]{0,62}")
_SMALL_NUMBER = 1000
# A shorter text would be found by chance inside others.
_LONG_ENOUGH = 8
# Messages cut a long value after this many characters, or a few more.
_QUOTED_START = 76


def screened(before: Any, after: Any, ours: Any = None) -> tuple[Any, Any]:
    """Return both sides of a diff with all that may be secret hidden. `ours` has the settings that we make."""
    return _side(before, None, "", ours), _side(after, before, "", ours)


def looks_secret(value: Any) -> bool:
    """Say whether a text has the marks of a secret, such as a private key, a known token or a login in a URL."""
    return isinstance(value, str) and bool(_SECRET_TEXT.search(value))


def private_texts(data: Any) -> set[str]:
    """Return the values that `screened` hides in these settings."""
    return set(_texts(data)) - set(_texts(screened(None, data)[1]))


def quotable_texts(settings: list[Any]) -> set[str]:
    """Return the hidden values of these settings as a message may quote them, without entries' names and files."""
    entries = [entry for each in settings if isinstance(each, list) for entry in each if isinstance(entry, Mapping)]
    public = set(_texts([[entry.get("name"), entry.get("src")] for entry in entries]))
    return {spelling for text in private_texts(settings) - public for spelling in _spellings(text)}


def likely_secrets(data: Any, name: str = "") -> Iterator[str]:
    """Yield the values that their names or forms mark as secrets, in each way that a message may quote them."""
    if isinstance(data, Mapping):
        for key, value in data.items():
            yield from likely_secrets(value, str(data.get("name") if key == "value" else key))
    elif isinstance(data, list):
        for item in data:
            yield from likely_secrets(item, name)
    elif len(str(data)) >= _LONG_ENOUGH and (SECRET_NAME.search(name) or looks_secret(data)):
        yield from _spellings(str(data))


@contextlib.contextmanager
def hiding(run: Run, texts: Collection[str]) -> Iterator[None]:
    """Hide each field that has one of these texts in the block's changes, for objects that a template made of them."""
    start = len(run.changes)
    try:
        yield
    finally:
        for index, change in enumerate(run.changes[start:] if texts else (), start):
            before, after = _without(change.before, change.after, texts)
            run.changes[index] = replace(change, before=before, after=after)


def _spellings(value: str) -> set[str]:
    """Return a value as it is, as Python and Go escape it, and cut short. A short one counts only in quotes."""
    text = value.strip()
    forms = {text, repr(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
    if len(text) < _LONG_ENOUGH:
        return {f"{quote}{form}{quote}" for form in forms for quote in "'\""} if text else set()
    return {*forms, *(form[:_QUOTED_START] for form in forms)}


def _side(value: Any, former: Any, key: str, ours: Any) -> Any:
    if not value or value is True:
        return value
    is_doubtful = bool(_DOUBTFUL_NAME.search(key))
    if isinstance(value, (Mapping, list)):
        # Under a name like tokens, the keys may be the secrets.
        if (ours or not is_doubtful) and not (isinstance(value, Mapping) and any(map(looks_secret, value))):
            return _members(value, former, key, ours)
    elif not looks_secret(value):
        is_our_field = ours is not None and not isinstance(ours, (Mapping, list))
        if value == ours or (not is_doubtful and (is_our_field or _is_harmless(key, value))):
            return value
    return HIDDEN if former in (None, value) else CHANGED


def _members(value: Any, former: Any, key: str, ours: Any) -> Any:
    # A role passes its user's environment variables on as if they were its own.
    old, own = _entries(former), _entries(None if key == "env" else ours)
    if isinstance(value, Mapping):
        return {name: _side(item, old.get(name), str(name), own.get(name)) for name, item in value.items()}
    if key == "env":
        return [_side(item, old.get(at), "", _variable_name(item)) for at, item in enumerate(value)]
    return [_side(item, old.get(at), key, item if item in own.values() else None) for at, item in enumerate(value)]


def _variable_name(item: Any) -> Any:
    """Return the part of an environment variable that may show, which is a name in the usual form."""
    return {"name": item["name"]} if isinstance(item, Mapping) and _VARIABLE.fullmatch(str(item.get("name"))) else None


def _is_harmless(key: str, value: Any) -> bool:
    if isinstance(value, (int, float)) and abs(value) < _SMALL_NUMBER:
        return True
    forms = [_KEYWORDS, *(form for ending, form in _HARMLESS if ending.search(key))]
    return len(str(value)) < 256 and any(form.fullmatch(str(value)) for form in forms)


def _without(before: Any, after: Any, texts: Collection[str]) -> tuple[Any, Any]:
    old, new = _entries(before), _entries(after)
    pairs = {key: _without(old.get(key), new.get(key), texts) for key in {**old, **new}}
    leaves = [str(side) for side in (before, after) if not isinstance(side, (Mapping, list, type(None)))]
    is_private = any(text == leaf or (len(text) >= _LONG_ENOUGH and text in leaf) for leaf in leaves for text in texts)

    def rebuilt(side: Any, index: int, placeholder: str) -> Any:
        members = {key: pairs[key][index] for key in _entries(side)}
        if isinstance(side, (Mapping, list)):
            return members if isinstance(side, Mapping) else list(members.values())
        return placeholder if side and is_private else side

    return rebuilt(before, 0, HIDDEN), rebuilt(after, 1, HIDDEN if before in (None, after) else CHANGED)


def _entries(data: Any) -> Mapping[Any, Any]:
    return data if isinstance(data, Mapping) else dict(enumerate(data)) if isinstance(data, list) else {}


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, (Mapping, list)):
        for item in _entries(data).values():
            yield from _texts(item)
    elif data and data is not True:
        yield str(data)
