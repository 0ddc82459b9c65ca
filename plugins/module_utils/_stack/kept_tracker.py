"""Internal: track the objects with data that a rollout's tasks give up, and that other tasks may take over."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from .._core.data import Object
from .._helm.faults import HelmError
from .._helm.release import ownership_marks
from .._kube.client import Kube
from .._kube.compare import is_patched
from .._kube.conflicts import retry_conflicts
from .data_objects import KINDS, holding_data, reference
from .state import State, Store

_OWNED_BY_ANOTHER = re.compile(r'(\w+) "([^"]+)" in namespace "([^"]*)" exists and cannot be imported')


@dataclass(frozen=True)
class KeptTracker:
    kube: Kube
    store: Store
    state: State
    confirmed: Collection[str]
    is_upgrade: bool
    """Whether the Stack was installed before this run, so that even a new task may meet its data."""

    def keep(self, objects: Mapping[str, Object]) -> None:
        """Record objects before their task gives them up, so that a killed run forgets none."""
        if objects:
            with self.store.editing:
                self.state.kept.update(uids_of(objects))
                self.store.save(self.state)

    def hand_over(self, error: HelmError, release: str, namespace: str) -> bool:
        """Give a release the kept object that Helm refused to take over. Say whether there was one."""
        name, marks = contested(error), {"metadata": ownership_marks(release, namespace)}

        def attempt() -> bool:
            live = holding_data(self.kube, [name]).get(name) if name in self.state.kept else None
            if not live or live["metadata"]["uid"] != self.state.kept[name] or is_patched(live, marks):
                return False
            self.kube.patch(KINDS[live["kind"]], live, marks)
            return True

        return retry_conflicts(attempt)


def contested(error: HelmError) -> str:
    """Name the object with data that Helm refused as another owner's, if that is the error."""
    match = _OWNED_BY_ANOTHER.search(error.output)
    return reference(KINDS[match[1]], match[3], match[2]) if match and match[1] in KINDS else ""


def uids_of(objects: Mapping[str, Object]) -> dict[str, str]:
    return {name: live["metadata"]["uid"] for name, live in objects.items()}
