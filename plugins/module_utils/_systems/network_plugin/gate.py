"""Internal: refuse what relies on network policy until the nodes have shown that they enforce it."""

from __future__ import annotations

from collections.abc import Collection

from ..._core.errors import Failure, listed
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from .probe import probe
from .results import faults_of, on_nodes, read_results

ENFORCE_FIX = "run a network plugin that enforces policy, such as Calico or Cilium, and check its agent on each node"


def require_enforcement(kube: Kube, run: Run, nodes: Collection[str], image: str, *, who: str, prefix: str) -> None:
    """Probe the nodes, which a preview only plans. The prefix is that of the caller's variables."""
    word = f"{prefix}network_policy_enforced: true"
    if not nodes:
        raise Failure(f"{who} relies on network policy, and no node is ready for the probe", f"wait, or set {word}.")
    # A store that cannot be read is refused before any pod starts.
    read_results(kube)
    if not run.check_mode:
        outcome = probe(kube, run, nodes, image)
        if faults := faults_of(outcome.results):
            raise Failure(f"{who} relies on network policy, which does not work: {on_nodes(faults)}", f"{ENFORCE_FIX}.")
        if outcome.obstacles:
            raise Failure(
                f"{who} relies on network policy, which could not be probed: {on_nodes(outcome.obstacles)}",
                f"check the node, set {prefix}probe_image to a BusyBox that it can pull, or set {word} to vouch for "
                "it.",
            )
    run.change(
        Subject("probe", ",".join(sorted(nodes)), f"the proof of network policy on {listed(sorted(nodes))}"),
        None,
        {"image": image},
    )
