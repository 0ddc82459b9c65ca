"""The scheduler's properties, which the unit tests try on many more graphs, as the API server sees them."""

import random

import pytest

from tests.support.stacks import inline, job, template


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_graphs_install_in_order_and_are_removed_in_reverse(stack, audit, name, seed):
    chance = random.Random(seed)
    names = [f"t{number}" for number in range(7)]
    graph = {
        task: chance.sample(names[:number], min(number, chance.randint(0, 2))) for number, task in enumerate(names)
    }
    failing = chance.choice(names[1:5])
    tasks = [inline(t, job(t, fail="x") if t == failing else None, namespace=name, needs=graph[t]) for t in names]
    stack.define(template(*chance.sample(tasks, len(tasks))))

    def is_stopped(task):
        return any(each == failing or is_stopped(each) for each in graph[task])

    def moments(requests, task, verb):
        record = f"/sh.helm.release.v1.{name}-{task}.v1"
        return [number for number, request in enumerate(requests) if request[0] == verb and record in request[1]]

    with audit.requests() as installing:
        phases = stack.each(stack.failure(), "phase")
    assert phases == {t: "Waiting" if is_stopped(t) else "Failed" if t == failing else "Healthy" for t in names}
    with audit.requests() as removing:
        stack.run(state="absent")
    edges = [(task, dependency) for task in names if not is_stopped(task) for dependency in graph[task]]
    assert edges
    for task, dependency in edges:
        assert moments(installing, dependency, "update")[-1] < moments(installing, task, "update")[0]
        assert moments(removing, task, "delete")[-1] < moments(removing, dependency, "update")[0]
