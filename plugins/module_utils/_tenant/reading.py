"""Internal: read one run's input for a tenant, and decide which of it replaces what is stored."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from .._core.data import Object
from .._core.errors import Failure, about
from .._core.input import as_given, is_blank, list_of
from .._core.operation import secret_values
from .._core.run import Run
from .._core.secrecy import likely_secrets
from .._core.variables import read_given, with_defaults
from .._state.tenant_record import Record
from .._systems.infiniband.base.pkeys import DEFAULT_RANGE, parse_range
from .._systems.platform.licence import LICENCE_OPTIONS
from .._systems.vcluster.request import check_name
from .input.request import TenantRequest
from .input.runai_variables import inherited
from .input.variables import LISTED, PASSED_ON, PIN, PREFIX, SETTINGS, complaints
from .layers import SPEC


def read_request(params: Object, run: Run) -> TenantRequest:
    variables = params["variables"] or {}
    # Helm's errors quote values.
    run.conceal(*likely_secrets(list(free_form_values(variables))))
    # A mistake in the inventory must not stand in the way of removal.
    is_removal = params["state"] == "absent"
    if complaint := complaints(variables):
        if not is_removal:
            raise Failure(complaint)
        run.warn(complaint)
    settings = {**with_defaults(SETTINGS, read_given(PREFIX, SETTINGS, variables)), "runai_site": inherited(variables)}
    settings["cluster_id"] = variables.get(PIN)
    given = {} if is_removal else read_given(PREFIX, SPEC, variables)
    # An answer that only brings a credential must not replace the stored settings.
    if not given.get("runai_settings"):
        given.pop("runai_settings", None)
    run.conceal(settings["chart"].get("password"), *secret_values(LICENCE_OPTIONS, settings["licence"]))
    return TenantRequest(
        name=check_name("the name", params["name"].strip()),
        origin=params["origin"],
        given=given,
        answered=frozenset(name for name in SPEC if PREFIX + name in (params["answered"] or ())),
        settings=settings,
        search_path=[Path(folder) for folder in params["search_path"] or () if folder] or [Path.cwd()],
        machines=frozenset(params["machines"] or ()),
        pkey_range=_pkey_range(params["fabric"] or {}),
        is_state_answered=f"{PREFIX}state" in (params["answered"] or ()),
        listed=variables.get(LISTED) or {},
    )


def free_form_values(variables: Object) -> Iterator[Any]:
    """Yield the unchecked values of the variables that may hold a secret anywhere. A survey gives them as text."""
    for name in sorted(PASSED_ON):
        if value := variables.get(PREFIX + name):
            with contextlib.suppress(Failure):
                value = list_of(as_given)(name, value)
            yield value


def wanted_record(request: TenantRequest, run: Run, stored: Record | None) -> Record:
    """Combine this run's variables with the stored ones that a survey keeps."""
    answers = {name: value for name, value in request.given.items() if name in request.answered}
    if stored and request.origin == "survey":
        # The group's variables were this tenant's first defaults, and must not undo what was answered since.
        return Record(request.origin, _over(_still_valid(stored.given, stored.given.keys() - answers.keys()), answers))
    if request.origin == "survey":
        return Record(request.origin, _over(request.given, answers))
    blank = request.answered - request.given.keys()
    if answers:
        run.warn(f"Tenant {request.name} is in the inventory, so its next plain run undoes {_variable_names(answers)}.")
    if blank and not stored:
        raise Failure(
            f"the blank {_variable_names(blank)} would hide what the inventory says of this new tenant",
            "leave blank answers out, or onboard it once without the survey.",
        )
    kept = _still_valid(stored.given, blank) if stored else {}
    return Record(request.origin, _over(kept, request.given))


def _over(earlier: Object, later: Object) -> Object:
    """Merge variables. Nodes by name end nodes by number and the other way round, since no answer can unset either."""
    ended = ("node_count", "node_selector") if later.get("nodes") else ("nodes",) if later.get("node_count") else ()
    return {**{name: value for name, value in earlier.items() if name not in ended}, **later}


def _still_valid(stored: Object, names: Collection[str]) -> Object:
    """Return these stored values, and refuse one that an earlier release let through by mistake."""
    kept = {name: value for name, value in stored.items() if name in names}
    for name, value in kept.items():
        with about(f"a stored value is refused today, so answer {PREFIX}{name} again"):
            read_given(PREFIX, SPEC, {PREFIX + name: value})
    return kept


def _pkey_range(fabric: Object) -> range | None:
    if is_blank(fabric.get("backend")):
        return None
    return parse_range("ib_fabric_pkey_range", fabric["pkey_range"] or DEFAULT_RANGE)


def _variable_names(names: Object | frozenset[str]) -> str:
    return ", ".join(PREFIX + name for name in sorted(names))
