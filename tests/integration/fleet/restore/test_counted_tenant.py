"""A tenant that has its nodes by number, in the runs that work from its record."""

import pytest

from tests.support.declared import declared
from tests.support.restores import Restorable

pytestmark = [pytest.mark.slow, pytest.mark.soak]


def test_it_can_be_upgraded_and_gets_its_own_node_back_from_a_restore(modules, name, s3, tenants):
    tenants.onboard(name, started=True, nodes=["gpu-06"])
    counted = {"isolation": "dedicated", "trusted": False, "node_count": 1}
    tenant = Restorable(modules, tenants, s3, name, **counted)
    assert tenant.onboard()["tenant"]["nodes"] == ["gpu-06"]
    inventory = declared(tenants, {name: counted}, {})
    assert not modules.run("tenant_upgrade", check_mode=True, inventory=inventory)["changed"]
    tenant.write("early")
    tenant.back_up()
    tenants.offboard(name)
    tenant.restore()
    assert (tenants.info(name)["nodes"], tenant.written()) == (["gpu-06"], ["early"])
