"""Internal: find the namespace of a Platform project."""

from __future__ import annotations

from ..._core.data import dig
from ..._core.errors import Failure
from ..._core.names import check_dns_label
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.kinds import Kind

API = "management.loft.sh/v1"
PROJECT = Kind(API, "Project", "projects", namespaced=False)

_SELF = Kind(API, "Self", "selves", False)


def project_namespace(kube: Kube, project: str) -> str:
    """Return a project's namespace. The query for its prefix is a POST, but it stores nothing."""
    try:
        me = kube.request("POST", _SELF.path(), {"apiVersion": API, "kind": _SELF.name})
    except ApiError as error:
        if error.status not in (404, 405):
            raise
        me = None
    if not isinstance(me, dict):
        fix = "set host to https://PLATFORM/kubernetes/management, or leave engine out"
        raise Failure(f"{kube.configuration.host} is not the management API of a vCluster Platform", f"{fix}.")
    return str(dig(me, "status.projectNamespacePrefix", "loft-p-")) + check_dns_label("project", project)
