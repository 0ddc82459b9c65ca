"""Install, repair, rotate and remove. The tests share one gateway, and each leaves it working."""

import json

import pytest
from cryptography import x509

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import name_of, secret_data
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.gateway import deploy
from tests.support.cluster import edit, existing, kubectl, subjects
from tests.support.fleet import site_expiry
from tests.support.gateway.installed import CENTRAL, CLIENT_SECRET, LOGIN, site_in
from tests.support.running import eventually

pytestmark = pytest.mark.slow

EAST, REGION, STORE = "https://east.gw.test/", f"{CENTRAL}-east", f"{CENTRAL}-store"
STATE = "gpufleet-system"


@pytest.fixture(scope="module")
def site(kube, modules, audit, tmp_path_factory):
    with site_in(kube, modules, tmp_path_factory.mktemp("gateway"), "gateway-lifecycle") as site:
        site.add_region("east", site.route("east", "tenant-a"))
        with audit.no_writes():
            site.preview = site.run(check_mode=True)
        site.first = site.apply()
        yield site


@pytest.fixture
def alice(site):
    return logged_in(site)


def logged_in(site):
    return site.browser().log_in(site.provider.user("alice", ["tenant-a"]), EAST)


def assert_no_secret_in(site, result):
    keys, text = site.secret(STATE), json.dumps(result)
    lines = [
        key.splitlines()[1] for key in (keys["ca_key"], site.variables["tls_key"], site.secret(REGION)["mutual.key"])
    ]
    secrets = (CLIENT_SECRET[:6], keys["cookie_secret"], keys["store_password"], *lines)
    assert [secret for secret in secrets if secret in text] == []


def test_the_preview_names_what_the_first_run_does_and_neither_shows_a_secret(site):
    # Taking the lock creates that namespace.
    assert set(subjects(site.preview)) - {f"Namespace {STATE}"} == set(subjects(site.first))
    assert (site.first["redirect_url"], site.first["warnings"]) == (f"{LOGIN}/oauth2/callback", [])
    assert_no_secret_in(site, [site.preview, site.first])


def test_a_region_gets_no_part_where_network_policy_does_not_work(site, kube):
    regions = [*site.variables["regions"], {"name": "west", "routes": [site.route("west", "tenant-a")]}]
    kubectl("annotate", "node", "gpu-02", "lab.gpufleet.io/unenforced=ingress")
    try:
        refusal = site.attempt(regions=regions)["msg"]
    finally:
        kubectl("annotate", "node", "gpu-02", "lab.gpufleet.io/unenforced-")
        kubectl("delete", "configmap", "results", "--namespace=gpufleet-network-probe")
    assert "the gateway relies on network policy, which does not work: on gpu-02" in refusal
    assert kube.get(kinds.NAMESPACE, f"{CENTRAL}-west") is None


def test_a_second_run_writes_nothing(site, audit):
    with audit.no_writes():
        assert not site.run()["changed"]


def test_the_store_settles_on_a_node_that_no_tenant_can_be_given(site, kube):
    [store] = kube.find(kinds.POD, CENTRAL, labels=f"app.kubernetes.io/name={STORE}")
    assert store["spec"]["nodeName"] == "cpu-01"


def test_the_audit_watches_the_certificates_of_every_part(site, modules, tmp_path):
    assert site_expiry(modules, tmp_path, 30)["status"] == "pass"
    ending = site_expiry(modules, tmp_path, 800)
    assert (ending["status"], ending["fix"][:12]) == ("fail", "Run site.yml")
    # Two for each part, and the store's.
    assert "5 certificates will have ended within 800 days" in ending["evidence"]


def test_a_part_that_is_down_fails_a_run_that_has_nothing_to_change(site, kube, modules):
    def is_ready():
        return bool(kube.get(kinds.DEPLOYMENT, CENTRAL, REGION)["status"].get("readyReplicas"))

    def steer(value):
        for pod in kube.find(kinds.POD, REGION):
            edit(kube, kinds.POD, name_of(pod), {"metadata": {"annotations": {"lab.gpufleet.io/fail": value}}}, REGION)
        eventually(lambda: is_ready() == (value is None))

    def phase():
        return modules.run("stack_instance_info", name=REGION)["instances"][0]["phase"]

    try:
        steer("crashed")
        assert "region east: " in site.attempt(timeout=1)["msg"]
        assert phase() == "Degraded"
    finally:
        steer(None)
    site.run()
    assert phase() == "Healthy"


def test_network_policies_admit_only_the_gateways_pods(site, kube):
    def pod_labels(namespace, name):
        return kube.get(kinds.DEPLOYMENT, name, namespace)["spec"]["template"]["metadata"]["labels"]

    for namespace, guarded, caller in (
        (site.namespace, {"app": "web"}, REGION),
        (CENTRAL, pod_labels(CENTRAL, STORE), CENTRAL),
    ):
        peer = {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": caller}},
            "podSelector": {"matchLabels": pod_labels(caller, CENTRAL)},
        }
        assert [policy["spec"] for policy in kube.find(kinds.NETWORK_POLICY, namespace)] == [
            {"podSelector": {"matchLabels": guarded}, "policyTypes": ["Ingress"], "ingress": [{"from": [peer]}]}
        ]


