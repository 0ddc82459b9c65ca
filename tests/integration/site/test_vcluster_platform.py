import json
from urllib.parse import urlsplit

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import DEPLOYMENT, SECRET, SERVICE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import encoded, secret_data
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.platform.steps import ACCESS_KEY, KEY_NAME
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.platform import registration
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.platform.instance_status import INSTANCE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.platform.licence import (
    SECRET_NAME,
    ensure_licence,
    licence_secret,
    remove_registration,
    site_licence,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.platform.project import (
    PROJECT,
    project_namespace,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.request import VCluster
from tests.support.accounts import kubeconfig_with, token_of
from tests.support.cluster import edit, existing, kubectl, scratch_namespace
from tests.support.roles import PLATFORM, Role
from tests.support.running import eventually

LICENSED = nest({"controlPlane.coredns.embedded": True})
registers = pytest.mark.stand_in("vcluster", reason="the open-source server does not connect to a Platform")


@pytest.fixture(scope="module")
def installed(lab, modules, kube):
    role = Role(lab, modules, "vcluster_platform", ca_cert=str(lab.ca_file), **PLATFORM)
    yield role
    role.erase()


@pytest.fixture
def platform(installed):
    installed.run()
    return installed


@pytest.fixture
def namespace(kube, name):
    with scratch_namespace(kube, name):
        yield name


def logs_in(lab, key):
    with connect({"host": lab.platform_url, "api_key": key, "ca_cert": str(lab.ca_file)}, Run()) as api:
        try:
            return bool(project_namespace(api, "tenants"))
        except ApiError as error:
            return error.status != 401


def environment(kube):
    containers = dig(kube.get(DEPLOYMENT, "loft", "vcluster-platform"), "spec.template.spec.containers")
    return {each["name"]: each.get("value") for each in containers[0]["env"]}


def licence_in(kube, namespace):
    return {key: value.decode() for key, value in secret_data(kube.get(SECRET, SECRET_NAME, namespace)).items()}


def license_cluster(kube, name, licence=None, run=None):
    return ensure_licence(kube, run or Run(), VCluster(name, name), licence)


def instances_of(kube, name):
    return [each for each in kube.find(INSTANCE) if each["metadata"]["name"].startswith(name)]


def test_it_makes_a_project_and_a_working_key_once(platform, lab, kube, audit):
    with audit.no_writes():
        assert not platform.run()["changed"]
    assert kube.get(PROJECT, "tenants")["spec"]["allowedClusters"] == [{"name": "loft-cluster"}]
    assert kube.get(ACCESS_KEY, KEY_NAME)["spec"]["scope"] == {"roles": [{"role": "vcluster"}]}
    assert logs_in(lab, site_licence(kube)["access_key"])


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ({"admin_password": None}, "has no default"),
        ({"admin_password": "my-password"}, "has no default"),
        ({"host": ""}, "needs one address"),
        ({"vendor_address": True}, "needs one address"),
        ({"expose": "load_balancer"}, "create TLS Secret vcluster-platform/loft-tls first"),
        ({"version": "4.9.0"}, "4.10.0 or later"),
        ({"state": "absent"}, "needs a confirmation"),
    ],
)
def test_refusals_come_before_any_write(platform, audit, given, text):
    with audit.no_writes():
        assert text in platform.refusal(**given)


def test_no_default_password_and_no_vendor_address_unless_asked(platform, kube, lab):
    assert environment(kube) == {"ADMIN_USERNAME": "admin", "LOFT_ADMIN_PASSWORD": None, "DISABLE_LOFT_ROUTER": "true"}
    result = platform.run(host="", vendor_address=True)
    assert "DISABLE_LOFT_ROUTER" not in environment(kube)
    assert lab.platform_url.startswith(f"https://{result['host']}/")
    assert site_licence(kube)["host"] == result["host"]


def test_secrets_stay_out_of_results(platform, kube, modules):
    kube.delete(ACCESS_KEY, kube.get(ACCESS_KEY, KEY_NAME))
    shown = json.dumps(
        [
            platform.run(admin_password="another long password", licence_key="offline-key"),
            modules.run("vcluster_platform_info"),
        ]
    )
    key = modules.run("vcluster_platform_info", return_access_key=True)["licence"]["access_key"]
    for secret in (key, "another long password", "offline-key"):
        assert secret not in shown
        assert encoded({"": secret})[""] not in shown


