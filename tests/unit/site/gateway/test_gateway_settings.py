import re
import tomllib
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.gateway import central_config, regional_config
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.gateway.domain import installed_domain
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.gateway.settings import read_gateway
from lab.pki import Authority
from tests.support.roles import variables_of
from tests.support.running import ROOT

ISSUER = "https://id.example.com/realms/main"
USUAL = {"domain": "gw.test", "oidc": {"issuer_url": ISSUER}, "client_secret": "secret"}
ROUTE = {"host": "app.gw.test", "namespace": "apps", "service": "web", "groups": ["a"]}
AUTHORITY = Authority.create("public")
PUBLIC, OTHER = AUTHORITY.server("*.gw.test"), AUTHORITY.server("login.gw.test")


def settings_of(route=None, region=None, **variables):
    regions = [{"name": "east", "routes": [ROUTE | (route or {})], **(region or {})}]
    return read_gateway(variables_of("identity_gateway", **USUAL | {"regions": regions} | variables))


def files_of(**variables):
    settings = settings_of(**variables)
    (region,) = settings["regions"]
    regional = regional_config.nginx_config(settings, region, region["routes"])
    return regional, central_config.nginx_config(settings), central_config.proxy_config(settings)


def test_the_argument_spec_the_defaults_and_the_code_agree():
    spec = yaml.safe_load((ROOT / "roles/identity_gateway/meta/argument_specs.yml").read_text())
    options = spec["argument_specs"]["main"]["options"]
    defaults = {name: option["default"] for name, option in options.items() if "default" in option}
    assert defaults == variables_of("identity_gateway")
    assert set(options) == {f"identity_gateway_{name}" for name in settings_of().values}


def test_the_installed_domain_is_read_back_from_the_configuration():
    cluster = SimpleNamespace(find=lambda *_: [{"data": {"oauth2-proxy.cfg": files_of()[2]}}])
    assert installed_domain(cluster) == "gw.test"


def test_the_manuals_example_is_valid():
    section = (ROOT / "docs/identity.md").read_text().partition("## The identity gateway")[2]
    example = re.search(r"```yaml\n(.*?)```", section, re.DOTALL)[1]
    pair = AUTHORITY.server("*.apps.example.com")
    certificate = variables_of("identity_gateway", tls_cert=pair.cert, tls_key=pair.key)
    files = {name: value for name, value in certificate.items() if "_tls_" in name}
    settings = read_gateway(certificate | yaml.safe_load(example) | files)
    assert [region["central_address"] for region in settings["regions"]] == [
        "identity-gateway.identity-gateway.svc.cluster.local:9443",
        "login.apps.example.com:9443",
    ]


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ({}, {"domain": " .GW.test.\r\n", "port": "443", "idle_seconds": "28800", "version": "v7.15.3", "host": None}),
        ({}, {"route": {"host": "App.gw.test.", "path": "/", "port": "80", "groups": "a", "headers": None}}),
        ({}, {"oidc": f"{{issuer_url: '{ISSUER} '}}", "region": {"routes": ROUTE, "state": "Present"}}),
        ({"route": {"groups": ["a b", "7"]}}, {"route": {"groups": "a b, 7,"}}),
        ({"route": {"groups": ["7"], "path": "/x"}}, {"route": {"groups": [7, " 7", None], "path": "/x/"}}),
        ({"route": {"headers": ["X-Api-Key"]}}, {"route": {"headers": "x-api-key"}}),
    ],
)
def test_values_as_people_type_them_give_the_same(clean, typed):
    assert files_of(**typed) == files_of(**clean)


@pytest.mark.parametrize(
    ("typed", "registry"),
    [("valkey/valkey:9.1", "docker.io/"), ("a.test/b:1", ""), ("a:5000/b", ""), ("localhost/b", "")],
)
def test_an_image_is_read_with_its_registry(typed, registry):
    assert settings_of(store_image=typed)["store_image"] == registry + typed


def test_two_paths_cannot_differ_only_in_case():
    with pytest.raises(Failure, match="twice; keep one"):
        settings_of(region={"routes": [ROUTE | {"path": path} for path in ("/admin", "/Admin")]})


