"""One tenant's classes and datasets from onboarding to offboarding, as the shipped accounts. Tests go in order."""

import contextlib
from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, merge
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import STORAGE_CLASS, VOLUME, VOLUME_CLAIM
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import (
    annotations_of,
    is_terminating,
    labels_of,
    name_of,
)
from tests.support.accounts import kubeconfig_with, token_of
from tests.support.cluster import edit, existing, kubectl, pod, ready_for_pods, running, subjects
from tests.support.fleet import Fleet, evidence, named, statuses
from tests.support.running import eventually
from tests.support.syncer import syncer_of

pytestmark = pytest.mark.slow

NAME, OTHER, NAMESPACE = "stored", "beside", "tenant-stored"
BETA = "volume.beta.kubernetes.io/storage-class"
# The host shortens this name.
CORPUS = "a-corpus-of-texts-whose-name-is-longer-than-most-names-are"
IMAGES = {"name": "images", "nfs": "nfs.example.invalid:/exports/images", "mount_options": ["hard"]}
TEXTS = {"name": CORPUS, "namespace": "ml", "csi": {"driver": "fs.example.invalid", "volume_handle": "texts"}}
GIVEN = {"storage": {"local": "2Gi", "fast": "10Gi"}, "datasets": [IMAGES, TEXTS]}
NO_OTHER = "tenant_storage gives this tenant the StorageClasses"


def claim(name="probe", size="1Gi", annotations=None, **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **spec}
    return VOLUME_CLAIM.new(name, "default", metadata={"annotations": annotations or {}}, spec=spec)


def mounting(name="probe", **source):
    return pod(name, volumes=[{"name": "data", **source}], terminationGracePeriodSeconds=0)


def on_host(name):
    return f"{name}-x-default-x-{NAME}"


def storage_class(name):
    fields = {"provisioner": "lab.gpufleet.io/local", "volumeBindingMode": "WaitForFirstConsumer"}
    return STORAGE_CLASS.new(name, allowVolumeExpansion=True, **fields)


def volumes(kube):
    """The datasets' volumes, by the type of their source."""
    found = kube.find(VOLUME, labels=f"gpufleet.io/tenant={NAME}")
    return {"nfs" if "nfs" in each["spec"] else "csi": each for each in found}


def phase(kube, name, namespace="default"):
    return dig(kube.get(VOLUME_CLAIM, name, namespace), "status.phase")


def sees(site, *classes):
    eventually(lambda: sorted(map(name_of, site.inside.find(STORAGE_CLASS))) == sorted(classes))


def delete(kube, kind, name, namespace="default"):
    kube.delete(kind, kube.get(kind, name, namespace))
    eventually(lambda: not kube.get(kind, name, namespace))


def refusal(syncer, body):
    try:
        syncer.try_create(body)
    except ApiError as error:
        return str(error)
    return ""


@pytest.fixture(scope="module")
def site(lab, kube, modules, playbooks, module_tenants):
    accounts = {name: {"kubeconfig": kubeconfig_with(lab, token_of(lab, name))} for name in ("onboard", "audit")}
    fleet = Fleet(modules, playbooks, module_tenants, {})

    def onboard(check_mode=False, **given):
        fleet.hosts[NAME] = {f"tenant_{key}": value for key, value in {"trusted": True, **given}.items()}
        options = module_tenants.options(NAME, started=True, **given)
        return modules.run("tenant", check_mode=check_mode, **options, **accounts["onboard"])

    def audit():
        return fleet.audit(accounts["audit"], audit_fail_on="never", audit_whole_inventory=False)

    with contextlib.ExitStack() as exits:
        for name in ("fast", "gold"):
            exits.enter_context(existing(kube, STORAGE_CLASS, storage_class(name)))
        plan, first = onboard(check_mode=True, **GIVEN), onboard(**GIVEN)
        probe = ("--clusterrole=gpufleet-audit-probe", "--serviceaccount=gpufleet-system:gpufleet-audit")
        kubectl("create", "rolebinding", "probe", "-n", NAMESPACE, *probe)
        inside = exits.enter_context(module_tenants.inside(NAME))
        ready_for_pods(inside, "default")
        syncer = exits.enter_context(contextlib.contextmanager(syncer_of)(lab, NAME))
        yield SimpleNamespace(onboard=onboard, audit=audit, plan=plan, first=first, inside=inside, syncer=syncer)
    kubectl("delete", "clusterrolebinding", "gpufleet-onboard", "gpufleet-audit")


