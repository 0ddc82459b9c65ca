import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright.api import NODEWRIGHT, SKYHOOK
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright.edits import work_out_edit
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright.fleet import Fleet
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright.packages import precedence
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright.request import read_consent
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright.rollout import batches, policy_spec

REBOOT, RESTART = {"type": "reboot"}, {"type": "restartAllServices"}
BASE = {"image": "example.invalid/tuning", "version": "1.0.0", "configMap": {"a": "1", "b": "1"}}
EDITED = {"configMap": {"a": "2", "b": "1"}}
LEAVING = {"uninstall": {"enabled": True, "apply": True}}


def node(name, stage="config", state="complete", status="complete", **labels):
    entries = {"tuning|1.0.0": {"name": "tuning", "version": "1.0.0", "stage": stage, "state": state}}
    annotations = {NODEWRIGHT.key("nodeState_fix"): json.dumps(entries), NODEWRIGHT.key("status_fix"): status}
    return {"metadata": {"name": name, "labels": labels, "annotations": annotations}}


def fleet(package, nodes):
    return Fleet(NODEWRIGHT, NODEWRIGHT.kind.new("fix", spec={"packages": {"tuning": package}}), nodes)


def edit(before, change, nodes=None, *, may_go_at_once=False, again=(), **consent):
    nodes = nodes or [node(name, "post-interrupt" if "interrupt" in before else "config") for name in "xy"]
    old, new = fleet(BASE | before, nodes), fleet(BASE | before | change, nodes)
    found = work_out_edit(Run(), old, new, may_go_at_once=may_go_at_once, again=again, consent=read_consent(consent))
    return "restart" if found.restarted else "in place" if found.in_place else "nothing"


@pytest.mark.parametrize(
    ("before", "change", "outcome"),
    [
        ({}, {"version": "1.0.1"}, "restart"),
        ({}, {"version": "0.9.0"}, "restart"),
        ({}, EDITED, "restart"),
        ({}, {"interrupt": REBOOT}, "restart"),
        ({}, {"interrupt": REBOOT, **EDITED}, "restart"),
        ({"configMap": {}}, EDITED, "restart"),
        ({"interrupt": REBOOT, "configInterrupts": {"a": RESTART}}, EDITED, "restart"),
        ({"interrupt": REBOOT}, {"configMap": {"a": "1"}}, "restart"),
        ({}, {"image": "mirror.invalid/tuning", "version": "1.0.1"}, "restart"),
        ({}, {"stageTimeout": "1h"}, "nothing"),
    ],
)
def test_what_an_edit_sets_off(before, change, outcome):
    assert edit(before, change) == outcome


def test_a_file_edit_during_a_rollout_restarts_it_since_the_operator_would_hold_it_back():
    nodes = [node("x", "post-interrupt"), node("y", "apply")]
    assert edit({"interrupt": REBOOT}, EDITED, nodes) == "restart"


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ({"configInterrupts": {"a": REBOOT}}, EDITED),
        ({"interrupt": RESTART, "configInterrupts": {"*": REBOOT}}, EDITED),
        ({"interrupt": REBOOT}, {"uninstall": {"enabled": True, "apply": True}}),
        ({}, {"uninstall": {"enabled": True, "apply": True}}),
        ({"interrupt": REBOOT}, EDITED),
        ({"interrupt": REBOOT, "configInterrupts": {"b": REBOOT}}, EDITED),
    ],
)
def test_an_edit_that_would_run_on_all_nodes_together_needs_all_at_once(before, change):
    with pytest.raises(Failure, match="all_at_once: true"):
        edit(before, change)
    assert edit(before, change, may_go_at_once=True) == "in place"


def test_a_wider_selector_does_not_carry_an_uninstall_onto_all_nodes_together():
    nodes = [node(name, "post-interrupt") for name in "xy"]
    old, new = (fleet(BASE | {"interrupt": REBOOT} | LEAVING, nodes) for __ in range(2))
    old.nodes, old.unselected = [], old.nodes
    with pytest.raises(Failure, match="all_at_once: true"):
        work_out_edit(Run(), old, new, may_go_at_once=False)


def test_a_dropped_package_that_skyhook_would_uninstall_everywhere_needs_all_at_once():
    nodes = json.loads(json.dumps([node("x"), node("y")]).replace(NODEWRIGHT.group, SKYHOOK.group))
    old, new = (Fleet(SKYHOOK, SKYHOOK.kind.new("fix", spec={"packages": p}), nodes) for p in ({"tuning": BASE}, {}))
    with pytest.raises(Failure, match="all_at_once: true"):
        work_out_edit(Run(), old, new, may_go_at_once=False)
    assert work_out_edit(Run(), old, new, may_go_at_once=True).restarted == set()


