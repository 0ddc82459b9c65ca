"""Internal: a cluster that Helm installs, as the external VirtualClusterInstance by which a Platform knows it."""

from __future__ import annotations

import copy
import secrets
from collections.abc import Sequence

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import OURS, TENANT_LABEL
from ..._core.run import Run
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.ensure import ensure_deleted
from ..._kube.kinds import SERVICE
from ..._kube.objects import annotations_of, full_name, is_ours, is_terminating, labels_of, name_of, namespace_of
from ..vcluster.request import DEFAULT_CHART_VERSION, VCluster
from .instance_status import INSTANCE
from .project import PROJECT, project_namespace

_NON_DELETABLE = "loft.sh/non-deletable"
# Give up early, since a Platform that is down must not hold up a pause or a revocation.
_RETRY_SECONDS = 5


class PlatformDown(Failure):
    def __init__(self, error: ApiError) -> None:
        super().__init__(f"the site's vCluster Platform does not answer ({error.reason})", "mend it with site.yml.")
        self.is_missing = error.status == 404


def list_instances(platform: Kube) -> list[Object]:
    """List the instances of all projects, since a cluster may have been registered in any."""
    brief = copy.copy(platform)
    brief.recovery_seconds = _RETRY_SECONDS
    try:
        return list(dig(brief.request("GET", INSTANCE.path()), "items", []))
    except ApiError as error:
        if error.status == 404 or error.is_transient:
            raise PlatformDown(error) from None
        raise


def service_uid(kube: Kube, cluster: VCluster) -> str:
    """Return the UID by which a Platform tells this cluster from all others, or nothing before it is installed."""
    return str(dig(kube.get(SERVICE, cluster.name, cluster.namespace), "metadata.uid", ""))


def current_instance(instances: Sequence[Object], name: str, uid: str) -> Object | None:
    """Return the instance that the cluster is connected to, or else one of ours that waits for it."""
    live = [each for each in instances if not is_terminating(each)]
    waiting = [each for each in live if _is_made_for(each, name) and not dig(each, "status.serviceUID")]
    return next(iter([each for each in live if _is_connected(each, uid)] + waiting), None)


def register(kube: Kube, run: Run, cluster: VCluster, project: str, instances: Sequence[Object]) -> Object | None:
    """Create the cluster's instance. Return None in check mode."""
    if not kube.get(PROJECT, project):
        raise Failure(f"the Platform has no project {project}", "create it there, or correct the licence's project.")
    is_taken = cluster.name in map(name_of, instances)
    name = f"{cluster.name}-{secrets.token_hex(3)}" if is_taken else cluster.name
    release = {"chart": {"version": cluster.chart.version or DEFAULT_CHART_VERSION}}
    spec = {"external": True, "networkPeer": True, "template": {"helmRelease": release}}
    if not run.change(INSTANCE.subject(cluster.name), None, {"project": project, **spec}):
        return None
    metadata = {"labels": {**OURS, TENANT_LABEL: cluster.name}}
    return kube.create(INSTANCE, INSTANCE.new(name, project_namespace(kube, project), metadata=metadata, spec=spec))


def access_key_of(kube: Kube, instance: Object) -> str:
    answer = kube.request("GET", f"{INSTANCE.path(namespace_of(instance), name_of(instance))}/accesskey")
    if not dig(answer, "accessKey"):
        raise Failure(f"the Platform returned no access key for instance {full_name(instance)}", "run again.")
    return str(answer["accessKey"])


def unregister(platform: Kube, run: Run, instances: Sequence[Object], uid: str, name: str = "") -> None:
    """Delete the instances that are connected to this Service, and any that we made for a tenant of this name."""
    own = [each for each in instances if _is_connected(each, uid) or _is_made_for(each, name)]
    for instance in own:
        if annotations_of(instance).get(_NON_DELETABLE) == "true":
            raise Failure(
                f"the Platform prevents the deletion of instance {full_name(instance)}",
                f"turn off Prevent Deletion there, which is the annotation {_NON_DELETABLE}.",
            )
    for instance in own:
        ensure_deleted(platform, run, INSTANCE, instance)


def _is_connected(instance: Object, uid: str) -> bool:
    return bool(uid) and dig(instance, "status.serviceUID") == uid


def _is_made_for(instance: Object, name: str) -> bool:
    return is_ours(instance) and labels_of(instance).get(TENANT_LABEL) == name
