"""tenant_ingress and tenant_load_balancers as people type them, and who may own which name."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.domains import covers, overlap
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.pki import Pair, leaf
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.serving import _certificate_faults
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import encoded
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.gateway.domain import installed_domain
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.claim import Claim, domain_conflict
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.served import check_no_tenant_owns, hosts_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.addresses import HostNetwork
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.values import default_values
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.input.tenant import (
    checked_tenant,
    warn_of_idle_variables,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.reading import read_request
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.serving.controller import faults, with_gateway
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.serving.excess import (
    excess_backends,
    excess_policies,
    excess_routes,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.serving.limits import Limits
from tests.support.serving import ingress, path_to, policy, route, service

INGRESS = {"class": "traefik", "controller_namespace": "edge", "domains": ["nlp.example.com"]}
OWN, WEB = "a.nlp.example.com", "web-x-default-x-nlp"
OWN_PODS = {"podSelector": {"matchLabels": {"vcluster.loft.sh/managed-by": "nlp"}}}


class Host:
    """Answers reads from a list of objects."""

    def __init__(self, *objects, has_gateway_api=True):
        self._objects, self._has_gateway_api = objects, has_gateway_api

    def find(self, kind, namespace=None, **_):
        return [each for each in self._objects if each["kind"] == kind.name]

    def get(self, kind, name, namespace=None):
        return {"metadata": {"name": name}}

    def kind(self, *_):
        return self._has_gateway_api

    def once(self, function):
        return function(self)


@pytest.fixture(autouse=True)
def no_release(monkeypatch):
    monkeypatch.setitem(with_gateway.__globals__, "find_release", lambda *_: None)


def tenant(**given):
    variables = {f"tenant_{key}": value for key, value in {"trusted": True, **given}.items()}
    params = dict.fromkeys(("search_path", "machines", "fabric", "answered"))
    asked = read_request(
        {**params, "name": "nlp", "state": "present", "origin": "inventory", "variables": variables}, Run()
    )
    return checked_tenant(asked, asked.given)


def values(found):
    return default_values(found.cluster, "", "")


@pytest.mark.parametrize(
    "typed",
    [
        {**INGRESS, "domains": " NLP.Example.com. "},
        {**INGRESS, "class": " traefik", "domains": "nlp.example.com, nlp.example.com."},
        "{class: traefik, controller_namespace: edge, domains: [nlp.example.com]}",
    ],
)
def test_other_spellings_mean_the_same(typed):
    assert tenant(ingress=typed, load_balancers=" 2").spec == tenant(ingress=INGRESS, load_balancers=2).spec


@pytest.mark.parametrize("typed", [{}, "{}", "none", False])
def test_a_survey_can_take_it_away(typed):
    assert tenant(ingress=typed).spec.ingress == {}


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        *(({"ingress": {**INGRESS, "domains": [each]}}, "like nlp.example.com") for each in ("*", "com", "*.com")),
        *(
            ({"ingress": {**INGRESS, "domains": [each]}}, "like nlp.example.com")
            for each in (".a.b", "a*.b", "1.2.3.4")
        ),
        ({"ingress": {**INGRESS, "domains": ["https://a.b/"]}}, "without https://"),
        ({"ingress": {**INGRESS, "domains": ["bücher.example"]}}, "xn--"),
        ({"ingress": {**INGRESS, "domains": ["a'.b"]}}, "not a valid name"),
        ({"ingress": {**INGRESS, "domains": []}}, "domains is empty"),
        ({"ingress": {**INGRESS, "domain": "a.b"}}, "Did you mean domains?"),
        ({"ingress": {"class": "a", "domains": "a.b"}}, "has no controller_namespace"),
        ({"ingress": {**INGRESS, "gateway": "public"}}, "NAMESPACE/NAME"),
        ({"ingress": INGRESS, "expose": {"type": "ingress", "host": OWN}}, "cut you off from its API"),
        ({"load_balancers": -1}, "whole number"),
        ({"load_balancers": 1, "quota": {"services.loadbalancers": 2}}, "both count"),
        ({"allowed_annotations": ["cert-manager.io"]}, "end a prefix with a slash"),
        ({"allowed_annotations": ["a'b/c"]}, "not a valid name"),
    ],
)
def test_bad_input_is_refused_with_advice(variables, advice):
    with pytest.raises(Failure) as refused:
        tenant(**variables)
    assert advice in str(refused.value)


def test_load_balancers_bring_their_node_ports():
    assert tenant(load_balancers=2).cluster.quota == {"services.loadbalancers": "2", "services.nodeports": "20"}
    assert tenant(load_balancers=1, quota={"services.nodeports": 3}).cluster.quota["services.nodeports"] == "13"


def test_private_nodes_make_the_variables_idle():
    private, run = tenant(isolation="private", nodes=["m1"], ingress=INGRESS, load_balancers=1), Run()
    warn_of_idle_variables(run, private.spec)
    assert "tenant_ingress, tenant_load_balancers" in run.warnings[0]
    assert not Limits(private).is_served


@pytest.mark.parametrize(
    ("flat", "narrows"),
    [
        ({}, True),
        ({"policies.networkPolicy.enabled": False}, False),
        ({"policies.networkPolicy.enabled": None}, False),
        ({"sync.toHost.networkPolicies.enabled": False}, False),
    ],
)
def test_its_policies_are_synced_only_beside_ours(flat, narrows):
    assert dig(values(tenant(values=nest(flat))), "sync.toHost.networkPolicies.enabled", False) is narrows


@pytest.mark.parametrize(
    ("more", "host", "variables", "mapped"),
    [
        ({}, Host(), {}, {"edge/*": "edge/*"}),
        ({"gateway": "kube-system/public"}, Host(), {}, {"kube-system/public": "gateways/public"}),
        ({}, Host(has_gateway_api=False), {}, None),
        ({}, Host(), {"chart_version": "0.34.7"}, None),
    ],
)
def test_routes_are_synced_where_the_host_and_the_chart_can(more, host, variables, mapped):
    found = values(with_gateway(host, tenant(ingress={**INGRESS, **more}, **variables)))
    assert dig(found, "sync.fromHost.gateways.mappings.byName") == mapped
    assert dig(found, "sync.toHost.gatewayApi") == (mapped and {"httpRoutes": {"enabled": True}})


def test_a_named_gateway_needs_gateway_api():
    (fault,) = faults(Host(has_gateway_api=False), tenant(ingress={**INGRESS, "gateway": "edge/public"}))
    assert "does not serve gateway.networking.k8s.io/v1" in str(fault)


names = st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=3).map(lambda parts: ".".join([*parts, "io"]))
domains = names | names.map("*.{}".format)


@given(st.lists(st.tuples(st.sampled_from("xyz"), st.lists(domains, max_size=2), st.lists(names, max_size=1))), names)
def test_no_name_ever_has_two_owners(requests, probe):
    claims = {}
    for name, wanted, hosts in requests:
        claim = Claim("shared", domains=wanted, hosts=hosts)
        if not domain_conflict(name, claim, claims):
            claims[name] = claim
    held = [each.replace("*", "a") for claim in claims.values() for each in (*claim.domains, *claim.hosts)]
    for host in (probe, *held):
        owners = {name for name, claim in claims.items() if any(covers(each, host) for each in claim.domains)}
        assert len(owners) <= 1
        assert not owners or {name for name, claim in claims.items() if host in claim.hosts} <= owners


def test_domains_overlap_by_whole_labels():
    others = ("a.io", "b.a.io", "*.a.io", "*.b.a.io", "ba.io", "a.io.io")
    assert [overlap("a.io", each) for each in others] == [True] * 4 + [False] * 2
    assert (covers("*.a.io", "a.io"), overlap("*.a.io", "c.b.a.io")) == (False, True)


def test_the_names_of_its_api_and_of_run_ai_are_claimed_but_no_address():
    runai = {"isolation": "private", "nodes": ["m1"], "runai": "dedicated", "runai_settings": {"domain": "Run.a.io"}}
    assert hosts_of(tenant(expose={"host": "K8s.a.io"}, **runai).spec) == ["k8s.a.io", "run.a.io"]
    assert hosts_of(tenant(expose={"host": "192.0.2.1"}).spec) == []


def test_the_site_takes_no_name_that_a_tenant_owns():
    claims = {"nlp": Claim("shared", domains=["nlp.example.com"])}
    check_no_tenant_owns(claims, "runai_domain", "example.com")
    for name, with_subdomains in (("example.com", True), (OWN, False)):
        with pytest.raises(Failure, match=r"tenant nlp owns nlp\.example\.com"):
            check_no_tenant_owns(claims, "a domain", name, with_subdomains=with_subdomains)
    assert installed_domain(Host()) == ""


def test_load_balancers_traffic_may_come_through_a_nodes_tunnel():
    def node(address, pods, annotations):
        status = {"addresses": [{"address": address}, {"address": "a-name"}]}
        return {
            "kind": "Node",
            "metadata": {"annotations": annotations},
            "spec": {"podCIDRs": [pods]},
            "status": status,
        }

    calico = node("10.0.0.1", "10.244.0.0/24", {"projectcalico.org/IPv4VXLANTunnelAddr": "10.244.7.64"})
    flannel = node("10.0.0.4", "11.0.1.0/24", {"flannel.alpha.coreos.com/backend-type": "vxlan"})
    public, __, *nodes = (peer["ipBlock"] for peer in HostNetwork(Host(calico, flannel)).outside_peers())
    assert [each["cidr"] for each in nodes] == ["10.0.0.1/32", "10.0.0.4/32", "10.244.7.64/32", "11.0.1.0/31"]
    assert {"10.0.0.0/8", "11.0.1.0/24"} <= set(public["except"])


NOWHERE = {"spec": {"rules": [{"host": "withdrawn.invalid"}]}}
DETACHED = {"spec": {"parentRefs": None}}


@pytest.mark.parametrize(
    ("live", "patch"),
    [
        (ingress(OWN, service=WEB), None),
        (ingress("b.example.com", service=WEB), NOWHERE),
        (ingress(OWN, service="nlp"), NOWHERE),
        (ingress(OWN, service=WEB, defaultBackend=path_to(WEB)["backend"]), {"spec": {"defaultBackend": None}}),
        (ingress(OWN, service=WEB, ingressClassName="former"), {"spec": {"ingressClassName": "traefik"}}),
        (ingress(OWN, service=WEB, tls=[{"hosts": [OWN, "b.io"]}, {}]), {"spec": {"tls": [{"hosts": [OWN]}]}}),
        (ingress(OWN, service=WEB, annotations={"a.io/b": "c"}), {"metadata": {"annotations": {"a.io/b": None}}}),
        (route(OWN, service=WEB), None),
        (route("b.example.com", service=WEB), DETACHED),
        (route(OWN, service=WEB, parent={"namespace": "former"}), DETACHED),
        (route(OWN, service=WEB, filters=[{"type": "ExtensionRef"}]), DETACHED),
        (service(externalName="a.io"), {"spec": {"externalName": "withdrawn.invalid"}}),
        (service(externalName="withdrawn.invalid"), None),
        (policy(**OWN_PODS, ingress=[{"from": [OWN_PODS]}]), None),
        (policy(**OWN_PODS, ingress=[{"from": [OWN_PODS]}, {}]), {"spec": {"ingress": [{"from": [OWN_PODS]}]}}),
    ],
)
def test_what_is_on_the_host_already_is_cut_back_to_the_limits(live, patch):
    host = Host(live)
    limits = Limits(with_gateway(host, tenant(ingress=INGRESS)))
    found = [*excess_routes(host, limits, with_http_routes=True), *excess_backends(host, limits)]
    assert [each.patch for each in (*found, *excess_policies(host, limits))] == ([patch] if patch else [])


@pytest.mark.parametrize(
    ("certificate", "fault"),
    [
        (("Our server", [OWN, "*.nlp.example.com"]), None),
        ((OWN, [OWN, "*.example.com"]), "*.example.com"),
        (("A.Vision.example.com", [OWN]), "a.vision.example.com"),
        ((f"vision.example.com,{OWN}", [OWN]), "vision.example.com"),
        ("not a certificate", "cannot be read"),
        ("", None),
    ],
)
def test_the_audit_finds_each_name_of_a_certificate_outside_the_domains(certificate, fault):
    host = Host(ingress(OWN, tls=[{"hosts": [OWN], "secretName": "tls"}, {"hosts": [OWN]}]))
    pem = certificate if isinstance(certificate, str) else leaf(Pair(), *certificate, None).cert
    host.get = lambda *_: {"data": encoded({"tls.crt": pem})}
    found = _certificate_faults(host, Limits(tenant(ingress={**INGRESS, "own_certificates": True})))
    assert [fault in each for each in found] == ([True] if fault else [])