def test_the_pods_meet_the_restricted_security_standard(site):
    label = "pod-security.kubernetes.io/enforce=restricted"
    assert kubectl("label", "--dry-run=server", "namespace", CENTRAL, REGION, label).stderr == ""


def test_the_stores_certificate_names_the_address_in_the_configuration(site, kube):
    cert = x509.load_pem_x509_certificate(secret_data(kube.get(kinds.SECRET, STORE, CENTRAL))["store.crt"])
    host = f"{name_of(kube.get(kinds.SERVICE, STORE, CENTRAL))}.{CENTRAL}.svc"
    assert x509.DNSName(host) in cert.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert f"@{host}:6379/" in kube.get(kinds.CONFIG_MAP, CENTRAL, CENTRAL)["data"]["oauth2-proxy.cfg"]


def test_a_fence_that_was_deleted_or_opened_is_put_back(site, kube):
    def fences():
        return [policy for name in (site.namespace, CENTRAL) for policy in kube.find(kinds.NETWORK_POLICY, name)]

    of_app, of_store = fences()
    opened = {"spec": {"ingress": [*of_app["spec"]["ingress"], {}]}}
    edit(kube, kinds.NETWORK_POLICY, name_of(of_app), opened, site.namespace)
    kube.delete(kinds.NETWORK_POLICY, of_store)
    assert site.run()["changed"]
    assert [policy["spec"] for policy in fences()] == [of_app["spec"], of_store["spec"]]


def test_it_warns_of_open_and_missing_apps_and_a_wrong_port_leaves_the_fence(site, kube):
    policy = kinds.NETWORK_POLICY.new("open", site.namespace, spec={"podSelector": {}, "ingress": [{}]})
    routes = [site.route("east", "a", port=1), site.route("b", "a", service="gone")]
    with existing(kube, kinds.NETWORK_POLICY, policy):
        plan = site.run(check_mode=True, regions=[{"name": "east", "routes": routes}])
    for text in ("NetworkPolicy open may also", "/gone does not exist", "/web has no port 1"):
        assert text in " ".join(plan["warnings"])
    assert [any("fences" in each for each in subjects(result)) for result in (site.first, plan)] == [True, False]


@pytest.mark.parametrize(
    ("change", "text"),
    [
        (lambda site: {"oidc": {"issuer_url": site.provider.issuer}}, "not trusted"),
        (lambda site: {"state": "absent"}, "identity_gateway_confirm_delete=identity-gateway."),
        (
            lambda site: {"cookie_secret_serial": 99, "regions": [{"name": "east", "state": "absent"}]},
            "identity_gateway_confirm_delete=identity-gateway-east.",
        ),
        (
            lambda site: {
                "regions": [
                    {"name": "east", "routes": [site.route(n, "g" * 2000, headers="X-Key") for n in range(200)]}
                ]
            },
            "region east: its routes take over 900,000 bytes",
        ),
        (lambda site: {"regions": [{"name": "far", "kubeconfig": str(site.network.folder / "none")}]}, "region far: "),
    ],
)
def test_a_refusal_comes_before_the_first_write(site, audit, change, text):
    with audit.no_writes():
        assert text in site.attempt(**change(site))["msg"]


@pytest.mark.soak
def test_a_rotation_of_the_ca_can_stop_at_any_part_without_an_outage(site, alice, monkeypatch):
    """Each run is stopped after the first part that it changes, and the programs then run with what is there."""
    ensure_stack, before = deploy.ensure_stack, site.secret(REGION)

    def stopping(kube, helm, run, stack):
        changes = len(run.changes)
        report = ensure_stack(kube, helm, run, stack)
        if not run.check_mode and len(run.changes) > changes:
            raise Failure("stopped.")
        return report

    stops, store = 0, site.kube.get(kinds.DEPLOYMENT, STORE, CENTRAL)["spec"]
    monkeypatch.setattr(deploy, "ensure_stack", stopping)
    # The serial is given only once, as on a command line.
    result = site.attempt(certificate_serial=2)
    while result.get("failed"):
        assert result["msg"].endswith("stopped.")
        stops += 1
        site.follow()
        assert alice.get(EAST).status == 200
        result = site.attempt()
    assert (stops, result["changed"]) == (6, False)
    after = site.secret(REGION)
    assert after["mutual-ca.crt"] == site.secret()["mutual-ca.crt"] == site.secret(STATE)["ca_cert"]
    assert before["mutual-ca.crt"] not in after["mutual-ca.crt"]
    assert before["mutual.key"] != after["mutual.key"]
    assert site.kube.get(kinds.DEPLOYMENT, STORE, CENTRAL)["spec"] == store


