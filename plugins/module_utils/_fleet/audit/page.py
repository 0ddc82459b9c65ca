"""Internal: the report as one HTML page, without scripts and without anything to fetch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ..._core.data import Object
from ..._core.errors import counted, listed
from ..._systems.infiniband.findings import FAIL, NOT_CHECKED, PASS
from .checks import CHECKS, FLEET
from .findings_view import finding_table
from .formats import THE_FLEET, headline, spelt
from .gpu_views import gpu_map, node_pool_section, pending_pods, queue_tree
from .held_view import held_nodes
from .markup import STATUS_WORDS, Markup, document, sign, table, tag
from .probes import probe_section
from .rdma import rdma_section
from .style import STYLE
from .verdict import by_check, status_of


def as_html(report: Object) -> str:
    sections = {
        "Findings": finding_table(report),
        **node_pool_section(report),
        "GPU map": gpu_map(report),
        "Held nodes": held_nodes(report),
        "Queues": queue_tree(report),
        **rdma_section(report),
        "Pending pods": pending_pods(report),
        "Checks": _matrix(report),
        "Not checked": _unseen(report),
        "Probes": probe_section(report),
        "Evidence": _evidence(report),
    }
    anchors = {title: title.lower().replace(" ", "-") for title in sections}
    return document(
        f"{_title(report)}, {_when(report)}",
        STYLE,
        _header(report),
        tag("nav", (tag("a", title, href=f"#{anchor}") for title, anchor in anchors.items())),
        tag("main", (tag("section", tag("h2", title), parts, id=anchors[title]) for title, parts in sections.items())),
        tag("footer", "Made by gpufleet.tenancy. Apart from its network probe, the audit changes nothing."),
    )


def _title(report: Object) -> str:
    is_of_one = report.get("is_partial") and len(report["tenants"]) == 1
    return f"GPU audit of {report['tenants'][0]['name']}" if is_of_one else "GPU fleet audit"


def _when(report: Object) -> str:
    return str(report["time"].replace("T", " ").replace("Z", " UTC"))


def _header(report: Object) -> Markup:
    fail_on, left_out = report["fail_on"], report["left_out"]
    rule = (
        "Every finding is tolerated."
        if fail_on == "never"
        else f"Only findings below severity {fail_on} are tolerated."
    )
    tone = FAIL if not report["passed"] else "warn" if report["findings"] else PASS
    statuses = Counter(result["status"] for result in report["results"])
    gpus = sum(node["gpus"] for node in report["nodes"])
    used = sum(sum(node["used"].values()) for node in report["nodes"])
    figures = {
        "tenants without a fault": (sum(each["status"] == PASS for each in report["tenants"]), len(report["tenants"])),
        "checks passed": (statuses[PASS], len(report["results"])),
        "not checked": (statuses[NOT_CHECKED], None),
        "GPUs allocated": (round(used, 3), gpus),
        "pod pending" if len(report["pending"]) == 1 else "pods pending": (len(report["pending"]), None),
    }
    return tag(
        "header",
        tag("h1", _title(report)),
        tag("p.note", f"{_when(report)} \u00b7 host cluster ", tag("code", report["host"])),
        tag(
            f"p.verdict.{tone}",
            tag("strong", headline(report)),
            f" {rule}",
            f" Left out of this run: {listed(left_out)}." if left_out else None,
            " The map and the queues show only what the audited tenants have." if report.get("is_partial") else None,
        ),
        tag(
            "div.figures",
            (
                tag("div", tag("b", spelt(part)), None if whole is None else f" of {whole}", tag("span", what))
                for what, (part, whole) in figures.items()
            ),
        ),
    )


def _matrix(report: Object) -> Iterator[Markup]:
    grouped = by_check(report["results"])
    checks = [check for check in CHECKS if any(check in own for own in grouped.values())]
    kinds = {each["name"]: _kind(each) for each in report["tenants"]}

    def cell(results: list[Object] | None) -> Markup:
        return tag("td", results and sign(status_of(results), " ".join(each["evidence"] for each in results)[:400]))

    rows = (
        tag(
            "tr",
            tag("th", tag("a", tenant or THE_FLEET, href=f"#of-{tenant}"), " ", tag("span.note", kinds.get(tenant))),
            (cell(own.get(check)) for check in checks),
        )
        for tenant, own in grouped.items()
    )
    yield tag(
        "p.note", ((sign(status), f" {word} \u2003") for status, word in STATUS_WORDS.items()), "blank: does not apply"
    )
    titles = (tag("th", tag("span", check), title=CHECKS[check].title) for check in checks)
    yield table("table.matrix", ("Tenant", *titles), rows)


def _kind(tenant: Object) -> str:
    marks = (tenant["runai"] and "Run:ai", tenant["origin"] == "survey" and "survey")
    state = tenant["state"] != "present" and tenant["state"]
    return ", ".join(filter(None, (tenant["isolation"], *marks, state)))


def _unseen(report: Object) -> Iterator[Markup]:
    reasons: dict[str, dict[str, list[str]]] = {}
    for result in report["results"]:
        if result["status"] == NOT_CHECKED:
            reasons.setdefault(result["evidence"], {}).setdefault(result["tenant"], []).append(result["check"])
    alike: dict[tuple[str, str], list[str]] = {}
    for why, tenants in reasons.items():
        for tenant, checks in tenants.items():
            alike.setdefault((", ".join(checks), why), []).append(tenant or THE_FLEET)
    if not alike:
        yield tag("p.empty", "Every check that applies was made.")
        return
    yield tag("p.note", "These count neither as passed nor as failed.")
    rows = (
        tag("tr", tag("td", checks), tag("td", listed(tenants, 8)), tag("td", why))
        for (checks, why), tenants in alike.items()
    )
    yield table("table.thirds", ("Check", "Tenant", "Why"), rows)


def _evidence(report: Object) -> Iterator[Markup]:
    for tenant, checks in by_check(report["results"]).items():
        results = [result for own in checks.values() for result in own]
        counts = Counter(result["status"] for result in results)
        tally = ", ".join(f"{counts[status]} {word}" for status, word in STATUS_WORDS.items() if counts[status])
        rows = (
            tag(
                "tr",
                tag("td", sign(each["status"])),
                tag("td", CHECKS[each["check"]].title),
                tag("td", each["evidence"]),
            )
            for each in results
        )
        yield tag(
            "details",
            tag(
                "summary",
                tag("b", tenant or THE_FLEET),
                tag("span.note", f" {counted(len(results), 'check')}: {tally}"),
            ),
            # The id is inside the details element, so that a link to it opens the element.
            tag("div", table("table.evidence", ("", "Check", "What was seen"), rows), id=f"of-{tenant}"),
            open="open" if tenant == FLEET or counts[FAIL] else None,
        )
