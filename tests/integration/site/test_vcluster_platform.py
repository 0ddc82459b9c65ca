import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.client import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import DEPLOYMENT, SECRET
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import encoded, secret_data
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.platform.steps import ACCESS_KEY, KEY_NAME, PROJECT
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.platform.licence import (
    SECRET_NAME,
    ensure_licence,
    site_licence,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.platform.project import project_namespace
from tests.support.cluster import edit, scratch_namespace
from tests.support.roles import PLATFORM, Role
from tests.support.running import eventually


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
    assert any("onboard the licensed tenants again" in warning for warning in platform.run()["warnings"])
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


def test_a_tenant_gets_the_sites_licence_without_being_told_it(platform, lab, kube, audit, namespace):
    ensure_licence(kube, Run(), namespace, None)
    assert licence_in(kube, namespace) == {
        "host": "platform.example.com",
        "accessKey": site_licence(kube)["access_key"],
        "project": "tenants",
        "insecure": "false",
        "certificateAuthorityData": lab.ca_file.read_text(),
    }
    with audit.no_writes():
        ensure_licence(kube, Run(), namespace, {})
    ensure_licence(kube, Run(), namespace, {"project": "customers", "host": None})
    assert licence_in(kube, namespace)["project"] == "customers"


def test_the_sites_key_never_goes_to_another_platform(platform, kube, namespace):
    with pytest.raises(Failure, match="no access_key is known"):
        ensure_licence(kube, Run(), namespace, {"host": "other.example.com"})
    run = Run()
    ensure_licence(kube, run, namespace, {"host": " https://Other.example.com/ ", "access_key": "their-key\n"})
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
        ensure_licence(kube, Run(), namespace, None)


def test_removal_withdraws_the_key(platform, lab, kube, namespace):
    key = site_licence(kube)["access_key"]
    platform.remove()
    assert not platform.remove()["changed"]
    assert not logs_in(lab, key)
    assert not kube.get(SECRET, "vcluster-platform-credentials", "vcluster-platform")
    with pytest.raises(Failure, match="install the Platform with role vcluster_platform"):
        ensure_licence(kube, Run(), namespace, None)
