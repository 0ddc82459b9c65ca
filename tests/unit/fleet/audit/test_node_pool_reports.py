"""Each report counts each node pool by itself."""

from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit import formats
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.gpu_views import (
    node_pool_section,
    queue_tree,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.node_pools import node_pool_rows
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.verdict import judge
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.claim import Claim

NUMBERS = {"guaranteed": 4, "capped": None, "allocated": 2, "requested": 6}
MARKS = {"department": "d", "isolation": "shared", "state": "present", "status": "pass", **NUMBERS}
CLAIMS = {"nlp": Claim("shared", "d").guaranteed({"h100": 4}), "plain": Claim("shared", "d", 4)}


def node(pool, model, owner="", state="ready"):
    return {
        "node_pool": pool,
        "model": model,
        "owner": owner,
        "state": state,
        "gpus": 8,
        "backing": 8,
        "used": {"a": 1},
    }


NODES = [node("", ""), node("h100", "H100"), node("h100", "<b>", "acme"), node("h100", "H100", state="cordoned")]
REPORT = {
    "time": "2026-01-02T03:04:05Z",
    "left_out": [],
    "pending": [],
    **judge([], "high"),
    "node_pools": node_pool_rows(CLAIMS, NODES, is_partial=False),
    "tenants": [
        {"name": "nlp", **MARKS, "node_pools": [{"name": "h100", **NUMBERS}]},
        {"name": "plain", **MARKS, "node_pools": []},
    ],
    "queues": [
        {"name": name, "parent": "", "cluster": "", **NUMBERS}
        for name in ("nlp", "nlp.h100", "nlp.lost", "plain", "shared.gpufleet.io.h100")
    ],
}


def test_only_ready_shared_nodes_back_a_node_pools_guarantees():
    figures = {"total": 24, "dedicated": 8, "shared": 8, "guaranteed": 4, "allocated": 3}
    assert REPORT["node_pools"][1] == {"name": "h100", "models": ["<b>", "H100"], **figures}


def test_a_host_without_node_pools_hears_of_none():
    assert node_pool_rows({"plain": CLAIMS["plain"]}, NODES[:1], is_partial=False) == []
    report = {**REPORT, "node_pools": [], "tenants": REPORT["tenants"][1:]}
    assert (node_pool_section(report), "node_pool" in formats.as_prometheus(report)) == ({}, False)


def test_the_files_have_each_tenant_in_each_of_its_node_pools():
    assert formats.as_node_pool_csv(REPORT).splitlines()[1:] == ["nlp,h100,4,,2,6", "plain,default,4,,2,6"]
    gauges = formats.as_prometheus(REPORT).splitlines()
    assert 'gpufleet_tenant_node_pool_requested_gpus{tenant="plain",node_pool="default"} 6' in gauges
    assert 'gpufleet_node_pool_model{node_pool="h100",model="H100"} 1' in gauges
    assert formats.as_table(REPORT).splitlines()[2].split() == ["in", "h100", "4", "-", "2", "6"]


def test_the_page_shows_models_as_text_and_leaves_closed_queues_out():
    assert "&lt;b&gt;, H100" in node_pool_section(REPORT)["Node pools"]
    tree = "".join(queue_tree(REPORT))
    assert [queue["name"] for queue in REPORT["queues"] if f">{queue['name']}<" in tree] == ["nlp.h100", "plain"]
