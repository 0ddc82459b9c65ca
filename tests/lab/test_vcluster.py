import json

import pytest
import yaml

from tests.support.lab import Refused, eventually, pod

NODE_PORT = {"controlPlane": {"service": {"spec": {"type": "NodePort"}}}}
UNSTARTED = {"pods": {"annotations": {"lab.gpufleet.io/start-seconds": "9999"}}}


@pytest.mark.parametrize(
    ("values", "line"),
    [
        ({"privateNodes": {"enabled": True}}, "vCluster pro feature 'Private Nodes'"),
        ({"policies": {"podSecurityStandard": "strict"}}, "must be one of"),
        ({"controlPlane": {"statefulSet": {"highAvailability": {"replicas": 2}}}}, "multiple replicas"),
        (
            {"sync": {way: {"storageClasses": {"enabled": True}} for way in ("toHost", "fromHost")}},
            "cannot enable both",
        ),
        (
            {"sync": {way: {"priorityClasses": {"enabled": True}} for way in ("toHost", "fromHost")}},
            "to and from host at the same time",
        ),
    ],
)
def test_helm_accepts_values_that_crash_the_control_plane(vcluster, name, values, line):
    vcluster.install(values)
    assert line in eventually(lambda: vcluster.host("logs", f"{name}-0", "--previous"))


def test_the_chart_runs_three_values_as_templates_and_leaves_telemetry_on(vcluster, name):
    text = "{{ .Release.Name }}"
    volumes = {"persistence": {"addVolumes": [{"name": "extra", "configMap": {"name": text}}]}}
    control_plane = {
        "statefulSet": UNSTARTED | volumes,
        "ingress": {"enabled": True, "spec": {"ingressClassName": text}},
        "tlsRoute": {"enabled": True, "spec": {"hostnames": [text]}},
    }
    vcluster.install({"controlPlane": control_plane})
    ingress, route, workload = (vcluster.host.get(kind, name)["spec"] for kind in ("ingress", "tlsroute", "sts"))
    [extra] = [each for each in workload["template"]["spec"]["volumes"] if each["name"] == "extra"]
    assert (ingress["ingressClassName"], route["hostnames"], extra["configMap"]["name"]) == (name, [name], name)
    assert yaml.safe_load(vcluster.host.secret(f"vc-config-{name}", "config.yaml"))["telemetry"]["enabled"] is True


def test_the_quota_counts_the_control_plane_and_an_edit_can_keep_it_out(vcluster, name):
    def install(quota):
        policies = {"resourceQuota": {"enabled": True, "quota": quota}}
        vcluster.install({"controlPlane": {"statefulSet": UNSTARTED}, "policies": policies})

    install({})
    own = {"count/pods": "1", "count/services": "2", "count/persistentvolumeclaims": "1", "limits.memory": "4Gi"}
    eventually(lambda: own.items() <= vcluster.host.get("quota", f"vc-{name}")["status"]["used"].items())
    install({"limits.memory": "1Gi"})
    # A StatefulSet that starts its pods in parallel replaces also one that is not ready.
    assert eventually(lambda: "exceeded quota" in vcluster.host.warnings(name))
    assert vcluster.host.names("pods") == []


def test_without_owners_everything_outlives_an_uninstall(vcluster, name):
    values = NODE_PORT | {"experimental": {"syncSettings": {"setOwner": False}}}
    vcluster.install(values)
    tenant = vcluster.client(vcluster.node_port())
    eventually(lambda: tenant.create(pod("app")))
    tenant("wait", "--for=condition=Ready", "pod/app")
    writes = [json.loads(line) for line in vcluster.host.lab.tenant_audit_log(name, name).read_text().splitlines()]
    assert {entry["objectRef"]["name"] for entry in writes} == {"app"}

    vcluster.helm("uninstall", name)
    vcluster.host("wait", "--for=delete", f"pod/{name}-0")
    assert f"app-x-default-x-{name}" in vcluster.host.names("pods")

    vcluster.install(values)
    tenant = vcluster.client(vcluster.node_port())
    assert eventually(lambda: tenant.names("pods")) == ["app"]


def test_a_new_claim_starts_empty_under_a_new_authority(vcluster, name):
    vcluster.install(NODE_PORT)
    vcluster.client(vcluster.node_port())("create", "configmap", "old")
    authority = vcluster.host.secret(f"vc-{name}", "certificate-authority")

    vcluster.helm("uninstall", name)
    vcluster.host("delete", "pvc", "--all")
    eventually(lambda: not vcluster.host.names("secrets,pods"))

    vcluster.install(NODE_PORT)
    assert "old" not in vcluster.client(vcluster.node_port()).names("configmaps")
    assert vcluster.host.secret(f"vc-{name}", "certificate-authority") != authority


@pytest.mark.stand_in("vcluster", reason="a real pod cannot reach another, such as a deployed etcd")
def test_every_way_in(lab, vcluster, name):
    ports = [{"name": "https", "port": 443, "targetPort": 8443}, {"name": "high", "port": 9443, "targetPort": 8443}]
    control_plane = {
        "backingStore": {"etcd": {"deploy": {"enabled": True}}},
        "service": {"spec": {"type": "LoadBalancer", "ports": ports}},
        "ingress": {"enabled": True, "host": "localhost"},
    }
    vcluster.install({"controlPlane": control_plane})
    host = vcluster.host
    assert (
        eventually(lambda: host("get", "--raw", f"/api/v1/namespaces/{name}/services/https:{name}:443/proxy/readyz"))
        == "ok"
    )

    balancer = host.get("service", name)["status"]["loadBalancer"]["ingress"][0]["ip"]
    tenant = vcluster.client(f"https://{balancer}:9443")
    assert "default" in tenant.names("namespaces")
    with pytest.raises(Refused, match="certificate is valid for"):
        tenant("get", "namespaces", f"--tls-server-name={name}.{name}.svc")

    routed = vcluster.client(f"https://localhost:{lab.router_port}")
    assert "default" in routed.names("namespaces")
    host("annotate", "ingress", name, "nginx.ingress.kubernetes.io/ssl-passthrough-")
    with pytest.raises(Refused, match="unknown authority"):
        routed.names("namespaces")
    assert routed("get", "--raw", "/readyz", "--certificate-authority", lab.ca_file) == "ok"

    vcluster.install(
        {"controlPlane": control_plane | {"ingress": {}, "tlsRoute": {"enabled": True, "host": "localhost"}}}
    )
    assert "default" in eventually(lambda: routed.names("namespaces"))

    host("delete", "tlsroute", name)
    spec = {"host": "localhost", "to": {"kind": "Service", "name": name}, "tls": {"termination": "passthrough"}}
    host.create({"apiVersion": "route.openshift.io/v1", "kind": "Route", "metadata": {"name": name}, "spec": spec})
    assert "default" in eventually(lambda: routed.names("namespaces"))
    host("delete", "route", name)
