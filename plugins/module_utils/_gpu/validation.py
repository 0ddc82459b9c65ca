"""Internal: a CUDA program on a real GPU, run once for each change of the ClusterPolicy."""

from __future__ import annotations

from .._data import Object, dig
from .._errors import Failure
from .._install.settings import Settings, tolerating
from .._kube.client import Kube
from .._kube.diagnose import diagnose
from .._kube.ensure import ensure_deleted
from .._kube.kinds import POD
from .._kube.objects import annotations_of, condition, name_of
from .._kube.wait import Wait, still_there
from .._names import DOMAIN, OURS
from .._run import Deadline, Run
from .._stack.health import JOB, has_failed
from .health import NAMESPACE, Observed
from .values import GPU, validation_image

_NAME = "cuda-validation"
_PASSED = f"{DOMAIN}/passed-for"


def validate(kube: Kube, run: Run, settings: Settings, seen: Observed, deadline: Deadline) -> None:
    image = validation_image(settings)
    subject = f"{image} {dig(seen.policy, 'metadata.uid')} {dig(seen.policy, 'metadata.generation')}"
    live = kube.get(JOB, _NAME, NAMESPACE)
    if annotations_of(live).get(_PASSED) == subject or not run.change("CUDA validation", None, {"image": image}):
        return
    pods = f"job-name={_NAME}"
    wait = Wait(
        run, "the CUDA validation, which needs a free GPU", deadline, lambda: diagnose(kube, NAMESPACE, _NAME, pods)
    )
    if live:
        kube.delete(JOB, live)
        wait.watch(kube, POD, NAMESPACE, still_there, labels=pods)
    resource = min(name for offer in seen.offers.values() for name in offer)
    kube.create(JOB, _job(settings, image, resource))
    (job,) = wait.watch(kube, JOB, NAMESPACE, _unfinished, name=_NAME)
    log = "".join(
        str(kube.request("GET", f"{POD.path(NAMESPACE, name_of(pod))}/log", query={"tailLines": 20}))
        for pod in kube.find(POD, NAMESPACE, labels=pods)
    )
    if has_failed(job) or "Test PASSED" not in log:
        raise Failure(f"the CUDA validation did not pass; check the driver and the toolkit's preset. Its log:\n{log}")
    kube.apply(JOB, JOB.new(_NAME, NAMESPACE, metadata={"annotations": {_PASSED: subject}}))


def remove_validation(kube: Kube, run: Run) -> None:
    ensure_deleted(kube, run, JOB, kube.get(JOB, _NAME, NAMESPACE))


def _unfinished(jobs: list[Object]) -> str | None:
    if not jobs:
        raise Failure(f"someone deleted Job {NAMESPACE}/{_NAME}; run again.")
    return None if has_failed(jobs[0]) or condition(jobs[0], "Complete").get("status") == "True" else "not finished"


def _job(settings: Settings, image: str, resource: str) -> Object:
    pod = {
        "restartPolicy": "Never",
        # Not our taints: a tenant's nodes are no place for it.
        "tolerations": tolerating(GPU) + settings["tolerations"],
        "imagePullSecrets": [{"name": name} for name in settings["image_pull_secrets"]],
        "containers": [{"name": "cuda", "image": image, "resources": {"limits": {resource: "1"}}}],
    }
    return JOB.new(_NAME, NAMESPACE, metadata={"labels": OURS}, spec={"backoffLimit": 0, "template": {"spec": pod}})
