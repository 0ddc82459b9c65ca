"""Internal: the parts of the HTML page that show who has the GPUs, and who waits for them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..._core.data import Object
from ..._core.errors import counted, listed
from ..._systems.kai.queue import owner_of_queue, queue_name
from ..._tenant.fences.pool_queue import is_pool_queue
from .formats import NUMBERS, spelt
from .markup import Markup, table, tag
from .usage import HOST

_POOL_NUMBERS = {
    "total": "GPUs",
    "dedicated": "Dedicated",
    "shared": "Shared and ready",
    "guaranteed": "Guaranteed of those",
    "allocated": "Allocated",
}
_MOST_TICKS = 64
_SHORT_NAME = 11
_MOST_PENDING_ROWS = 100


class _Colours:
    """A colour for each tenant. Alphabetical neighbours get distant hues, and red is reserved for faults."""

    def __init__(self, report: Object) -> None:
        names = {tenant["name"] for tenant in report["tenants"]}
        self._places = {name: place for place, name in enumerate(sorted({*names, *report["left_out"]}))}

    def of(self, name: str) -> str:
        name = owner_of_queue(name)
        if name not in self._places:
            return "#8791a0"
        place = self._places[name]
        return f"hsl({25 + (190 + place * 185.4) % 300:.0f} 55% {(50, 40, 58)[place % 3]}%)"

    def named(self, name: str) -> Markup:
        return tag("span.named", tag("i", style=f"background:{self.of(name)}"), name, title=name)


def gpu_map(report: Object) -> Iterator[Markup]:
    colours = _Colours(report)
    pools = sorted({f"Node pool {node['node_pool']}" for node in report["nodes"] if node.get("node_pool")})
    titles = ("Shared pool", *pools, "Dedicated nodes", "Held nodes", "Private nodes")
    groups: dict[str, list[Object]] = {title: [] for title in titles}
    # A partial report leaves out what others use, so a shared node would only seem to be idle.
    is_partial = report.get("is_partial")
    shown = [node for node in report["nodes"] if node["used"] or node["owner"] or not is_partial]
    for node in sorted(shown, key=lambda node: (node["owner"], _natural_key(node["name"]))):
        groups[_group_of(node)].append(node)
    if not shown:
        yield tag("p.empty", "No audited tenant has a GPU now." if is_partial else "No node has a GPU.")
    longest = max((len(name) for node in shown for name in (node["name"], *node["used"])), default=0)
    card = f"--card:{132 if longest <= _SHORT_NAME else 176}px"
    for title, nodes in groups.items():
        if nodes:
            used, gpus = sum(map(_used, nodes)), sum(node["gpus"] for node in nodes)
            total = f" {spelt(round(used, 3))} of {counted(gpus, 'GPU')} allocated, on {counted(len(nodes), 'node')}"
            model, *others = {node.get("model") for node in nodes}
            yield tag("h3", title, tag("span.note", total, f" of {model}" if model and not others else None))
            yield tag("div.nodes", (_node(node, colours, with_model=bool(others)) for node in nodes), style=card)


def _group_of(node: Object) -> str:
    if node["cluster"] or node["owner"]:
        return "Private nodes" if node["cluster"] else "Dedicated nodes"
    if node["state"] == "held":
        return "Held nodes"
    return f"Node pool {node['node_pool']}" if node["node_pool"] else "Shared pool"


def node_pool_section(report: Object) -> dict[str, Markup]:
    """Return the page's section on KAI's node pools, if the host has any."""
    rows = [
        tag(
            "tr",
            tag("td", tag("b", pool["name"])),
            tag("td", ", ".join(pool["models"]) or "-"),
            (tag("td.number", spelt(pool[key])) for key in _POOL_NUMBERS),
        )
        for pool in report.get("node_pools", ())
    ]
    titles = ("Node pool", "Models", *(tag("th.number", title) for title in _POOL_NUMBERS.values()))
    return {"Node pools": table("table", titles, rows)} if rows else {}


def queue_tree(report: Object) -> Iterator[Markup]:
    colours, rows = _Colours(report), list(_queue_rows(report))
    if not rows:
        yield tag("p.empty", "There is no queue.")
        return
    key = (("held", "allocated"), ("waits", "waiting"), ("guarantee", "guarantee"), ("cap", "cap"))
    yield tag("p.note.key", (tag("span", tag(f"i.{look}"), word) for look, word in key), "Each bar has its own scale.")
    titles = ("Queue", "Use against guarantee", *(tag("th.number", key.capitalize()) for key in NUMBERS))
    yield table("table.queues", titles, (_queue(depth, queue, colours) for depth, queue in rows))


def pending_pods(report: Object) -> Iterator[Markup]:
    alike: dict[tuple[str, str, str], list[Object]] = {}
    for pod in report["pending"]:
        alike.setdefault((pod["tenant"], pod["reason"], pod["message"]), []).append(pod)
    if not alike:
        yield tag("p.empty", "No pod is waiting.")
        return
    colours, largest = _Colours(report), sorted(alike.items(), key=lambda item: -len(item[1]))
    rows = (
        tag(
            "tr",
            tag("td", colours.named(tenant)),
            tag("td", listed([pod["pod"] for pod in pods], 2)),
            tag("td.number", spelt(round(sum(pod["gpus"] for pod in pods), 3))),
            tag("td", tag("b", reason), tag("div.note", message.removeprefix(f"{reason}: "))),
        )
        for (tenant, reason, message), pods in largest[:_MOST_PENDING_ROWS]
    )
    yield table("table.pending", ("Tenant", "Pods", tag("th.number", "GPUs"), "Why"), rows)
    if more := sum(len(pods) for _key, pods in largest[_MOST_PENDING_ROWS:]):
        yield tag("p.note", f"And {counted(more, 'more pod')}, which audit.json lists.")


def _natural_key(name: str) -> str:
    """Return a sort key under which gpu-2 comes before gpu-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)


