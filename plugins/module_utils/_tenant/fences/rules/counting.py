"""Internal: the rules against mixes of GPU requests that KAI adds up wrongly, and so charges too little for."""

from __future__ import annotations

from .rule import Rule, requests_gpu, under_kai

_LIMITS = "c.?resources.?limits.orValue({})"
_WHOLE = f"quantity(string({_LIMITS}[?'nvidia.com/gpu'].orValue('0'))).isGreaterThan(quantity('0'))"
_DEVICE_CLASS = "deviceclass.resource.kubernetes.io/"

RULES = under_kai(
    # KAI reads a zero as a fraction, and drops a sidecar's whole GPUs since it cannot add them to one.
    Rule(
        f"$newPod && $new.spec.?initContainers.orValue([]).exists(c, has(c.restartPolicy) && {requests_gpu('c')})",
        f"$containers.all(c, !('nvidia.com/gpu' in {_LIMITS}) || {_WHOLE})",
        "KAI does not count a sidecar's GPUs beside a limit of zero GPUs: remove each nvidia.com/gpu: 0",
    ),
    # KAI keeps one number for both makers, which a zero resets.
    Rule(
        "$newPod && $wantsGpu",
        f"!$containers.exists(c, 'amd.com/gpu' in {_LIMITS})",
        "KAI miscounts NVIDIA's GPUs beside amd.com/gpu: remove that from the pod's resources",
    ),
    Rule(
        f"$newPod && $containers.exists(c, {_LIMITS}.exists(r, r.startsWith('nvidia.com/mig-')))",
        f"!$isFraction && !$containers.exists(c, {_WHOLE})",
        "KAI counts only one kind of GPU for a pod: remove either nvidia.com/mig-* or the pod's other GPUs",
    ),
    # Kubernetes makes a DRA claim for such a resource, in a pod that seems to want no GPU.
    Rule(
        "$newPod && $sharesNodes",
        f"""!$containers.exists(c, [{_LIMITS}, c.?resources.?requests.orValue({{}})]
            .exists(asked, asked.exists(r, r.startsWith('{_DEVICE_CLASS}'))))""",
        f"no queue or bill counts a resource named {_DEVICE_CLASS}*: set a limit of nvidia.com/gpu in its place",
    ),
)
