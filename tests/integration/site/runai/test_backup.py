"""What a backup holds of Run:ai."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.backup.layout import SITE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import name_of
from tests.support.backups import archive_of, back_up
from tests.support.marks import licensed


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