def test_a_new_store_password_keeps_the_logins(site, alice):
    before = site.secret()
    assert_no_secret_in(site, site.apply(store_serial=2))
    assert {key for key, value in site.secret().items() if value != before[key]} == {"store-password", "store-ca.crt"}
    assert alice.get(EAST).status == 200


def test_a_new_cookie_secret_ends_every_login(site, alice):
    assert_no_secret_in(site, site.apply(cookie_secret_serial=2))
    assert [browser.get(EAST).status for browser in (alice, logged_in(site))] == [401, 200]


@pytest.mark.soak
def test_a_region_at_the_limit_of_routes_runs_with_generated_certificates(site, audit):
    usual, long = dict(site.variables), "x" * 58
    routes = [site.route(f"{long}{n}.{long}", "tenant-a", path=f"/{long}", headers=["X-Key"]) for n in range(199)]
    routes[-1]["groups"] += ("g" * 1990,)
    site.variables |= {"tls_cert": "", "tls_key": ""}
    site.variables["regions"] = [{"name": "east", "routes": [site.route("east", "tenant-a"), *routes]}]
    try:
        assert "Browsers will not trust" in site.run()["warnings"][0]
        site.tls.load_verify_locations(cadata=site.secret()["public.crt"] + site.secret(REGION)["public.crt"])
        site.follow()
        site.routing[routes[-1]["host"]] = site.regions["east"]
        assert logged_in(site).get(f"https://{routes[-1]['host']}/{long}", {"X-Key": "k"}).status == 200
        assert site.app.last.headers["x-key"] == "k"
        with audit.no_writes():
            site.run()
    finally:
        # The east route still works, and the next run drops the others.
        site.variables = usual


def test_the_users_own_store_takes_the_place_of_the_bundled_one(site, kube):
    """The Valkey process that is running stands for it."""
    secret, url = site.secret(), f"rediss://gateway@localhost:{site.network.ports[6379]}/0"
    site.apply(store_url=url, store_password=secret["store-password"], store_ca_cert=secret["store-ca.crt"])
    assert [kube.get(kind, STORE, CENTRAL) for kind in (kinds.DEPLOYMENT, kinds.SERVICE, kinds.SECRET)] == [None] * 3
    assert logged_in(site).get(EAST).status == 200


def test_a_region_in_another_cluster_shares_the_login_and_is_removed_only_when_confirmed(site, kube, cluster, alice):
    kubeconfig = cluster.run(return_kubeconfig=True)["kubeconfig"]
    with connect({"kubeconfig": kubeconfig}, Run()) as far:
        site.add_app(far)
        # The stand-in for the network plugin knows only the host's policies.
        far_away = {"kubeconfig": kubeconfig, "network_policy_enforced": True}
        site.add_region("far", site.route("far", "tenant-a"), kube=far, **far_away)
        site.apply()
        assert alice.get("https://far.gw.test/").status == 200
        assert kube.get(kinds.NAMESPACE, f"{CENTRAL}-far") is None

        region = site.variables["regions"].pop()
        pod = site.regions.pop("far")
        assert "Region far is not in identity_gateway_regions" in site.apply()["warnings"][0]
        eventually(lambda: alice.get("https://far.gw.test/").status == 403)
        assert far.get(kinds.DEPLOYMENT, CENTRAL, f"{CENTRAL}-far")
        pod.kill()

        regions = [*site.variables["regions"], region | {"state": "absent"}]
        site.run(regions=regions, confirm_delete=f"{CENTRAL}-far")
        assert far.find(kinds.DEPLOYMENT, f"{CENTRAL}-far") == far.find(kinds.SECRET, f"{CENTRAL}-far") == []
        assert far.find(kinds.NETWORK_POLICY, site.namespace) == []
        assert site.run(check_mode=True)["warnings"] == []


def test_a_region_that_is_pointed_at_another_cluster_shuts_out_its_old_copy(site, cluster):
    kubeconfig = cluster.run(return_kubeconfig=True)["kubeconfig"]
    with connect({"kubeconfig": kubeconfig}, Run()) as far:
        site.add_app(far)
    here, trusted = site.variables["regions"], site.secret()["mutual-ca.crt"]
    far_away = {"kubeconfig": kubeconfig, "network_policy_enforced": True}
    elsewhere = [region | far_away if region["name"] == "east" else region for region in here]
    assert "Region east was installed before" in str(site.run(regions=elsewhere)["warnings"])
    assert trusted.strip() not in site.secret()["mutual-ca.crt"]
    site.apply()


def test_removal_leaves_no_workload_fence_or_secret(site, kube):
    """The last test, since it leaves no gateway."""
    assert site.remove()["changed"]
    for kind in (kinds.DEPLOYMENT, kinds.SECRET, kinds.NETWORK_POLICY):
        assert [name_of(item) for name in (CENTRAL, REGION, site.namespace) for item in kube.find(kind, name)] == []
    assert kube.get(kinds.SECRET, CENTRAL, STATE) is None
    assert not site.remove()["changed"]
