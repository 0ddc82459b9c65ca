"""Internal: the objects that run a bash App."""

from __future__ import annotations

from .._core.data import Object, to_quoted_yaml
from .._kube.kinds import CLUSTER_ROLE_BINDING, SECRET, SERVICE_ACCOUNT
from .._kube.objects import encoded
from .go.references import as_template
from .health import JOB
from .render import digest_of


def bash_manifests(name: str, namespace: str, bash: Object, script: str, image: str) -> str:
    """Render a bash App. The script may hold parameters, so it goes in a Secret. A new script gets a new Job."""
    container = {
        "name": "bash",
        "image": bash["image"] or image,
        "command": ["bash", "/stack/script.sh"],
        "volumeMounts": [{"name": "script", "mountPath": "/stack", "readOnly": True}],
        "securityContext": bash.get("securityContext") or {},
    }
    pod = {
        "restartPolicy": "Never",
        "serviceAccountName": name,
        "securityContext": bash.get("podSecurityContext") or {},
        "containers": [container],
        "volumes": [{"name": "script", "secret": {"secretName": f"{name}-script"}}],
    }
    job = f"{name}-{digest_of([pod, script, bash['clusterRole']])[:6]}"
    objects = [
        SERVICE_ACCOUNT.new(name, namespace),
        SECRET.new(f"{name}-script", namespace, data=encoded({"script.sh": script})),
        JOB.new(job, namespace, spec={"backoffLimit": 0, "template": {"spec": pod}}),
    ]
    if bash["clusterRole"]:
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": bash["clusterRole"]}
        account = {"kind": "ServiceAccount", "name": name, "namespace": namespace}
        # The name includes the role, since a binding's role cannot be edited.
        binding = f"stack:{namespace}:{name}:{bash['clusterRole']}"
        objects.append(CLUSTER_ROLE_BINDING.new(binding, roleRef=role, subjects=[account]))
    return as_template("---\n".join(map(to_quoted_yaml, objects)), mark=digest_of(objects))
