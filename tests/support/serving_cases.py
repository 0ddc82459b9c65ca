"""What a serving tenant's syncer may write on the host, and what it may not, each with its advice."""

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import merge
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.addresses import ENDPOINT_SLICE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.serving import ENDPOINTS
from tests.support.serving import CLASS, EDGE, ingress, path_to, policy, route, service

NAME, OTHER, NAMESPACE = "served", "heir", "tenant-served"
OWN, SECOND, FOREIGN = "llm.nlp.example.test", "api.chat.example.test", "llm.vision.example.test"
SYNCED = {"vcluster.loft.sh/managed-by": NAME}
WEB = f"web-x-default-x-{NAME}"
OLD_CLASS, MIDDLEWARES = "kubernetes.io/ingress.class", "traefik.ingress.kubernetes.io/service.middlewares"
PUBLIC, PRIVATE = "198.51.100.7", "10.9.0.7"
BY_HAND = {"subsets": [{"addresses": [{"ip": PRIVATE}], "ports": [{"port": 80}]}]}
OWN_PODS = {"podSelector": {"matchLabels": SYNCED}}


def synced(body):
    return merge(body, {"metadata": {"labels": SYNCED}})


def hosts_ingress(*hosts, **fields):
    return ingress(*hosts, **{"name": "probe", "service": WEB, **fields})


def hosts_route(*hosts, **fields):
    return route(*hosts, **{"name": "probe", "service": WEB, **fields})


def hosts_policy(**spec):
    return synced(policy("probe", **{**OWN_PODS, **spec}))


ADMITTED = {
    "the domain itself": hosts_ingress("nlp.example.test", tls=[{"hosts": ["*.nlp.example.test"]}]),
    "a wildcard": hosts_ingress("*.chat.example.test"),
    "the old annotation alone": hosts_ingress(OWN, ingressClassName=None, annotations={OLD_CLASS: CLASS}),
    "a shortened name": hosts_ingress(OWN, service="a" * 52 + "-0123456789"),
    "harmless annotations": hosts_ingress(
        OWN, annotations={"note": "", "cert-manager.io/cluster-issuer": "a", "meta.helm.sh/release-name": "a"}
    ),
    "a header filter": hosts_route(OWN, filters=[{"type": "RequestHeaderModifier", "requestHeaderModifier": {}}]),
    "a policy among its pods": hosts_policy(ingress=[{"from": [OWN_PODS]}], egress=[{"to": [OWN_PODS]}]),
    "a policy that denies all": hosts_policy(),
    "an empty slice": ENDPOINT_SLICE.new("probe", addressType="IPv4", endpoints=None),
}
BUCKET = {"resource": {"apiGroup": "example.test", "kind": "Bucket", "name": WEB}}
EXTENSION = {"type": "ExtensionRef", "extensionRef": {"group": "traefik.io", "kind": "Middleware", "name": "a"}}
REFUSED = {
    "another host": (hosts_ingress(OWN, FOREIGN), "this cluster's domains: *.chat.example.test,nlp.example.test"),
    "a longer label": (hosts_ingress("xnlp.example.test"), "domains"),
    "the parent of a wildcard": (hosts_ingress("chat.example.test"), "domains"),
    "a wildcard above": (hosts_ingress("*.example.test"), "domains"),
    "no host": (hosts_ingress(None), "needs a host"),
    "another TLS host": (hosts_ingress(OWN, tls=[{"hosts": [FOREIGN]}]), "domains"),
    "TLS for all": (hosts_ingress(OWN, tls=[{"secretName": WEB}]), "needs a host"),
    "its own certificate": (hosts_ingress(OWN, tls=[{"hosts": [OWN], "secretName": WEB}]), "own_certificates"),
    "a default backend": (hosts_ingress(OWN, defaultBackend=path_to(WEB)["backend"]), "spec.defaultBackend"),
    "another class": (hosts_ingress(OWN, ingressClassName="internal"), "ingressClassName: traefik"),
    "no class": (hosts_ingress(OWN, ingressClassName=None), "ingressClassName: traefik"),
    "another old class": (hosts_ingress(OWN, ingressClassName=None, annotations={OLD_CLASS: "internal"}), OLD_CLASS),
    "a snippet": (
        hosts_ingress(OWN, annotations={"nginx.ingress.kubernetes.io/server-snippet": "x"}),
        "server-snippet",
    ),
    "the control plane": (hosts_ingress(OWN, service=NAME), "own Services"),
    "a resource": (hosts_ingress(OWN, paths=[{**path_to(WEB), "backend": BUCKET}]), "own Services"),
    "a quote in a path": (hosts_ingress(OWN, paths=[path_to(WEB, "/`)")]), "a path may hold"),
    "a route's other host": (hosts_route(FOREIGN), "domains"),
    "a route without hosts": (hosts_route(), "spec.hostnames is needed"),
    "another Gateway": (hosts_route(OWN, parent={"namespace": "internal"}), "must be the Gateway edge/*"),
    "a mesh's parent": (hosts_route(OWN, parent={"group": "", "kind": "Service"}), "must be the Gateway"),
    "a route to the control plane": (hosts_route(OWN, service=NAME), "own Services"),
    "a route to another namespace": (hosts_route(OWN, backend={"namespace": EDGE}), "own Services"),
    "a route to another kind": (hosts_route(OWN, backend={"group": "traefik.io", "kind": "A"}), "own Services"),
    "an extension": (hosts_route(OWN, filters=[EXTENSION]), "only the filters"),
    "a backend's extension": (hosts_route(OWN, backend={"filters": [EXTENSION]}), "only the filters"),
    "a quote in a match": (hosts_route(OWN, matches=[{"headers": [{"name": "a", "value": "`"}]}]), "a quote"),
    "a Service's annotation": (service("probe", {MIDDLEWARES: "a"}), MIDDLEWARES),
    "ExternalName": (service("probe", type="ExternalName", externalName="a.example.test"), "ExternalName"),
    "a chosen address": (service("probe", type="LoadBalancer", loadBalancerIP=PUBLIC), "loadBalancerIP"),
    "a NodePort": (service("probe", type="NodePort"), "node ports are for its load balancers"),
    "Endpoints": (ENDPOINTS.new("probe", **BY_HAND), "hand-written"),
    "a slice": (ENDPOINT_SLICE.new("probe", addressType="IPv4", endpoints=[{"addresses": [PRIVATE]}]), "hand-written"),
    "a slice for the control plane": (
        ENDPOINT_SLICE.new("probe", metadata={"labels": {"kubernetes.io/service-name": NAME}}, addressType="IPv4"),
        "Service of this cluster's API",
    ),
    "a policy that lets all in": (hosts_policy(ingress=[{}]), "could open more"),
    "a policy with a range": (hosts_policy(egress=[{"to": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}]), "could open more"),
    "a policy with namespaces": (hosts_policy(ingress=[{"from": [{**OWN_PODS, "namespaceSelector": {}}]}]), "open"),
    "a policy for the control plane": (hosts_policy(podSelector={}), "could open more"),
}