def test_a_certificate_and_key_may_be_files_from_windows(tmp_path):
    for name, text in (("cert", PUBLIC.cert), ("key", PUBLIC.key)):
        (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    as_files = settings_of(tls_cert=str(tmp_path / "cert"), tls_key=str(tmp_path / "key"))
    assert as_files == settings_of(tls_cert=PUBLIC.cert, tls_key=PUBLIC.key)


@pytest.mark.parametrize(
    ("variables", "text"),
    [
        ({"oidc": {"issuer_url": "http://id.example.com"}}, "must be an https:// address"),
        ({"oidc": {"issuer_url": ISSUER, "ca_cert": PUBLIC.cert[:200]}}, "ca_cert"),
        ({"oidc": {}}, "identity_gateway_oidc has no default"),
        ({"client_secret": 123456}, "put it in quotes"),
        ({"domain": ""}, "identity_gateway_domain has no default"),
        ({"domain": "localhost"}, "browsers keep no cookie"),
        ({"domian": "gw.test"}, "Did you mean identity_gateway_domain"),
        ({"host": "login.notgw.test"}, "would never get the login's cookie"),
        ({"version": "7.15.2"}, "7.15.3 or later"),
        ({"refresh_seconds": 0}, "must be above 0"),
        ({"idle_seconds": 240}, "below identity_gateway_idle_seconds"),
        ({"port": 9443}, "are the same"),
        ({"port": 65536}, "from 1 to 65535"),
        ({"replicas": 0}, "1 or more"),
        ({"store_url": "redis://store:6379"}, "with TLS"),
        ({"store_password": "x"}, "set identity_gateway_store_url"),
        ({"logout_url": "http://id.example.com/logout"}, "https://HOST"),
        ({"tls_cert": PUBLIC.cert}, "not a pair"),
        ({"tls_cert": PUBLIC.cert, "tls_key": OTHER.key}, "not a pair"),
        ({"tls_cert": OTHER.cert, "tls_key": OTHER.key}, "is not for app.gw.test"),
        ({"regions": [{"name": "a"}, {"name": "a"}]}, "has a twice"),
        ({"regions": [{"routes": []}]}, "name"),
        ({"region": {"route": []}}, "Did you mean routes"),
        ({"region": {"central_address": "central.example.com"}}, "has no port"),
        ({"region": {"routes": [ROUTE, ROUTE | {"path": "/"}]}}, "app.gw.test/ twice"),
        ({"region": {"routes": [ROUTE] * 201}}, "the limit is 200"),
        ({"route": {"host": "login.gw.test"}}, "the login's own host"),
        ({"route": {"host": "app.example.com"}}, "would never get the login's cookie"),
        ({"route": {"groups": None}}, "has no groups"),
        ({"route": {"groups": [" "]}}, "groups is empty"),
        ({"route": {"groups": ["a,b"]}}, "cannot hold a comma"),
        ({"route": {"groups": ["a\nb"]}}, "control character"),
        ({"route": {"groups": ["g" * 2001]}}, "use fewer groups"),
        ({"route": {"path": "/a/../b"}}, "write it like /team/app"),
        ({"route": {"headers": ["X-Auth-Request-User"]}}, "must not take from a visitor"),
        ({"route": {"headers": ["cookie"]}}, "must not take from a visitor"),
        ({"route": {"headers": ["X_Forwarded_User"]}}, "letters, digits and hyphens"),
    ],
)
def test_bad_input_is_refused_with_the_fix(variables, text):
    with pytest.raises(Failure, match=re.escape(text)):
        settings_of(**variables)


@pytest.mark.parametrize(
    "variables",
    [
        {"store_url": "rediss://user:hunter2@store:6379"},
        {"tls_cert": PUBLIC.cert, "tls_key": "hunter2"},
        {"region": {"tls_cert": PUBLIC.cert, "tls_key": "-----BEGIN hunter2"}},
    ],
)
def test_a_refusal_does_not_quote_a_secret(variables):
    with pytest.raises(Failure) as refusal:
        settings_of(**variables)
    assert "hunter2" not in str(refusal.value)


PLACES = {
    "domain": lambda text: {"domain": f"{text}.test", "route": {"host": f"app.{text}.test"}},
    "host": lambda text: {"host": f"{text}.gw.test"},
    "client_id": lambda text: {"client_id": text},
    "logout_url": lambda text: {"logout_url": f"https://id.test/{text}"},
    "store_url": lambda text: {"store_url": f"rediss://{text}"},
    "issuer_url": lambda text: {"oidc": {"issuer_url": f"https://id.test/{text}"}},
    "groups_claim": lambda text: {"oidc": {"issuer_url": ISSUER, "groups_claim": text}},
    "central_address": lambda text: {"region": {"central_address": f"{text}:1"}},
    "route.host": lambda text: {"route": {"host": f"{text}.gw.test"}},
    "route.path": lambda text: {"route": {"path": f"/{text}"}},
    **{key: lambda text, key=key: {"region": {key: text}} for key in ("name", "resolver", "cluster_domain")},
    **{key: lambda text, key=key: {"route": {key: text}} for key in ("namespace", "service")},
    "headers": lambda text: {"route": {"headers": [text]}},
}


@pytest.mark.parametrize("place", PLACES)
def test_syntax_is_refused_wherever_text_goes_into_a_configuration(place):
    assert "ab" in "".join(files_of(**PLACES[place]("ab"))).lower()
    for character in "\"';,\n $#\\\0é":
        with pytest.raises(Failure):
            settings_of(**PLACES[place](f"a{character}b"))


@given(st.text(st.sampled_from("a\"';${}#\\ &=%+é\U0001f600"), max_size=20).map(lambda text: f"g{text}g"))
def test_a_group_stays_one_word_of_text(group):
    usual, config = (files_of(route={"groups": [name]})[0] for name in ("usual", group))
    encoded = re.search(r'set \$route_groups "([A-Za-z0-9%]+)";', config)[1]
    assert (unquote(encoded), config) == (group, usual.replace('"usual"', f'"{encoded}"'))


def test_the_providers_settings_reach_oauth2_proxy():
    oidc = {"issuer_url": ISSUER, "groups_claim": "roles", "scopes": "roles email"}
    options = tomllib.loads(files_of(oidc=oidc, port=30443)[2])
    assert (options["scope"], options["oidc_groups_claim"]) == ("openid email profile roles", "roles")
    assert options["redirect_url"] == "https://login.gw.test:30443/oauth2/callback"
    assert "provider_ca_files" not in options
