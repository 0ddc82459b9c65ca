"""Internal: the rows of usage.csv, gaps.csv and the FOCUS file."""

from __future__ import annotations

import json
from collections.abc import Iterator
from decimal import Decimal

from ..._core.data import Object
from ..._core.spans import HOUR, MINUTE, as_timestamp
from .accounts import Account, Line
from .day import KINDS
from .report import Report, cause_of

USAGE_COLUMNS = (
    *("tenant", "model", "gpu_hours", *(f"{kind}_hours" for kind in KINDS), "node_hours", "cost", "currency"),
    *("isolation", "department", "onboarded", "offboarded", "period_start", "period_end"),
    *("coverage_percent", "unrecorded_hours"),
)
FOCUS_COLUMNS = (
    *("BilledCost", "BillingAccountId", "BillingAccountName", "BillingCurrency", "BillingPeriodEnd"),
    *("BillingPeriodStart", "ChargeCategory", "ChargeClass", "ChargeDescription", "ChargeFrequency"),
    *("ChargePeriodEnd", "ChargePeriodStart", "ConsumedQuantity", "ConsumedUnit", "ContractedCost"),
    *("ContractedUnitPrice", "EffectiveCost", "HostProviderName", "InvoiceIssuerName", "ListCost", "ListUnitPrice"),
    *("PricingQuantity", "PricingUnit", "ProviderName", "PublisherName", "ServiceCategory", "ServiceName"),
    *("ServiceProviderName", "SkuId", "SkuPriceId", "Tags", "x_CoveragePercent", "x_HoursKind"),
)
GAP_COLUMNS = ("start", "end", "minutes", "cause")


def usage_rows(report: Report, accounts: list[Account]) -> list[Object]:
    """Return a row for each account and model, with a column for each label that one of these accounts has."""
    keys = sorted({key for account in accounts for key in account.labels})
    columns = {key: f"label:{key}" if key in USAGE_COLUMNS else key for key in keys}
    unrecorded = round(Decimal(sum(span.seconds for span in report.unrecorded)) / HOUR, 2)
    period = (*map(as_timestamp, report.period[:2]), report.coverage_percent, unrecorded)

    def row(account: Account, line: Line) -> Object:
        hours = [each if line.is_counted else "" for each in (line.gpu_hours, *line.hours.values())]
        cost = (line.cost, report.settings.currency) if report.is_priced else ("", "")
        times = (as_timestamp(time) if time else "" for time in (account.onboarded, account.offboarded))
        cells = (account.name, line.model, *hours, line.node_hours, *cost, account.isolation, account.department)
        own = dict(zip(USAGE_COLUMNS, map(str, (*cells, *times, *period))))
        return own | {column: account.labels.get(key, "") for key, column in columns.items()}

    return [row(account, line) for account in accounts for line in account.lines]


def focus_rows(report: Report) -> Iterator[Object]:
    """Yield the charges in FOCUS 1.2, with the two provider columns that later versions ask for."""
    settings = report.settings
    providers = ("HostProviderName", "InvoiceIssuerName", "ProviderName", "PublisherName", "ServiceProviderName")
    common = {
        **dict.fromkeys(providers, settings.provider),
        **dict.fromkeys(("BillingPeriodStart", "ChargePeriodStart"), as_timestamp(settings.period.start)),
        **dict.fromkeys(("ConsumedUnit", "PricingUnit"), "GPU-Hours"),
        "BillingPeriodEnd": as_timestamp(settings.period.end),
        "ChargePeriodEnd": as_timestamp(report.period.end),
        "BillingCurrency": settings.currency,
        "ChargeCategory": "Usage",
        "ChargeClass": "",
        "ChargeFrequency": "Usage-Based",
        "ServiceCategory": "Compute",
        "ServiceName": "GPU compute",
        "x_CoveragePercent": report.coverage_percent,
    }
    for account, line in [(each, line) for each in report.accounts for line in each.lines]:
        for kind, hours in [each for each in line.hours.items() if each[1]]:
            yield {
                **common,
                **dict.fromkeys(("BilledCost", "EffectiveCost"), line.cost_of(kind)),
                # These two must be the exact product of price and quantity.
                **dict.fromkeys(("ContractedCost", "ListCost"), f"{hours * line.rates[kind]:f}"),
                **dict.fromkeys(("ContractedUnitPrice", "ListUnitPrice"), f"{line.rates[kind]:f}"),
                **dict.fromkeys(("ConsumedQuantity", "PricingQuantity"), hours),
                "BillingAccountId": account.key,
                "BillingAccountName": account.key,
                "ChargeDescription": f"{line.model}, {kind}",
                "SkuId": line.model,
                "SkuPriceId": f"{line.model}/{kind}",
                "Tags": json.dumps(account.labels, ensure_ascii=False, sort_keys=True) if account.labels else "",
                "x_HoursKind": kind,
            }


def gap_rows(report: Report) -> list[Object]:
    return [
        dict(zip(GAP_COLUMNS, (*map(as_timestamp, gap[:2]), gap.seconds // MINUTE, cause_of(gap.value))))
        for gap in report.gaps
    ]
