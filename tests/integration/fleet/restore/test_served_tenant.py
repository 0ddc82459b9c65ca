"""A tenant with a Stack and a domain, which the playbook restores by --limit."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.runai.ingress import INGRESS_CLASS
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger
from tests.support.cluster import existing
from tests.support.restores import Restorable
from tests.support.running import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.soak]


@pytest.fixture(autouse=True)
def ingress_class(kube):
    with existing(
        kube, INGRESS_CLASS, INGRESS_CLASS.new("traefik", spec={"controller": "traefik.io/ingress-controller"})
    ):
        yield


def test_it_has_its_domain_and_the_stack_of_todays_inventory(kube, modules, name, playbooks, plays, s3, tenants):
    def stacks(greeting):
        return [{"name": "tools", "src": str(ROOT / "examples/stacks/tools"), "parameters": {"greeting": greeting}}]

    def state():
        with tenant.inside() as inside:
            greetings = list(inside.get(kinds.CONFIG_MAP, "welcome", "tools")["data"].values())
        return tenant.written(), greetings, Ledger(kube, Run()).claims()[name].domains

    ingress = {"class": "traefik", "controller_namespace": "default", "domains": ["back.example.test"]}
    tenant = Restorable(modules, tenants, s3, name, ingress=ingress, stacks=stacks("then"))
    tenant.onboard()
    tenant.write("early")
    tenant.back_up()
    tenant.write("late")
    tenant.onboard(stacks=stacks("now"))
    tenant.restore()
    assert state() == (["early"], ["now"], ingress["domains"])

    tenants.offboard(name)
    rival = f"{name}-rival"
    tenants.onboard(rival, ingress=ingress)
    assert rival in tenant.attempt()["msg"]
    tenants.offboard(rival)
    hosts = {name: {"tenant_ingress": ingress, "tenant_stacks": stacks("now")}, rival: {}}
    inventory = plays.inventory(hosts, tenant_trusted=True, **tenant.store)
    playbooks.finish(plays.start("restore.yml", inventory, f"--limit={name}", tenant_confirm_restore=name)).succeeded()
    assert (state(), tenants.info(rival)) == ((["early"], ["now"], ingress["domains"]), None)
