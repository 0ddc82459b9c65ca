"""The central control plane and registrations, on a host without the GPU Operator."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import NAMESPACE, NODE, SECRET, SERVICE, Kind
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import encoded
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.child import OWNER_LABEL
from lab.pki import Authority
from tests.support.cluster import kubectl, subjects
from tests.support.fleet import site_expiry
from tests.support.runai_role import TOKEN, RunaiRole, public_mirrors, secret, shown

pytestmark = pytest.mark.slow

DOMAIN = "runai.example.test"
CLUSTER_ISSUER = Kind("cert-manager.io/v1", "ClusterIssuer", "clusterissuers", namespaced=False)
AUTHORITY = Authority.create("the site's")
PAIR = AUTHORITY.server(DOMAIN)
PROVIDED = {"tls": "provided", "tls_cert": PAIR.cert, "tls_key": PAIR.key, "ca_cert": AUTHORITY.cert}


@pytest.fixture(scope="module")
def role(lab, modules, kube):
    role = RunaiRole(lab, modules, min_gpu_nodes=0, password="")
    yield role
    role.remove()
    modules.run("stack_instance", name="runai-cert-manager", state="absent")
    kubectl("delete", "namespace", "--ignore-not-found", "cert-manager", "ingress-nginx")


@pytest.fixture
def central(role, kube):
    role.run()
    return role.api(kube)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"registry_token": "", "version": "2.26"}, "set runai_registry_token"),
        ({"min_gpu_nodes": 1}, "run role gpu_operator first"),
        ({"domian": "a.test"}, "Did you mean runai_domain?"),
        ({"ingress_class": "traefik"}, "there is no such IngressClass"),
        ({"ingress_class": "traefik", "domain": ""}, "set runai_domain"),
        ({"tls_cert": PAIR.cert}, "is for runai_tls: provided"),
        (PROVIDED | {"tls_key": AUTHORITY.key}, "runai_tls_cert and its tls_key are not a pair"),
        (PROVIDED | {"domain": "other.test"}, "runai_tls_cert is not for other.test"),
        (PROVIDED | {"tls_key": ""}, "set runai_tls_key"),
        (PROVIDED | {"tls_key": "no/such/file"}, "runai_tls_key is neither"),
        ({"tls": "cert_manager", "tls_issuer": "nobody"}, "there is no such ClusterIssuer"),
        ({"teams": [{"name": "nlp"}]}, "runai_teams is for"),
        ({"environment": "registration"}, "set runai_cluster_name"),
        ({"environment": "tenant", "cluster_name": "a"}, "the tenant and the host are one cluster"),
        ({"platform": {"project": "a"}}, "is for runai_engine: platform"),
        ({"state": "absent"}, "set runai_confirm_delete=runai"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_refusals_come_before_any_write(role, audit, given, expected):
    with audit.no_writes():
        assert expected in role.refusal(**given)


def test_from_preview_to_a_second_run(role, kube, audit):
    role.remove()
    assert "run site.yml with runai_enabled: true" in role.refusal(environment="registration", cluster_name="early")
    with audit.no_writes():
        preview = role.run(check_mode=True)
    first = role.run()
    assert first["url"] == f"https://{DOMAIN}"
    assert set(subjects(preview)) == set(subjects(first))
    central = role.api(kube)
    assert central.run("cluster_info")["clusters"] == []
    keys = [secret(kube, "runai-backend", name)["tls.key"] for name in ("runai-authority", "runai-backend-tls")]
    hidden = [TOKEN, central.plane.password, *central.plane.secrets(), *(key.splitlines()[2] for key in keys)]
    assert shown([preview, first], *hidden) == []

    with audit.no_writes():
        assert not role.run()["changed"]


def test_each_kind_of_certificate_is_served_and_trusted(role, central, kube, audit, tmp_path):
    def served():
        return secret(kube, "runai-backend", "runai-backend-tls")["tls.crt"]

    def switch_to(**given):
        assert shown(role.run(**given), PAIR.key.splitlines()[1]) == []
        assert served() not in seen
        seen.append(served())
        assert role.api(kube).run("cluster_info")["clusters"] == []
        with audit.no_writes():
            assert not role.run(**given)["changed"]

    (tmp_path / "key.pem").write_bytes(b"\xef\xbb\xbf" + PAIR.key.replace("\n", "\r\n").encode())
    seen = [served()]
    switch_to(**PROVIDED | {"tls_key": str(tmp_path / "key.pem")})
    assert served() == PAIR.cert
    switch_to(tls="cert_manager")
    assert find_release(kube, "cert-manager", "cert-manager")

    signer = encoded({"tls.crt": AUTHORITY.cert, "tls.key": AUTHORITY.key})
    kube.create(SECRET, SECRET.new("site", "cert-manager", data=signer))
    kube.create(CLUSTER_ISSUER, CLUSTER_ISSUER.new("site", spec={"ca": {"secretName": "site"}}))
    switch_to(tls="cert_manager", tls_issuer="site")
    assert secret(kube, "gpufleet-system", "runai-central")["authority"] == AUTHORITY.cert
    assert kubectl("get", "issuers", "--all-namespaces").stdout == ""
    kubectl("delete", "clusterissuer", "site")
    role.run()
    assert kubectl("get", "certificates", "--all-namespaces").stdout == ""


def test_a_certificate_that_is_not_trusted_is_waited_for_only_after_a_change(role, central):
    distrusted = PROVIDED | {"ca_cert": Authority.create("another").cert, "timeout": 3}
    after_a_change, later = role.attempt(**distrusted)["msg"], role.refusal(**distrusted)
    role.run()
    assert all("is not trusted" in message for message in (after_a_change, later))
    assert ["the ingress to serve the certificate" in each for each in (after_a_change, later)] == [True, False]


def test_a_wrong_password_does_not_replace_the_one_that_works(role, central, audit):
    with audit.no_writes():
        message = role.refusal(password="Mistyped-password-1")
    assert "differs from the stored login, which is kept" in message
    assert shown(message, "Mistyped-password-1", central.plane.password) == []


def test_a_registration_survives_faults_and_holds_the_host(role, central, kube, audit, name):
    for fault, path in (("unavailable", "*/token"), ("html", "*/clusters"), ("expire_tokens", "*install-info")):
        central.plane.inject(fault, path=path)
    central.plane.inject("lose_reply", method="POST", path="*/clusters")
    registration = {"environment": "registration", "cluster_name": name}
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: role.run(**registration), range(2)))
    [cluster] = central.plane.state()["clusters"]
    assert [each["cluster_uuid"] for each in results] == [cluster["uuid"]] * 2
    assert (cluster["name"], cluster["domain"]) == (name, f"{name}.{DOMAIN}")
    assert shown(results, central.plane.password, *central.plane.secrets()) == []

    written = central.writes()
    with audit.no_writes():
        assert not role.run(**registration)["changed"]
        assert f"clusters {name} are still registered" in role.remove(role.refusal)
    assert central.writes() == written
    role.remove(**registration)
    assert central.names("clusters") == []


def test_the_host_stays_for_a_cluster_of_others_and_while_there_is_no_telling(role, central, audit):
    theirs = central.by_hand("clusters", name="theirs")["uuid"]
    with audit.no_writes():
        assert "clusters theirs are still registered" in role.remove(role.refusal)
        with central.client() as api:
            api.delete(f"clusters/{theirs}", force="true")
        central.plane.inject("forbidden", path="*/clusters")
        assert "no telling whether clusters are still registered" in role.remove(role.refusal)


def test_a_dedicated_control_plane_neither_replaces_nor_removes_the_central_one(role, central, audit):
    with audit.no_writes():
        assert "has the central control plane" in role.refusal(environment="dedicated")
        assert "has the central control plane" in role.remove(role.refusal, environment="dedicated")


def test_the_audit_watches_its_certificate(central, modules, tmp_path):
    ending = site_expiry(modules, tmp_path, 800)
    assert (ending["status"], "runai-backend/runai-backend-tls expires" in ending["evidence"]) == ("fail", True)


def test_a_release_that_somebody_else_installed_is_taken_over_only_on_request(role, central):
    kubectl("label", "secret", "-n", "runai-backend", "-l", "owner=helm,name=runai-backend", f"{OWNER_LABEL}-")
    assert "exists, and no Stack installed it" in role.refusal()
    assert role.run(adopt=True)["changed"]
    assert not role.run()["changed"]


def test_without_a_domain_the_load_balancer_names_it(role, central, kube):
    service = kube.get(SERVICE, "runai-ingress-controller", "ingress-nginx")
    [balancer] = service["status"]["loadBalancer"]["ingress"]
    assert role.run(domain="")["url"] == f"https://runai.{balancer['ip']}.nip.io"


@pytest.fixture
def server(kube):
    """A control planes' node with an address that Kubernetes takes as an external IP, as the lab's loopback is not."""
    metadata = {"labels": {"gpufleet.io/control-planes": "true"}}
    status = {
        "addresses": [{"type": "InternalIP", "address": "192.0.2.11"}],
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    yield kube.create(NODE, NODE.new("server", metadata=metadata, spec={"unschedulable": True}, status=status))
    kubectl("delete", "node", "server")


def test_without_a_load_balancer_or_a_token_version_3_answers_on_a_node(role, central, server, lab, kube, audit):
    with audit.no_writes():
        # A site that has a balancer keeps it, and one on version 2 stays there.
        assert not role.run()["changed"]
        assert "set runai_registry_token" in role.refusal(registry_token="")
    role.remove()
    plain = {"domain": "", "registry_token": "", "chart_repositories": public_mirrors(lab)}
    assert role.run(check_mode=True, **plain)["url"] == "https://runai.192.0.2.11.nip.io"
    assert role.run(**plain)["url"] == "https://runai.192.0.2.11.nip.io"
    service = kube.get(SERVICE, "runai-ingress-controller", "ingress-nginx")["spec"]
    assert (service["type"], service["externalIPs"]) == ("ClusterIP", ["192.0.2.11"])
    assert [port["port"] for port in service["ports"]] == [443]
    assert find_release(kube, "runai-backend", "runai-backend").chart_version == "3.0.20"
    assert secret(kube, "runai-backend", "runai-reg-creds") == {}
    with audit.no_writes():
        assert not role.run(**plain)["changed"]
        assert not role.run(**plain | {"registry_token": TOKEN})["changed"]
        assert "the control plane runs 3.0.20" in role.refusal(version="2.26")

    role.run(**plain | {"registry_token": TOKEN, "registry_server": "mirror.test"})
    values = find_release(kube, "runai-backend", "runai-backend").values
    assert values["global"]["imagePullSecrets"] == [{"name": "runai-reg-creds"}]
    # Otherwise every cluster's hooks would fetch that Secret.
    assert values["clusterService"]["config"]["imagePullSecret"] == {"enabled": False}
    role.remove()


def test_the_site_is_asked_to_remove_it_also_once_it_is_no_longer_enabled(central, playbooks):
    unconfirmed = playbooks.run("site.yml", "--tags=runai", "--extra-vars=runai_state=absent")
    assert (bool(unconfirmed.code), "set runai_confirm_delete=runai" in unconfirmed.text) == (True, True)


def test_removal_leaves_nothing(role, central, kube, audit):
    with audit.no_writes():
        assert role.remove(check_mode=True)["changed"]
    role.remove()
    assert (kube.get(NAMESPACE, "runai-backend"), secret(kube, "gpufleet-system", "runai-central")) == (None, {})
    assert not role.remove()["changed"]
