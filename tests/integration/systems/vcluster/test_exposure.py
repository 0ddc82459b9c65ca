"""Each way to reach a tenant's API, ending in a login over verified TLS."""

import base64

import pytest
import yaml
from kubernetes.config import new_client_from_config
from openshift.dynamic import DynamicClient

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.endpoint import ROUTE
from tests.support.cluster import edit, kubectl

pytestmark = pytest.mark.slow


def server_in(kube, secret, namespace):
    config = yaml.safe_load(base64.b64decode(kube.get(kinds.SECRET, secret, namespace)["data"]["config"]))
    return config["clusters"][0]["cluster"]["server"]


def log_in(result, tmp_path):
    assert "insecure" not in result["kubeconfig"]
    (tmp_path / "config").write_text(result["kubeconfig"])
    assert kubectl("get", "namespace", "default", "--output=name", kubeconfig=tmp_path / "config").stdout
    return result["endpoint"]


def test_a_node_port_has_a_real_server_and_leaves_vclusters_own_secrets_alone(kube, cluster, name, tmp_path):
    namespace = f"tenant-{name}"
    # Another node than the control plane's, whose address the certificate would not name by itself.
    address = kube.get(kinds.NODE, "gpu-03")["status"]["addresses"][0]["address"]
    second = nest({"exportKubeConfig.additionalSecrets": [{"name": "second", "server": "https://localhost:9443"}]})
    result = cluster.run(expose={"host": address}, values=second, return_kubeconfig=True)
    port = kube.get(kinds.SERVICE, name, namespace)["spec"]["ports"][0]["nodePort"]

    assert log_in(result, tmp_path) == f"https://{address}:{port}"
    assert server_in(kube, result["kubeconfig_secret"], namespace) == result["endpoint"]
    assert server_in(kube, f"vc-{name}", namespace) == "https://localhost:8443"

    edit(kube, kinds.SECRET, result["kubeconfig_secret"], {"data": {"config": "e30="}}, namespace)
    repaired = cluster.run(expose={"host": address}, values=second)
    assert repaired["diff"][0]["after"].count("(hidden, changed)") == 1
    assert server_in(kube, result["kubeconfig_secret"], namespace) == result["endpoint"]


def test_a_load_balancer_fits_in_the_quota(kube, cluster, name, tmp_path):
    result = cluster.run(
        expose={"type": "load_balancer", "port": 16443, "annotations": {"lb": True}}, return_kubeconfig=True
    )
    service = kube.get(kinds.SERVICE, name, f"tenant-{name}")
    assert log_in(result, tmp_path) == f"https://{service['status']['loadBalancer']['ingress'][0]['ip']}:16443"
    assert service["metadata"]["annotations"]["lb"] == "true"
    quota = kube.get(kinds.RESOURCE_QUOTA, f"vc-{name}", f"tenant-{name}")["spec"]["hard"]
    assert int(quota["services.nodeports"]) >= len(service["spec"]["ports"])
    assert quota["services.loadbalancers"] == "1"


def test_an_unreachable_cluster_ip_is_asked_through_the_host(audit, cluster, name):
    with audit.requests() as requests:
        result = cluster.run(expose={"type": "cluster_ip"})
    assert (result["ready"], result["endpoint"]) == (True, f"https://{name}.tenant-{name}.svc:443")
    assert ("get", f"/api/v1/namespaces/tenant-{name}/services/https:{name}:443/proxy/readyz") in requests


@pytest.mark.soak
def test_one_cluster_moves_between_the_three_routers(lab, kube, cluster, name, tmp_path):
    routed = {"host": "localhost", "port": lab.router_port}
    for expose in (
        {"type": "route"},
        {"type": "tls_route", "parent_refs": [{"name": "edge"}]},
        {"type": "ingress", "ingress_class": "nginx"},
    ):
        result = cluster.run(expose={**routed, **expose}, return_kubeconfig=True)
        assert log_in(result, tmp_path) == f"https://localhost:{lab.router_port}"
        route = kube.get(ROUTE, name, f"tenant-{name}")
        assert dig(route, "spec.tls.termination") == ("passthrough" if expose["type"] == "route" else None)
        assert not cluster.run(expose={**routed, **expose})["changed"]


def test_openshifts_client_reads_the_route_and_a_dropped_annotation_leaves_it(lab, cluster, name, tmp_path):
    expose, limit = {"type": "route", "host": "localhost"}, "haproxy.router.openshift.io/ip_allowlist"
    with new_client_from_config(str(lab.kubeconfig)) as api:
        client = DynamicClient(api, cache_file=str(tmp_path / "discovery.json"))
        routes = client.resources.get(api_version="route.openshift.io/v1", kind="Route")
        for annotations in ({limit: "192.0.2.0/24"}, {}):
            cluster.install(expose={**expose, "annotations": annotations})
            route = routes.get(name=name, namespace=f"tenant-{name}").to_dict()
            assert route["metadata"]["annotations"].get(limit) == annotations.get(limit)
    assert route["spec"] == {
        "host": "localhost",
        "to": {"kind": "Service", "name": name},
        "port": {"targetPort": "https"},
        "tls": {"termination": "passthrough"},
    }


def test_a_router_that_ends_tls_is_never_trusted(lab, kube, cluster, name):
    expose = {"type": "ingress", "host": "localhost", "port": lab.router_port}
    passthrough = "nginx.ingress.kubernetes.io/ssl-passthrough"
    assert "an Ingress that ends TLS" in cluster.refusal(expose={**expose, "annotations": {passthrough: False}})

    # An older Ingress for the same host wins, and has no passthrough.
    cluster.run(expose={"type": "cluster_ip"})
    backend = {"service": {"name": name, "port": {"name": "https"}}}
    rules = [{"host": "localhost", "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}]
    kube.create(kinds.INGRESS, kinds.INGRESS.new("a-terminating", f"tenant-{name}", spec={"rules": rules}))
    cluster.run(expose=expose, wait=False)
    kubectl("rollout", "status", f"statefulset/{name}", f"--namespace=tenant-{name}", "--timeout=120s")
    result = cluster.attempt(expose=expose, timeout=2)
    assert "must pass TLS through" in result["msg"]
    assert dig(find_release(kube, name, f"tenant-{name}").values, "exportKubeConfig.insecure") is None
