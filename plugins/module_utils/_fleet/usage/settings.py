"""Internal: the usage_* variables, read as people and surveys give them."""

from __future__ import annotations

import contextlib
import re
import time
from dataclasses import dataclass, field
from datetime import datetime, timezone
from decimal import Decimal
from pathlib import Path

from ..._core.data import Object, dig
from ..._core.errors import Failure, shown
from ..._core.files import expand_home
from ..._core.input import Reader, certificates, list_of, mapping, matching, record, text, whole_number
from ..._core.node_ranges import node_list
from ..._core.run import Run
from ..._core.spans import DAY, MINUTE, Span, as_date
from ..._systems.prometheus.client import is_private_channel, read_url
from ..declared import playbook_variables
from .day import BORROWED, GUARANTEED, KINDS

PREFIX = "usage_"

_MOST_DAYS = 366
# The newest samples may still be on their way.
_LAG = 2 * MINUTE


def _day(what: str, value: object) -> int:
    given = str(value).strip()
    if given.lower() in ("today", "yesterday"):
        return int(time.time()) // DAY * DAY - (DAY if given.lower() == "yesterday" else 0)
    if found := re.fullmatch(r"(2\d{3})-(\d\d?)-(\d\d?)(?:[T ]00:00(?::00)?(?:Z|\+00:00)?)?", given, re.ASCII):
        with contextlib.suppress(ValueError):
            return _midnight(int(found[1]), int(found[2]), int(found[3]))
    raise Failure(f"{what} is {shown(value)}", "write a day in UTC, like 2026-11-01, or today or yesterday.")


def _month(what: str, value: object) -> Span:
    found = re.fullmatch(r"(2\d{3})-(0?[1-9]|1[0-2])(-0?1)?", str(value).strip(), re.ASCII)
    if not found:
        raise Failure(f"{what} is {shown(value)}", "write it like 2026-11, or use usage_from and usage_to.")
    year, month = int(found[1]), int(found[2])
    return Span(_midnight(year, month, 1), _midnight(year + month // 12, month % 12 + 1, 1), f"{year}-{month:02}")


def _amount(what: str, value: object) -> Decimal:
    if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,10})?|\.[0-9]{1,10}", str(value).strip()):
        raise Failure(f"{what} is {shown(value)}", "write a plain number like 2.50, with no sign, unit or comma.")
    return Decimal(str(value).strip())


def _percent(what: str, value: object) -> Decimal:
    percent = _amount(what, str(value).strip().removesuffix("%"))
    if percent > 100:
        raise Failure(f"{what} is {shown(value)}", "write a number from 0 to 100.")
    return percent


def _rates(what: str, value: object) -> dict[str, dict[str, Decimal]]:
    by_kind = record(dict.fromkeys(KINDS, _amount), required=(GUARANTEED, BORROWED))
    return {
        text(f"a model in {what}", model): by_kind(f"{what}.{model}", rate)
        if isinstance(rate, dict)
        else dict.fromkeys(KINDS, _amount(f"{what}.{model}", rate))
        for model, rate in mapping(what, value, as_written=True).items()
    }


def _machines(what: str, value: object) -> dict[str, tuple[str, int]]:
    readers = {"nodes": node_list(), "model": matching(r"[!-~]{1,63}", "NVIDIA-L40S"), "gpus": whole_number}
    machines: dict[str, tuple[str, int]] = {}
    for entry in list_of(record(readers, required=readers))(what, value):
        for node in machines.keys() & entry["nodes"]:
            raise Failure(f"{what} has {node} twice", "keep one.")
        machines |= dict.fromkeys(entry["nodes"], (entry["model"], entry["gpus"]))
    return machines


def _series_labels(what: str, value: object) -> dict[str, str]:
    name = matching("[A-Za-z][A-Za-z0-9_]*", "cluster")
    return {
        name(f"a key of {what}", key): text(f"{what}.{key}", each)
        for key, each in mapping(what, value, as_written=True).items()
    }


