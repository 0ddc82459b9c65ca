import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect, resolve_options
from ansible_collections.gpufleet.tenancy.plugins.module_utils._run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._vcluster.access import tenant_connection

AWX = {
    "K8S_AUTH_HOST": "https://host",
    "K8S_AUTH_API_KEY": "key",
    "K8S_AUTH_VERIFY_SSL": "False",
    "K8S_AUTH_PROXY": "proxy",
}


def test_the_environment_fills_in_by_name_and_alias():
    environment = {
        **AWX,
        "K8S_AUTH_IMPERSONATE_GROUPS": "a,b",
        "K8S_AUTH_PROXY_HEADERS_USER_AGENT": "me",
        "K8S_AUTH_CONTEXT": "",
    }
    assert resolve_options({"host": None}, environment) == {
        "host": "https://host",
        "api_key": "key",
        "validate_certs": False,
        "proxy": "proxy",
        "impersonate_groups": ["a", "b"],
        "proxy_headers": {"proxy_basic_auth": None, "basic_auth": None, "user_agent": "me"},
    }


@pytest.mark.parametrize("given", [{"kubeconfig": "tenant.yaml"}, {"context": "tenant"}, {"host": "https://tenant"}])
def test_a_task_for_another_cluster_takes_nothing_of_the_hosts(given):
    assert resolve_options(given, AWX) == {**given, "proxy": "proxy"}


def test_the_same_host_keeps_its_credentials_and_an_option_still_wins():
    options = resolve_options({"host": "host/", "validate_certs": True}, AWX)
    assert (options["api_key"], options["validate_certs"]) == ("key", True)


def test_a_bad_switch_is_named():
    with pytest.raises(Failure, match="K8S_AUTH_VERIFY_SSL is 'maybe'"):
        resolve_options({}, {"K8S_AUTH_VERIFY_SSL": "maybe"})


LOGIN = {"host": "https://cluster.invalid", "api_key": "key"}


def test_groups_cannot_be_impersonated_without_a_user():
    with pytest.raises(Failure, match="set impersonate_user"), connect({**LOGIN, "impersonate_groups": ["a"]}, Run()):
        pass


def test_a_tenants_api_is_reached_with_the_proxys_login():
    proxy = {"proxy": "http://proxy.invalid", "proxy_headers": {"proxy_basic_auth": "me:secret"}}
    with connect(LOGIN | proxy, Run()) as host, connect(tenant_connection(host, None) | LOGIN, Run()) as tenant:
        assert tenant.configuration.proxy_headers == {"proxy-authorization": "Basic bWU6c2VjcmV0"}
