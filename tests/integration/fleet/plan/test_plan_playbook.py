"""One plan for the fleet, through onboard-tenant.yml."""

import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import labels_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import QUEUE
from tests.support.tenants import UNSTARTED

pytestmark = pytest.mark.slow


def dedicated(*nodes):
    return {"tenant_isolation": "dedicated", "tenant_nodes": list(nodes)}


def outcomes(run):
    """Each tenant that had a task, with what became of it."""
    return {
        host: "failed" if counts["failed"] else "changed" if counts["changed"] else "ok"
        for host, counts in run.recap.items()
        if host != "localhost"
    }


def test_a_fleet_is_planned_and_changed_as_one(kube, audit, plays, tenants):
    def onboard(hosts, *arguments, **options):
        return plays.onboard(plays.inventory(hosts, tenant_trusted=True, **UNSTARTED), *arguments, **options)

    hosts = {
        "ant": {"tenant_gpus": 40},
        "bee": {"tenant_gpus": 8},
        "cat": dedicated("gpu-07"),
        "dog": dedicated("gpu-08"),
    }
    greedy = {"eel": dedicated("gpu-08"), "fox": {"tenant_gpus": 16}, "gnu": {"tenant_gpus": "{{ typo }}"}}
    expected = {**dict.fromkeys(hosts, "changed"), **dict.fromkeys(greedy, "failed")}
    with audit.no_writes():
        preview = onboard(hosts | greedy, "--check")
    assert (preview.code, outcomes(preview)) == (2, expected), preview.output
    assert "Tenant eel: tenant_nodes has gpu-08, which tenant dog owns" in preview.text
    assert "Tenant fox: tenant_gpus is 16, but only 0 of the 48 shared GPUs" in preview.text
    assert "'typo' is undefined" in preview.text
    first = onboard(hosts | greedy)
    assert outcomes(first) == expected, first.output
    assert [(tenants.info(name), kube.get(kinds.NAMESPACE, f"tenant-{name}")) for name in greedy] == [(None, None)] * 3

    # Those that take come first in the inventory and in the alphabet, and one fork makes them run in that order.
    swapped = {
        "ant": {"tenant_gpus": 44},
        "bee": {"tenant_gpus": 4},
        "cat": dedicated("gpu-08"),
        "dog": dedicated("gpu-07"),
    }
    second = onboard(swapped, "--forks=1").succeeded()
    assert outcomes(second) == dict.fromkeys(hosts, "changed")
    quotas = [dig(kube.get(QUEUE, name), "spec.resources.gpu.quota") for name in ("ant", "bee", "tenants")]
    assert quotas == [44, 4, 48]
    owners = [labels_of(kube.get(kinds.NODE, node))["gpufleet.io/tenant"] for node in ("gpu-07", "gpu-08")]
    assert (owners, tenants.holds()) == (["dog", "cat"], {})

    with audit.no_writes():
        third = onboard(
            swapped, env={"ANSIBLE_SHOW_CUSTOM_STATS": "1", "ANSIBLE_CALLBACK_RESULT_FORMAT": "json"}
        ).succeeded()
    assert outcomes(third) == {}
    artifacts = json.loads(third.output.partition("RUN:")[2])["gpufleet_tenants"]
    assert {name: each["gpus"] for name, each in artifacts.items()} == {"ant": 44, "bee": 4, "cat": 8, "dog": 8}

    # A tenant outside --limit gives nothing back.
    with audit.no_writes():
        limited = onboard(swapped | {"ant": {"tenant_gpus": 1}, "bee": {"tenant_gpus": 8}}, "--limit=bee,cat")
    assert outcomes(limited) == {"bee": "failed", "cat": "ok"}


def test_a_later_play_goes_on_after_a_refusal_and_play_variables_reach_the_plan(playbooks, plays, tenants, tmp_path):
    def imported(**variables):
        return {"ansible.builtin.import_playbook": "gpufleet.tenancy.onboard_tenant", "vars": variables}

    tenants.onboard("fine", gpus=1)
    hosts = {"fine": {"tenant_gpus": 1, "tenant_gpu_limit": "{{ omit }}"}, "typo": {"tenant_gpu": 1}}
    dated = tmp_path / "dated.yml"
    dated.write_text("tenants: {hosts: {dated: {tenant_values: {2026-01-01: frozen}}}}")
    later = {
        "hosts": "tenants",
        "gather_facts": False,
        "tasks": [{"debug": {"msg": "on with {{ inventory_hostname }}"}}],
    }
    playbook = playbooks.write([imported(), later, imported(tenant_gpu_weight=3)])
    inventory = plays.inventory(hosts, tenant_trusted=True, **UNSTARTED)
    run = playbooks.finish(plays.start(playbook, inventory, f"--inventory={dated}"))
    assert outcomes(run) == {"fine": "changed", "typo": "failed", "dated": "failed"}, run.output
    assert "Tenant dated: a variable cannot be evaluated: keys must be" in run.text
    assert ("on with fine" in run.text, "on with typo" in run.text) == (True, False)
    assert tenants.info("fine")["variables"]["tenant_gpu_weight"] == 3
