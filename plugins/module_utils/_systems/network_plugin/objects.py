"""Internal: the pods and policies of the network probe.

A client tries three ports of a server on its own node. The policies allow one, and each of them denies one other.
"""

from __future__ import annotations

from ..._core.data import Object
from ..._core.input import matching
from ..._core.names import DOMAIN, OURS
from ..._kube.kinds import NETWORK_POLICY, POD

NAMESPACE = "gpufleet-network-probe"
NAMESPACE_LABELS = {"pod-security.kubernetes.io/enforce": "restricted"}
DEFAULT_IMAGE = "docker.io/library/busybox:1.37.0"
PROBE_LABEL = f"{DOMAIN}/probe"
LIFETIME_SECONDS = 600

ALLOWED = "allowed"
DENIED = ("ingress", "egress")
# The allowed port lies between the others, so that a firewall's range of ports cannot pass for the policies.
_PORTS = {"ingress": 8080, ALLOWED: 8081, "egress": 8082}
_ROLE_LABEL = "app.kubernetes.io/component"

read_image = matching(r"(?a)\w[\w./:@-]*", DEFAULT_IMAGE)


def mirrored(image: str, registry: str, origin: str = "docker.io") -> str:
    """Return the image's name in the site's mirror, unless it already names another registry than `origin`."""
    return registry.rstrip("/") + image.removeprefix(origin) if registry and image.startswith(f"{origin}/") else image


def policies() -> list[Object]:
    """Return a policy on what servers accept, and one on what clients may send."""
    return [_policy("server", "ingress", "from", "client"), _policy("client", "egress", "to", "server")]


def server(probe: str, name: str, node: str, image: str) -> Object:
    """Return a pod that is ready once it listens on every port. No policy applies to the kubelet's own checks."""
    containers = [
        {
            **_container(each, image, "httpd", "-f", "-p", port, "-h", "/dev/shm"),
            "readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1},
        }
        for each, port in _PORTS.items()
    ]
    return _pod(probe, "server", name, node, containers=containers)


def client(probe: str, name: str, node: str, image: str, address: str, delay_seconds: int) -> Object:
    """Return a pod with a container for each connection. It tries the denied ones only if the allowed one worked."""
    tries = {each: _container(each, image, "nc", "-w", 3, address, port) for each, port in _PORTS.items()}
    first = [_container("delay", image, "sleep", delay_seconds), tries[ALLOWED]]
    return _pod(probe, "client", name, node, initContainers=first, containers=[tries[each] for each in DENIED])


def _policy(role: str, direction: str, preposition: str, peer: str) -> Object:
    rule = {
        preposition: [{"podSelector": {"matchLabels": {_ROLE_LABEL: peer}}}],
        "ports": [{"protocol": "TCP", "port": port} for each, port in _PORTS.items() if each != direction],
    }
    spec = {"podSelector": {"matchLabels": {_ROLE_LABEL: role}}, "policyTypes": [direction.title()], direction: [rule]}
    return NETWORK_POLICY.new(role, NAMESPACE, metadata={"labels": OURS}, spec=spec)


def _pod(probe: str, role: str, name: str, node: str, **containers: list[Object]) -> Object:
    spec = {
        **containers,
        "nodeName": node,
        "tolerations": [{"operator": "Exists"}],
        "restartPolicy": "Never",
        # The pods of a run that was killed end by themselves.
        "activeDeadlineSeconds": LIFETIME_SECONDS,
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
    }
    return POD.new(name, NAMESPACE, metadata={"labels": {**OURS, PROBE_LABEL: probe, _ROLE_LABEL: role}}, spec=spec)


def _container(name: str, image: str, *command: object) -> Object:
    return {
        "name": name,
        "image": image,
        "command": list(map(str, command)),
        # It requests nothing, so that a full node still admits it.
        "resources": {"requests": {"memory": "0"}, "limits": {"memory": "64Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
