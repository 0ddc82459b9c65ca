"""Internal: a CUDA program on a real GPU, run once for each change of the ClusterPolicy."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import DOMAIN, OURS
from ..._core.run import Deadline, Run, Subject
from ..._kube.client import Kube
from ..._kube.diagnose import diagnose
from ..._kube.ensure import ensure_deleted
from ..._kube.kinds import POD
from ..._kube.objects import annotations_of, condition, name_of
from ..._kube.placement import tolerates
from ..._kube.wait import Wait, still_there
from ..._stack.health import JOB, has_failed
from ..._systems.gpu_operator.gpu_use import GPU
from ..._systems.gpu_operator.health import NAMESPACE, Observed
from ..installer.variables import RoleVariables, tolerating
from .values import validation_image

_NAME = "cuda-validation"
_PASSED = f"{DOMAIN}/passed-for"


def validate(kube: Kube, run: Run, settings: RoleVariables, seen: Observed, deadline: Deadline) -> None:
    image = validation_image(settings)
    subject = f"{image} {dig(seen.policy, 'metadata.uid')} {dig(seen.policy, 'metadata.generation')}"
    live = kube.get(JOB, _NAME, NAMESPACE)
    if annotations_of(live).get(_PASSED) == subject:
        return
    resource = min(_within_reach(settings, seen), default=None)
    if not resource:
        run.warn("The CUDA validation did not run, since no node that it tolerates offers a GPU.")
        return
    if not run.change(Subject("validation", "CUDA", "CUDA validation"), None, {"image": image}):
        return
    pods = f"job-name={_NAME}"
    wait = Wait(
        run, "the CUDA validation, which needs a free GPU", deadline, lambda: diagnose(kube, NAMESPACE, _NAME, pods)
    )
    if live:
        kube.delete(JOB, live)
        wait.watch(kube, POD, NAMESPACE, still_there, labels=pods)
    kube.create(JOB, _job(settings, image, resource))
    (job,) = wait.watch(kube, JOB, NAMESPACE, _unfinished, name=_NAME)
    log = "".join(
        str(kube.request("GET", f"{POD.path(NAMESPACE, name_of(pod))}/log", query={"tailLines": 20}))
        for pod in kube.find(POD, NAMESPACE, labels=pods)
    )
    if has_failed(job) or "Test PASSED" not in log:
        raise Failure("the CUDA validation did not pass", f"check the driver and the toolkit's preset. Its log:\n{log}")
    kube.apply(JOB, JOB.new(_NAME, NAMESPACE, metadata={"annotations": {_PASSED: subject}}))


def remove_validation(kube: Kube, run: Run) -> None:
    ensure_deleted(kube, run, JOB, kube.get(JOB, _NAME, NAMESPACE))


def _unfinished(jobs: list[Object]) -> str | None:
    if not jobs:
        raise Failure(f"someone deleted Job {NAMESPACE}/{_NAME}", "run again.")
    return None if has_failed(jobs[0]) or condition(jobs[0], "Complete").get("status") == "True" else "not finished"


def _tolerations(settings: RoleVariables) -> list[Object]:
    """Return the Job's tolerations, which leave out our taints to keep it off tenants' nodes."""
    return [*tolerating(GPU), *settings["tolerations"]]


def _within_reach(settings: RoleVariables, seen: Observed) -> Iterator[str]:
    """Yield the GPU resources of the nodes that the Job may run on."""
    pod, offers = {"spec": {"tolerations": _tolerations(settings)}}, seen.offers
    for node in seen.nodes:
        taints = [taint for taint in dig(node, "spec.taints", []) if taint["effect"] != "PreferNoSchedule"]
        if all(tolerates(pod, taint) for taint in taints):
            yield from offers.get(name_of(node), {})


def _job(settings: RoleVariables, image: str, resource: str) -> Object:
    pod = {
        "restartPolicy": "Never",
        "tolerations": _tolerations(settings),
        "imagePullSecrets": [{"name": name} for name in settings["image_pull_secrets"]],
        "containers": [{"name": "cuda", "image": image, "resources": {"limits": {resource: "1"}}}],
    }
    return JOB.new(_NAME, NAMESPACE, metadata={"labels": OURS}, spec={"backoffLimit": 0, "template": {"spec": pod}})
