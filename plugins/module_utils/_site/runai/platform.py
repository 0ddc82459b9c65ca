"""Internal: the four environments from vCluster Platform's own certified templates, which it runs itself."""

from __future__ import annotations

from typing import Callable

from ..._core import input as read
from ..._core.data import Object, dig, to_quoted_yaml
from ..._core.errors import Failure
from ..._core.run import Deadline, Run
from ..._core.variables import Variables
from ..._kube.client import Kube
from ..._kube.ensure import ensure_deleted
from ..._kube.kinds import Kind
from ..._kube.objects import is_ours, name_of
from ..._kube.wait import Wait, still_there
from ..._stack.on_platform.engine import ensure_on_platform, remove_from_platform
from ..._stack.on_platform.objects import INSTANCE, ensure_object
from ..._stack.on_platform.status import platform_report
from ..._stack.request import STACK_OPTIONS, Request, stack_request
from ..._systems.platform.instance_status import INSTANCE as CLUSTER
from ..._systems.platform.instance_status import state_of
from ..._systems.platform.project import API, project_namespace
from ..._systems.runai import clusters
from ..._systems.runai.versions import LICENSED
from .environments import refuse_while_registered
from .plane import Plane
from .tls import check_tls

STACK_TEMPLATES = {
    "dedicated": "run-ai-dedicated-control-plane",
    "host": "run-ai-central-control-plane-host",
    "registration": "run-ai-central-control-plane-registration",
    "tenant": "run-ai-central-control-plane",
}
CLUSTER_TEMPLATES = {"dedicated": "runai-tenant", "tenant": "runai-tenant-central-control-plane"}

_CLUSTER_TEMPLATE = Kind(API, "VirtualClusterTemplate", "virtualclustertemplates", namespaced=False)
_REGISTRATION = "runai-reg-"


