"""One tenant's Ingresses, routes, load balancers and policies, as the shipped accounts. Tests go in order."""

import contextlib
from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, merge, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.pki import Pair, leaf
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import INGRESS, NETWORK_POLICY, SERVICE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import (
    annotations_of,
    encoded,
    labels_of,
    name_of,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.runai.ingress import INGRESS_CLASS
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.addresses import ENDPOINT_SLICE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.serving import ENDPOINTS, HTTP_ROUTE
from tests.support.accounts import kubeconfig_with, token_of
from tests.support.cluster import edit, existing, kubectl, pod, ready_for_pods, running, scratch_namespace, subjects
from tests.support.fleet import Fleet, evidence, named, statuses
from tests.support.network import Callers, Egress
from tests.support.planning import Planner, verdicts
from tests.support.provider import Provider
from tests.support.roles import variables_of
from tests.support.running import ROOT, eventually
from tests.support.serving import CLASS, EDGE, GATEWAY, gateway_api, ingress, policy, route, service
from tests.support.serving_cases import (
    ADMITTED,
    BY_HAND,
    FOREIGN,
    MIDDLEWARES,
    NAME,
    NAMESPACE,
    OTHER,
    OWN,
    PRIVATE,
    PUBLIC,
    REFUSED,
    SECOND,
    SYNCED,
    WEB,
    hosts_ingress,
    synced,
)
from tests.support.syncer import syncer_of
from tests.support.traefik import CONTROLLER, traefik

pytestmark = pytest.mark.slow

NEXT_CLASS = "traefik-public"
TRAEFIK = (EDGE, {"app": "traefik"})


def serves(*domains, **more):
    return {"class": CLASS, "controller_namespace": EDGE, "domains": list(domains), **more}


GIVEN = {
    "ingress": serves("NLP.example.test.", "*.chat.example.test", controller_labels=TRAEFIK[1]),
    "load_balancers": 2,
    "allowed_annotations": ["cert-manager.io/"],
}


def claims(kube):
    return Ledger(kube, Run()).claims()


def kind_of(body):
    return next(
        each for each in (*kinds.BUILT_IN.values(), HTTP_ROUTE, ENDPOINTS, ENDPOINT_SLICE) if each.name == body["kind"]
    )


def refusal(syncer, body):
    try:
        syncer.client.request("POST", kind_of(body).path(NAMESPACE), syncer.place(body), query={"dryRun": "All"})
    except ApiError as error:
        return str(error)
    return ""


def on_host(name, namespace="default"):
    return f"{name}-x-{namespace}-x-{NAME}"


def balancers(kube):
    return [name_of(each) for each in kube.find(SERVICE, NAMESPACE) if each["spec"]["type"] == "LoadBalancer"]


@pytest.fixture(scope="module")
def site(lab, kube, modules, playbooks, module_tenants, tmp_path_factory):
    accounts = {name: {"kubeconfig": kubeconfig_with(lab, token_of(lab, name))} for name in ("onboard", "audit")}
    fleet = Fleet(modules, playbooks, module_tenants, {})

    def onboard(check_mode=False, **given):
        fleet.hosts[NAME] = {f"tenant_{key}": value for key, value in {"trusted": True, **given}.items()}
        options = module_tenants.options(NAME, started=True, **given)
        return modules.run("tenant", check_mode=check_mode, **options, **accounts["onboard"])

    def audit():
        return fleet.audit(accounts["audit"], audit_fail_on="never", audit_whole_inventory=False)

    def warnings(*bodies):
        """What kubectl apply tells the author, who is not refused."""
        listing = {"apiVersion": "v1", "kind": "List", "items": bodies}
        flags = ("--server-side", "--force-conflicts", "--dry-run=server", "--filename=-")
        return kubectl("apply", *flags, kubeconfig=module_tenants.kubeconfig(NAME), stdin=listing).stderr

    with contextlib.ExitStack() as exits:
        exits.enter_context(gateway_api())
        exits.enter_context(scratch_namespace(kube, EDGE))
        for name in (CLASS, NEXT_CLASS):
            exits.enter_context(existing(kube, INGRESS_CLASS, INGRESS_CLASS.new(name, spec={"controller": CONTROLLER})))
        listener = {"name": "web", "port": 80, "protocol": "HTTP", "allowedRoutes": {"namespaces": {"from": "All"}}}
        kube.create(GATEWAY, GATEWAY.new("public", EDGE, spec={"gatewayClassName": CLASS, "listeners": [listener]}))
        plan, first = onboard(check_mode=True, **GIVEN), onboard(**GIVEN)
        probe = ("--clusterrole=gpufleet-audit-probe", "--serviceaccount=gpufleet-system:gpufleet-audit")
        kubectl("create", "rolebinding", "probe", "-n", NAMESPACE, *probe)
        inside = exits.enter_context(module_tenants.inside(NAME))
        ready_for_pods(inside, "default")
        syncer = exits.enter_context(contextlib.contextmanager(syncer_of)(lab, NAME))
        get = exits.enter_context(traefik(lab, kube, tmp_path_factory.mktemp("traefik"), TRAEFIK))
        yield SimpleNamespace(
            onboard=onboard,
            audit=audit,
            warnings=warnings,
            plan=plan,
            first=first,
            inside=inside,
            syncer=syncer,
            get=get,
        )
        module_tenants.remove_all()
    kubectl("delete", "clusterrolebinding", "gpufleet-onboard", "gpufleet-audit")


def test_all_of_it_is_in_the_plan_and_a_second_run_writes_nothing(site, kube, module_tenants, audit):
    ours = {
        f"what tenant {NAME} may serve",
        f"ResourceQuota {NAMESPACE}/{NAME}-caps",
        f"NetworkPolicy {NAMESPACE}/{NAME}-from-ingress-controller",
        f"NetworkPolicy {NAMESPACE}/{NAME}-from-load-balancers",
        "the policy that warns of Ingresses and policies without effect",
    }
    assert ours <= set(subjects(site.plan)) & set(subjects(site.first))
    domains = ["*.chat.example.test", "nlp.example.test"]
    assert site.first["tenant"]["ingress"] == {"class": CLASS, "domains": domains, "gateway": f"{EDGE}/*"}
    assert {f"Domains: {', '.join(domains)}, with IngressClass traefik", "Load balancers: 2"} <= {
        *site.first["summary"]
    }
    assert claims(kube)[NAME].domains == domains
    with audit.no_writes():
        assert not module_tenants.onboard(NAME, started=True, **GIVEN)["changed"]


def test_traefik_serves_the_tenants_ingress_and_no_foreign_host(site, kube):
    site.inside.create(kinds.POD, pod("web", labels={"app": "web"}, terminationGracePeriodSeconds=0))
    site.inside.create(SERVICE, service())
    site.inside.create(INGRESS, ingress(FOREIGN, name="theft"))
    site.inside.create(INGRESS, ingress(OWN, SECOND))
    eventually(lambda: site.get(OWN) == site.get(SECOND) == WEB)
    eventually(lambda: "all hosts must be in" in str(site.inside.find(kinds.EVENT, "default")))
    assert site.get(FOREIGN) == 404
    assert list(map(name_of, kube.find(INGRESS, NAMESPACE))) == [WEB]
    assert site.inside.get(INGRESS_CLASS, CLASS)


def test_an_httproute_reaches_the_hosts_gateway(site, kube):
    eventually(lambda: site.inside.get(GATEWAY, "public", EDGE))
    site.inside.create(HTTP_ROUTE, route(OWN, SECOND))
    eventually(lambda: kube.get(HTTP_ROUTE, WEB, NAMESPACE))
    spec = kube.get(HTTP_ROUTE, WEB, NAMESPACE)["spec"]
    assert (spec["parentRefs"][0]["namespace"], spec["rules"][0]["backendRefs"][0]["name"]) == (EDGE, WEB)


def test_its_network_opens_to_the_controller_and_to_load_balancers_but_to_no_other_pod(site, kube):
    may = Callers(kube, NAMESPACE, labels_of(running(kube, WEB, NAMESPACE))).allows
    node = dig(kube.get(kinds.NODE, "gpu-01"), "status.addresses")[0]["address"]
    assert [may(each, 8000) for each in (TRAEFIK, PUBLIC, node)] == [True] * 3
    others = [
        (EDGE, {"app": "other"}),
        (EDGE, TRAEFIK[1] | SYNCED),
        ("tenant-other", TRAEFIK[1]),
        "10.128.0.9",
        PRIVATE,
    ]
    assert [each for each in others if may(each, 8000)] == []


@pytest.mark.parametrize("case", ADMITTED)
def test_the_host_admits(site, case):
    assert refusal(site.syncer, ADMITTED[case]) == ""


@pytest.mark.parametrize("case", REFUSED)
def test_the_host_refuses(site, case):
    body, advice = REFUSED[case]
    message = refusal(site.syncer, body)
    assert "denied request" in message
    assert advice in message


def test_the_syncer_can_neither_edit_nor_delete_our_policies(site):
    path, dry = NETWORK_POLICY.path(NAMESPACE, f"{NAME}-workloads"), {"query": {"dryRun": "All"}}
    own = {"content_type": "application/merge-patch+json", **dry}
    for attempt in (
        lambda: site.syncer.client.request("DELETE", path, **dry),
        lambda: site.syncer.client.request("PATCH", path, synced({"spec": {"ingress": None, "egress": None}}), **own),
    ):
        assert "is the operator's" in site.syncer.denial(attempt)


def test_an_author_is_warned_of_what_has_no_effect_and_of_nothing_else(site):
    assert site.warnings(ingress(OWN), route(OWN), service()) == ""
    said = site.warnings(
        ingress(FOREIGN, name="a"),
        ingress(OWN, name="b", service="kubernetes", ingressClassName="other"),
        route(OWN, name="c", parent={"namespace": "default"}),
        service("d", {MIDDLEWARES: "a"}, type="LoadBalancer"),
        ENDPOINTS.new("e", "default", **BY_HAND),
        policy("f", ingress=[{}]),
        kinds.NAMESPACE.new("g", metadata={"labels": {"gpufleet.io/default-deny": "true"}}),
    )
    expected = [
        *("this cluster's domains", "ingressClassName: traefik", "not its API", "must be the Gateway edge/*"),
        *(MIDDLEWARES, "may have 2 load balancers", "hand-written endpoints", "this policy has no effect"),
        *("until its namespace has the label gpufleet.io/default-deny=ingress", "only with the value ingress"),
    ]
    assert [each for each in expected if each not in said] == []


def test_its_policies_narrow_its_traffic_and_never_widen_it(site, kube):
    def labels():
        return labels_of(kube.get(kinds.POD, WEB, NAMESPACE))

    def peer(app):
        return NAMESPACE, {**SYNCED, "vcluster.loft.sh/namespace": "default", "app": app}

    def callers():
        may = Callers(kube, NAMESPACE, labels()).allows
        return [may(each, 8000) for each in (peer("client"), peer("other"), TRAEFIK, PRIVATE)]

    def targets():
        may, dns = Egress(kube, NAMESPACE, labels()).allows, (NAMESPACE, {**SYNCED, "k8s-app": "vcluster-kube-dns"})
        api = (NAMESPACE, {"release": NAME})
        return [may(PUBLIC, 443), may(peer("other"), 80), may(dns, 1053, "UDP"), may(api, 8443), may(PRIVATE, 443)]

    def deny(value):
        edit(site.inside, kinds.NAMESPACE, "default", {"metadata": {"labels": {"gpufleet.io/default-deny": value}}})

    clients = policy("clients", ingress=[{"from": [{"podSelector": {"matchLabels": {"app": "client"}}}]}])
    site.inside.create(NETWORK_POLICY, policy("open", ingress=[{}], egress=[{}]))
    site.inside.create(NETWORK_POLICY, clients)
    eventually(lambda: kube.get(NETWORK_POLICY, on_host("clients"), NAMESPACE))
    eventually(lambda: "could open more" in str(site.inside.find(kinds.EVENT, "default")))
    assert (callers(), targets()) == ([True, True, True, False], [True, True, True, True, False])
    deny("ingress")
    eventually(lambda: callers() == [True, False, True, False])
    assert targets() == [True, True, True, True, False]
    assert site.warnings(clients) == ""
    deny("all")
    eventually(lambda: targets() == [False, False, True, True, False])
    assert site.get(OWN) == WEB


def test_it_gets_as_many_load_balancers_as_it_was_given(site, kube):
    for name in ("first", "second"):
        site.inside.create(SERVICE, service(name, type="LoadBalancer"))
        eventually(lambda name=name: dig(site.inside.get(SERVICE, name, "default"), "status.loadBalancer.ingress"))
    assert "services.loadbalancers" in refusal(site.syncer, service("third", type="LoadBalancer"))


@pytest.mark.real("vcluster")
def test_a_refused_service_fails_at_once_with_the_hosts_reason(site):
    for body, reason in (
        (service("third", type="LoadBalancer"), r"services\.loadbalancers"),
        (service("third", {MIDDLEWARES: "a"}), "tenant_allowed_annotations"),
    ):
        with pytest.raises(ApiError, match=reason):
            site.inside.create(SERVICE, body)


def test_a_lost_claim_is_rebuilt_with_its_domains(site, kube):
    before, key = claims(kube)[NAME], f"tenant.{NAME}"
    entry = kube.get(kinds.CONFIG_MAP, "ledger", "gpufleet-system")["data"][key]
    edit(kube, kinds.CONFIG_MAP, "ledger", {"data": {key: None}}, "gpufleet-system")
    try:
        assert Ledger(kube, Run()).gaps()[NAME].claim == before
    finally:
        edit(kube, kinds.CONFIG_MAP, "ledger", {"data": {key: entry}}, "gpufleet-system")


def test_the_audit_passes_and_then_finds_what_onboarding_repairs(site, kube):
    # What the host's own controllers note on a Service is not the tenant's doing.
    kubectl("annotate", "service", "-n", NAMESPACE, on_host("first"), "metallb.io/ip-allocated-from-pool=a")
    report = site.audit()
    assert [statuses(report, NAME)[each] for each in ("serving", "domains", "evasions", "network-policy")] == [
        "pass"
    ] * 4
    assert "nlp.example.test through class traefik and have 2 load balancers" in evidence(report, NAME, "serving")

    edit(kube, kinds.NAMESPACE, NAMESPACE, {"metadata": {"annotations": {"gpufleet.io/domains": "test,invalid"}}})
    site.inside.create(INGRESS, ingress(FOREIGN, name="slipped"))
    eventually(lambda: site.get(FOREIGN) == WEB)
    with existing(kube, INGRESS, merge(ingress(f"a.{OWN}"), {"metadata": {"namespace": EDGE}})):
        report = site.audit()
    assert {(NAME, "serving"), (NAME, "domains")} <= set(named(report))
    assert on_host("slipped") in evidence(report, NAME, "serving")
    assert f"Ingress {EDGE}/web serves a.{OWN}" in evidence(report, NAME, "domains")
    site.onboard(**GIVEN)
    eventually(lambda: site.get(FOREIGN) == 404)
    assert site.get(OWN) == WEB
    assert "metallb.io/ip-allocated-from-pool" in annotations_of(kube.get(SERVICE, on_host("first"), NAMESPACE))


def test_its_own_certificates_need_consent_and_the_audit_reads_their_names(site, kube):
    tls, pair = [{"hosts": [OWN], "secretName": "tls"}], leaf(Pair(), OWN, [OWN, FOREIGN], None)
    body = {"type": "kubernetes.io/tls", "data": encoded({"tls.crt": pair.cert, "tls.key": pair.key})}
    site.onboard(**merge(GIVEN, {"ingress": {"own_certificates": "yes"}}))
    eventually(lambda: not refusal(site.syncer, hosts_ingress(OWN, tls=tls)))
    with existing(kube, kinds.SECRET, kinds.SECRET.new(on_host("tls"), NAMESPACE, **body)):
        site.inside.create(INGRESS, ingress(f"secure.{OWN}", name="secure", tls=tls))
        eventually(lambda: kube.get(INGRESS, on_host("secure"), NAMESPACE))
        report = site.audit()
    assert [statuses(report, NAME)[each] for each in ("serving", "domains", "evasions")] == ["pass", "fail", "pass"]
    assert f"Secret {on_host('tls')} is for {FOREIGN}" in evidence(report, NAME, "domains").replace("'", "")
    site.onboard(**GIVEN)
    assert kube.get(INGRESS, on_host("secure"), NAMESPACE)["spec"]["tls"] == [{"hosts": [OWN]}]
    site.inside.delete(INGRESS, site.inside.get(INGRESS, "secure", "default"))
    eventually(lambda: not kube.get(INGRESS, on_host("secure"), NAMESPACE))


def test_a_domain_has_one_owner(site, kube, module_tenants, audit):
    cookie = {"oauth2-proxy.cfg": 'cookie_domains = [".apps.example.test"]\n'}
    with (
        scratch_namespace(kube, "identity-gateway"),
        existing(kube, kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("identity-gateway", "identity-gateway", data=cookie)),
        existing(kube, INGRESS, merge(ingress("grafana.ops.example.test"), {"metadata": {"namespace": EDGE}})),
        audit.no_writes(),
    ):
        for variables, cause in (
            ({"ingress": serves("A.nlp.example.test.")}, f"tenant {NAME} owns nlp.example.test"),
            ({"expose": {"type": "ingress", "host": SECOND}}, f"tenant {NAME} owns *.chat.example.test"),
            ({"ingress": serves("ops.example.test")}, f"Ingress {EDGE}/web serves grafana.ops.example.test"),
            ({"ingress": serves("team.apps.example.test")}, "login cookie of the identity gateway"),
            ({"ingress": serves(FOREIGN, **{"class": "trafik"})}, "Did you mean traefik?"),
            ({"ingress": serves(FOREIGN, controller_namespace=NAMESPACE)}, "which is a tenant"),
            ({"values": nest({"sync.toHost.ingresses.enabled": True})}, "give it its domains in tenant_ingress"),
            ({"values": nest({"sync.toHost.gatewayApi.enabled": True})}, "it could serve any host name"),
        ):
            assert cause in module_tenants.refusal(OTHER, **variables)


def test_the_sites_own_services_take_no_name_that_a_tenant_owns(site, modules, audit, tmp_path):
    with Provider(tmp_path) as provider, audit.no_writes():
        oidc = {"issuer_url": provider.issuer, "ca_cert": str(provider.ca_file)}
        for part, role, given in (
            (
                "Identity gateway",
                "identity_gateway",
                {"domain": f"apps.{OWN}", "oidc": oidc, "client_secret": "hush-hush"},
            ),
            ("Run:ai", "runai", {"domain": OWN, "registry_token": "hush-hush"}),
        ):
            options = {"part": part, "src": ROOT / "roles" / role / "files", "variables": variables_of(role, **given)}
            result = modules.attempt("site_install", check_mode=True, **options)
            assert f"tenant {NAME} owns nlp.example.test" in result["msg"]


def test_a_dropped_domain_stops_being_served_before_it_passes_on(site, kube, module_tenants, audit):
    fewer = {**GIVEN, "ingress": serves("nlp.example.test", **{"class": NEXT_CLASS}), "load_balancers": 1}
    with audit.no_writes():
        plan = module_tenants.onboard(NAME, check_mode=True, started=True, **fewer)
    withdrawn = {f"{kind} {NAMESPACE}/{name}" for kind, name in (("Ingress", WEB), ("HTTPRoute", WEB))}
    assert {*withdrawn, f"Service {NAMESPACE}/{on_host('second')}"} <= set(subjects(plan))
    done = subjects(site.onboard(**fewer))
    assert max(map(done.index, withdrawn)) < done.index(f"the claim of tenant {NAME}")
    # Under the former quota, a tenant that kept restoring its load balancer would hold the run up.
    assert done.index(f"ResourceQuota {NAMESPACE}/{NAME}-caps") < done.index(f"Service {NAMESPACE}/{on_host('second')}")
    assert claims(kube)[NAME].domains == ["nlp.example.test"]
    assert [rule["host"] for rule in kube.get(INGRESS, WEB, NAMESPACE)["spec"]["rules"]] == [OWN]
    assert kube.get(INGRESS, WEB, NAMESPACE)["spec"]["ingressClassName"] == NEXT_CLASS
    assert kube.get(HTTP_ROUTE, WEB, NAMESPACE)["spec"]["hostnames"] == [OWN]
    eventually(lambda: (site.get(OWN), site.get(SECOND)) == (WEB, 404))
    assert balancers(kube) == [on_host("first")]
    assert len(site.inside.get(INGRESS, "web", "default")["spec"]["rules"]) == 2
    with audit.no_writes():
        assert not module_tenants.onboard(NAME, started=True, **fewer)["changed"]
    module_tenants.onboard(OTHER, ingress=serves("chat.example.test"))


def test_all_of_it_goes_with_its_variables_and_the_tenant_keeps_its_objects(site, kube, module_tenants, audit):
    site.onboard()
    eventually(lambda: site.get(OWN) == 404)
    assert [kube.find(INGRESS, NAMESPACE), kube.find(HTTP_ROUTE, NAMESPACE), balancers(kube)] == [[], [], []]
    assert claims(kube)[NAME].domains == []
    may = Callers(kube, NAMESPACE, SYNCED).allows
    assert [may(TRAEFIK, 8000), may(PUBLIC, 8000)] == [False, False]
    assert site.inside.get(INGRESS, "web", "default")
    assert site.inside.get(HTTP_ROUTE, "web", "default")
    with audit.no_writes():
        assert not module_tenants.onboard(NAME, started=True)["changed"]
    said = site.warnings(ingress(OWN, name="new"), service("new", {MIDDLEWARES: "a"}, type="LoadBalancer"))
    assert ["for tenant_ingress" in said, "for tenant_load_balancers" in said, MIDDLEWARES in said] == [
        True,
        True,
        False,
    ]


def test_backends_that_lead_outside_are_free_until_it_is_served_and_then_refused(site, kube, module_tenants, audit):
    site.inside.create(SERVICE, service("db", selector=None))
    site.inside.create(ENDPOINTS, ENDPOINTS.new("db", "default", **BY_HAND))
    site.inside.create(SERVICE, service("alias", type="ExternalName", externalName="a.example.test", selector=None))
    site.inside.create(SERVICE, service("steering", {MIDDLEWARES: "a"}))
    eventually(lambda: dig(kube.get(ENDPOINTS, on_host("db"), NAMESPACE), "subsets"))
    eventually(lambda: all(kube.get(SERVICE, on_host(name), NAMESPACE) for name in ("alias", "steering")))
    with audit.no_writes():
        message = module_tenants.refusal(NAME, started=True, load_balancers=1)
    found = ("default/alias (ExternalName)", f"default/steering ({MIDDLEWARES})", "default/db (hand-written)")
    assert [each for each in found if each not in message] == []


def test_an_ingress_from_before_the_variable_is_not_stripped_of_its_login(site, kube, module_tenants, audit):
    login = {"nginx.ingress.kubernetes.io/auth-type": "basic", "vcluster.loft.sh/object-name": "web"}
    tls = [{"hosts": ["a.earlier.test"], "secretName": "tls"}]
    marks = {"namespace": "tenant-earlier", "labels": {"vcluster.loft.sh/managed-by": "earlier"}}
    module_tenants.onboard("earlier")
    kube.create(INGRESS, merge(ingress("a.earlier.test", annotations=login, tls=tls), {"metadata": marks}))
    with audit.no_writes():
        message = module_tenants.refusal("earlier", ingress=serves("earlier.test"))
    assert ["Ingress web" in message, "auth-type" in message, "secretName)" in message] == [True] * 3


def test_a_login_annotation_in_use_is_dropped_only_by_name(site, kube, module_tenants, audit):
    key, name = "nginx.ingress.kubernetes.io/auth-type", "web-x-default-x-guarded"
    given = {"ingress": serves("a.guarded.test", "b.guarded.test")}
    module_tenants.onboard("guarded", **given, allowed_annotations=["nginx.ingress.kubernetes.io/", "unused.test/"])
    guarded = ingress("a.guarded.test", service=name, annotations={key: "basic", "vcluster.loft.sh/object-name": "web"})
    marks = {"namespace": "tenant-guarded", "labels": {"vcluster.loft.sh/managed-by": "guarded"}}
    guarded = kube.create(INGRESS, merge(guarded, {"metadata": marks}))
    with audit.no_writes():
        for state in ("present", "paused"):
            message = module_tenants.refusal("guarded", **given, state=state)
            assert f"Ingress web ({key})" in message
            assert message.endswith("-e tenant_confirm_drop_annotations=nginx.ingress.kubernetes.io/.")
        for harmless in ({**given, "allowed_annotations": [key]}, {"ingress": serves("b.guarded.test")}):
            assert module_tenants.onboard("guarded", check_mode=True, **harmless)["changed"]
    module_tenants.onboard("guarded", **given, confirm_drop_annotations=key)
    assert key not in annotations_of(kube.get(INGRESS, name_of(guarded), "tenant-guarded"))


def test_one_run_passes_a_domain_that_is_being_served_to_another_tenant(site, kube, modules, module_tenants):
    planner, chat = Planner(modules, module_tenants), {"ingress": serves("chat.example.test")}
    served = ingress(SECOND, service=f"web-x-default-x-{OTHER}")
    marks = {"namespace": f"tenant-{OTHER}", "labels": {"vcluster.loft.sh/managed-by": OTHER}}
    kube.create(INGRESS, merge(served, {"metadata": marks}))
    assert verdicts(planner.plan({"a-third": chat, OTHER: chat})) == {"a-third": "refused", OTHER: "unchanged"}
    assert planner.run({"a-third": chat, OTHER: {}}) == {}
    assert [claims(kube)[name].domains for name in ("a-third", OTHER)] == [["chat.example.test"], []]
    assert kube.find(INGRESS, f"tenant-{OTHER}") == []


def test_offboarding_frees_its_domains(site, module_tenants):
    module_tenants.offboard("a-third")
    assert module_tenants.onboard(OTHER, check_mode=True, ingress=serves("chat.example.test"))["changed"]