def test_all_of_it_is_in_the_plan_and_a_second_run_writes_nothing(site, kube, module_tenants, audit):
    ours = {
        f"the StorageClasses that tenant {NAME} may claim",
        f"StorageClass fast's label for tenant {NAME}",
        f"ResourceQuota {NAMESPACE}/{NAME}-caps",
        "PersistentVolumeClaim default/images",
        f"PersistentVolumeClaim ml/{CORPUS}",
        *(f"PersistentVolume {name_of(each)}" for each in volumes(kube).values()),
    }
    assert len(ours) == 7
    assert ours <= set(subjects(site.plan)) & set(subjects(site.first))
    assert [each for each in site.first["warnings"] if "dataset" in each] == []
    with audit.no_writes():
        assert not module_tenants.onboard(NAME, started=True, **GIVEN)["changed"]


def test_a_class_that_the_host_lacks_is_refused_before_any_write(module_tenants, site, audit):
    with audit.no_writes():
        assert "Did you mean fast?" in module_tenants.refusal(OTHER, storage={"fats": "1Ti"})


def test_the_tenant_sees_its_classes_and_a_claim_without_one_gets_the_default(site):
    sees(site, "fast", "local")
    assert site.inside.create(VOLUME_CLAIM, claim("plain"))["spec"]["storageClassName"] == "local"


def test_the_control_planes_claim_takes_nothing_from_its_size(site, kube):
    eventually(lambda: kube.get(VOLUME_CLAIM, on_host("plain"), NAMESPACE))
    assert dig(kube.get(VOLUME_CLAIM, f"data-{NAME}-0", NAMESPACE), "spec.storageClassName") == "local"
    assert refusal(site.syncer, claim(size="1Gi")) == ""
    for more in (claim(size="1025Mi"), claim(size="1025Mi", annotations={BETA: "local"})):
        assert "exceeded quota" in refusal(site.syncer, more)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (claim(storageClassName="gold"), f"{NO_OTHER} [fast,local]"),
        (claim(storageClassName=""), NO_OTHER),
        (claim(annotations={BETA: "gold"}), NO_OTHER),
        (claim(annotations={BETA: ""}, storageClassName="fast"), NO_OTHER),
        (claim(annotations={BETA: "gold"}, storageClassName="fast"), NO_OTHER),
        (claim(annotations={BETA: "fast"}, storageClassName="gold"), NO_OTHER),
        (claim(size="11Gi", storageClassName="fast"), "exceeded quota"),
        (mounting(ephemeral={"volumeClaimTemplate": {"spec": claim()["spec"]}}), "would escape tenant_storage"),
        (mounting(nfs={"server": "nfs.example.invalid", "path": "/exports/images"}), "could open a shared dataset"),
        (mounting(csi={"driver": "fs.example.invalid"}), "could open a shared dataset"),
    ],
)
def test_the_host_refuses(site, body, words):
    assert words in refusal(site.syncer, body)


@pytest.mark.parametrize(("name", "words"), [("gold", "storage class"), ("", NO_OTHER)])
def test_the_author_of_a_refused_claim_is_told_why(site, name, words):
    with existing(site.inside, VOLUME_CLAIM, claim(f"refused{name}", storageClassName=name)):
        about = f"involvedObject.name=refused{name}"
        eventually(lambda: any(words in each["message"] for each in site.inside.find(kinds.EVENT, fields=about)))


def test_a_claim_cannot_shed_its_class_to_escape_the_count(site):
    with pytest.raises(ApiError, match=NO_OTHER):
        edit(site.syncer.client, VOLUME_CLAIM, on_host("plain"), {"metadata": {"annotations": {BETA: ""}}}, NAMESPACE)


def test_a_pods_ephemeral_volume_of_its_own_class_works(site):
    template = {"spec": claim(storageClassName="fast")["spec"]}
    with existing(site.inside, kinds.POD, mounting("scratch", ephemeral={"volumeClaimTemplate": template})):
        running(site.inside, "scratch", "default")


def test_a_dataset_is_bound_and_read_only(site, kube):
    eventually(lambda: phase(site.inside, "images") == phase(site.inside, CORPUS, "ml") == "Bound")
    nfs, csi = (volumes(kube)[source]["spec"] for source in ("nfs", "csi"))
    assert (nfs["mountOptions"], csi["mountOptions"]) == (["hard", "ro"], ["ro"])
    assert nfs["nfs"] == {"server": "nfs.example.invalid", "path": "/exports/images", "readOnly": True}
    assert nfs["persistentVolumeReclaimPolicy"] == csi["persistentVolumeReclaimPolicy"] == "Retain"
    texts = {"claimName": csi["claimRef"]["name"]}
    assert "add readOnly: true" in refusal(site.syncer, mounting(persistentVolumeClaim=texts))
    assert refusal(site.syncer, mounting(persistentVolumeClaim={**texts, "readOnly": True})) == ""
    assert refusal(site.syncer, mounting(csi={"driver": "secrets-store.csi.k8s.io"})) == ""


