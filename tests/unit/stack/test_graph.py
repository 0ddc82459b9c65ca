import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.graph import reversed_graph, run_graph


@st.composite
def cases(draw):
    names = draw(st.permutations([f"t{n}" for n in range(draw(st.integers(1, 14)))]))
    graph = {
        name: draw(st.sets(st.sampled_from(names[:n]), max_size=3)) if n else set() for n, name in enumerate(names)
    }
    pauses = {name: draw(st.sampled_from([0, 0.0005, 0.002])) for name in names}
    return (
        dict(sorted(graph.items())),
        draw(st.sets(st.sampled_from(names), max_size=3)),
        pauses,
        draw(st.integers(1, 5)),
    )


def events_of(graph, failing, pauses, parallelism):
    events = []

    def work(name):
        events.append(("start", name))
        time.sleep(pauses[name])
        events.append(("end", name))
        return name not in failing

    run_graph(graph, work, parallelism)
    return events


def needs(graph, name):
    return {each for direct in graph[name] for each in {direct, *needs(graph, direct)}}


@given(cases())
def test_no_task_starts_before_its_dependencies_and_a_failure_stops_only_dependents(case):
    graph, failing, __, parallelism = case
    events = events_of(*case)
    started = [name for event, name in events if event == "start"]
    assert sorted(started) == [name for name in graph if not needs(graph, name) & failing]
    for name in started:
        earlier = events[: events.index(("start", name))]
        assert all(("end", each) in earlier for each in graph[name])
        assert sum(1 if event == "start" else -1 for event, __ in earlier) < parallelism


@given(cases())
def test_removal_is_the_reverse_and_keeps_what_a_stuck_task_needs(case):
    graph, stuck, pauses, parallelism = case
    events = events_of(reversed_graph(graph), stuck, pauses, parallelism)
    removed = {name for __, name in events}
    assert removed == set(graph) - {each for name in stuck for each in needs(graph, name)}
    for name in graph:
        for dependency in needs(graph, name) & removed:
            assert events.index(("end", name)) < events.index(("start", dependency))


def test_tasks_do_not_wait_for_a_wave_to_end():
    last_ran, saw = threading.Event(), []

    def work(name):
        if name == "slow":
            saw.append(last_ran.wait(30))
        if name == "last":
            last_ran.set()
        return True

    run_graph({"slow": [], "quick": [], "next": ["quick"], "last": ["next"]}, work, 2)
    assert saw == [True]


def test_a_crash_in_one_task_is_raised_once_the_others_are_done():
    done = []
    with pytest.raises(ZeroDivisionError):
        run_graph({"a": [], "b": [], "c": ["b"]}, lambda name: 1 / (name != "a") and not done.append(name), 1)
    assert done == ["b", "c"]
