"""tenant_storage and tenant_datasets as people type them, and what they make of a tenant's cluster."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.tenant_record import Record
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.values import default_values
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.input.tenant import (
    checked_tenant,
    warn_of_idle_variables,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.reading import read_request, wanted_record
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.storage.dataset import datasets_for

EXPORT = {"server": "nfs.example.com", "path": "/exports/a"}
IMAGES = {"name": "images", "namespace": "default", "nfs": EXPORT}
CSI = {"driver": "fs.example.com", "volume_handle": "fs-1"}
FAST = "fast.storageclass.storage.k8s.io/requests.storage"


def request(name="nlp", origin="inventory", **given):
    variables = {f"tenant_{key}": value for key, value in {"trusted": True, **given}.items()}
    params = dict.fromkeys(("search_path", "machines", "fabric"))
    params |= {"name": name, "state": "present", "origin": origin, "variables": variables, "answered": list(variables)}
    return read_request(params, Run())


def tenant(name="nlp", **given):
    asked = request(name, **given)
    return checked_tenant(asked, asked.given)


def class_sync(**given):
    return dig(default_values(tenant(**given).cluster, "", ""), "sync.fromHost.storageClasses")


@pytest.mark.parametrize(
    ("name", "clean", "spellings"),
    [
        ("storage", {"fast": "2Ti"}, ["fast: 2Ti", '{"fast": "2Ti"}', {"fast": " 2Ti "}]),
        ("storage", {"a": "unlimited", "7": "0"}, [{"a": "Unlimited", 7: 0}]),
        ("storage", "unlimited", ["Unlimited\n"]),
        ("storage", {}, ["{}"]),
        (
            "datasets",
            [IMAGES],
            [{"name": "images", "nfs": EXPORT}, "- name: images\n  nfs: nfs.example.com:/exports/a"],
        ),
        ("datasets", [{**IMAGES, "nfs": {"server": "fd00::1", "path": "/"}}], [{**IMAGES, "nfs": "[fd00::1]:/"}]),
        (
            "datasets",
            [{**IMAGES, "mount_options": ["hard", "vers=4.1"]}],
            [{**IMAGES, "mount_options": "hard,vers=4.1"}],
        ),
        ("datasets", [], ["[]"]),
    ],
)
def test_each_spelling_and_its_result_are_read_alike(name, clean, spellings):
    assert [request(**{name: each}).given[name] for each in (*spellings, clean)] == [clean] * (len(spellings) + 1)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        *(({"storage": each}, "give each StorageClass a size") for each in ("2Ti", "fast=2Ti", ["fast"], False, "{a")),
        *(({"storage": {"fast": each}}, "write a size like") for each in ("2TB", "2 Ti", "2ti", "1,5Ti", "-1Gi", True)),
        ({"storage": "{fast:2Ti}"}, "'fast:2Ti' without a size"),
        ({"storage": {"fast": 500}}, "means 500 bytes"),
        ({"storage": {"fast": "500m"}}, "means 0.5 bytes"),
        ({"storage": {"Fast,slow": "1Ti"}}, "not a valid name"),
        ({"storage": {"fast": "1Ti"}, "quota": {FAST: "2Ti"}}, "both cap class fast"),
        ({"storage": {}, "values": nest({"sync.toHost.storageClasses.enabled": True})}, "tenant_storage cannot work"),
        ({"storage": {}, "values": nest({"sync.fromHost.storageClasses.selector": None})}, "changes sync.fromHost"),
        ({"datasets": IMAGES, "values": nest({"sync.toHost.persistentVolumes.enabled": True})}, "datasets cannot work"),
        ({"datasets": ["images"]}, "must be a mapping"),
        ({"datasets": {"nfs": EXPORT}}, "has no name"),
        ({"datasets": {"name": "images"}}, "neither nfs nor csi"),
        ({"datasets": {**IMAGES, "csi": CSI}}, "both nfs and csi"),
        ({"datasets": [IMAGES, IMAGES]}, "default/images twice"),
        ({"datasets": {**IMAGES, "name": "ImageNet"}}, "not a valid name"),
        ({"datasets": {**IMAGES, "read_only": False}}, "has no key read_only"),
        ({"datasets": {**IMAGES, "mount_options": ["hard,rw"]}}, "has rw"),
        ({"datasets": {**IMAGES, "nfs": "nfs://host/a"}}, "write SERVER:/PATH"),
        ({"datasets": {**IMAGES, "nfs": {**EXPORT, "path": "exports"}}}, "write it like /exports"),
        ({"datasets": {**IMAGES, "nfs": {**EXPORT, "server": "host:2049"}}}, "write it like nfs.example.com"),
        ({"datasets": {"name": "a", "csi": {"driver": "a.io", "volumeHandle": "1"}}}, "Did you mean volume_handle"),
        ({"datasets": {"name": "a", "csi": {**CSI, "volume_handle": " "}}}, "volume_handle is empty"),
        ({"datasets": {"name": "a", "csi": {**CSI, "node_stage_secret": "key"}}}, "NAMESPACE/NAME"),
    ],
)
def test_a_mistake_is_refused_without_a_cluster(given, words):
    with pytest.raises(Failure, match=words):
        tenant(**given)


def test_a_tenant_sees_all_classes_or_those_with_its_own_label():
    assert class_sync() == {"enabled": True}
    assert class_sync(values=nest({"sync.toHost.storageClasses.enabled": True})) is None
    ours, theirs = (class_sync(name=name, storage={})["selector"] for name in ("nlp", "vision"))
    assert ours != theirs
    assert "nlp" not in str(ours)
    assert class_sync(storage={"fast": "1Ti"})["selector"] == ours


def test_sizes_become_caps_and_datasets_take_nothing_from_the_tenants():
    quota = {"requests.storage": "1Gi", "persistentvolumeclaims": 3, "count/persistentvolumeclaims": None}
    found = tenant(storage={"fast": "1Ti", "bulk": "unlimited"}, datasets=IMAGES, quota=quota).cluster.quota
    assert found == {**quota, FAST: "1Ti", "requests.storage": "1025Mi", "persistentvolumeclaims": "4"}


def test_a_private_tenant_is_told_that_neither_has_an_effect():
    private, run = tenant(isolation="private", nodes=["metal-1"], storage={"fast": "1Ti"}, datasets=IMAGES), Run()
    warn_of_idle_variables(run, private.spec)
    assert run.warnings == ["With private nodes, these variables have no effect: tenant_storage, tenant_datasets."]
    assert (datasets_for(private), private.cluster.quota) == ([], {})


def test_a_survey_keeps_both_until_it_answers_them():
    stored = Record("survey", {"trusted": True, "storage": {"fast": "1Ti"}, "datasets": [IMAGES]})
    assert wanted_record(request(origin="survey", storage="", datasets=""), Run(), stored) == stored
    lifted = wanted_record(request(origin="survey", storage="unlimited", datasets="[]"), Run(), stored).spec
    assert (lifted.storage, lifted.datasets) == ("unlimited", [])


def test_a_csi_dataset_keeps_all_of_its_source():
    csi = {**CSI, "volume_attributes": {"static": True, "port": 988}, "fs_type": "x", "node_stage_secret": "fs/key"}
    [dataset] = datasets_for(tenant(datasets={"name": "a", "csi": csi}))
    assert dataset.volume()["spec"]["csi"] == {
        "driver": "fs.example.com",
        "volumeHandle": "fs-1",
        "volumeAttributes": {"static": "true", "port": "988"},
        "fsType": "x",
        "nodeStageSecretRef": {"namespace": "fs", "name": "key"},
        "readOnly": True,
    }


@pytest.mark.parametrize("typed", ["nfs://files/a", "files:a", "files: /a"])
def test_an_export_in_another_form_is_refused_with_the_right_one(typed):
    with pytest.raises(Failure, match="write SERVER:/PATH"):
        tenant(datasets=[{"name": "a", "nfs": typed}])