@pytest.mark.parametrize("may_go_at_once", [False, True])
@pytest.mark.parametrize(
    "change", [{"image": "mirror.invalid/tuning"}, {"containerSHA": "sha256:" + "a" * 64}, {"env": [{"name": "A"}]}]
)
def test_an_edit_that_finished_nodes_would_never_run_needs_a_decision(change, may_go_at_once):
    for consent in ({}, {"rerun_on_edit": ["other"], "future_nodes_only": ["third"]}):
        with pytest.raises(Failure, match=rf"edited {next(iter(change))} of tuning would not run on x, y"):
            edit({}, change, may_go_at_once=may_go_at_once, **consent)
    assert edit({}, change, may_go_at_once=may_go_at_once, rerun_on_edit=["tuning"]) == "restart"
    assert edit({}, change, may_go_at_once=may_go_at_once, again=["tuning"]) == "restart"
    assert edit({}, change, may_go_at_once=may_go_at_once, future_nodes_only=["tuning"]) == "nothing"
    assert edit({}, {}, rerun_on_edit=["tuning"]) == "nothing"


def test_an_edited_image_needs_that_decision_beside_an_edited_file_and_in_a_rollout():
    before, image = {"interrupt": REBOOT}, {"image": "mirror.invalid/tuning"}
    with pytest.raises(Failure, match="edited image of tuning would not run on x, y"):
        edit(before, image | EDITED, may_go_at_once=True)
    assert edit(before, image | EDITED, may_go_at_once=True, rerun_on_edit=["tuning"]) == "restart"
    with pytest.raises(Failure, match="edited image of tuning would not run on x,"):
        edit(before, image, [node("x", "config", "in_progress", "in_progress")])


def test_an_image_can_be_corrected_while_no_node_has_finished():
    nodes = [node("x", "apply", "in_progress", "in_progress")]
    assert edit({}, {"image": "mirror.invalid/tuning"}, nodes) == "nothing"


def test_an_edit_in_place_never_lets_another_package_skip_the_batches():
    nodes = [node(name, "post-interrupt") for name in "xy"]
    old, new = fleet(BASE | {"interrupt": REBOOT}, nodes), fleet(BASE | {"interrupt": REBOOT} | EDITED, nodes)
    new.packages["kernel"] = BASE | {"interrupt": REBOOT}
    found = work_out_edit(Run(), old, new, may_go_at_once=False)
    assert (found.restarted, found.in_place) == ({"tuning"}, {})


def test_a_new_package_does_not_join_a_file_edit_that_is_running_on_all_nodes():
    nodes = [node(name, "config", "in_progress", "in_progress") for name in "xy"]
    old, new = fleet(BASE, nodes), fleet(BASE, nodes)
    new.packages["kernel"] = BASE | {"interrupt": REBOOT}
    assert work_out_edit(Run(), old, new, may_go_at_once=False).restarted == set()
    old.resource["status"] = {"configUpdates": {"tuning": ["a"]}}
    assert work_out_edit(Run(), old, new, may_go_at_once=False).restarted == {"tuning"}


def test_a_package_that_is_being_retried_has_not_failed():
    assert not fleet(BASE, [node("x", "interrupt", "erroring", "in_progress")]).has_failed
    assert fleet(BASE, [node("x", "interrupt", "erroring", "erroring")]).has_failed
    assert fleet(BASE, [node("x", "interrupt", "erroring", "paused")]).has_failed


def test_versions_sort_as_semantic_versioning_says():
    ordered = ["0.9", "1.0.0-2", "1.0.0-alpha", "1.0.0-alpha.2", "1.0.0-alpha.10", "v1.0.0", "1.2.0", "1.10.0"]
    assert all(precedence(lower) < precedence(higher) for lower, higher in pairwise(ordered))


def test_a_node_in_two_compartments_goes_to_the_more_careful():
    compartments = [
        {"name": "a", "node_selector": {"a": "y"}, "strategy": "exponential"},
        {"name": "b", "node_selector": {"b": "y"}, "batch_size": 5},
        {"name": "c", "node_selector": {"c": "y"}, "batch_size": 2},
    ]
    nodes = [node("ab", a="y", b="y"), node("bc", b="y", c="y"), node("none")]
    found = batches(policy_spec({"compartments": compartments}), nodes, ["ab", "bc", "none"])
    assert found == {"b": [["ab"]], "c": [["bc"]], "__default__": [["none"]]}


@given(st.sampled_from(["fixed", "linear", "exponential"]), st.integers(1, 9), st.sets(st.integers(0, 63)))
def test_batches_hold_each_pending_node_once_and_grow_as_the_strategy_says(strategy, first, numbers):
    nodes, pending = [node(f"{number:02}") for number in range(64)], [f"{number:02}" for number in sorted(numbers)]
    groups = batches(policy_spec({"strategy": strategy, "batch_size": first}), nodes, pending).get("__default__", [])
    assert [name for group in groups for name in group] == pending
    for index, group in enumerate(groups):
        size = {"fixed": first, "linear": first + index, "exponential": first * 2**index}[strategy]
        assert len(group) == size or (group is groups[-1] and len(group) < size)
