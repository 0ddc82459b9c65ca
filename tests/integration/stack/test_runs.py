"""A run that is refused, raced or killed leaves the instance whole."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.names import STATE_NAMESPACE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from tests.support.cluster import edit
from tests.support.running import eventually
from tests.support.stacks import config_map, deployment, job, template


def test_bad_input_in_a_late_task_is_refused_before_the_first_write(stack, task, audit):
    stack.define(template(task("a"), task("b", '{{ fail "late" }}', needs=["a"])))
    with audit.no_writes():
        assert "late" in stack.refusal()


def test_a_newer_or_damaged_state_is_refused(stack, task, kube, name):
    stack.define(template(task("a")))
    stack.run()
    edit(kube, kinds.CONFIG_MAP, f"stack-{name}", {"data": {"format": "99"}}, STATE_NAMESPACE)
    assert "written by a newer release (it has format 99" in stack.refusal(state="absent")
    edit(kube, kinds.CONFIG_MAP, f"stack-{name}", {"data": {"format": "1", "status": "{"}}, STATE_NAMESPACE)
    assert "is damaged" in stack.refusal()
    for kind in (kinds.CONFIG_MAP, kinds.SECRET):
        kube.delete(kind, kind.new(f"stack-{name}", STATE_NAMESPACE))
    assert stack.each(stack.run(), "action") == {"a": "unchanged"}


def test_two_runs_do_not_interleave(stack, task):
    stack.define(template(task("a", deployment("a", start_seconds=1)), task("b", needs=["a"])))
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: stack.run(), range(2)))
    assert sorted(result["changed"] for result in results) == [False, True]
    assert [stack.release(each).revision for each in "ab"] == [1, 1]


def test_after_sigkill_the_next_run_completes_and_reinstalls_no_healthy_task(stack, task, playbooks):
    slow = f"{config_map('b', key='value')}---\n{job('gate', hook='post-install', start_seconds=3)}"
    stack.define(template(task("a"), task("b", slow, needs=["a"]), task("c", needs=["b"])))
    play = {"hosts": "localhost", "gather_facts": False, "tasks": [{"gpufleet.tenancy.stack_instance": stack.options}]}
    process = playbooks.start(playbooks.write([play]))
    eventually(lambda: stack.release("b"))
    for pid in family(process.pid):
        os.kill(pid, signal.SIGKILL)
    playbooks.finish(process)
    assert (stack.release("b").status, stack.info()["phase"]) == ("pending-install", "Progressing")

    result = stack.run()
    assert stack.each(result, "action") == {"a": "unchanged", "b": "update", "c": "create"}
    assert (result["phase"], stack.release("a").revision, stack.release("b").status) == ("Healthy", 1, "deployed")


def family(pid):
    """A process and its descendants. Ansible's workers leave its process group."""
    files = Path(f"/proc/{pid}/task").glob("*/children")
    return [pid, *(each for file in files for child in file.read_text().split() for each in family(int(child)))]
