"""What two running tenants get when their inventory asks for nothing: a shared one, and an untrusted one."""

import json
import socket
from functools import partial

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import (
    labels_of,
    name_of,
    selector,
    token_claims,
)
from tests.support.cluster import gpu_pod, kubectl, pod, ready_for_pods, running
from tests.support.network import Egress
from tests.support.running import eventually

pytestmark = pytest.mark.slow

SHARED, UNTRUSTED = "plain", "customer"
FLAGS = "controlPlane.distro.k8s.apiServer.extraArgs"
OWN_NODE = {
    "nodes": ["gpu-08"],
    "started": True,
    "values": nest({FLAGS: ["--enable-admission-plugins=NodeRestriction"]}),
}


@pytest.fixture(scope="module")
def site(module_tenants):
    module_tenants.onboard(UNTRUSTED, **OWN_NODE, wait=False)
    module_tenants.onboard(SHARED, started=True)
    module_tenants.onboard(UNTRUSTED, **OWN_NODE)
    return module_tenants


def debug(client, namespace, name, pull_policy):
    """The refusal of a debug container, or nothing."""
    container = {"name": "debug", "image": "example.invalid/theirs:1", "imagePullPolicy": pull_policy}
    path, media = f"{kinds.POD.path(namespace, name)}/ephemeralcontainers", "application/strategic-merge-patch+json"
    try:
        body = {"spec": {"ephemeralContainers": [container]}}
        client.request("PATCH", path, body, query={"dryRun": "All"}, content_type=media)
    except ApiError as error:
        return str(error)
    return ""


def test_an_untrusted_tenant_cannot_start_an_image_from_a_nodes_cache(kube, site):
    cached, seen = pod("cached", container={"imagePullPolicy": "Never"}), {}
    for name in (SHARED, UNTRUSTED):
        with site.inside(name) as inside:
            ready_for_pods(inside, "default")
            inside.create(kinds.POD, cached)
            running(inside, "cached", "default")
            copy = kube.get(kinds.POD, f"cached-x-default-x-{name}", f"tenant-{name}")
            places = ((inside, "default", "cached"), (kube, f"tenant-{name}", name_of(copy)))
            if name == UNTRUSTED:
                # An API server takes a moment to load a new policy.
                eventually(partial(debug, *places[0], "Never"))
            refused = ["--image-pull-policy=Always" in debug(*place, "Never") for place in places]
            seen[name] = (copy["spec"]["containers"][0]["imagePullPolicy"], refused)
            assert [debug(*place, "Always") for place in places] == ["", ""]
    assert seen == {SHARED: ("Never", [False, False]), UNTRUSTED: ("Always", [True, True])}


def secrets_from(source):
    return {"sync.fromHost.secrets": {"enabled": True, "mappings": {"byName": {source: "default/copy"}}}}


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({FLAGS: None}, "turns AlwaysPullImages off"),
        ({FLAGS: ["--disable-admission-plugins=AlwaysPullImages"]}, "turns AlwaysPullImages off"),
        ({"sync.fromHost.nodes.selector.all": True}, "other tenants' names"),
        *(
            (secrets_from(source), "the site's credentials")
            for source in ("", "/vcluster-platform-api-key", f"tenant-{UNTRUSTED}/*", "gpufleet-system/runai-central")
        ),
    ],
)
def test_values_that_undo_a_default_are_refused(site, audit, values, advice):
    with audit.no_writes():
        assert advice in site.refusal(UNTRUSTED, nodes=["gpu-08"], values=nest(values))


def test_a_shared_tenant_sees_only_the_pools_nodes_and_no_other_name(site):
    with site.inside(SHARED) as inside:
        inside.create(kinds.POD, gpu_pod(SHARED))
        node = running(inside, "train", "default")["spec"]["nodeName"]
        assert dig(eventually(lambda: inside.get(kinds.NODE, node)), "status.allocatable")["nvidia.com/gpu"] == "8"
        # Without a selector, vCluster would show any node that a pod names.
        inside.create(kinds.POD, pod("nosy", nodeName="gpu-08"))
        eventually(lambda: inside.find(kinds.EVENT, "default", fields="involvedObject.name=nosy"))
        nodes = inside.find(kinds.NODE)
    assert list(map(name_of, nodes)) == [f"gpu-0{number}" for number in range(1, 8)]
    assert UNTRUSTED not in json.dumps(nodes)