class OnPlatform:
    def __init__(self, kube: Kube, run: Run, settings: Variables) -> None:
        self._kube, self._run, self._settings = kube, run, settings
        self._place = settings.require("platform", "engine platform needs to know the project")
        self._environment, self._cluster = settings["environment"], settings["cluster_name"]
        self._creates = self._place["create_cluster"]
        if self._creates and self._environment not in CLUSTER_TEMPLATES:
            raise Failure("runai_platform.create_cluster is for the environments tenant and dedicated", "remove it.")
        self._namespace = project_namespace(kube, self._place["project"])
        self._deadline = Deadline(settings["timeout"])

    def ensure(self) -> Object:
        parameters = {key: value for key, value in self._parameters().items() if value != ""}
        parameters.update(self._place["parameters"])
        if self._environment in ("registration", "tenant"):
            self._require("runai", "host")
        if self._creates:
            self._ensure_cluster(parameters)
            return {}
        if self._environment == "tenant":
            self._require(_REGISTRATION + self._cluster, "registration")
        is_inside = self._environment in CLUSTER_TEMPLATES
        destination = {"virtual_cluster": self._cluster} if is_inside else {"cluster": self._place["cluster"]}
        request = self._request(template_ref=STACK_TEMPLATES[self._environment], parameters=parameters)
        outputs = ensure_on_platform(self._kube, self._run, request, self._place["project"], destination).outputs
        domain = outputs.get("controlPlaneFqdn") or self._settings["domain"]
        return {"url": f"https://{domain}" if domain else None, "cluster_uuid": outputs.get("clusterUID")}

    def remove(self) -> None:
        if self._creates:
            self._remove_cluster()
            return
        live = self._kube.get(INSTANCE, self._instance, self._namespace)
        # A cluster from the Platform's template makes its own registration.
        adopt = self._settings["adopt"] or self._environment == "registration"
        if live and self._environment == "host":
            self._check_none_is_registered(live)
        if live and self._environment == "registration":
            self._deregister(live)
        remove_from_platform(self._kube, self._run, self._request(adopt=adopt), self._place["project"], self._deadline)

    @property
    def _instance(self) -> str:
        names = {"host": "runai", "registration": _REGISTRATION + self._cluster}
        return str(names.get(self._environment, f"runai-{self._cluster}"))

    def _request(self, **options: object) -> Request:
        given = {"name": self._instance, **{name: self._settings[name] for name in ("timeout", "adopt")}, **options}
        return stack_request(read.options(STACK_OPTIONS)("the Stack", given))

    def _require(self, instance: str, environment: str) -> None:
        if not self._run.check_mode and not self._kube.find(INSTANCE, fields=f"metadata.name={instance}"):
            raise Failure(f"the Platform has no StackInstance {instance}", f"install environment {environment} first.")

    def _parameters(self) -> Object:
        settings, environment = self._settings, self._environment
        if environment == "registration":
            domain, version = settings["cluster_domain"], settings["version"] or LICENSED
            return {"tenantSlug": self._cluster, "tenantClusterDomain": domain, "runaiVersion": version}
        if environment == "tenant" and self._creates:
            return {
                "nodeSelectorValue": self._cluster,
                "controlPlaneClusterName": self._place["cluster"],
                "ingressControllerNamespace": settings["ingress_namespace"],
                "tenantClusterDomain": settings["cluster_domain"],
            }
        if environment == "tenant":
            return {"ingressClass": settings["ingress_class"]}
        why = "the Platform's template has no default for it"
        parameters = {
            "storageClass": settings.require("storage_class", why),
            "adminUsername": settings["username"] or "admin@run.ai",
            "adminPassword": settings.require("password", why),
            "runaiRegistryCredentials": settings.require("registry_token", why),
            "dockerServer": settings["registry_server"],
            "dockerUsername": settings["registry_username"],
            "dockerEmail": "support@run.ai",
            "domain": settings["domain"],
        }
        if environment == "host":
            parameters["hostIngressAddress"] = settings.require("address", why)
        else:
            parameters["tenant"] = self._cluster
        return {**parameters, **self._tls(), **({} if self._creates else {"ingressClass": settings["ingress_class"]})}

    def _tls(self) -> Object:
        settings = self._settings
        if settings["tls"] == "cert_manager" or (self._creates and settings["tls"] == "provided"):
            raise Failure(f"the Platform's template has no runai_tls: {settings['tls']}", "use engine native.")
        check_tls(settings)
        if settings["tls"] == "self_signed":
            return {}
        return {
            "tlsMode": "user-provided",
            "userTlsCert": settings["tls_cert"],
            "userTlsKey": settings["tls_key"],
            "userCaCert": settings["ca_cert"],
            "customCAEnabled": bool(settings["ca_cert"]),
        }

    def _ensure_cluster(self, parameters: Object) -> None:
        template = CLUSTER_TEMPLATES[self._environment]
        if not self._kube.get(_CLUSTER_TEMPLATE, template):
            raise Failure(f"the Platform has no VirtualClusterTemplate {template}", "upgrade it to 4.12 or later.")
        # The Platform chooses the namespace.
        live = self._kube.get(CLUSTER, self._cluster, self._namespace)
        spec = {
            **dig(live, "spec", {}),
            "templateRef": {"name": template},
            "clusterRef": {**dig(live, "spec.clusterRef", {}), "cluster": self._place["cluster"]},
            "parameters": to_quoted_yaml(parameters),
        }
        self._run.conceal(spec["parameters"])
        wanted = CLUSTER.new(self._cluster, self._namespace, spec=spec)
        ensure_object(self._kube, self._run, CLUSTER, wanted, adopt=self._settings["adopt"], hide=True)
        if not self._run.check_mode:
            self._watch_cluster(_not_ready)

    def _remove_cluster(self) -> None:
        live = self._kube.get(CLUSTER, self._cluster, self._namespace)
        if live and not is_ours(live):
            raise Failure(
                f"{CLUSTER.describe(self._cluster, self._namespace)} is not ours", "delete it on the Platform."
            )
        ensure_deleted(self._kube, self._run, CLUSTER, live)
        if live and not self._run.check_mode:
            self._watch_cluster(still_there)

    def _watch_cluster(self, missing: Callable[[list[Object]], str | None]) -> None:
        wait = Wait(self._run, CLUSTER.describe(self._cluster, self._namespace), self._deadline)
        wait.watch(self._kube, CLUSTER, self._namespace, missing, name=self._cluster)

    def _check_none_is_registered(self, host: Object) -> None:
        instances = map(name_of, self._kube.find(INSTANCE))
        refuse_while_registered([name[len(_REGISTRATION) :] for name in instances if name.startswith(_REGISTRATION)])
        # A registration's hook may have failed unseen.
        if plane := self._plane(platform_report(self._kube, self._run, host).outputs):
            with plane.client(self._run, self._deadline.remaining) as api:
                refuse_while_registered([cluster["name"] for cluster in clusters.list_clusters(api)])

    def _deregister(self, registration: Object) -> None:
        """Delete the cluster from Run:ai, since the template's own hook uses an expired token yet reports success."""
        name, kube = self._cluster, self._kube
        tenant = kube.get(CLUSTER, name, self._namespace)
        is_from_template = dig(tenant, "spec.templateRef.name") == CLUSTER_TEMPLATES["tenant"]
        if is_from_template or kube.get(INSTANCE, f"runai-{name}", self._namespace):
            raise Failure(f"cluster {name} still runs Run:ai's components", "remove environment tenant first.")
        outputs = platform_report(kube, self._run, registration).outputs
        plane = self._plane(outputs)
        if plane and outputs.get("clusterUID"):
            with plane.client(self._run, self._deadline.remaining) as api:
                if cluster := clusters.find_cluster(api, outputs["clusterUID"]):
                    clusters.delete_cluster(api, self._run, cluster)
        else:
            self._run.warn(f"Registration {name} never published a cluster, so none was checked to be gone.")

    def _plane(self, outputs: Object) -> Plane | None:
        settings = self._settings
        if not outputs.get("controlPlaneFqdn"):
            return None
        return Plane(
            outputs["controlPlaneFqdn"],
            settings["address"],
            username=settings["username"] or "admin@run.ai",
            password=settings.require("password", "removal logs in to Run:ai, to see which clusters are registered"),
            authority=settings["ca_cert"],
        )


def _not_ready(found: list[Object]) -> str | None:
    phase = dig(found[0], "status.phase") if found else "deleted"
    if phase in ("Failed", "deleted"):
        raise Failure(f"the cluster is {state_of(found[0]) if found else phase}", "run again once that is mended.")
    return None if phase in ("Ready", "Sleeping") else state_of(found[0])
