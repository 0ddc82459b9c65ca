"""Short ways to write what a tenant serves, and a host that has Gateway API."""

import contextlib
import os
from pathlib import Path

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.serving import GATEWAY_API, HTTP_ROUTE
from lab.layout import PACKAGE
from lab.upstream.systems import is_real
from tests.support.cluster import kubectl

GATEWAY = kinds.Kind(GATEWAY_API, "Gateway", "gateways")
CLASS, EDGE = "traefik", "edge"


def path_to(service, path="/"):
    return {"path": path, "pathType": "Prefix", "backend": {"service": {"name": service, "port": {"number": 80}}}}


def ingress(*hosts, name="web", service="web", paths=None, annotations=None, **spec):
    rules = [{"host": host, "http": {"paths": paths or [path_to(service)]}} for host in hosts]
    spec = {"ingressClassName": CLASS, "rules": rules, **spec}
    return kinds.INGRESS.new(name, "default", metadata={"annotations": annotations or {}}, spec=spec)


def route(*hosts, name="web", service="web", parent=None, backend=None, **rule):
    spec = {
        "hostnames": list(hosts),
        "parentRefs": [{"namespace": EDGE, "name": "public", **(parent or {})}],
        "rules": [{"backendRefs": [{"name": service, "port": 80, **(backend or {})}], **rule}],
    }
    return HTTP_ROUTE.new(name, "default", spec=spec)


def service(name="web", annotations=None, **spec):
    spec = {"ports": [{"port": 80, "targetPort": 8000}], "selector": {"app": "web"}, **spec}
    return kinds.SERVICE.new(name, "default", metadata={"annotations": annotations or {}}, spec=spec)


def policy(name="web", namespace="default", **spec):
    return kinds.NETWORK_POLICY.new(name, namespace, spec={"podSelector": {}, **spec})


@contextlib.contextmanager
def gateway_api():
    """The real vCluster needs upstream's definitions, which fill in defaults."""
    upstreams = sorted(Path(os.environ.get("UPSTREAM_DIR", "")).glob("gateway-api/*.yaml"))
    sources = upstreams if is_real("vcluster") and upstreams else [PACKAGE / "manifests/gateway-api.yaml"]
    # The lab's router has its own definition of TLSRoute, which must stay.
    files = [f"--filename={each}" for each in sources if "tlsroutes" not in each.name]
    kubectl("apply", "--server-side", *files)
    kubectl("wait", "--for=condition=Established", *files)
    try:
        yield
    finally:
        kubectl("delete", *files)