def test_another_tenant_keeps_every_class_and_gets_no_dataset(site, lab, kube, module_tenants):
    module_tenants.onboard(OTHER)
    volume = name_of(volumes(kube)["nfs"])
    with contextlib.contextmanager(syncer_of)(lab, OTHER) as syncer:
        assert [refusal(syncer, claim(storageClassName=name)) for name in ("gold", "")] == ["", ""]
        theft = claim(on_host("images"), storageClassName="", volumeName=volume)
        assert "can bind another's volume" in refusal(syncer, theft)
        assert "shared dataset" in refusal(syncer, mounting(nfs={"server": "192.0.2.1", "path": "/"}))
    assert "can bind another's volume" in refusal(site.syncer, claim(storageClassName="", volumeName=volume))


def test_the_audit_passes_and_names_drift_that_onboarding_repairs(site, kube):
    report = site.audit()
    assert [statuses(report, NAME)[check] for check in ("storage", "datasets", "evasions")] == ["pass"] * 3
    kubectl("annotate", "namespace", NAMESPACE, "gpufleet.io/storage-classes-")
    edit(kube, VOLUME, name_of(volumes(kube)["nfs"]), {"spec": {"mountOptions": ["hard"]}})
    eventually(lambda: not refusal(site.syncer, claim(storageClassName="gold")))
    report = site.audit()
    assert {check for tenant, check in named(report) if tenant == NAME} == {"storage", "datasets"}
    assert "another StorageClass" in evidence(report, NAME, "evasions")
    assert "mountOptions" in evidence(report, NAME, "datasets")
    site.onboard(**GIVEN)
    assert volumes(kube)["nfs"]["spec"]["mountOptions"] == ["hard", "ro"]
    eventually(lambda: refusal(site.syncer, claim(storageClassName="gold")))


def test_a_claim_that_the_tenant_makes_anew_gets_no_write_access_and_is_not_deleted(site, kube):
    delete(site.inside, VOLUME_CLAIM, "images")
    eventually(lambda: volumes(kube)["nfs"]["status"]["phase"] == "Released")
    writable = claim(on_host("images"), "1Mi", accessModes=["ReadWriteMany"], storageClassName="")
    assert NO_OTHER in refusal(site.syncer, writable)
    own = site.inside.create(VOLUME_CLAIM, claim("images", storageClassName="fast"))
    eventually(lambda: kube.get(VOLUME_CLAIM, on_host("images"), NAMESPACE))
    assert any("a claim of its own" in each for each in site.onboard(**GIVEN)["warnings"])
    assert site.inside.get(VOLUME_CLAIM, "images", "default")["metadata"]["uid"] == own["metadata"]["uid"]
    assert "a claim of its own" in evidence(site.audit(), NAME, "datasets")

    delete(site.inside, VOLUME_CLAIM, "images")
    site.onboard(**GIVEN)
    assert phase(kube, on_host("images"), NAMESPACE) == "Bound"
    assert "ro" in volumes(kube)["nfs"]["spec"]["mountOptions"]


def test_a_copy_of_a_deleted_claim_is_bound_again_and_as_read_only_as_before(site, kube):
    spec = eventually(lambda: site.inside.get(VOLUME_CLAIM, "images", "default"))["spec"]
    delete(site.inside, VOLUME_CLAIM, "images")
    eventually(lambda: volumes(kube)["nfs"]["status"]["phase"] == "Released")
    site.inside.create(VOLUME_CLAIM, claim("images", **{**spec, "accessModes": ["ReadWriteMany"]}))
    assert site.onboard(**GIVEN)["changed"]
    eventually(lambda: phase(site.inside, "images") == "Bound")
    assert site.inside.get(VOLUME_CLAIM, "images", "default")["status"]["accessModes"] == ["ReadOnlyMany"]
    assert "ro" in volumes(kube)["nfs"]["spec"]["mountOptions"]


def test_a_new_dataset_does_not_take_the_name_of_a_claim(site, module_tenants):
    taken = merge(GIVEN, {"datasets": [{**IMAGES, "name": "plain"}]})
    assert "a claim of its own by that name" in module_tenants.refusal(NAME, started=True, **taken)


def test_a_pod_cannot_lie_in_wait_for_a_csi_dataset(site, kube, module_tenants):
    early = {"datasets": [{**TEXTS, "name": "early", "namespace": "default"}]}
    with existing(site.inside, kinds.POD, mounting("waiting", persistentVolumeClaim={"claimName": "early"})):
        eventually(lambda: kube.get(kinds.POD, on_host("waiting"), NAMESPACE))
        assert "name that claim without readOnly" in module_tenants.refusal(NAME, started=True, **merge(GIVEN, early))


