"""Internal: measure a period day by day, and keep every finished day before Prometheus drops it."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal
from functools import cache, partial

from ..._core.errors import Failure, suggestion
from ..._core.run import Run
from ..._core.spans import DAY, Span, as_date
from ..._kube.client import Kube
from ..._kube.kinds import NODE, POD
from ..._kube.objects import labels_of, name_of
from ..._state.ledger import Ledger
from ..._systems.gpu_operator.health import PRESENT
from ..._systems.gpu_operator.mig import offered
from ..._systems.prometheus.client import Prometheus
from .accounts import Describe, accounts_of, set_rates
from .attribute import attribute, recorded_from
from .day import Day, Entry, keep_day, kept_day
from .hardware import Node
from .observe import Observer
from .report import Report
from .settings import UsageSettings
from .tenures import Tenures

_RECENT_DAYS = 31
"""Every run keeps these too, whatever its period. So a run each fortnight is enough for 15 days' retention."""
_NO_GPU = "none"
_SYSTEM = "kube-system"


def measure_usage(kube: Kube, run: Run, settings: UsageSettings, prometheus: Prometheus) -> Report:
    today, end = settings.now // DAY * DAY, min(settings.period.end, settings.now)
    billed = range(settings.period.start, end, DAY)
    starts = sorted({*billed, *range(today - _RECENT_DAYS * DAY, today, DAY)})
    current, pages, made = Ledger(kube, run).history()
    tenures, observer = Tenures(current, pages, starts[0], made), Observer(prometheus, run, settings.series_labels)
    days, check_source = [], cache(partial(_check_watches_host, kube, observer, settings))
    for start in starts:
        day = _best_day(kube, run, observer, tenures, Span(start, min(start + DAY, settings.now)), check_source)
        days += [day] if start in billed else []
    accounts = accounts_of(days, tenures, end, _describer(kube, settings))
    if settings.tenant:
        names, accounts = {each.name for each in accounts}, [each for each in accounts if each.name == settings.tenant]
        if not accounts:
            raise Failure(f"there was no tenant {settings.tenant} in the period.", suggestion(settings.tenant, names))
    report = Report(settings, days, accounts)
    if report.is_priced:
        set_rates(accounts, settings.rates)
    return report


def _best_day(
    kube: Kube, run: Run, observer: Observer, tenures: Tenures, period: Span, check_source: Callable[[], None]
) -> Day:
    is_finished = period.seconds == DAY
    kept = kept_day(kube, period.start) if is_finished else None
    if kept and not kept.gaps:
        return kept
    gaps = observer.gaps(period)
    if kept and not kept.could_improve(gaps, recorded_from(tenures, period)):
        return kept
    check_source()
    day = attribute(observer.observe(period, gaps), tenures)
    if not day.has_data:
        return kept or day
    run.progress(f"measured {as_date(period.start)}")
    return keep_day(kube, run, day) if is_finished else day


def _check_watches_host(kube: Kube, observer: Observer, settings: UsageSettings) -> None:
    """Refuse another cluster's series, which would make whole days without gaps, and so be kept for good.

    Clusters may have the same names for nodes and tenants, but never the same UIDs. A few pods may just have gone.
    """
    if seen := observer.running_pods(_SYSTEM, settings.now):
        foreign = seen - {pod["metadata"]["uid"] for pod in kube.find_metadata(POD, _SYSTEM)}
        if 2 * len(foreign) >= len(seen):
            raise Failure(
                f"Prometheus at {settings.url} seems to watch another cluster: the host lacks {len(foreign)} of the "
                f"{len(seen)} pods that it shows in {_SYSTEM}",
                "check usage_prometheus_url, or choose the host's series with usage_prometheus_labels. "
                "If those pods have just been replaced, run again in five minutes.",
            )


def _describer(kube: Kube, settings: UsageSettings) -> Describe:
    """Describe machines by the inventory, or by the host's Node. A private tenant can edit its own Nodes."""
    nodes: dict[str, tuple[str, int | Decimal]] = {}
    for live in kube.find(NODE):
        devices = {name.replace(".", "_").replace("/", "_"): Decimal(count) for name, count in offered(live).items()}
        node = Node.of(labels_of(live), devices)
        if node.count or not (devices or node.product or PRESENT in labels_of(live)):
            nodes[name_of(live)] = node.model if node.count else _NO_GPU, node.count

    def describe(entry: Entry, name: str) -> tuple[str, int | Decimal] | None:
        return settings.machines.get(name) or (None if entry.isolation == "private" else nodes.get(name))

    return describe