def _token(what: str, value: object) -> str:
    if not re.fullmatch(r"[!-~]+", token := text(what, value)):
        raise Failure(f"{what} has spaces or unusual characters", "give the token alone, without the word Bearer.")
    return token


SETTINGS: dict[str, tuple[Reader, object]] = {
    "prometheus_url": (read_url, ""),
    "prometheus_token": (_token, ""),
    "prometheus_ca_cert": (text, ""),
    "prometheus_labels": (_series_labels, {}),
    "month": (_month, None),
    "from": (_day, None),
    "to": (_day, None),
    "max_gap_percent": (_percent, Decimal(1)),
    "rates": (_rates, {}),
    "currency": (matching("[A-Z]{3}", "EUR"), "USD"),
    "provider": (text, "GPU cloud"),
    "machines": (_machines, {}),
    "output_dir": (text, ""),
}


@dataclass(frozen=True)
class UsageSettings:
    url: str
    token: str = field(repr=False)
    ca_cert: str
    series_labels: dict[str, str]
    period: Span
    """What was asked for, with its name as the value. Its end may lie ahead."""
    now: int
    """The end of the last minute that can be measured."""
    max_gap_percent: Decimal
    rates: dict[str, dict[str, Decimal]]
    currency: str
    provider: str
    machines: dict[str, tuple[str, int]]
    """The model and the number of GPUs of nodes that the host cannot describe."""
    tenant: str
    output_dir: Path


def read_usage_settings(params: Object, run: Run, tenant: str = "") -> UsageSettings:
    values, now = playbook_variables(PREFIX, SETTINGS, params), (int(time.time()) - _LAG) // MINUTE * MINUTE
    url, token, ca_cert = (values[f"prometheus_{key}"] for key in ("url", "token", "ca_cert"))
    run.conceal(token)
    if not url:
        raise Failure("usage_prometheus_url is not set", "set it to the Prometheus that scrapes kube-state-metrics.")
    if token and not is_private_channel(url):
        raise Failure("usage_prometheus_token would cross the network in clear", "use an https:// address.")
    started_in = Path(next(iter(dig(params, "inventory.others.search_path", [])), Path.cwd()))
    if ca_cert and "-----BEGIN" not in ca_cert:
        ca_cert = str(started_in / expand_home(ca_cert))
    period = _period(values, now)
    folder = values["output_dir"] or f"usage-reports/{period.value}{tenant and f'.{tenant}'}"
    return UsageSettings(
        url,
        token,
        certificates(f"{PREFIX}prometheus_ca_cert", ca_cert),
        values["prometheus_labels"],
        period,
        now,
        **{key: values[key] for key in ("max_gap_percent", "rates", "currency", "provider", "machines")},
        tenant=tenant,
        output_dir=started_in / expand_home(folder),
    )


def _period(values: Object, now: int) -> Span:
    month, start, end = values["month"], values["from"], values["to"]
    if month and (start or end):
        raise Failure("usage_month is set beside usage_from or usage_to", "give either a month or the days.")
    if end and not start:
        raise Failure("usage_to is set without usage_from", "set both.")
    if start:
        today = now // DAY * DAY
        end = end or max(today, start + DAY)
        if not 0 < end - start <= _MOST_DAYS * DAY:
            raise Failure(
                f"usage_from is {as_date(start)} and usage_to is {as_date(end)}",
                f"make usage_to 1 to {_MOST_DAYS} days later. It is the first day that is not counted.",
            )
        period = Span(start, end, f"{as_date(start)}_{as_date(end)}")
    else:
        period = month or _month("", as_date(_month("", as_date(now)[:7]).start - DAY)[:7])
    if period.start >= now:
        raise Failure(f"the period begins on {as_date(period.start)}, and has no data yet", "choose an earlier one.")
    return period


def _midnight(year: int, month: int, day: int) -> int:
    return int(datetime(year, month, day, tzinfo=timezone.utc).timestamp())
