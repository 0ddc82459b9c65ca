"""Internal: one run's input for one tenant, and who decides when it meets what the ledger remembers."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._core.data import Object
from ..._core.errors import Failure, about
from ..._core.input import is_blank
from ..._core.operation import secret_values
from ..._core.run import Run
from ..._core.variables import read_given, with_defaults
from ..._state.tenant_record import Record
from ..._systems.infiniband.base.pkeys import DEFAULT_RANGE, parse_range
from ..._systems.platform.licence import LICENCE_OPTIONS
from ..._systems.vcluster.request import check_name, default_namespace
from .runai_variables import inherited
from .variables import PIN, PREFIX, SETTINGS, SPEC, complaints


@dataclass(frozen=True)
class TenantRequest:
    name: str
    origin: str
    given: Object
    """The spec variables that have a value."""
    answered: frozenset[str]
    """The spec variables of a survey, blank or not."""
    settings: Object
    search_path: Sequence[Path]
    machines: Collection[str]
    """The inventory hosts that a private tenant may have."""
    pkey_range: range | None
    """None where no fabric is configured."""
    is_state_answered: bool = False
    """Whether tenant_state is an extra variable, and so meant for this very run."""

    @property
    def namespace(self) -> str:
        return default_namespace(self.name)

    def locate(self, path: str) -> str:
        """A relative path, in the first folder that has it."""
        candidates = [folder / Path(path).expanduser() for folder in self.search_path]
        return str(next(filter(Path.exists, candidates), candidates[0]))

    @property
    def kubeconfig_path(self) -> Path:
        return self.search_path[0] / Path(self.settings["kubeconfig_dir"]).expanduser() / f"{self.name}.yaml"

    @property
    def helm_binary(self) -> str:
        binary: str = self.settings["helm_binary"]
        return self.locate(binary) if "/" in binary else binary

    def connection(self, params: Object) -> Object:
        kubeconfig = params["kubeconfig"] or self.settings["host_kubeconfig"]
        if isinstance(kubeconfig, str) and "\n" not in kubeconfig:
            kubeconfig = self.locate(kubeconfig)
        context = params["context"] or self.settings["host_context"]
        return {**params, "kubeconfig": kubeconfig, "context": context}

    def decide(self, run: Run, stored: Record | None) -> Record:
        answers = {name: value for name, value in self.given.items() if name in self.answered}
        if stored and self.origin == "survey":
            # The group's variables were this tenant's first defaults, and must not undo what was answered since.
            return Record(self.origin, {**_still_valid(stored.spec, stored.spec.keys() - answers.keys()), **answers})
        if self.origin == "survey":
            return Record(self.origin, self.given)
        blank = self.answered - self.given.keys()
        if answers:
            run.warn(f"Tenant {self.name} is in the inventory, so its next plain run undoes {_spelt(answers)}.")
        if blank and not stored:
            raise Failure(
                f"the blank {_spelt(blank)} would hide what the inventory says of this new tenant",
                "leave blank answers out, or onboard it once without the survey.",
            )
        kept = _still_valid(stored.spec, blank) if stored else {}
        return Record(self.origin, {**kept, **self.given})


def read_request(params: Object, run: Run) -> TenantRequest:
    variables = params["variables"] or {}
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
    )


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


def _spelt(names: Object | frozenset[str]) -> str:
    return ", ".join(PREFIX + name for name in sorted(names))
