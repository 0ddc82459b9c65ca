"""Internal: keep extra variables, which override every host's own, from reaching tenants that were not meant."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .._errors import Failure
from .._input import is_blank, switch
from .runai_variables import read_stored_settings
from .variables import PREFIX, SPEC

NAME, ALL = f"{PREFIX}name", f"{PREFIX}all"


@dataclass(frozen=True)
class Play:
    """What a host can know of the other tenants that its run reaches."""

    host: str
    hosts: Collection[str]
    is_tenant_host: bool = True
    has_unseen_tenants: bool = False
    """Whether other slices of the job, or other calls of the role, may have tenants of their own."""


def overreach(play: Play, variables: Mapping[str, Any], extra: Collection[str]) -> Iterator[str]:
    """Yield a complaint if the extra variables, given by their names, reach too far."""
    named = "" if NAME not in extra or is_blank(variables.get(NAME)) else str(variables[NAME]).strip()
    if named and named != play.host and (len(play.hosts) > 1 or play.is_tenant_host):
        yield (
            f"{NAME} is {named}, which would get the variables of host {play.host}; "
            f"run the role on {named} alone, or use the playbook onboard_tenant."
        )
    elif not named and len(play.hosts) > 1:
        yield from unconfirmed(variables, extra, f"all {len(play.hosts)} tenants of this run")
    elif not named and play.has_unseen_tenants:
        yield from unconfirmed(variables, extra, "every tenant of this run, in all its slices or calls of the role")


def unconfirmed(variables: Mapping[str, Any], extra: Collection[str], whom: str) -> Iterator[str]:
    """Yield a complaint if extra variables would change several tenants without tenant_all."""
    try:
        answers = sorted(name for name in extra if _changes_a_tenant(name, variables.get(name)))
        if answers and (is_blank(variables.get(ALL)) or not switch(ALL, variables[ALL])):
            yield (
                f"Given as an extra variable, {', '.join(answers)} would change {whom}; "
                f"add -e {NAME}=NAME to choose one, or -e {ALL}=true if that is meant."
            )
    except Failure as failure:
        yield str(failure)


def _changes_a_tenant(name: str, value: object) -> bool:
    if is_blank(value):
        return False
    if name == f"{PREFIX}runai_settings":
        # It may bring only credentials, which are not stored.
        return bool(read_stored_settings(name, value))
    return name.startswith(PREFIX) and name.removeprefix(PREFIX) in (*SPEC, "state")