def test_a_dataset_follows_its_new_source(site, kube):
    site.onboard(**merge(GIVEN, {"datasets": [{**IMAGES, "nfs": "nfs.example.invalid:/exports/new"}, TEXTS]}))
    bound = kube.get(VOLUME_CLAIM, on_host("images"), NAMESPACE)
    assert bound["status"]["phase"] == "Bound"
    assert kube.get(VOLUME, bound["spec"]["volumeName"])["spec"]["nfs"]["path"] == "/exports/new"
    eventually(lambda: len(kube.find(VOLUME, labels=f"gpufleet.io/tenant={NAME}")) == 2)


def test_what_is_taken_away_loses_no_data_and_stops_no_pod(site, kube):
    site.inside.create(VOLUME_CLAIM, claim("kept", storageClassName="fast"))
    site.inside.create(kinds.POD, mounting("writer", persistentVolumeClaim={"claimName": "kept"}))
    site.inside.create(kinds.POD, mounting("reader", persistentVolumeClaim={"claimName": "images"}))
    for name in ("writer", "reader"):
        running(site.inside, name, "default")
    volume = kube.get(VOLUME_CLAIM, on_host("kept"), NAMESPACE)["spec"]["volumeName"]
    less = {"storage": {"gold": "1Gi"}, "datasets": [TEXTS]}
    result = site.onboard(**less)
    assert f"Helm release {NAMESPACE}/{NAME}" not in subjects(result)
    assert any("of class fast, which is not in" in each for each in result["warnings"])
    assert any("keep a former dataset" in each for each in result["warnings"])
    sees(site, "gold")
    # It names no class, and the host's default is no longer the tenant's.
    eventually(lambda: NO_OTHER in refusal(site.syncer, claim()))
    edit(site.syncer.client, VOLUME_CLAIM, on_host("kept"), {"metadata": {"labels": {"still": "edited"}}}, NAMESPACE)
    larger = {"spec": {"resources": {"requests": {"storage": "2Gi"}}}}
    with pytest.raises(ApiError, match=NO_OTHER):
        edit(site.syncer.client, VOLUME_CLAIM, on_host("kept"), larger, NAMESPACE)
    assert not site.onboard(**less)["changed"]

    delete(site.inside, kinds.POD, "writer")
    site.inside.create(kinds.POD, mounting("again", persistentVolumeClaim={"claimName": "kept"}))
    running(site.inside, "again", "default")
    assert kube.get(VOLUME, volume)["status"]["phase"] == "Bound"
    assert is_terminating(site.inside.get(VOLUME_CLAIM, "images", "default"))
    running(site.inside, "reader", "default")
    delete(site.inside, kinds.POD, "reader")
    eventually(lambda: volumes(kube).keys() == {"csi"} and not phase(site.inside, "images"))

    delete(site.inside, kinds.POD, "again")
    delete(site.inside, VOLUME_CLAIM, "kept")
    eventually(lambda: not kube.get(VOLUME_CLAIM, on_host("kept"), NAMESPACE))


def test_all_of_it_is_removed_with_its_variable(site, kube):
    site.onboard()
    sees(site, "fast", "gold", "local")
    eventually(lambda: not volumes(kube) and not phase(site.inside, CORPUS, "ml"))
    assert [key for each in kube.find(STORAGE_CLASS) for key in labels_of(each)] == []
    settings = annotations_of(kube.get(kinds.NAMESPACE, NAMESPACE))
    assert not settings.keys() & {f"gpufleet.io/{key}" for key in ("storage-classes", "datasets", "read-only-claims")}
    assert not kube.get(kinds.RESOURCE_QUOTA, f"{NAME}-caps", NAMESPACE)
    eventually(lambda: not refusal(site.syncer, mounting(nfs={"server": "192.0.2.1", "path": "/"})))


def test_a_paused_tenant_is_fenced_and_offboarding_leaves_the_data_alone(site, kube, module_tenants, audit):
    site.onboard(state="paused", **GIVEN)
    assert volumes(kube).keys() == {"nfs", "csi"}
    eventually(lambda: "shared dataset" in refusal(site.syncer, mounting(nfs={"server": "192.0.2.1", "path": "/"})))
    eventually(lambda: NO_OTHER in refusal(site.syncer, claim(storageClassName="gold")))
    volume = name_of(volumes(kube)["csi"])
    edit(kube, VOLUME, volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
    with audit.requests() as requests:
        result = module_tenants.offboard(NAME)
    writes = [(verb, uri.partition("?")[0]) for verb, uri in requests]
    kept = writes.index(("patch", VOLUME.path(name=volume)))
    assert kept < writes.index(("delete", kinds.NAMESPACE.path(name=NAMESPACE)))
    assert "persistentVolumeReclaimPolicy: Retain\n" in [each["after"] for each in result["diff"]]
    assert (volumes(kube), kube.get(kinds.POLICY, "datasets.gpufleet.io")) == ({}, None)
    assert [each for each in result["warnings"] if "Retain" in each] == []
    assert [key for each in kube.find(STORAGE_CLASS) for key in labels_of(each)] == []
