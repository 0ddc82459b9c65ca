"""Internal: refuse an uninstall that would leave a package on some hosts and still pass as done.

NodeWright uninstalls only on selected nodes whose record has the package's present version, and has not failed.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ..._core.errors import Failure, listed
from ..._core.run import Run
from .fleet import Fleet, Node


def check_no_node_is_skipped(
    run: Run, old: Fleet, new: Fleet, packages: Iterable[str], abandoned: Collection[str], how_to_consent: str = "set"
) -> None:
    """Refuse to uninstall these packages by going from `old` to `new`, unless each skipped node is abandoned."""
    skipped = {package: _skipped_nodes(old, new, package) for package in packages}
    for package, nodes in skipped.items():
        if unnamed := [node for node in nodes if node not in abandoned]:
            everyone = ", ".join(sorted({node for each in skipped.values() for node in each}))
            raise Failure(
                f"{package} would not be uninstalled on {listed(unnamed)}, which may still have it: NodeWright skips "
                "nodes that are unselected, ignored, failed or not at the present version.",
                f"Let the package finish there first, or {how_to_consent} abandon_nodes: [{everyone}] to leave those "
                "hosts as they are.",
            )
        if nodes:
            run.warn(f"{package} is not uninstalled on {listed(nodes)}; check those hosts.")


def _skipped_nodes(old: Fleet, new: Fleet, package: str) -> list[str]:
    # Once an uninstall has begun, a node without a record is one that has finished it.
    has_begun = old.is_leaving(package)

    def may_have_it(node: Node) -> bool:
        return node.has_run(package) or (not has_begun and package in node.reset_packages)

    def is_skipped(node: Node) -> bool:
        if entry := node.entry(package):
            return node.is_ignored or (node.has_failed and entry in node.failures and "uninstall" not in entry["stage"])
        return may_have_it(node) or not (has_begun or old.notes_resets)

    return sorted(node.name for node in (*filter(is_skipped, new.nodes), *filter(may_have_it, new.unselected)))
