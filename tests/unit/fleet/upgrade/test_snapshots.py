from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.upgrade.snapshots import choose_store
from tests.support.declared import upgrade_settings

VOLUMES = {"/tmp": {"emptyDir": {}}, "/data/cache": {"emptyDir": {}}, "/backups": {"nfs": {"path": "/"}}}


def choose(store="database.embedded", *, has_claim=True, **variables):
    """Return the folder that tenant acme's snapshot goes to, and the warnings."""
    volumes = VOLUMES if has_claim else {**VOLUMES, "/data": {"emptyDir": {}}}
    mounts = [{"name": path, "mountPath": path} for path in {"/data", *volumes}]
    pod = {
        "containers": [{"name": "syncer", "volumeMounts": mounts}],
        "volumes": [{"name": path, **source} for path, source in volumes.items()],
    }
    claims = [{"metadata": {"name": "/data"}}] if has_claim else []
    spec = {"template": {"spec": pod}, "volumeClaimTemplates": claims}
    release = SimpleNamespace(
        name="acme",
        chart_version="0.36.1",
        effective_values=nest({f"controlPlane.backingStore.{store}.enabled": True}),
        manifests=[{"kind": "StatefulSet", "metadata": {"name": "acme"}, "spec": spec}],
    )
    run = Run()
    chosen = choose_store(run, SimpleNamespace(cluster=release, release=release), upgrade_settings(**variables))
    return chosen and chosen.folder, " ".join(run.warnings)


def test_the_default_is_a_snapshot_under_data_unless_the_tenant_is_named():
    assert choose() == choose("etcd.embedded") == choose(without_snapshot="other") == ("data/upgrade-snapshots", "")
    assert choose(without_snapshot="acme", snapshot_url="s3://b/f") == (None, "")


@pytest.mark.parametrize("folder", ["tmp/snapshots", "snapshots", "database", "data/cache/snapshots"])
def test_a_folder_that_goes_with_the_pod_is_refused(folder):
    with pytest.raises(Failure, match=f"/{folder} is on no persistent volume .* under container:///data"):
        choose(snapshot_url=f"container:///{folder}")


def test_without_a_claim_only_another_volume_or_a_remote_store_will_do():
    with pytest.raises(Failure, match="set upgrade_snapshot_url to an s3://"):
        choose("etcd.external", has_claim=False, snapshot_url="container:///data")
    assert choose("etcd.external", has_claim=False, snapshot_url="container:///backups/a") == ("backups/a", "")
    assert choose("etcd.external", has_claim=False, snapshot_url="s3://b/f") == ("b/f", "")


@pytest.mark.parametrize("variables", [{}, {"snapshot_url": "s3://b/f"}])
def test_an_upgrade_that_would_destroy_the_tenants_data_is_refused(variables):
    with pytest.raises(Failure, match=r"would destroy its data.* name acme in upgrade_without_snapshot"):
        choose(has_claim=False, **variables)


@pytest.mark.parametrize(("store", "cause"), [("etcd.deploy", "deployed etcd"), ("etcd.external", "no persistent")])
def test_a_store_outside_the_pod_goes_without_the_default_snapshot(store, cause):
    folder, warning = choose(store, has_claim=False)
    assert folder is None
    assert cause in warning


def test_a_snapshot_that_was_asked_for_is_never_skipped():
    with pytest.raises(Failure, match="does not support snapshots of deployed etcd"):
        choose("etcd.deploy", snapshot_url="s3://b/f")
