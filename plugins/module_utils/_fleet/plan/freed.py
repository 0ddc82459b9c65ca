"""Internal: the host as it will look once tenants have given nodes back, for the rehearsals of those that follow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..._core.data import Object, dig
from ..._core.names import RELEASING_TAINT, TENANT_LABEL
from ..._kube.kinds import NODE, POD, Kind
from ..._kube.objects import labels_of, name_of, namespace_of
from ..._kube.selectors import parse_selector, selects
from ..._kube.view import View
from ..._state.claim import Claims
from ..._systems.vcluster.request import default_namespace
from ..._tenant.hardware.node_marks import CLAIMED_LABEL

_MARKS = (TENANT_LABEL, CLAIMED_LABEL, RELEASING_TAINT)


def freed_nodes(before: Claims, after: Claims) -> Mapping[str, str]:
    """Map each node that has left a claim to its former owner's namespace."""
    return {
        node: default_namespace(name)
        for name, claim in before.items()
        if claim.nodes and claim is not after.get(name)
        for node in set(claim.nodes).difference(after[name].nodes if name in after else ())
    }


class FreedView(View):
    """A view in which some nodes have neither the marks nor the pods of their former owners."""

    def __init__(self, view: View, freed: Mapping[str, str]) -> None:
        super().__init__(view)
        self._view, self._freed = view, freed

    def kind(self, api_version: str, name: str) -> Kind | None:
        return self._view.kind(api_version, name)

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Object | None:
        found = self._view.get(kind, name, namespace)
        return _unmarked(found) if found and kind == NODE and name in self._freed else found

    def find_metadata(self, kind: Kind, namespace: str | None = None, *, labels: str = "") -> list[Object]:
        return (self.find if kind == NODE else self._view.find_metadata)(kind, namespace, labels=labels)

    def each(self, kind: Kind, namespace: str | None = None, *, labels: str = "", fields: str = "") -> Iterator[Object]:
        items = self._view.each(kind, namespace, labels=labels, fields=fields)
        if kind == POD:
            return (pod for pod in items if self._freed.get(dig(pod, "spec.nodeName")) != namespace_of(pod))
        if kind == NODE:
            nodes, terms = (
                (_unmarked(each) if name_of(each) in self._freed else each for each in items),
                parse_selector(labels),
            )
            return (node for node in nodes if selects(terms, labels_of(node)))
        return items


def _unmarked(node: Object) -> Object:
    labels = {key: value for key, value in labels_of(node).items() if key not in _MARKS}
    taints = [taint for taint in dig(node, "spec.taints", []) if taint["key"] not in _MARKS]
    return {
        **node,
        "metadata": {**node["metadata"], "labels": labels},
        "spec": {**dig(node, "spec", {}), "taints": taints},
    }
