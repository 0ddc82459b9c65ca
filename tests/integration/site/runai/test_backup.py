"""What a backup holds of Run:ai, and what a restore brings back."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.backup.layout import SITE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import name_of
from tests.support.backups import archive_of, back_up
from tests.support.marks import licensed
from tests.support.restores import Restorable


@pytest.mark.soak
@licensed
def test_a_backup_has_the_tenants_registration_and_the_sites_login(s3, modules, central, spec, tenants, name):
    store = s3.variables()
    tenants.onboard(name, started=True, **spec)
    result = back_up(modules, tenants, store, name)
    assert not result.get("failed"), result["msg"]
    with archive_of(store) as archive:
        site, own = (set(map(name_of, archive.open(*archive.find(each)).state()["objects"])) for each in (SITE, name))
    assert {f"tenant-{name}", f"runai-cluster-{name}"} <= own
    assert {"runai-central", *own} <= site


@pytest.mark.soak
@licensed
def test_a_restored_tenant_is_registered_in_place_and_after_offboarding(s3, modules, central, spec, tenants, name):
    tenant = Restorable(modules, tenants, s3, name, **spec)
    tenant.onboard()
    tenant.write("early")
    tenant.back_up()
    for is_offboarded in (False, True):
        if is_offboarded:
            tenants.offboard(name)
            assert name not in central.names("clusters")
        tenant.restore()
        assert (tenant.written(), central.names("clusters").count(name)) == (["early"], 1)
        assert not tenant.onboard()["changed"]
