"""Internal: keep extra variables, which override every host's own, from reaching tenants that were not meant."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..._core.errors import Failure
from ..._core.input import is_blank, switch
from ..._state.spec import DEFAULTS
from .runai_variables import read_stored_settings
from .variables import PREFIX

NAME, ALL = f"{PREFIX}name", f"{PREFIX}all"

Answers = Mapping[str, Collection[str]]
"""A map from each of our variables to the extra variables that set it, directly or through its template."""


@dataclass(frozen=True)
class Play:
    """What a host can know of the other tenants that its run reaches."""

    host: str
    hosts: Collection[str]
    is_tenant_host: bool = True
    has_unseen_tenants: bool = False
    """Whether other slices of the job, or other calls of the role, may have tenants of their own."""


def overreach(play: Play, variables: Mapping[str, Any], answers: Answers) -> Iterator[str]:
    """Yield a complaint if the extra variables would change a tenant that may not have been meant."""
    named = "" if NAME not in answers or is_blank(variables.get(NAME)) else str(variables[NAME]).strip()
    if named and named != play.host and (len(play.hosts) > 1 or play.is_tenant_host):
        yield (
            f"{NAME} is {named}, which would get the variables of host {play.host}; "
            f"run the role on {named} alone, or use the playbook onboard_tenant."
        )
    elif not named and len(play.hosts) > 1:
        yield from _unconfirmed(variables, answers, f"all {len(play.hosts)} tenants of this run")
    elif not named and play.has_unseen_tenants:
        yield from _unconfirmed(variables, answers, "every tenant of this run, in all its slices or calls of the role")


def can_change_a_tenant(name: str) -> bool:
    return name.startswith(PREFIX) and name.removeprefix(PREFIX) in (*DEFAULTS, "state")


def changing(variables: Mapping[str, Any], answers: Answers) -> dict[str, str]:
    """Return the extra variables that change a tenant without tenant_all, each with its wording for a message."""
    if not is_blank(variables.get(ALL)) and switch(ALL, variables[ALL]):
        return {}
    return {
        extra: name if extra == name else f"{extra} (through {name})"
        for name, extras in sorted(answers.items())
        for extra in extras
        if _changes_a_tenant(name, variables.get(name), is_direct=extra == name)
    }


def _unconfirmed(variables: Mapping[str, Any], answers: Answers, whom: str) -> Iterator[str]:
    try:
        if found := changing(variables, answers):
            for_a_file = f" For a file of secrets that every run gets, put {ALL}: true in that file."
            yield (
                f"Given as an extra variable, {', '.join(found.values())} would change {whom}; "
                f"add -e {NAME}=NAME to choose one, or -e {ALL}=true if that is meant."
            ) + for_a_file * bool(found.keys() - answers.keys())
    except Failure as failure:
        yield str(failure)


def _changes_a_tenant(name: str, value: object, *, is_direct: bool) -> bool:
    if is_blank(value):
        # A survey's blank keeps the stored value, but one that comes through a template means the default.
        return not is_direct and name.removeprefix(PREFIX) in DEFAULTS
    if name == f"{PREFIX}runai_settings":
        # An answer may hold only credentials, which are not stored and so change nothing.
        return bool(read_stored_settings(name, value))
    return can_change_a_tenant(name)