def test_a_key_that_was_never_stored_is_replaced(platform, lab, kube):
    old = site_licence(kube)["access_key"]
    kube.delete(SECRET, kube.get(SECRET, SECRET_NAME, "gpufleet-system"))
    assert any("The shared access key is replaced" in warning for warning in platform.run()["warnings"])
    assert (logs_in(lab, old), logs_in(lab, site_licence(kube)["access_key"])) == (False, True)


def test_a_disabled_key_is_not_brought_back(platform, kube):
    edit(kube, ACCESS_KEY, KEY_NAME, {"spec": {"disabled": True}})
    try:
        assert "someone disabled access key" in platform.refusal()
    finally:
        edit(kube, ACCESS_KEY, KEY_NAME, {"spec": {"disabled": None}})


def test_a_platform_that_never_starts_shows_its_log(platform):
    broken = {"podAnnotations": {"lab.gpufleet.io/fail": "cannot reach the licence server"}}
    eventually(lambda: "| cannot reach the licence server" in platform.failure(values=broken, health_seconds=1))


def test_a_tenant_gets_a_key_of_its_own_which_offboarding_ends(platform, lab, kube, audit, tenants, name):
    account = {"host_kubeconfig": kubeconfig_with(lab, token_of(lab, "onboard"))}
    assert tenants.onboard(name, check_mode=True, values=LICENSED)["changed"]
    assert not instances_of(kube, name)
    shown = json.dumps(tenants.onboard(name, values=LICENSED, **account))
    licence = licence_in(kube, f"tenant-{name}")
    key = licence.pop("accessKey")
    assert licence == {
        "host": "platform.example.com",
        "project": "tenants",
        "name": name,
        "insecure": "false",
        "certificateAuthorityData": lab.ca_file.read_text(),
    }
    assert key != site_licence(kube)["access_key"]
    assert logs_in(lab, key)
    assert (key in shown, encoded({"": key})[""] in shown) == (False, False)
    spec = kube.get(INSTANCE, name, "p-tenants")["spec"]
    assert (spec["external"], spec["networkPeer"]) == (True, True)
    with audit.no_writes():
        assert not tenants.onboard(name, values=LICENSED)["changed"]

    edit(kube, INSTANCE, name, {"metadata": {"annotations": {"loft.sh/non-deletable": "true"}}}, "p-tenants")
    refused = tenants.attempt_removal(name)
    assert (refused["changed"], "turn off Prevent Deletion" in refused["msg"]) == (False, True)
    edit(kube, INSTANCE, name, {"metadata": {"annotations": None}}, "p-tenants")
    tenants.offboard(name, **account)
    eventually(lambda: not instances_of(kube, name))
    assert not logs_in(lab, key)


@registers
@pytest.mark.slow
def test_a_tenant_with_the_shared_key_keeps_its_instance_until_offboarding(platform, lab, kube, tenants, name):
    # A copy of the site's Secret is what 1.0.0 wrote.
    site, namespace = site_licence(kube), f"tenant-{name}"
    tenants.onboard(name, licence=site)
    assert kube.get(SECRET, SECRET_NAME, namespace)["data"] == licence_secret(namespace, site)["data"]
    kubectl("annotate", "pod", f"{name}-0", f"--namespace={namespace}", "lab.gpufleet.io/start-seconds-")
    [instance] = eventually(lambda: instances_of(kube, name))
    assert instance["status"]["serviceUID"] == kube.get(SERVICE, name, namespace)["metadata"]["uid"]

    tenants.onboard(name, values=LICENSED)
    key = licence_in(kube, namespace)["accessKey"]
    assert [each["metadata"]["uid"] for each in instances_of(kube, name)] == [instance["metadata"]["uid"]]
    assert key != site["access_key"]
    assert (logs_in(lab, key), logs_in(lab, site["access_key"])) == (True, True)
    tenants.offboard(name)
    eventually(lambda: not instances_of(kube, name))


