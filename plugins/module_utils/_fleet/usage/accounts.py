"""Internal: add the days up into each tenant's account: its hours by model, and their price."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Decimal

from ..._core.errors import Failure, listed, suggestion
from ..._core.spans import HOUR
from .day import GUARANTEED, KINDS, NODES, UNCLASSIFIED, Day, Entry, Tally
from .hardware import UNKNOWN
from .tenures import Tenures

Describe = Callable[[Entry, str], "tuple[str, int | Decimal] | None"]
"""A function that gives the model and the number of GPUs of a tenant's machine, or None if they are not known."""

_HOURS, _CENT = Decimal("0.0001"), Decimal("0.01")


@dataclass
class Line:
    """A tenant's use of one model. The hours of its kinds add up to the total exactly."""

    model: str
    hours: dict[str, Decimal]
    node_hours: Decimal
    is_counted: bool = True
    """False if it has only machines whose GPUs are not known, so that their hours are not zero but missing."""
    rates: dict[str, Decimal] = field(default_factory=dict)

    @property
    def gpu_hours(self) -> Decimal:
        return sum(self.hours.values(), Decimal(0))

    def cost_of(self, kind: str) -> Decimal:
        return (self.hours[kind] * self.rates.get(kind, 0)).quantize(_CENT, ROUND_HALF_UP)

    @property
    def cost(self) -> Decimal:
        return sum(map(self.cost_of, KINDS), Decimal(0))


@dataclass
class Account(Tally):
    """One tenant's period. If its name was reused, the other tenant has an account of its own."""

    key: str = ""
    """The name, with a number for each tenant but the last that had it in the period."""
    by_day: dict[tuple[int, str], Decimal] = field(default_factory=lambda: defaultdict(Decimal))
    """GPU-hours by the day's start and kind."""
    undescribed: set[str] = field(default_factory=set)
    lines: list[Line] = field(default_factory=list)

    def add(self, start: int, entry: Entry, describe: Describe) -> None:
        if entry.isolation:
            self.isolation, self.department, self.labels = entry.isolation, entry.department, entry.labels
        self.offboarded = entry.offboarded
        seconds = list(entry.seconds.items())
        for name, held in entry.machines.items():
            if (described := describe(entry, name)) is None:
                self.undescribed.add(name)
            model, gpus = described or (UNKNOWN, 0)
            seconds += [((model, NODES), Decimal(held)), ((model, GUARANTEED), Decimal(gpus * held))]
        for (model, kind), amount in seconds:
            self.seconds[model, kind] += amount
            self.by_day[start, kind] += amount / HOUR


def accounts_of(days: Iterable[Day], tenures: Tenures, end: int, describe: Describe) -> list[Account]:
    by_name: dict[str, list[Account]] = defaultdict(list)
    for day in days:
        for entry in day.entries:
            own = by_name[entry.name]
            if not own or own[-1].offboarded or entry.onboarded:
                own.append(Account(entry.name, onboarded=entry.onboarded))
            own[-1].add(day.period.start, entry, describe)
    for name, own in by_name.items():
        for number, account in enumerate(own, 1):
            account.key = name if number == len(own) else f"{name}.{number}"
            account.lines = _lines(account)
        last = own[-1]
        # A label that is added after the period counts for it too. One that is changed afterwards does not.
        if not last.offboarded and (tenure := tenures.holder(name, end - 1)):
            last.labels = {**tenure.terms[-1].value.labels, **last.labels}
        # The guess may be another customer, so it only describes an account of which nothing else is known.
        elif not last.isolation and (tenure := tenures.presumed_holder(name, end - 1)):
            terms = tenure.terms[-1].value
            last.isolation, last.department, last.labels = terms.isolation, terms.department, terms.labels
    return [account for _name, own in sorted(by_name.items()) for account in own]


def set_rates(accounts: list[Account], rates: Mapping[str, dict[str, Decimal]]) -> None:
    """Give each line its rates, and refuse hours that have none."""
    if machines := sorted(set().union(*(account.undescribed for account in accounts))):
        raise Failure(
            f"the GPUs of {listed(machines)} are not known, and so have no price", "add them to usage_machines."
        )
    lines = [line for account in accounts for line in account.lines if line.gpu_hours]
    if missing := sorted({line.model for line in lines} - rates.keys()):
        nearest = suggestion(missing[0], rates, otherwise="")
        raise Failure(
            f"usage_rates has no rate for {listed(missing, 20)}",
            f"add one, or 0 for a model that is free. {nearest.replace('you mean', 'you mean it by')}",
        )
    for line in lines:
        line.rates = rates[line.model]
        if line.hours[UNCLASSIFIED] and UNCLASSIFIED not in line.rates:
            raise Failure(
                f"some hours of {line.model} are not known to be guaranteed or borrowed, which have different rates",
                f"add the key {UNCLASSIFIED} to usage_rates.{line.model}.",
            )


def _lines(account: Account) -> list[Line]:
    def line(model: str) -> Line:
        # Round the running total, so that the parts add up to the rounded whole.
        totals = [Decimal(0), *map(_hours, itertools.accumulate(account.seconds[model, kind] for kind in KINDS))]
        hours = {kind: after - before for kind, before, after in zip(KINDS, totals, totals[1:])}
        is_counted = not (model == UNKNOWN and account.undescribed and not totals[-1])
        return Line(model, hours, _hours(account.seconds[model, NODES]), is_counted)

    return [line(model) for model in sorted({model for model, _kind in account.seconds}) or [""]]


def _hours(seconds: Decimal) -> Decimal:
    return (seconds / HOUR).quantize(_HOURS, ROUND_HALF_UP)
