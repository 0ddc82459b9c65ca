"""A tenant's workloads under disruption budgets, and nodes that are down."""

import contextlib
import re

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import (
    condition,
    encoded,
    is_terminating,
    name_of,
    secret_texts,
)
from tests.support.cluster import edit, kubectl, pod
from tests.support.running import eventually


def is_ready(each):
    return condition(each, "Ready").get("status") == "True" and not is_terminating(each)


class Guarded:
    def __init__(self, host, inside, name):
        self._host, self._inside, self._name, self._home = host, inside, name, f"tenant-{name}"
        self._made = []

    def deploy(self, namespace, app, node, replicas=1, **budget):
        """A Deployment whose pods prefer a node, and a budget for it if one is given."""
        self._inside.apply(kinds.NAMESPACE, kinds.NAMESPACE.new(namespace))
        term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
        preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}
        selector = {"matchLabels": {"app": app}}
        template = {
            "metadata": {"labels": {"app": app}},
            "spec": pod(affinity={"nodeAffinity": preferred}, terminationGracePeriodSeconds=1)["spec"],
        }
        spec = {"replicas": replicas, "selector": selector, "template": template}
        self._create(kinds.DEPLOYMENT, kinds.DEPLOYMENT.new(app, namespace, spec=spec))
        eventually(lambda: sum(map(is_ready, self.on_host(app, namespace, node))) == replicas)
        eventually(lambda: dig(self._inside.get(kinds.DEPLOYMENT, app, namespace), "status.readyReplicas") == replicas)
        if budget:
            self.budget(namespace, app, selector, **budget)

    def budget(self, namespace, name, selector, **spec):
        kind = kinds.DISRUPTION_BUDGET
        self._create(kind, kind.new(name, namespace, spec={"selector": selector, **spec}))
        eventually(lambda: dig(self._inside.get(kind, name, namespace), "status.observedGeneration"))
        copy = f"{name}-x-{namespace}-x-{self._name}"
        eventually(lambda: dig(self._host.get(kind, copy, self._home), "status.conditions"))

    def on_host(self, app, namespace=None, node=None):
        labels = f"app={app}" + (f",vcluster.loft.sh/namespace={namespace}" if namespace else "")
        return self._host.find(kinds.POD, self._home, labels=labels, fields=f"spec.nodeName={node}" if node else "")

    @contextlib.contextmanager
    def fewest_ready(self, namespace, app):
        """Gives a list that, after the block, holds the fewest pods of the app that were ready at any time."""
        query = {"labels": f"app={app}", "fields": ""}
        pods, since = self._inside.snapshot(kinds.POD, namespace, **query)
        ready, fewest = {name_of(each) for each in pods if is_ready(each)}, []
        yield fewest
        counts = [len(ready)]
        for event in self._inside.watch(kinds.POD, namespace, **query, since=since, seconds=1):
            is_up = event["type"] != "DELETED" and is_ready(event["object"])
            (ready.add if is_up else ready.discard)(name_of(event["object"]))
            counts.append(len(ready))
        fewest.append(min(counts))

    @contextlib.contextmanager
    def unexposed(self):
        """Publish the address that a tenant without exposure has, which only the host's pods can reach."""
        name = f"{self._name}-kubeconfig"
        secret = self._host.get(kinds.SECRET, name, self._home)
        config = re.sub(r"https://\S+", f"https://{self._name}.{self._home}.svc:443", secret_texts(secret)["config"])
        edit(self._host, kinds.SECRET, name, {"data": encoded({"config": config})}, self._home)
        try:
            yield
        finally:
            edit(self._host, kinds.SECRET, name, {"data": secret["data"]}, self._home)

    def close(self):
        for kind, item in self._made:
            self._inside.delete(kind, item)
        apps = ",".join({name_of(item) for __, item in self._made})
        eventually(lambda: not self._host.find(kinds.POD, self._home, labels=f"app in ({apps})"))
        eventually(lambda: not self._host.find(kinds.DISRUPTION_BUDGET, self._home))

    def _create(self, kind, body):
        self._made.append((kind, self._inside.create(kind, body)))


@contextlib.contextmanager
def down(kube, node):
    """Make a node look as it does once its kubelet has stopped reporting."""

    def report(status):
        patch = {"status": {"conditions": [{"type": "Ready", "status": status}]}}
        path = f"{kinds.NODE.path(None, node)}/status"
        kube.request("PATCH", path, patch, content_type="application/strategic-merge-patch+json")

    report("Unknown")
    try:
        yield
    finally:
        report("True")
        for taint in ("out-of-service", "unreachable"):
            kubectl("taint", "node", node, f"node.kubernetes.io/{taint}-", check=False)
