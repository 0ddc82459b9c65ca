"""Internal: the order of tasks, and running them in it."""

from __future__ import annotations

import queue
import threading
from collections import deque
from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Callable

from .._core.errors import Failure

Graph = Mapping[str, Collection[str]]
"""Maps each task to the tasks that must come before it."""


def in_order(graph: Graph) -> list[str]:
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        path = " -> ".join(reversed(error.args[1]))
        raise Failure(f"the tasks depend on each other in a cycle: {path}", "remove one of these dependsOn.") from None


def ancestors(graph: Graph) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for name in in_order(graph):
        found[name] = set(graph[name]).union(*(found[before] for before in graph[name]))
    return found


def reversed_graph(graph: Graph) -> Graph:
    """Reverse the edges, which gives the order of removal. Edges to tasks that are not in the graph are dropped."""
    dependents: dict[str, list[str]] = {name: [] for name in graph}
    for name, dependencies in graph.items():
        for dependency in dependents.keys() & set(dependencies):
            dependents[dependency].append(name)
    return dependents


def run_graph(graph: Graph, work: Callable[[str], bool], parallelism: int) -> None:
    """Start each task the moment that `work` has returned true for all that come before it."""
    sorter = TopologicalSorter(graph)
    sorter.prepare()
    finished: queue.SimpleQueue[tuple[str, bool | Exception]] = queue.SimpleQueue()

    def attempt(name: str) -> None:
        try:
            finished.put((name, work(name)))
        except Exception as error:
            finished.put((name, error))

    ready, running = deque(sorter.get_ready()), 0
    errors: list[Exception] = []
    while ready or running:
        while ready and running < parallelism:
            # Use daemon threads, so that an interrupt does not wait for every task's timeout.
            threading.Thread(target=attempt, args=[ready.popleft()], daemon=True).start()
            running += 1
        name, outcome = finished.get()
        running -= 1
        if isinstance(outcome, Exception):
            errors.append(outcome)
        elif outcome:
            sorter.done(name)
            ready.extend(sorter.get_ready())
    if errors:
        raise errors[0]
