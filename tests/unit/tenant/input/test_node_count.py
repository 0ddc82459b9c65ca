"""tenant_node_count and tenant_node_selector as people type them, and the nodes that other tenants list."""

import pytest
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar
from ansible.utils.vars import load_extra_vars
from ansible.vars.hostvars import HostVars
from ansible.vars.manager import VariableManager

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.tenant_record import Record
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.input.tenant import checked_tenant
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.reading import read_request, wanted_record
from ansible_collections.gpufleet.tenancy.plugins.plugin_utils._listed_nodes import ListedNodes

SELECTOR = {"example.com/model": "H100", "rack": "7"}
COUNTED = {"isolation": "dedicated", "node_count": 2, "node_selector": SELECTOR}


def request(origin="inventory", **given):
    variables = {f"tenant_{key}": value for key, value in given.items()}
    params = {"name": "acme", "state": "present", "origin": origin, "variables": variables, "answered": [*variables]}
    return read_request(dict.fromkeys(("search_path", "machines", "fabric")) | params, Run())


@pytest.mark.parametrize(
    "selector",
    [
        {"example.com/model": "H100", "rack": 7},
        "example.com/model=H100,rack=7",
        " example.com/model = H100\r\nrack==7\n",
        "example.com/model: H100\nrack: 7",
        '{"example.com/model": "H100", "rack": "7"}',
    ],
)
def test_a_selector_is_a_mapping_or_what_kubectl_takes(selector):
    assert request(isolation="dedicated", node_count=" 2", node_selector=selector).given == COUNTED


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"node_count": 0}, "tenant_node_count is 0; write 1 or more"),
        ({"node_count": 1.5}, "write a whole number"),
        ({"node_count": True}, "write a whole number"),
        ({"node_count": None}, "tenant_node_selector is set but tenant_node_count is not"),
        ({"node_selector": "H100"}, "tenant_node_selector must be a mapping"),
        ({"node_selector": "rack=1,rack=2"}, "has a label twice"),
        ({"node_selector": "rack!=1"}, "tenant_node_selector.*rack!"),
        ({"nodes": "gpu-01"}, "two ways to give it nodes"),
        ({"isolation": "shared"}, "tenant_isolation is shared; set that to dedicated"),
        ({"isolation": "private"}, "use tenant_nodes or tenant_auto_nodes"),
    ],
)
def test_bad_input_is_refused(given, message):
    def read():
        asked = request(**COUNTED | given)
        return checked_tenant(asked, asked.given)

    with pytest.raises(Failure, match=message):
        read()


@pytest.mark.parametrize("origin", ["survey", "inventory"])
def test_an_answer_for_one_way_ends_the_other_and_blanks_change_nothing(origin):
    def after(stored, **answers):
        asked = request(origin, isolation="dedicated", **{"nodes": "", "node_count": "", "node_selector": ""} | answers)
        return wanted_record(asked, Run(), Record(origin, stored)).given

    named = {"isolation": "dedicated", "nodes": ["gpu-01"]}
    assert (after(COUNTED), after(named)) == (COUNTED, named)
    assert after(COUNTED, nodes="gpu-01") == named
    assert after(named, node_count="2", node_selector=SELECTOR) == COUNTED
    assert after(COUNTED, node_count="3") == COUNTED | {"node_count": 3}


INVENTORY = """
tenants:
  hosts:
    ranged: {tenant_nodes: "gpu-[01:02]"}
    templated: {tenant_nodes: ["{{ own }}"], own: gpu-03}
    broken: {tenant_nodes: "{{ nothing }}"}
    elsewhere: {tenant_nodes: [gpu-04], tenant_host_context: other}
    counted: {tenant_node_count: 1}
"""


@pytest.mark.parametrize("extra", [{}, {"tenant_nodes": ""}], ids=["plain", "behind a survey's blank"])
def test_the_nodes_that_tenants_of_the_same_host_list_are_found(tmp_path, monkeypatch, extra):
    (tmp_path / "hosts.yml").write_text(INVENTORY)
    monkeypatch.setattr(load_extra_vars, "extra_vars", extra, raising=False)
    loader = DataLoader()
    manager = InventoryManager(loader, [str(tmp_path / "hosts.yml")])
    hostvars = HostVars(manager, VariableManager(loader, manager), loader)
    listed = ListedNodes(Templar(loader), {"hostvars": hostvars, "groups": manager.get_groups_dict()})
    assert listed.beside({}) == {"ranged": ["gpu-01", "gpu-02"], "templated": ["gpu-03"], "broken": None}
    assert listed.beside({"tenant_host_context": "other"}) == {"elsewhere": ["gpu-04"], "broken": None}
    assert hostvars.raw_get("counted").get("tenant_nodes") == extra.get("tenant_nodes")