def _used(node: Object) -> float:
    return float(sum(node["used"].values()))


def _percent(part: float, whole: float) -> str:
    return f"{100 * part / whole if whole else 0:.2f}%"


def _node(node: Object, colours: _Colours, *, with_model: bool) -> Markup:
    size, is_ready = max(node["gpus"], _used(node)), node["state"] == "ready"
    shares = (
        tag("i", style=f"width:{_percent(gpus, size)};background:{colours.of(tenant)}", title=f"{tenant}: {gpus}")
        for tenant, gpus in node["used"].items()
    )
    used = {node["owner"]: 0, **node["used"]} if node["owner"] else node["used"]
    model, node_pool = node.get("model") if with_model else None, node.get("node_pool") if node["owner"] else None
    kind = ", ".join(filter(None, (model, node_pool)))
    users = [tag("div", colours.named(tenant), tag("span", spelt(gpus))) for tenant, gpus in used.items()]
    return tag(
        "div.node" if is_ready else "div.node.away",
        tag("div.title", tag("b", node["name"]), tag("span", f"{spelt(round(_used(node), 3))}/{node['gpus']}")),
        tag("div.note", kind) if kind else None,
        tag("div.gpus", shares, style=f"--gpus:{node['gpus'] if 0 < node['gpus'] <= _MOST_TICKS else 1}"),
        tag("div.users", (users or tag("div.note", "idle")) if is_ready else (tag("em", node["state"]), users)),
    )


def _queue_rows(report: Object) -> Iterator[tuple[int, Object]]:
    """Yield each queue of the host's tree with its depth, and then the tenants that have no queue in it."""
    # The pool's queue has the pool's size as its quota, which is nobody's guarantee.
    queues = {
        each["name"]: each for each in report["queues"] if not each["cluster"] and not is_pool_queue(each["name"])
    }
    apart = [each for each in report["tenants"] if each["name"] not in queues and each["state"] != "absent"]
    in_use = {
        each["name"]: {queue_name(each["name"], pool["name"]) for pool in each["node_pools"]}
        for each in report["tenants"]
        if each.get("node_pools")
    }
    # Leave out the closed queues of node pools that a tenant does not have.
    queues = {name: each for name, each in queues.items() if name in in_use.get(owner_of_queue(name), [name])}
    children: dict[str, list[Object]] = {}
    for __, queue in sorted(queues.items()):
        children.setdefault(queue["parent"] if queue["parent"] in queues else "", []).append(queue)

    def branch(queue: Object, depth: int) -> list[tuple[int, Object]]:
        return [(depth, queue), *(row for child in children.get(queue["name"], []) for row in branch(child, depth + 1))]

    tenants = {*report["left_out"], *(tenant["name"] for tenant in report["tenants"])}
    for rows in (branch(root, 0) for root in children.get("", [])):
        # Leave out unused trees, such as the default queues that KAI installs.
        if any(
            owner_of_queue(queue["name"]) in tenants or queue["guaranteed"] or queue["requested"]
            for _depth, queue in rows
        ):
            yield from rows
    if apart:
        yield 0, {"name": "Without a host queue", **dict.fromkeys(NUMBERS), "is_heading": True}
        yield from ((1, tenant) for tenant in apart)


def _queue(depth: int, queue: Object, colours: _Colours) -> Markup:
    if queue.get("is_heading"):
        return tag("tr.root", tag("td", queue["name"], colspan=2 + len(NUMBERS)))
    guaranteed, capped, allocated, requested = (queue[key] for key in NUMBERS)
    scale = 1.04 * max(queue[key] or 0 for key in NUMBERS)
    colour = f"--colour:{colours.of(queue['name'] if depth else HOST)}"
    bar = tag(
        "div.bar",
        tag("i.waits", style=f"width:{_percent(requested or 0, scale)}"),
        tag("i.held", style=f"width:{_percent(allocated or 0, scale)}"),
        tag("i.cap", style=f"left:{_percent(capped, scale)}") if capped else None,
        tag("i.guarantee", style=f"left:{_percent(guaranteed, scale)}") if guaranteed else None,
        style=colour,
    )
    name = colours.named(queue["name"]) if depth else queue["name"]
    return tag(
        "tr" if depth else "tr.root",
        tag("td", name, style=f"padding-left:{12 + 16 * depth}px"),
        tag("td", bar),
        (tag("td.number", spelt(queue[key])) for key in NUMBERS),
    )
