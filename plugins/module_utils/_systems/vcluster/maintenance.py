"""Internal: a pod that stands where a stopped control plane stood, with its image, account and volume."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.run import Deadline
from ..._kube.client import Kube
from ..._kube.diagnose import diagnose
from ..._kube.execute import Container
from ..._kube.kinds import POD, VOLUME_CLAIM
from ..._kube.objects import name_of, namespace_of
from ..._kube.wait import Wait
from .workload import find_workload, maintenance_pods, remove_maintenance_pods

SERVER = "syncer"
"""The name of the control plane's own container."""
# It ends by itself if the run that made it is killed.
_IDLE = ("sleep", "86400")
_FROM_THE_SERVER = ("image", "imagePullPolicy", "securityContext", "resources", "envFrom", "volumeMounts")


@contextlib.contextmanager
def maintenance_pod(
    kube: Kube, name: str, namespace: str, deadline: Deadline, command: Sequence[str] = _IDLE
) -> Iterator[Container]:
    """Yield the running container of a new pod, and wait for its end afterwards, so that it lets go of the data."""
    workload = find_workload(kube, name, namespace)
    if workload is None or workload["spec"]["replicas"]:
        raise Failure("its control plane was started or deleted meanwhile", "run again.")
    remove_maintenance_pods(kube, name, namespace)
    _ensure_claims(kube, workload)
    pod = kube.create(POD, _pod(workload, command))

    def evidence() -> str:
        return diagnose(kube, namespace, name, maintenance_pods(name))

    def pending(found: list[Object]) -> str | None:
        phase = dig(found[0], "status.phase") if found else "deleted"
        if phase in ("Failed", "Succeeded", "deleted"):
            raise Failure(f"pod {name_of(pod)} has ended before its work.\n{evidence()}".strip())
        states = dig(found[0], "status.containerStatuses", [])
        return None if any("running" in each["state"] for each in states) else f"it is {phase}"

    try:
        Wait(kube.run, f"pod {name_of(pod)}", deadline, evidence).watch(
            kube, POD, namespace, pending, name=name_of(pod)
        )
        yield Container(kube, pod, SERVER, deadline)
    finally:
        remove_maintenance_pods(kube, name, namespace)


def _pod(workload: Object, command: Sequence[str]) -> Object:
    name, template = name_of(workload), workload["spec"]["template"]
    server = next(each for each in template["spec"]["containers"] if each["name"] == SERVER)
    # Embedded etcd takes its member's name from this.
    env = [each for each in dig(server, "env", []) if each["name"] != "POD_NAME"]
    container = {key: server[key] for key in _FROM_THE_SERVER if key in server}
    container |= {"name": SERVER, "command": list(command), "env": [*env, {"name": "POD_NAME", "value": f"{name}-0"}]}
    claims = [{"name": key, "persistentVolumeClaim": {"claimName": claim}} for key, claim in _claims(workload).items()]
    spec = {
        **template["spec"],
        "containers": [container],
        "volumes": [*dig(template, "spec.volumes", []), *claims],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
    }
    # It keeps the label `release`, and with it the control plane's network policies. No Service selects this `app`.
    labels = {**template["metadata"]["labels"], "app": "vcluster-snapshot"}
    return POD.new(f"{name}-maintenance", namespace_of(workload), metadata={"labels": labels}, spec=spec)


def _claims(workload: Object) -> dict[str, str]:
    """Return the first replica's claim for each volume that the workload has a template for."""
    names = map(name_of, dig(workload, "spec.volumeClaimTemplates", []))
    return {each: f"{each}-{name_of(workload)}-0" for each in names}


def _ensure_claims(kube: Kube, workload: Object) -> None:
    """Create the claims that the StatefulSet would, if it has never had a pod."""
    namespace, metadata = namespace_of(workload), {"labels": workload["spec"]["selector"]["matchLabels"]}
    for template in dig(workload, "spec.volumeClaimTemplates", []):
        claim = _claims(workload)[name_of(template)]
        if not kube.get(VOLUME_CLAIM, claim, namespace):
            kube.create(VOLUME_CLAIM, VOLUME_CLAIM.new(claim, namespace, metadata=metadata, spec=template["spec"]))
