"""Internal: cut a report down to one tenant, so that it names no other and can be sent to the customer."""

from __future__ import annotations

import re
from collections.abc import Collection

from ..._core.data import Object
from ..._systems.infiniband.findings import FAIL, PASS
from ..._systems.kai.queue import owner_of_queue
from .checks import FLEET, Result
from .probes import own_probes
from .verdict import judge

LEFT_OUT = "The details concern others, and are left out."

# When these fail, the evidence is about somebody else, who may be a tenant that nobody remembers.
_ABOUT_OTHERS = ("credentials", "domains", "foreign-pods", "nodes", "partition")
_OPERATORS_FIX = "Ask the operator, whose own report has the fix."


class _Screen:
    """Withholds whole texts that name another tenant. Blanking the name alone would leave what is said of it."""

    def __init__(self, own: str, others: Collection[str]) -> None:
        # Longest first, so that nlp-prod is not read as nlp.
        names = "|".join(map(re.escape, sorted({own, *others} - {""}, key=len, reverse=True)))
        self._own, self._pattern = own, re.compile(rf"(?<![a-z0-9])(?:{names})(?![a-z0-9])")

    def __call__(self, text: str, otherwise: str = LEFT_OUT) -> str:
        return text if set(self._pattern.findall(text.lower())) <= {self._own} else otherwise


def own_report(report: Object, name: str) -> Object:
    """Return the tenant's part of a report. The verdict stays the same, since the fleet's checks keep their status."""
    screen = _Screen(name, [*report["left_out"], *(hold["tenant"] for hold in report["held"])])
    tenants = [each for each in report["tenants"] if each["name"] == name]
    is_shared = any(each["isolation"] == "shared" for each in tenants)
    nodes = [node for node in report["nodes"] if _is_for(node, name, is_shared=is_shared)]
    own_nodes = {node["name"] for node in nodes if node["owner"] == name}
    results = dict.fromkeys(_result(each, screen) for each in report["results"] if each["tenant"] in (name, FLEET))
    return {
        **{key: report[key] for key in ("format", "time", "host", "cluster_id")},
        "left_out": [],
        "is_partial": True,
        **judge(results, report["fail_on"]),
        "probes": own_probes(report["probes"], name),
        "tenants": tenants,
        "node_pools": [],
        "nodes": [{**node, "used": {key: n for key, n in node["used"].items() if key == name}} for node in nodes],
        "held": [_hold(each, screen) for each in report["held"] if each["name"] in own_nodes],
        "queues": [{**each, "parent": ""} for each in report["queues"] if _is_own_queue(each, name)],
        "pending": [{**pod, "message": screen(pod["message"])} for pod in report["pending"] if pod["tenant"] == name],
        "backups": [each for each in report["backups"] if each["tenant"] == name],
    }


def _is_for(node: Object, name: str, *, is_shared: bool) -> bool:
    if node["cluster"] or node["owner"]:
        return bool(name == (node["cluster"] or node["owner"]))
    return is_shared and node["state"] != "held"


def _is_own_queue(queue: Object, name: str) -> bool:
    return bool(name == (queue["cluster"] or owner_of_queue(queue["name"])))


def _result(row: Object, screen: _Screen) -> Result:
    check, tenant, status = row["check"], row["tenant"], row["status"]
    if tenant == FLEET or (status == FAIL and check in _ABOUT_OTHERS):
        evidence, fix = LEFT_OUT, row["fix"] and _OPERATORS_FIX
    else:
        evidence, fix = screen(row["evidence"]), screen(row["fix"], _OPERATORS_FIX)
    if status == PASS and evidence == LEFT_OUT:
        evidence = f"This holds. {LEFT_OUT}"
    return Result(check, tenant, status, evidence, fix, row["severity"])


def _hold(row: Object, screen: _Screen) -> Object:
    return {**row, "tenant": screen(row["tenant"], ""), "note": screen(row["note"])}
