"""Internal: a period's accounts, with what is missing from them and whether they are fit to bill by."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from decimal import ROUND_DOWN, Decimal
from functools import cached_property

from ..._core.errors import counted, listed
from ..._core.spans import MINUTE, Span, as_date, as_timestamp, joined
from ..._systems.prometheus.series import PRODUCT
from .accounts import Account
from .day import UNCLASSIFIED, Day
from .hardware import UNKNOWN
from .observe import CAUSES
from .settings import UsageSettings

_MOST_ROWS = 20


@dataclass
class Report:
    settings: UsageSettings
    days: list[Day]
    accounts: list[Account]

    @property
    def period(self) -> Span:
        """Return what was measured, which for the current month ends now."""
        return Span(self.days[0].period.start, self.days[-1].period.end)

    @property
    def is_final(self) -> bool:
        return self.period.end == self.settings.period.end

    @cached_property
    def gaps(self) -> list[Span]:
        return joined(gap for day in self.days for gap in day.gaps)

    @cached_property
    def unrecorded(self) -> list[Span]:
        """Return the times that the history of claims does not cover."""
        return joined(span for day in self.days if (span := Span(day.period.start, day.recorded_from)).seconds)

    @cached_property
    def missing_seconds(self) -> int:
        return sum(gap.seconds for gap in self.gaps)

    @property
    def coverage_percent(self) -> Decimal:
        # Rounded down, so that only a period without any gap says 100.
        covered = Decimal(100) * (self.period.seconds - self.missing_seconds) / self.period.seconds
        return covered.quantize(Decimal("0.01"), ROUND_DOWN)

    @property
    def passed(self) -> bool:
        allowed = self.settings.max_gap_percent * self.period.seconds / 100
        return self.missing_seconds <= allowed and self._has_data

    @property
    def _has_data(self) -> bool:
        return any(day.has_data for day in self.days)

    @property
    def is_priced(self) -> bool:
        return bool(self.settings.rates) and self.passed

    @property
    def title(self) -> str:
        return f"{spoken(self.period.start)} to {spoken(self.period.end)} UTC"

    def verdict(self) -> str:
        if not self.gaps:
            return "Every minute was measured."
        missing = f"{duration(self.missing_seconds)} in {counted(len(self.gaps), 'gap')}"
        if self.passed:
            return f"{self.coverage_percent}% was measured. What pods used unseen is not billed: {missing}."
        seconds: Counter[str] = Counter()
        for gap in self.gaps:
            seconds[gap.value] += gap.seconds
        cause = f"For the most part, {cause_of(seconds.most_common(1)[0][0])}."
        if not self._has_data:
            return f"Nothing was measured, which is not the same as no use. {cause} Check the period and Prometheus."
        return (
            f"Only {self.coverage_percent}% was measured: {missing}. {cause} "
            f"To bill without that time, raise usage_max_gap_percent from {self.settings.max_gap_percent}."
        )

    def notes(self, accounts: list[Account]) -> list[str]:
        """Say what these accounts leave out or leave open, in words that name nothing of any other."""
        notes = [] if self.is_final else ["The period has not ended, so these figures will grow."]
        for span in self.unrecorded:
            notes.append(
                f"Guarantees and node ownership were not on record from {spoken(span.start)} to {spoken(span.end)}. "
                "For that time, pods' hours are unclassified, dedicated nodes count by their labels, and private "
                "machines are not counted."
            )
        if not self.unrecorded and any(line.hours[UNCLASSIFIED] for each in accounts for line in each.lines):
            notes.append("For unclassified hours, the node pool is not known or no guarantee is on record.")
        if any(line.model == UNKNOWN and line.gpu_hours for each in accounts for line in each.lines):
            notes.append(f"The model is {UNKNOWN} where Prometheus lacks a node's label {PRODUCT}.")
        if machines := sorted(set().union(*(account.undescribed for account in accounts))):
            notes.append(f"Only node-hours are given for {listed(machines)}, whose GPUs are not in usage_machines.")
        return notes

    def summary(self) -> list[str]:
        """Return the lines for the terminal, with the largest accounts first and the verdict last."""
        lines = [(account.key, line) for account in self.accounts for line in account.lines if line.gpu_hours]
        lines = sorted(lines, key=lambda each: -each[1].gpu_hours) if self.passed else []
        used = [
            f"{key}: {line.gpu_hours:,.2f} GPU-hours of {line.model}"
            + (f", {line.cost:,} {self.settings.currency}" if self.is_priced else "")
            for key, line in lines
        ]
        gaps = [f"Gap: {spoken(gap.start)} to {spoken(gap.end)}: {cause_of(gap.value)}." for gap in self.gaps]
        heading = f"Usage of {counted(len(self.accounts), 'tenant')}, {self.title}"
        return [heading, *_first(used, "lines"), *_first(gaps, "gaps"), self.verdict()]


def cause_of(key: str) -> str:
    return CAUSES.get(key, key)


def spoken(time: int) -> str:
    return f"{as_date(time)} {as_timestamp(time)[11:16]}"


def duration(seconds: int) -> str:
    hours, minutes = divmod(seconds // MINUTE, 60)
    return " ".join(f"{count} {unit}" for count, unit in ((hours, "h"), (minutes, "min")) if count)


def _first(lines: list[str], what: str) -> list[str]:
    return lines[:_MOST_ROWS] + ([f"And {len(lines) - _MOST_ROWS} more {what}."] if lines[_MOST_ROWS:] else [])
