"""Internal: the Kubernetes objects of which both parts are made."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ..._core.data import Object, to_quoted_yaml
from ..._core.names import CONTROL_PLANES, DOMAIN
from ..._kube.kinds import CONFIG_MAP, DEPLOYMENT, DISRUPTION_BUDGET, NETWORK_POLICY, SERVICE
from ..._stack.render import digest_of
from ..._systems.vcluster.request import SERVICE_TYPES
from ..installer.variables import RoleVariables, tolerating
from .nginx import CONFIG, HEALTH_PORT, SCRATCH, SECRETS

_NODE_PORTS = range(30000, 32768)
_USER = 65532
# Time for Services to stop sending to a pod that is going.
DRAINING: Object = {"lifecycle": {"preStop": {"sleep": {"seconds": 5}}}}


@dataclass(frozen=True)
class Workload:
    """A Deployment, with a ConfigMap, a Secret and a Service of the same name."""

    settings: RoleVariables
    namespace: str
    name: str
    node_selector: Mapping[str, str]

    @property
    def labels(self) -> dict[str, str]:
        return {"app.kubernetes.io/name": self.name}

    def deployed(
        self, files: Mapping[str, str], secret: Mapping[str, str], pod: Object, **spec: object
    ) -> list[Object]:
        """Return the ConfigMap and Deployment. A changed file or Secret restarts the pods, as no program reloads."""
        volumes = [
            {"name": "config", "configMap": {"name": self.name}},
            {"name": "secrets", "secret": {"secretName": self.name, "defaultMode": 0o440}},
            {"name": "scratch", "emptyDir": {}},
        ]
        template = {
            "metadata": {"labels": self.labels, "annotations": {f"{DOMAIN}/digest": digest_of([files, secret])}},
            "spec": {
                **pod,
                "automountServiceAccountToken": False,
                "enableServiceLinks": False,
                "securityContext": {
                    **dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), _USER),
                    "runAsNonRoot": True,
                    "seccompProfile": {"type": "RuntimeDefault"},
                },
                "nodeSelector": dict(self.node_selector),
                "tolerations": tolerating(CONTROL_PLANES) + self.settings["tolerations"],
                "imagePullSecrets": [{"name": name} for name in self.settings["image_pull_secrets"]],
                "volumes": volumes + pod.get("volumes", []),
            },
        }
        spec = {**spec, "selector": {"matchLabels": self.labels}, "template": template}
        return [
            CONFIG_MAP.new(self.name, self.namespace, data=dict(files)),
            DEPLOYMENT.new(self.name, self.namespace, spec=spec),
        ]

    def replicated(self, files: Mapping[str, str], secret: Mapping[str, str], *others: Object) -> list[Object]:
        """Return the objects that run nginx and any other containers, with replicas spread over nodes."""
        nginx = self.container(
            "nginx",
            self.settings["nginx_image"],
            ["nginx", "-e", "stderr", "-c", f"{CONFIG}/nginx.conf"],
            readinessProbe={"httpGet": {"path": "/healthz", "port": HEALTH_PORT}, "periodSeconds": 5},
            **DRAINING,
        )
        selector = {"matchLabels": self.labels}
        spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}
        pod = {"containers": [nginx, *others], "topologySpreadConstraints": [{**spread, "labelSelector": selector}]}
        budget = DISRUPTION_BUDGET.new(self.name, self.namespace, spec={"maxUnavailable": 1, "selector": selector})
        return [*self.deployed(files, secret, pod, replicas=self.settings["replicas"]), budget]

    def container(self, name: str, image: str, command: list[str], *mounts: Object, **fields: object) -> Object:
        mirror = self.settings["image_registry"]
        return {
            "name": name,
            "image": f"{mirror}/{image.partition('/')[2]}" if mirror else image,
            "command": command,
            "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "1Gi"}},
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            },
            "volumeMounts": [
                {"name": "config", "mountPath": CONFIG, "readOnly": True},
                {"name": "secrets", "mountPath": SECRETS, "readOnly": True},
                {"name": "scratch", "mountPath": SCRATCH},
                *mounts,
            ],
            **fields,
        }

    def service(self, expose: str, annotations: Mapping[str, str], **ports: tuple[int, int]) -> Object:
        """Return the Service. Each entry of `ports` is a pair of the Service's port and the pod's."""

        def entry(name: str, port: int, target: int) -> Object:
            pinned = {"nodePort": port} if expose == "node_port" and port in _NODE_PORTS else {}
            return {"name": name, "port": port, "targetPort": target, **pinned}

        spec = {
            "type": SERVICE_TYPES[expose],
            "selector": self.labels,
            "ports": [entry(name, *numbers) for name, numbers in ports.items()],
        }
        return SERVICE.new(self.name, self.namespace, metadata={"annotations": dict(annotations)}, spec=spec)

    def only_way_to(self, name: str, namespace: str, labels: Mapping[str, str]) -> Object:
        """Return a NetworkPolicy under which the pods with these labels take connections from this workload alone."""
        peer = {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}},
            "podSelector": {"matchLabels": self.labels},
        }
        spec = {"podSelector": {"matchLabels": dict(labels)}, "policyTypes": ["Ingress"], "ingress": [{"from": [peer]}]}
        return NETWORK_POLICY.new(name, namespace, spec=spec)


def as_manifests(objects: list[Object]) -> str:
    return "".join(f"---\n{to_quoted_yaml(item)}" for item in objects) or "# Nothing is needed.\n"
