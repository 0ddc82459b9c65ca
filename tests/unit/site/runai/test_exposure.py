"""Whether our ingress controller gets a load balancer or the nodes' addresses."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.runai.exposure import node_addresses
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.runai.settings import role_settings


def node(number, *, steady=False, ready="True", **spec):
    labels = {"gpufleet.io/control-planes": "true"} if steady else {}
    status = {
        "addresses": [{"type": "Hostname", "address": "n"}, {"type": "InternalIP", "address": f"192.0.2.{number}"}],
        "conditions": [{"type": "Ready", "status": ready}],
    }
    return {"kind": "Node", "metadata": {"name": f"node-{number}", "labels": labels}, "spec": spec, "status": status}


def named(kind, name, **body):
    return {"kind": kind, "metadata": {"name": name}, **body}


def api_on(port):
    return named("EndpointSlice", "kubernetes", ports=[{"port": port}], endpoints=[{"addresses": ["192.0.2.1"]}])


def ours(**spec):
    return named("Service", "runai-ingress-controller", spec=spec)


BALANCED = named("Service", "other", status={"loadBalancer": {"ingress": [{"ip": "198.51.100.1"}]}})
IPVS = named("ConfigMap", "kube-proxy", data={"config.conf": "kind: KubeProxyConfiguration\nmode: ipvs\n"})
OWN_SERVICE = [{"task": "ingress", "values": {"controller": {"service": {"annotations": {"pool": "edge"}}}}}]


class Cluster:
    def __init__(self, objects):
        self._objects = objects

    def find(self, kind, *_, fields="", **__):
        assert not fields, "Kubernetes 1.30 refuses to select Services by a field of their spec"
        return [each for each in self._objects if each["kind"] == kind.name]

    def get(self, kind, name, _namespace):
        return next((each for each in self.find(kind) if each["metadata"]["name"] == name), None)


def chosen(objects, **given):
    settings = role_settings({f"runai_{name}": value for name, value in given.items()}, Run())
    return [int(address.rpartition(".")[2]) for address in node_addresses(Cluster(objects), settings)]


@pytest.mark.parametrize(
    ("objects", "given", "expected"),
    [
        pytest.param([node(1), node(2, steady=True), api_on(8443)], {}, [2], id="control planes' nodes first"),
        pytest.param([node(1, ready="False"), *map(node, range(2, 7))], {}, [2, 3, 4], id="three that are ready"),
        pytest.param([node(1), node(2), api_on(443)], {}, [2], id="not the API's own port"),
        pytest.param([node(1), ours(type="LoadBalancer")], {}, [1], id="a balancer that never came"),
        pytest.param([node(1), node(2), ours(externalIPs=["192.0.2.9", "192.0.2.2"]), BALANCED], {}, [2], id="held"),
        pytest.param([node(1), BALANCED], {}, [], id="a balancer"),
        pytest.param([node(1, providerID="aws:///a/i-1")], {}, [], id="a cloud"),
        pytest.param([node(1), IPVS], {}, [], id="IPVS"),
        pytest.param([node(1)], {"overrides": OWN_SERVICE}, [], id="the user's Service"),
        pytest.param([node(1)], {"ingress_expose": "load_balancer"}, [], id="asked for a balancer"),
        pytest.param([node(1), BALANCED], {"ingress_expose": "nodes"}, [1], id="asked for nodes"),
    ],
)
def test_the_addresses_that_are_chosen(objects, given, expected):
    assert chosen(objects, **given) == expected


@pytest.mark.parametrize(("objects", "expected"), [([node(1), IPVS], "IPVS mode"), ([], "no node has a usable")])
def test_nodes_that_cannot_serve_are_refused(objects, expected):
    with pytest.raises(Failure, match=expected):
        chosen(objects, ingress_expose="nodes")
