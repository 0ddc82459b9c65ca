"""Internal: choose how a run over many tenants reads the host: by one list of each kind, or only the chosen tenants."""

from __future__ import annotations

from collections.abc import Collection

from .._core.names import ARCHIVE_LABEL, OURS
from .._core.run import Run
from .._helm.release import DIGEST_LABEL
from .._kube.client import Kube
from .._kube.objects import selector
from .._kube.view import View, WideView
from .._state.ledger import claimed_names
from .._systems.vcluster.request import default_namespace

_GROUPS = (
    f"{selector(OURS)},!{ARCHIVE_LABEL}",
    f"owner=helm,{DIGEST_LABEL},status!=superseded",
    # What the chart installs, and what the control plane writes.
    "app=vcluster,release",
    "app=vcluster,vcluster-name",
)
"""The Secrets and ConfigMaps that every tenant has. Any other is read by itself, if it is asked for."""

_FEWEST_FOR_LISTS = 3
# Reading a tenant by itself costs about as much as finding it, and this many others, in lists.
_TENANTS_IN_LISTS = 10


def fleet_view(kube: Kube, run: Run, chosen: Collection[str], *, reads_pods: bool = False) -> View:
    """Return a read-only client for rehearsing these tenants. `reads_pods` is for work that looks at all their pods."""
    if len(chosen) >= _FEWEST_FOR_LISTS:
        fleet = {*chosen, *claimed_names(kube)}
        if len(chosen) * _TENANTS_IN_LISTS >= len(fleet):
            return WideView(kube, run, set(map(default_namespace, fleet)), _GROUPS, reads_pods=reads_pods)
    return View(kube, run)
