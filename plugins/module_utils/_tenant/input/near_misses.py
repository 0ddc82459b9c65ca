"""Internal: find the variables on a tenant's host that were meant as ours, and would be silently ignored."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Callable

from ..._core.errors import is_typo, letters
from ..._core.input import is_blank
from ..._state.spec import DEFAULTS
from .variables import PREFIX, SETTINGS

_NAMES = (*DEFAULTS, *SETTINGS)
# Without the prefix these are everyday words, or variables of the site.
_AMBIGUOUS_NAMES = {"department", "nodes", "values", "stacks", "expose", "node_packages", "runai", "runai_teams"}
_AMBIGUOUS_NAMES |= {"storage", "datasets"}
_LIMIT = f"{PREFIX}gpu_limit"
_COLLECTION = re.compile(r"^gpufleet[\W_]*", re.IGNORECASE)
_HOLDERS = {"var", "vars", "variables", "hostvars", "groupvars"}


@dataclass(frozen=True)
class HostVariables:
    """A host's variables as they were written. Nothing here evaluates a template."""

    written: Mapping[str, Any]
    extra: Collection[str]
    """The names of the extra variables."""
    of_all_hosts: Collection[str]
    """The names of the variables that the servers have too, which may be meant for them."""
    feeding: Mapping[str, Collection[str]]
    """The names that the templates in our variables refer to, each with those variables."""
    feeds_on_any_tenant: Callable[[str, str], bool]
    """Says whether a name feeds one of our variables on some tenant's host."""


def near_misses(host: HostVariables) -> Iterator[str]:
    """Yield a message for each near miss, and then one on how to keep a variable that is not a mistake."""
    if found := list(_complaints(host)):
        yield from [*found, "If a variable is your own, give it a name that is less like ours."]


def _complaints(host: HostVariables) -> Iterator[str]:
    for name, value in host.written.items():
        if not isinstance(name, str) or name.startswith((PREFIX, "_")):
            continue
        if name in host.feeding and name != "vars":
            if _without_prefix(name) == _LIMIT and _is_uncapped_guarantee(host, name):
                yield f"{name} only sets the guarantee, and caps nothing; set {_LIMIT} too."
        elif nested := [meant for each in _mappings(name, value) for meant in _nested(host, name, each)]:
            yield f"What is nested under {name} has no effect; write {', '.join(nested)} beside it, not inside it."
        elif (meant := _meant(host, name, value)) and not _is_harmless(host, name, meant):
            yield f"{name} has no effect on a tenant. Did you mean {meant}?"


def _is_uncapped_guarantee(host: HostVariables, name: str) -> bool:
    return list(host.feeding[name]) == [f"{PREFIX}gpus"] and is_blank(host.written.get(_LIMIT))


def _is_harmless(host: HostVariables, name: str, meant: str) -> bool:
    """Say whether our variable has the same value, or this tenant overrides a name that feeds it on other tenants."""
    if _is_copied(host, meant, host.written[name]):
        return True
    return name not in host.extra and not is_blank(host.written.get(meant)) and host.feeds_on_any_tenant(name, meant)


def _mappings(name: str, value: object) -> list[Mapping[Any, Any]]:
    items = value if isinstance(value, list) and letters(name) in _HOLDERS else [value]
    # Ansible's own hostvars is no dict, and would work out the variables of every host.
    return [item for item in items if isinstance(item, dict)]


def _nested(host: HostVariables, name: str, value: Mapping[Any, Any]) -> list[str]:
    is_tenant = _is_tenant(letters(name))
    if not is_tenant and letters(name) not in _HOLDERS:
        return []
    found = []
    for key, item in value.items():
        is_bare = is_tenant and key in (*DEFAULTS, "state")
        meant = PREFIX + key if is_bare else _with_prefix(str(key)) or _without_prefix(str(key))
        if meant and not _is_copied(host, meant, item):
            found.append(meant)
    return found


def _meant(host: HostVariables, name: str, value: object) -> str | None:
    is_extra = name in host.extra
    if _is_tenant(letters(name)):
        return f"{PREFIX}name" if is_extra and isinstance(value, str) and value.strip() else None
    if name == "state":
        return f"{PREFIX}state" if isinstance(value, str) and value == "paused" else None
    bare = _without_prefix(name)
    may_be_a_servers = name in host.of_all_hosts and not is_extra and bare != _LIMIT
    return _with_prefix(name) or (None if may_be_a_servers else bare)


def _is_copied(host: HostVariables, meant: str, value: object) -> bool:
    """Say whether our variable has the same value: set_fact and constructed inventories copy without a template."""
    return meant in host.written and repr(host.written[meant]).strip("'") == repr(value).strip("'")


def _is_tenant(word: str) -> bool:
    return is_typo(word, "tenant") or is_typo(word, "tenants")


@functools.cache
def _with_prefix(name: str) -> str | None:
    """Return the variable that a name stands for, if it has something like our prefix."""
    word = letters(_COLLECTION.sub("", name))
    rests = [word[length:] for length in (6, 7, 5, 8) if _is_tenant(word[:length]) or word[:length] == "tenancy"]
    rests += [word] if _COLLECTION.match(name) else []
    return next(filter(None, (_known(rest, _NAMES) for rest in rests)), None)


@functools.cache
def _without_prefix(name: str) -> str | None:
    return _known(letters(name), [each for each in DEFAULTS if each not in _AMBIGUOUS_NAMES])


def _known(word: str, names: Collection[str]) -> str | None:
    exact = [name for name in names if word in (letters(name), *_reordered(name))]
    # Allow a typo only in a long name and not in its first letter, which is all that tells cpu from gpu.
    alike = [name for name in names if len(name) > 7 and name[0] == word[:1] and is_typo(word, letters(name))]
    return next((PREFIX + name for name in (*exact, *alike)), None)


def _reordered(name: str) -> list[str]:
    """Spell a name of two words the other way round, as limit_gpu and limit_gpus do."""
    first, __, second = name.partition("_")
    return [second + first, f"{second}{first}s"] if second.isalpha() else []
