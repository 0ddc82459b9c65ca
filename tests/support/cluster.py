"""Short ways to put things in a cluster and to look at them."""

import contextlib
import json
import subprocess

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, merge, nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.conflicts import retry_conflicts
from tests.support.running import eventually

NEVER_STARTS = nest({"controlPlane.statefulSet.pods.annotations": {"lab.gpufleet.io/start-seconds": "9999"}})
"""Values for tests that need no tenant API, and so need not wait for one."""


def lab_chart(lab):
    return {"repo_url": lab.charts_url, "ca_cert": str(lab.ca_file)}


def kubectl(*arguments, kubeconfig=None, stdin=None, check=True):
    flags = [f"--kubeconfig={kubeconfig}"] if kubeconfig else []
    text = stdin and json.dumps(stdin)
    done = subprocess.run(["kubectl", *flags, *arguments], input=text, capture_output=True, text=True, check=False)
    assert not (check and done.returncode), done.stderr
    return done


def edit(kube, kind, name, changes, namespace=None):
    return retry_conflicts(lambda: kube.patch(kind, kube.get(kind, name, namespace), changes))


def pod(name="probe", namespace="default", *, labels=None, annotations=None, container=None, **spec):
    main = {"name": "main", "image": "example.invalid/work:1", **(container or {})}
    metadata = {"labels": labels or {}, "annotations": annotations or {}}
    return kinds.POD.new(name, namespace, metadata=metadata, spec={"containers": [main], **spec})


def gpu_pod(queue, name="train", namespace="default", *, gpus=1, labels=None, container=None, **options):
    container = merge({"resources": {"limits": {"nvidia.com/gpu": str(gpus)}}}, container or {})
    labels = {"kai.scheduler/queue": queue, **(labels or {})}
    return pod(name, namespace, labels=labels, container=container, **{"schedulerName": "kai-scheduler", **options})


def running(kube, name, namespace):
    """The pod, once it runs."""
    eventually(lambda: dig(kube.get(kinds.POD, name, namespace), "status.phase") == "Running")
    return kube.get(kinds.POD, name, namespace)


def ready_for_pods(kube, namespace):
    eventually(lambda: kube.get(kinds.SERVICE_ACCOUNT, "default", namespace))


@contextlib.contextmanager
def existing(kube, kind, body):
    created = kube.create(kind, body)
    try:
        yield created
    finally:
        kube.delete(kind, created)


@contextlib.contextmanager
def scratch_namespace(kube, name):
    with existing(kube, kinds.NAMESPACE, kinds.NAMESPACE.new(name)):
        ready_for_pods(kube, name)
        try:
            yield name
        finally:
            kube.request("DELETE", kinds.POD.path(name))


def protect(kube, namespace, labels):
    """A disruption budget that allows no eviction, once the controller has seen it."""
    spec = {"minAvailable": 1, "selector": {"matchLabels": labels}}
    budget = kube.create(kinds.DISRUPTION_BUDGET, kinds.DISRUPTION_BUDGET.new("keep", namespace, spec=spec))
    eventually(lambda: dig(kube.get(kinds.DISRUPTION_BUDGET, "keep", namespace), "status.observedGeneration"))
    return budget


def subjects(result):
    return [change["after_header"] for change in result.get("diff", [])]
