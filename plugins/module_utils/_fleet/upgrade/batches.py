"""Internal: the canaries, then batches that double, for as long as the failures stay within the budget."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

from ..._core.errors import listed


def plan_batches(
    due: Sequence[str], canaries: Sequence[str], largest: int, given_up: Sequence[str] = ()
) -> list[list[str]]:
    """Return the batches, canaries first. If no canary tries a new version, the first tenant that does joins them.

    Those whose upgrade was `given_up` are due only for their health gate, on their old version.
    """
    if not due:
        return []
    moving = [name for name in due if name not in given_up]
    batches = [[*canaries] if set(canaries) & set(moving) else [*canaries, *moving[:1]]]
    rest, size = [name for name in due if name not in batches[0]], 1
    while rest:
        size = min(2 * size, largest)
        batches.append(rest[:size])
        rest = rest[size:]
    return batches


def roll_out(batches: Sequence[Sequence[str]], succeeds: Callable[[str], bool], budget: int, at_once: int) -> str:
    """Run the batches in order, and return why the rollout stopped, or an empty string if it did not."""
    failed: list[str] = []
    for number, batch in enumerate(batches):
        with ThreadPoolExecutor(at_once) as pool:
            failed += [name for name, is_well in zip(batch, pool.map(succeeds, batch)) if not is_well]
        if failed and number == 0:
            return f"canary {listed(failed)} failed, so no other tenant was touched"
        if len(failed) > budget:
            return f"{listed(failed)} failed, and upgrade_failure_budget allows {budget}"
    return ""
