"""Which releases are a Stack's own, and how they are pruned and removed."""

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.names import STATE_NAMESPACE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import name_of
from tests.support.cluster import edit
from tests.support.stacks import config_map, deployment, job, template


def test_retain_reports_and_prune_and_delete_go_in_reverse_without_the_template(stack, task, kube, audit, name):
    chain = [task("a"), task("b", needs=["a"]), task("c", deployment("c", stop_seconds=1), needs=["b"])]
    stack.define(template(*chain, task("d", needs=["a"])))
    stack.run()
    stack.define(template(task("a"), task("d", needs=["a"])))
    kept = stack.run()
    assert [(each["name"], each["action"]) for each in kept["orphans"]] == [("b", "retain"), ("c", "retain")]
    assert ("keeps b, c" in kept["warnings"][0], stack.release("c").status) == (True, "deployed")
    with audit.no_writes():
        assert not stack.run()["changed"]
        assert [each["action"] for each in stack.run(check_mode=True, prune_policy="prune")["orphans"]] == ["prune"] * 2
        assert len(stack.run(check_mode=True, state="absent")["diff"]) == 5

    shown = stack.run(prune_policy="prune")["progress"]
    pod_wait = next(number for number, line in enumerate(shown) if f"{name}/c-" in line)
    assert shown.index("task c: Deleting") < pod_wait < shown.index("task b: Deleting")
    assert (kube.find(kinds.POD, name), stack.data("b"), stack.info()["orphans"]) == ([], None, [])

    del stack.options["src"]
    assert [line for line in stack.run(state="absent")["progress"] if "Del" in line] == [
        "task d: Deleting",
        "task a: Deleting",
    ]
    assert not [each for each in kube.find(kinds.SECRET, STATE_NAMESPACE) if name in name_of(each)]
    assert not stack.run(state="absent")["changed"]


def test_a_removal_that_is_stuck_keeps_the_dependencies_and_can_be_resumed(stack, task, kube, name):
    stack.define(template(task("a"), task("b", needs=["a"])))
    stack.run()
    edit(kube, kinds.CONFIG_MAP, "b", {"metadata": {"finalizers": ["example.com/hold"]}}, name)
    for __ in range(2):
        assert f"{name}/b still there" in stack.failure(state="absent", timeout=2)["msg"]
        assert (stack.info()["phase"], stack.data("a")) == ("Deleting", {"key": "value"})
    edit(kube, kinds.CONFIG_MAP, "b", {"metadata": {"finalizers": None}}, name)
    stack.run(state="absent")
    assert (stack.info(), stack.data("a")) == (None, None)


def test_a_release_is_adopted_only_when_told_and_never_moves(stack, task, name):
    stack.define(template(task("a", spec={"releaseName": f"{name}-a"})))
    stack.run(name=f"{name}x")
    assert f"belongs to Stack {name}x" in stack.refusal()
    stack.run(adopt=True)
    stack.run(name=f"{name}x", state="absent")
    assert stack.data("a") == {"key": "value"}
    assert "ReleaseIdentityChanged" in stack.refusal(overrides=[{"task": "a", "namespace": "elsewhere"}])
    stack.define(template(task("renamed", config_map("a", key="value"), spec={"releaseName": f"{name}-a"})))
    assert not stack.run(prune_policy="prune")["orphans"]
    assert stack.data("a") == {"key": "value"}


def test_a_renamed_task_that_never_started_still_has_its_release_removed(stack, task):
    same = {"manifests": config_map("db", key="value"), "spec": {"releaseName": "db"}}
    stack.define(template(task("old", **same)))
    stack.run()
    stack.define(template(task("first", job("first", fail="no")), task("new", needs=["first"], **same)))
    assert stack.each(stack.failure(), "action") == {"first": "create", "new": "skipped"}
    stack.run(state="absent")
    assert stack.data("db") is None
