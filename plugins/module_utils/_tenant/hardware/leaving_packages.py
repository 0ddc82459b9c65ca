"""Internal: uninstall a tenant's packages on a node that it gives up, and on none of its other nodes.

NodeWright uninstalls a package on every node of a resource. So the leaving node gets a resource of its own, with a
copy of the packages and of its record of them, and that resource is removed once the node is drained.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.names import DOMAIN, OURS, TENANT_LABEL
from ..._core.run import Deadline, Run
from ..._kube.client import Kube
from ..._kube.kinds import NODE
from ..._kube.objects import annotations_of, labels_of, name_of, selector
from ..._state.hold import Holds, held_from
from ..._systems.nodewright import removal
from ..._systems.nodewright.api import discover
from ..._systems.nodewright.fleet import NOTES_RESETS, Fleet, Node
from ..._systems.nodewright.request import LONGEST_NAME

_LEAVING_LABEL = f"{DOMAIN}/leaving"
_NODE = f"{DOMAIN}/node"
_HOSTNAME = "kubernetes.io/hostname"
_COPIED = ("additionalTolerations", "drainConfig", "podNonInterruptLabels", "serial")


def set_aside(kube: Kube, run: Run, tenant: str, nodes: Collection[str]) -> None:
    """Copy the tenant's packages to a resource for each leaving node. Call this while its own still select them."""
    api, resources = discover(kube, selector({**OURS, TENANT_LABEL: tenant})) if nodes else (None, [])
    if api is None or not resources:
        return
    leaving = [node for node in kube.find(NODE) if name_of(node) in nodes]
    for resource in resources:
        for node in Fleet(api, resource, leaving).nodes:
            _copy(kube, run, tenant, node)


def uninstall(kube: Kube, run: Run, tenant: str, deadline: Deadline, only: Collection[str] | None = None) -> None:
    """Uninstall the packages that `set_aside` copied, on all such nodes at once or on the nodes in `only`."""
    labels = f"{_LEAVING_LABEL}={tenant}"
    api, resources = discover(kube, labels)
    nodes = {name_of(each): annotations_of(each)[_NODE] for each in resources}
    due = [each for each in resources if only is None or nodes[name_of(each)] in only]
    if api is None or not due:
        return
    everywhere = set(nodes.values())
    for resource in () if run.check_mode else due:
        removal.remove(kube, run, api, resource, removal.Removal(wait=False, abandon_nodes=everywhere), deadline)
    for resource in due:
        if live := kube.get(api.kind, name_of(resource)):
            removal.remove(kube, run, api, live, removal.Removal(abandon_nodes=everywhere), deadline)
        else:
            removal.remove_remains(kube, run, api, name_of(resource))


def uninstall_former(kube: Kube, run: Run, holds: Holds, deadline: Deadline) -> None:
    """Run the uninstalls that were put off because these nodes were held when their tenants let them go."""
    for tenant in sorted({hold.tenant for hold in holds.values() if hold.tenant}):
        uninstall(kube, run, tenant, deadline, only=held_from(holds, tenant))


def _copy(kube: Kube, run: Run, tenant: str, node: Node) -> None:
    fleet, api = node.fleet, node.fleet.api
    had = [name for name in fleet.packages if node.has_run(name) or name in node.reset_packages]
    declared = [name for name in had if dig(fleet.packages[name], "uninstall.enabled")]
    # NodeWright uninstalls only what has finished.
    going = [] if node.is_ignored else [name for name in declared if node.entry(name) and name not in node.pending]
    if staying := [name for name in had if name not in going]:
        run.warn(
            f"{listed(staying)} of {fleet.name} cannot be uninstalled on {node.name}, since that takes "
            "uninstall.enabled and a finished install; check that host."
        )
    digest = hashlib.sha256(f"{fleet.name}/{node.name}".encode()).hexdigest()[:8]
    name = f"uninstall-{node.name.replace('.', '-')}"[: LONGEST_NAME - len(digest) - 1] + f"-{digest}"
    if not going or kube.get(api.kind, name):
        return
    if not run.change(api.kind.subject(name), None, {"node": node.name, "uninstall": going}):
        return
    record = {key: entry for key, entry in node.entries.items() if entry in map(node.entry, going)}
    annotations = {
        api.key(f"nodeState_{name}"): json.dumps(record),
        api.key(f"version_{name}"): annotations_of(node.object).get(node.key("version")),
    }
    # Write the node's state first, or the operator would install the packages again.
    if not kube.edit(NODE, node.name, None, lambda _live: {"metadata": {"annotations": annotations}}):
        raise Failure(f"node {node.name} was deleted during this run", "run again.")
    spec = {
        **{key: fleet.spec[key] for key in _COPIED if key in fleet.spec},
        "nodeSelectors": {"matchLabels": {_HOSTNAME: labels_of(node.object).get(_HOSTNAME, node.name)}},
        "packages": {each: _depending_only_on(going, fleet.packages[each]) for each in going},
        # First in NodeWright's queue, so that no stuck rollout blocks the node.
        "priority": 1,
    }
    metadata = {"labels": {**OURS, _LEAVING_LABEL: tenant}, "annotations": {_NODE: node.name, NOTES_RESETS: "true"}}
    kube.create(api.kind, api.kind.new(name, metadata=metadata, spec=spec))


def _depending_only_on(names: list[str], package: Object) -> Object:
    links = {name: version for name, version in dig(package, "dependsOn", {}).items() if name in names}
    return {key: value for key, value in {**package, "dependsOn": links or None}.items() if value is not None}
