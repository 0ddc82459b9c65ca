import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect, resolve_options
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.network import Proxies
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.access import tenant_connection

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


def kubeconfig(**cluster):
    return {
        "clusters": [{"name": "a", "cluster": {"server": LOGIN["host"], **cluster}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "current-context": "a",
    }


def test_the_environments_impersonation_holds_for_the_host_and_not_for_a_tenants_own_api(monkeypatch):
    monkeypatch.setenv("K8S_AUTH_IMPERSONATE_USER", "viewer")
    monkeypatch.setenv("K8S_AUTH_IMPERSONATE_GROUPS", "a,b")
    delivered = kubeconfig(extensions=[{"name": "gpufleet.io/host", "extension": {"clusterID": "1"}}])
    with connect({"kubeconfig": kubeconfig()}, Run()) as host:
        assert (host.as_user, list(host.as_groups)) == ("viewer", ["a", "b"])
        for options in (tenant_connection(host, kubeconfig()), {"kubeconfig": delivered}):
            with connect(options, Run()) as tenant:
                assert (tenant.as_user, list(tenant.as_groups)) == (None, [])
    with connect({"kubeconfig": delivered, "impersonate_user": "ann"}, Run()) as tenant:
        assert (tenant.as_user, list(tenant.as_groups)) == ("ann", [])
    assert resolve_options({"context": "a"}, {**AWX, "K8S_AUTH_IMPERSONATE_USER": "ann"})["impersonate_user"] == "ann"


def test_a_tenants_api_is_reached_with_the_proxys_login():
    proxy = {"proxy": "http://proxy.invalid", "proxy_headers": {"proxy_basic_auth": "me:secret"}}
    with connect(LOGIN | proxy, Run()) as host, connect(tenant_connection(host, None) | LOGIN, Run()) as tenant:
        assert tenant.configuration.proxy_headers == {"proxy-authorization": "Basic bWU6c2VjcmV0"}
        assert tenant.configuration.proxies.url_for("https://tenant.invalid") == "http://me:secret@proxy.invalid"


@pytest.mark.parametrize("login", [{"api_key": "hunter2"}, {"username": "ann", "password": "hunter2"}])
@pytest.mark.parametrize("variable", ["K8S_AUTH_VERIFY_SSL", "K8S_AUTH_VALIDATE_CERTS"])
def test_a_secret_is_not_sent_unverified_because_awx_has_no_authority(monkeypatch, variable, login):
    monkeypatch.setenv(variable, "False")
    for name, value in {"host": LOGIN["host"], **login}.items():
        monkeypatch.setenv(f"K8S_AUTH_{name.upper()}", value)
    with pytest.raises(Failure, match=r"go to https://cluster\.invalid without a check.*AWX"), connect({}, Run()):
        pass
    with connect({"validate_certs": False}, run := Run()):
        assert "is not verified" in run.warnings[0]


def test_a_token_is_not_sent_unencrypted():
    plain = {**LOGIN, "host": "http://cluster.invalid"}
    with pytest.raises(Failure, match="unencrypted"), connect(plain, Run()):
        pass


@pytest.mark.parametrize(
    ("address", "exceptions", "is_direct"),
    [
        ("https://k8s.example.com", "", False),
        ("https://k8s.example.com", "other.org, Example.com", True),
        ("https://k8s.example.com", ".example.com", True),
        ("https://k8s.example.com", "*.example.com", True),
        ("https://k8s.example.com", "*", True),
        ("https://k8s.example.com", "ample.com", False),
        ("https://example.com", ".example.com", False),
        ("https://example.com:6443", "example.com:6443", True),
        ("https://example.com:6443", "example.com:443", False),
        ("https://192.0.2.7", "192.0.2.0/24", True),
        ("https://192.0.2.7", "192.0.2.8", False),
        ("https://[2001:db8::1]:6443", "2001:db8::/32", True),
        ("https://127.0.0.2", "", True),
        ("https://localhost", "", True),
    ],
)
def test_the_environments_proxy_follows_gos_rules(monkeypatch, address, exceptions, is_direct):
    for name, value in {
        "HTTPS_PROXY": "upper:3128",
        "https_proxy": "lower",
        "NO_PROXY": exceptions,
        "no_proxy": "",
    }.items():
        monkeypatch.setenv(name, value)
    assert Proxies().url_for(address) == (None if is_direct else "http://upper:3128")