@registers
@pytest.mark.slow
def test_an_instance_on_another_platform_goes_with_the_key_that_is_given(platform, lab, kube, tenants, name):
    licence = {"host": urlsplit(lab.platform_url).netloc, "access_key": lab.platform_key, "ca_cert": str(lab.ca_file)}
    tenants.onboard(name, licence=licence)
    kubectl("annotate", "pod", f"{name}-0", f"--namespace=tenant-{name}", "lab.gpufleet.io/start-seconds-")
    [instance] = eventually(lambda: instances_of(kube, name))
    # Both hosts lead to the lab's one Platform, so the site's licence must not be what finds the instance.
    site = kube.get(SECRET, SECRET_NAME, "gpufleet-system")
    kube.delete(SECRET, site)
    for lacking in ({}, {**licence, "access_key": "another"}):
        [warning] = tenants.offboard(name, check_mode=True, licence=lacking)["warnings"]
        assert f"Delete the instance whose serviceUID is {instance['status']['serviceUID']}" in warning
    assert not tenants.offboard(name, licence=licence).get("warnings")
    eventually(lambda: not instances_of(kube, name))


def test_an_instance_is_never_taken_over_and_a_lost_key_is_replaced(platform, lab, kube, namespace):
    with pytest.raises(Failure, match="has no project customers"):
        license_cluster(kube, namespace, {"project": "customers"})
    with existing(kube, INSTANCE, INSTANCE.new(namespace, "p-tenants", spec={"external": True, "template": {}})):
        license_cluster(kube, namespace)
        first = licence_in(kube, namespace)
        assert first["name"].startswith(f"{namespace}-")
    edit(kube, SECRET, SECRET_NAME, {"data": encoded({"accessKey": "edited"})}, namespace)
    run = Run()
    license_cluster(kube, namespace, {"project": "customers"}, run)
    assert licence_in(kube, namespace) == first
    assert "stays in project tenants" in run.warnings[0]

    kube.delete(INSTANCE, kube.get(INSTANCE, first["name"], "p-tenants"))
    eventually(lambda: not instances_of(kube, namespace))
    license_cluster(kube, namespace)
    assert (logs_in(lab, first["accessKey"]), logs_in(lab, licence_in(kube, namespace)["accessKey"])) == (False, True)


def test_a_platform_that_is_down_stops_only_a_first_licence_and_the_removal_of_one(
    platform, kube, namespace, monkeypatch
):
    monkeypatch.setattr(registration, "_RETRY_SECONDS", 0)
    license_cluster(kube, namespace)
    scale, run = ("scale", "deployment/loft", "--namespace=vcluster-platform"), Run()
    kubectl(*scale, "--replicas=0")
    try:
        eventually(lambda: kubectl("get", f"--raw={INSTANCE.path()}", check=False).returncode)
        license_cluster(kube, namespace, run=run)
        assert (run.changes, list(run.skipped)) == ([], [INSTANCE.name])
        with pytest.raises(Failure, match="Platform does not answer"):
            license_cluster(kube, "default")
        with pytest.raises(Failure, match="Platform does not answer"):
            remove_registration(kube, Run(), VCluster(namespace, namespace), None)
        # This Service stands for a cluster without a licence.
        remove_registration(kube, run := Run(), VCluster("kubernetes", "default"), None)
        assert ["If tenant kubernetes once had a licence" in warning for warning in run.warnings] == [True]
    finally:
        kubectl(*scale, "--replicas=1")


def test_the_sites_key_never_goes_to_another_platform(platform, kube, namespace):
    with pytest.raises(Failure, match="no access_key is known"):
        license_cluster(kube, namespace, {"host": "other.example.com"})
    run = Run()
    license_cluster(kube, namespace, {"host": " https://Other.example.com/ ", "access_key": "their-key\n"}, run)
    assert licence_in(kube, namespace) == {
        "host": "other.example.com",
        "accessKey": "their-key",
        "project": "default",
        "insecure": "false",
        "certificateAuthorityData": "",
    }
    assert encoded({"": "their-key"})[""] not in str(run.diff())


def test_a_licence_that_was_put_there_by_hand_is_kept(platform, kube, audit, namespace):
    kube.create(SECRET, SECRET.new(SECRET_NAME, namespace, stringData={"accessKey": "by-hand"}))
    with audit.no_writes():
        license_cluster(kube, namespace)


def test_removal_withdraws_the_key(platform, lab, kube, namespace):
    key = site_licence(kube)["access_key"]
    platform.remove()
    assert not platform.remove()["changed"]
    assert not logs_in(lab, key)
    assert not kube.get(SECRET, "vcluster-platform-credentials", "vcluster-platform")
    with pytest.raises(Failure, match="install the Platform with role vcluster_platform"):
        license_cluster(kube, namespace)
