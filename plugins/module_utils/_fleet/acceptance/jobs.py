"""Internal: the Jobs that run the tests. They use the default scheduler and no queue, so no tenant's quota counts."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

from ..._core.data import Object, dig
from ..._core.names import DOMAIN, OURS
from ..._kube.client import Kube
from ..._kube.kinds import Kind
from ..._stack.health import JOB
from ..._systems.diagnostics.all_reduce import AllReduce
from ..._systems.diagnostics.dcgm import Dcgm
from ..._systems.gpu_operator.health import active_policy
from .settings import AcceptSettings
from .suite import Step

NAMESPACE = "gpufleet-acceptance"
# DCGM needs SYS_ADMIN, which the baseline level refuses.
NAMESPACE_LABELS = {"pod-security.kubernetes.io/enforce": "privileged"}
ATTEMPT_LABEL = f"{DOMAIN}/acceptance"
NODE_LABEL = f"{DOMAIN}/tested-node"

_RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", namespaced=False)
_KEPT_SECONDS = 3600


def runtime_class(kube: Kube) -> str | None:
    """Name NVIDIA's runtime class, if the cluster has one. With the operator's NRI plugin it has none."""
    name = str(dig(active_policy(kube), "spec.operator.runtimeClass") or "nvidia")
    return name if kube.get(_RUNTIME_CLASS, name) else None


def node_key(node: str) -> str:
    """Return a node's name in a form that fits into a label and a Job's name."""
    is_fit = len(node) <= 32 and "." not in node
    return node if is_fit else f"{node[:23].replace('.', '-')}-{hashlib.sha256(node.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class Jobs:
    """Builds the Jobs of one attempt."""

    settings: AcceptSettings
    attempt: str
    runtime_class: str | None

    def job(self, node: str, step: Step) -> Object:
        metadata = {"labels": {**OURS, ATTEMPT_LABEL: self.attempt, NODE_LABEL: node_key(node)}}
        spec = {
            "backoffLimit": 0,
            # The Jobs of a run that was killed end and go by themselves.
            "activeDeadlineSeconds": self.settings.timeout,
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": {"metadata": metadata, "spec": self._pod(node, step)},
        }
        return JOB.new(f"{node_key(node)}-{step.test.name}-{self.attempt}", NAMESPACE, metadata=metadata, spec=spec)

    def _pod(self, node: str, step: Step) -> Object:
        is_dcgm = isinstance(step.test, Dcgm)
        container: Object = {
            "name": step.test.name,
            # The count comes first and uses the second image, so that neither image is found missing after minutes.
            "image": self.settings.dcgm_image if is_dcgm else self.settings.nccl_image,
            "command": step.test.command,
            "resources": {"limits": {resource: str(count) for resource, count in step.resources.items()}},
        }
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        pod: Object = {
            "containers": [container],
            "restartPolicy": "Never",
            "affinity": {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
            },
            # That is our hold, its tenant's taint, a cordon, and whatever the site has added.
            "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}],
            "imagePullSecrets": [{"name": name} for name in self.settings.image_pull_secrets],
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": 5,
        }
        if step.uses_gpus and self.runtime_class:
            pod["runtimeClassName"] = self.runtime_class
        if not step.uses_gpus:
            # A CUDA image asks for every GPU by default.
            container["env"] = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]
        if is_dcgm:
            rights = {"privileged": True} if self.settings.dcgm_privileged else {"capabilities": {"add": ["SYS_ADMIN"]}}
            container["securityContext"] = {"runAsUser": 0, **rights}
        if isinstance(step.test, AllReduce):
            pod["volumes"] = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
            container["volumeMounts"] = [{"name": "shm", "mountPath": "/dev/shm"}]
        return pod
