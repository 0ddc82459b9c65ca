"""Internal: the PromQL for usage. Each query covers all tenants, and counts an object once however many export it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping

from ..._systems.prometheus import series
from ..._systems.prometheus.series import exported
from ..._systems.vcluster.request import default_namespace

RESERVATIONS = "kai-resource-reservation"
"""The namespace of KAI's pods that each hold a whole GPU for the fractions on it."""
TENANTS = default_namespace("")
CLAIM = "claim"
"""Stands for the resource of a pod with a DRA claim, whose devices no series shows."""

_POD = "namespace, pod, uid"
_GPUS = 'resource=~"nvidia_com_(gpu|gpu_shared|mig_.+)"'
_BOUND = 'node!=""'
_BILLED = f'namespace=~"{TENANTS}.+|{RESERVATIONS}"'


def spellings(annotation: str, names: Iterable[str]) -> list[str]:
    """Return those label names that may hold an annotation.

    If all annotations are exported, a tenant can add gpu.fraction beside gpu-fraction, and both get a suffix.
    """
    return [name for name in names if re.fullmatch(rf"{exported('annotation', annotation)}(_conflict\d+)*", name)]


class Queries:
    def __init__(self, labels: Mapping[str, str]) -> None:
        """Limit every query to the series that have these labels."""
        self._matchers = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in labels.items()]

    def selector(self, name: str, *matchers: str) -> str:
        return f"{name}{{{', '.join([*matchers, *self._matchers])}}}"

    def coverage(self) -> str:
        """Ask which kinds of series exist. Every cluster has nodes and pods, so their absence is never idleness."""
        # A scrape that overwrites the namespace label keeps the true one under this name.
        intact = 'exported_namespace=""'
        kinds = {
            "nodes": self._seen(series.LABELS, 'exported_node=""'),
            "phases": self._seen(series.PHASE, 'phase="Running"', intact),
            "requests": self._seen(series.REQUESTS, 'resource=~"cpu|nvidia_com_.+"', intact),
        }
        return " or ".join(_tagged(f"group({seen})", kind) for kind, seen in kinds.items())

    def nodes(self) -> str:
        labels = ", ".join(exported("label", key) for key in series.NODE_LABELS)
        return f"group by (node, {labels}) ({self._seen(series.LABELS)})"

    def offered(self) -> str:
        return f"max by (node, resource) ({self._seen(series.ALLOCATABLE, _GPUS)}) > 0"

    def devices(self) -> str:
        """Ask for the devices that pods hold: their containers' and sidecars', or more for its init containers.

        The resource CLAIM counts the pods that have a DRA claim.
        """
        pod = f"{_POD}, node, resource"
        containers, first = (
            f"max by ({pod}, container) ({self._seen(name, _BILLED, _GPUS, _BOUND)})"
            for name in (series.REQUESTS, series.INIT_REQUESTS)
        )
        sidecars = self._seen(series.INIT_INFO, _BILLED, 'restart_policy="Always"')
        lasting = f"sum by ({pod}) ({containers} or ({first} and on ({_POD}, container) {sidecars}))"
        # An init container runs beside the sidecars before it, and may do so for as long as the tenant likes.
        running = f"({self._seen(series.INIT_RUNNING, _BILLED)} == 1)"
        starting = _tagged(f"sum by ({pod}) ({first} and on ({_POD}, container) {running})", "starting")
        held = f"max by ({pod}) ({lasting} or {first} or {starting})"
        claiming = f"{self._placed(_BILLED)} and on ({_POD}) {self._seen(series.CLAIMS, _BILLED)}"
        every = f"({held} or {_tagged(claiming, CLAIM, 'resource')})"
        return f"sum by (namespace, node, resource) ({every} and on ({_POD}) {self._unfinished(_BILLED)}) > 0"

    def fractions(self, shares: list[str], counts: list[str]) -> str:
        """Ask how many pods have each combination of these annotations' labels, the host's own pods included."""
        labels = ", ".join([*shares, *counts])
        annotated = " or ".join(self._seen(series.ANNOTATIONS, f'{name}!=""') for name in shares)
        whole = f"{self._seen(series.REQUESTS, _GPUS, _BOUND)} > 0"
        pods = f"group by ({_POD}, {labels}) ({annotated}) * on ({_POD}) group_left (node) {self._placed()}"
        live = f"{pods} and on ({_POD}) {self._unfinished()} unless on ({_POD}) {whole}"
        return f"count by (namespace, node, {labels}) ({live})"

    def running_in(self, namespace: str) -> str:
        phases = self._seen(series.PHASE, 'phase="Running"', f'namespace="{namespace}"')
        return f"group by (uid) ({phases} == 1)"

    def _placed(self, *matchers: str) -> str:
        return f"topk by ({_POD}) (1, group by ({_POD}, node) ({self._seen(series.POD_INFO, _BOUND, *matchers)}))"

    def _unfinished(self, *matchers: str) -> str:
        phases = self._seen(series.PHASE, 'phase=~"Pending|Running|Unknown"', *matchers)
        return f"({phases} == 1)"

    def _seen(self, name: str, *matchers: str) -> str:
        # A bare selector would look back five minutes, and so fill gaps.
        return f"last_over_time({self.selector(name, *matchers)}[1m])"


def _tagged(query: str, value: str, label: str = "kind") -> str:
    return f'label_replace({query}, "{label}", "{value}", "", "")'
