"""A private tenant's packages, which run under the NodeWright in its own cluster."""

import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from tests.support.cluster import kubectl
from tests.support.marks import beyond_the_host, licensed
from tests.support.nodewright import Site, tuning

pytestmark = [pytest.mark.slow, licensed, beyond_the_host]

PRIVATE = {
    "started": True,
    "isolation": "private",
    "nodes": [],
    "auto_nodes": [{"provider": "p", "static": [{"name": "a", "quantity": 1}]}],
    "licence": {"host": "localhost", "access_key": "the-licence-key"},
}


def test_a_risky_edit_is_refused_before_the_host_is_changed(modules, tenants, audit, name):
    def options(**fields):
        return tenants.options(name, **PRIVATE, node_packages=[{"name": "a", "packages": tuning(**fields)}])

    resume = modules.run("tenant", **options())["resume"]
    with tenants.inside(name) as inside:
        Site(inside, modules, "nodewright", is_host=False).install(kubeconfig=tenants.kubeconfig(name))
        queues = json.loads(kubectl("get", "crd/queues.scheduling.run.ai", "--output=json").stdout)
        queues["metadata"] = {"name": queues["metadata"]["name"]}
        kubectl("create", "--filename=-", stdin=queues, kubeconfig=tenants.kubeconfig(name))
        kubectl("wait", "--for=condition=Established", "crd", "--all", kubeconfig=tenants.kubeconfig(name))
        inside.create(kinds.NODE, kinds.NODE.new("metal-01"))
        modules.run("tenant", **options(), resume=resume)
    with audit.no_writes():
        message = modules.refusal("tenant", **options(env=[{"name": "MODE", "value": "fast"}]))
    assert "edited env of tuning would not run on a-1, metal-01" in message