def test_its_dns_asks_only_the_nodes_resolvers(site):
    with site.inside(SHARED) as inside:
        corefile = inside.get(kinds.CONFIG_MAP, "coredns", "kube-system")["data"]["Corefile"]
    assert [line.strip() for line in corefile.splitlines() if "forward" in line] == ["forward . /etc/resolv.conf"]


@pytest.mark.real("vcluster")
def test_the_network_policies_fit_the_pods_and_services_that_vcluster_makes(kube, site):
    namespace = f"tenant-{SHARED}"

    def behind(service):
        spec = kube.get(kinds.SERVICE, service, namespace)["spec"]
        [backend] = eventually(lambda: kube.find(kinds.POD, namespace, labels=selector(spec["selector"])))
        return labels_of(backend), spec["ports"][0]["targetPort"]

    with site.inside(SHARED) as inside:
        ready_for_pods(inside, "default")
        inside.create(kinds.POD, pod("poser", labels={"release": SHARED, "app": "vcluster"}))
        running(inside, "poser", "default")
    (api, api_port), (dns, dns_port) = behind(SHARED), behind(f"kube-dns-x-kube-system-x-{SHARED}")
    work = labels_of(kube.get(kinds.POD, f"poser-x-default-x-{SHARED}", namespace))
    from_api, from_dns, from_work = (Egress(kube, namespace, labels) for labels in (api, dns, work))
    assert from_work.allows((namespace, dns), dns_port)
    assert [each.allows((namespace, api), api_port) for each in (from_work, from_dns)] == [True, True]
    assert [each.allows("10.0.0.53", 53) for each in (from_work, from_dns)] == [False, True]
    host_dns = ("kube-system", {"k8s-app": "kube-dns"})
    assert [each.allows(host_dns, 9153) for each in (from_work, from_api)] == [False, True]


def test_the_summary_leads_with_a_login_of_30_days(site, audit):
    with audit.no_writes():
        summary = site.onboard(UNTRUSTED, **OWN_NODE)["summary"]
    file = site.folder / f"{UNTRUSTED}.login.yaml"
    assert summary[2] == f"Log in: export KUBECONFIG={file}"
    assert [line for line in summary if "borrow" in line] == []
    assert any("guaranteed, on its own nodes only" in line for line in summary)
    assert summary[4].startswith("For emergencies only")
    assert summary[4].endswith(str(site.kubeconfig(UNTRUSTED)))
    claims = token_claims(yaml.safe_load(file.read_text())["users"][0]["user"]["token"])
    assert claims["exp"] - claims["iat"] == 30 * 86400
    assert kubectl("auth", "can-i", "delete", "secrets", kubeconfig=file).stdout == "yes\n"


def test_a_tenant_that_cannot_be_reached_is_not_refused_for_the_default_token(site, name):
    plan = site.onboard(name, check_mode=True, started=True, expose={"type": "cluster_ip"})
    assert plan["tenant"]["login"] is None
    assert "That kubeconfig cannot be revoked" in plan["summary"][3]


def test_a_provider_ends_the_default_token_before_anything_else(kube, site):
    with socket.socket() as closed, site.inside(SHARED) as inside:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        paused = {"started": True, "state": "paused", "oidc": {"issuer_url": f"https://127.0.0.1:{port}"}}
        assert inside.get(kinds.SERVICE_ACCOUNT, "gpufleet-login", "kube-system")
        changes = [change["after_header"] for change in site.onboard(SHARED, **paused)["diff"]]
        assert changes.index("ServiceAccount kube-system/gpufleet-login") < 3
        assert not site.onboard(SHARED, **paused)["changed"]
    assert Egress(kube, f"tenant-{SHARED}", {"release": SHARED}).allows("127.0.0.1", port)
