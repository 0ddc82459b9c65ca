"""Internal: which generation of NodeWright's API a cluster serves, and where its operator runs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.kinds import DEPLOYMENT, Kind
from ..._kube.objects import annotations_of, labels_of, namespace_of

CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", namespaced=False)
OPERATOR_LABEL = "control-plane=controller-manager"


@dataclass(frozen=True)
class Api:
    group: str
    kind_name: str

    @property
    def kind(self) -> Kind:
        return Kind(f"{self.group}/v1alpha1", self.kind_name, f"{self.kind_name.lower()}s", namespaced=False)

    @property
    def policy_kind(self) -> Kind:
        return Kind(f"{self.group}/v1alpha1", "DeploymentPolicy", "deploymentpolicies", namespaced=False)

    def key(self, word: str) -> str:
        """Return a label or annotation key in this API's group."""
        return f"{self.group}/{word}"


NODEWRIGHT = Api("nodewright.nvidia.com", "NodeWright")
SKYHOOK = Api("skyhook.nvidia.com", "Skyhook")
_LAST_SKYHOOK = (0, 17)


@dataclass(frozen=True)
class Operator:
    """The running operator. One whose version is unknown is taken to have every older version's faults."""

    namespace: str = ""
    version: tuple[int, int] = _LAST_SKYHOOK
    pull_secret: str = ""

    def is_before(self, minor: int) -> bool:
        return self.version < (0, minor)


def discover(kube: Kube, labels: str = "") -> tuple[Api | None, list[Object]]:
    """Return the API generation in use and its resources. If both are served, old-API resources get no status."""
    for api in (NODEWRIGHT, SKYHOOK):
        if kube.once(_is_served, api.kind):
            return api, kube.find(api.kind, labels=labels)
    return None, []


def _is_served(kube: Kube, kind: Kind) -> bool:
    """Ask for an empty list, which has a version only if the kind is served. Discovery lags behind a new CRD."""
    return bool(kube.snapshot(kind, None, labels="", fields="metadata.name=-")[1])


def not_installed(kube: Kube) -> Failure:
    return Failure(
        f"NodeWright's operator is not installed on {kube.configuration.host}",
        "install it with the role gpufleet.tenancy.nodewright.",
    )


def find_operator(kube: Kube) -> Object | None:
    """Find the operator's Deployment. Many operators share its label, and its other labels vary with the chart name."""
    for deployment in kube.find(DEPLOYMENT, labels=OPERATOR_LABEL):
        if any(map(_is_manager, dig(deployment, "spec.template.spec.containers", []))):
            return deployment
    return None


def describe_operator(deployment: Object | None) -> Object:
    if deployment is None:
        return {}
    version = re.search(r"-(v?[0-9]+\..*)", labels_of(deployment).get("helm.sh/chart", ""))
    return {
        "namespace": namespace_of(deployment),
        "release": annotations_of(deployment).get("meta.helm.sh/release-name", ""),
        "chart_version": version[1] if version else "",
        "ready": bool(dig(deployment, "status.availableReplicas")),
    }


def read_operator(api: Api, deployment: Object | None) -> Operator:
    """Read what matters of the operator. If its chart and its image differ in version, the older one counts."""
    containers = [each for each in dig(deployment, "spec.template.spec.containers", []) if _is_manager(each)]
    tags = [each["image"].partition("@")[0].rpartition("/")[2].partition(":")[2] for each in containers]
    texts = [*tags, describe_operator(deployment).get("chart_version", "")]
    versions = [(int(found[1]), int(found[2])) for text in texts if (found := re.match(r"v?(\d+)\.(\d+)", text))]
    version = min([*versions, _LAST_SKYHOOK]) if api == SKYHOOK else min(versions, default=_LAST_SKYHOOK)
    variables = {each["name"]: each.get("value", "") for container in containers for each in container["env"]}
    return Operator(dig(deployment, "metadata.namespace", ""), version, variables.get("IMAGE_PULL_SECRET", ""))


def running_operator(kube: Kube, api: Api) -> Operator:
    """Return the operator, or fail if it is missing. CRDs prove nothing: they outlive an uninstall."""
    deployment = find_operator(kube)
    if deployment is None:
        raise not_installed(kube)
    return read_operator(api, deployment)


def _is_manager(container: Object) -> bool:
    return any(each["name"].startswith("RUNTIME_REQUIRED_TAINT") for each in container.get("env") or [])


def check_fields_are_served(kube: Kube, kind: Kind, spec: Object) -> None:
    try:
        crd = kube.get(CRD, f"{kind.plural}.{kind.api_version.partition('/')[0]}")
    except ApiError as error:
        if error.status != 403:
            raise
        return  # The write's strict validation refuses them too, only later.
    schemas = [each for each in dig(crd, "spec.versions", []) if kind.api_version.endswith(f"/{each['name']}")]
    dropped = [path for each in schemas for path in _dropped(spec, dig(each, "schema.openAPIV3Schema.properties.spec"))]
    if dropped:
        raise Failure(
            f"this cluster's {kind.name} has no field {listed(dropped)}, so the setting would have no effect",
            "upgrade NodeWright, or leave it out.",
        )


def _dropped(value: Any, schema: Object | None, path: str = "spec") -> Iterator[str]:
    if schema is None:
        yield path
    elif isinstance(value, list):
        for item in value:
            yield from _dropped(item, schema.get("items"), path)
    elif isinstance(value, dict) and not schema.get("x-kubernetes-preserve-unknown-fields"):
        for key, item in value.items():
            inner = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
            yield from _dropped(item, inner, f"{path}.{key}")
