"""What the Platform says that it serves."""

from ..host import VERSION
from ..objects import Json
from .store import API_VERSION, CLUSTERS, GROUP, INSTANCES, KINDS, PROJECT_KINDS


def documents(verbs: str) -> dict[str, Json]:
    """Each discovery document by its path."""

    def resource(name: str, kind: str, verbs: str, *, namespaced: bool) -> Json:
        return {"name": name, "singularName": "", "kind": kind, "namespaced": namespaced, "verbs": verbs.split()}

    resources = [
        *(resource(plural, kind, verbs, namespaced=plural in PROJECT_KINDS) for plural, kind in KINDS.items()),
        resource("selves", "Self", "create", namespaced=False),
        resource(f"{INSTANCES}/outputs", "StackInstanceOutputs", "get", namespaced=True),
        resource(f"{CLUSTERS}/kubeconfig", "VirtualClusterInstanceKubeConfig", "create", namespaced=True),
        resource(f"{CLUSTERS}/accesskey", "VirtualClusterAccessKey", "get", namespaced=True),
        resource("appinstances/log", "AppInstanceLog", "get", namespaced=True),
    ]
    version = {"groupVersion": API_VERSION, "version": "v1"}
    group = {"kind": "APIGroup", "name": GROUP, "versions": [version], "preferredVersion": version}
    return {
        "version": {"major": "1", "minor": VERSION.split(".")[1], "gitVersion": VERSION},
        "api": {"kind": "APIVersions", "versions": []},
        "api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": []},
        "apis": {"kind": "APIGroupList", "groups": [group]},
        f"apis/{GROUP}": group,
        f"apis/{API_VERSION}": {"kind": "APIResourceList", "groupVersion": API_VERSION, "resources": resources},
    }
