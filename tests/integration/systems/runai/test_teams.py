"""Declared teams become projects, departments and access rules, and touch nothing else."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.runai.declared import read_teams
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.runai.record import Record
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.runai.teams import converge_teams, planned_teams

RESEARCHERS = {"group": "researchers", "role": "L2 researcher"}
TRAINING = {"name": "training", "gpus": 6, "gpu_limit": 8, "members": [RESEARCHERS]}
SERVING = {"name": "serving", "gpus": 0.1, "department": "product"}


@pytest.fixture
def declare(runai, kube, name):
    runai.plane.become("3.0.20")
    runai.run("cluster", name=name, version="3.0")

    def declare(*teams, check_mode=False, timeout=60, **consent):
        run = Run(check_mode=check_mode)
        with runai.client(run, timeout=timeout) as api:
            record = Record(kube, run, f"runai-cluster-{name}")
            converge_teams(api, run, record, read_teams("teams", list(teams)), **consent)
        return run

    return declare


def gpus(runai, table):
    units = runai.plane.state()[table]
    return {each["name"]: each["resources"][0]["gpu"]["deserved"] for each in units if each["name"] != "default"}


def rules(runai):
    return sorted((each["scopeName"], each["subjectId"]) for each in runai.plane.state()["accessRules"])


def subjects(run):
    return [str(change.subject) for change in run.changes]


def test_teams_from_preview_to_removal(runai, declare, audit, name):
    teams = (TRAINING, SERVING, {"name": "batch", "gpus": 0.2, "department": "product"})
    written, unregistered = runai.writes(), Run(check_mode=True)
    planned_teams(unregistered, read_teams("teams", list(teams)), name)
    with audit.no_writes():
        preview = declare(*teams, check_mode=True)
    assert runai.writes() == written

    assert subjects(declare(*teams)) == subjects(preview) == subjects(unregistered)
    assert gpus(runai, "projects") == {"training": 6, "serving": 0.1, "batch": 0.2}
    assert gpus(runai, "departments") == {"teams": 6, "product": 0.3}
    assert rules(runai) == [("training", "researchers")]

    written = runai.writes()
    with audit.no_writes():
        assert declare(*teams).changes == []
    assert runai.writes() == written

    without_members = declare(TRAINING | {"members": []}, *teams[1:], check_mode=True)
    [revoked] = [effect for change in without_members.changes for effect in change.effects]
    assert (revoked.kind, "for researchers as" in revoked.what) == ("revokes", True)

    declare()
    assert (gpus(runai, "projects"), gpus(runai, "departments"), rules(runai)) == ({}, {}, [])
    assert declare().changes == []


def test_a_weight_that_is_taken_out_goes_and_a_fixed_one_follows_the_gpus(runai, declare):
    def weights():
        [project] = runai.plane.state()["projects"]
        return {each["nodePool"]["name"]: each["gpu"]["overQuotaWeight"] for each in project["resources"]}

    [cluster] = runai.plane.state()["clusters"]
    pool = {"labelKey": "a", "labelValue": "b", "schedulingCapabilities": {"adjustableWeights": True}}
    runai.by_hand("node-pools", name="fast", clusterId=cluster["uuid"], **pool)
    fast = {"name": "nlp", "node_pool": "fast", "gpus": 3}
    for team, expected in (
        (fast, {"fast": None, "default": 0.01}),
        (fast | {"gpu_weight": 3}, {"fast": 3, "default": 0.01}),
        (fast, {"fast": 1, "default": 0.01}),
        (fast | {"gpu_weight": 5}, {"fast": 5, "default": 0.01}),
        ({"name": "nlp", "gpus": 2}, {"fast": 1, "default": 2}),
        ({"name": "nlp", "gpus": 4}, {"fast": 1, "default": 4}),
        ({"name": "nlp", "gpus": 1}, {"fast": 1, "default": 1}),
    ):
        declare(team)
        assert (weights(), declare(team).changes) == (expected, [])


@pytest.mark.parametrize(("version", "route"), [("2.26.0", "v1"), ("3.0.20", "v2")])
def test_roles_are_read_where_the_version_has_them(runai, declare, version, route):
    runai.plane.become(version)
    runai.plane.inject("html_404", path="*/roles")
    declare(TRAINING)
    assert rules(runai) == [("training", "researchers")]
    served = {path for _, path, status in runai.plane.requests() if path.endswith("/roles") and status == 200}
    assert served == {f"/api/{route}/authorization/roles"}


@pytest.mark.parametrize(
    ("team", "expected"), [(TRAINING, "role 'L2 researcher' is disabled"), ({"name": "42"}, "put a letter in it")]
)
def test_what_the_server_would_refuse_is_refused_before_the_first_write(runai, declare, team, expected):
    runai.plane.disable("L2 researcher")
    written = runai.writes()
    with pytest.raises(Failure, match=expected):
        declare(SERVING, team)
    assert runai.writes() == written


def test_access_goes_first_and_comes_last_and_projects_stay_within_their_department(declare, name):
    declare(TRAINING, {"name": "batch", "gpus": 2})
    newcomer = {"user": "ada@example.com", "role": "Viewer"}
    run = declare({"name": "batch", "gpus": 3}, TRAINING | {"gpus": 1, "members": [newcomer]})
    assert subjects(run) == [
        f"Run:ai access rule for researchers as L2 researcher in project {name}/training",
        f"Run:ai project {name}/training",
        f"Run:ai department {name}/teams",
        f"Run:ai project {name}/batch",
        f"Run:ai access rule for ada@example.com as Viewer in project {name}/training",
    ]
    assert subjects(declare({"name": "batch", "gpus": 7}, {"name": "training", "gpus": 1}))[1:] == [
        f"Run:ai department {name}/teams",
        f"Run:ai project {name}/batch",
        f"Run:ai project {name}/training",
    ]


def test_teams_that_swap_node_pools_never_hold_more_than_their_department(runai, declare):
    cluster = runai.plane.state()["clusters"][0]["uuid"]
    runai.by_hand("node-pools", name="fast", clusterId=cluster, labelKey="a", labelValue="b")
    declare({"name": "big", "gpus": 4}, {"name": "small", "gpus": 1, "node_pool": "fast"})
    run = declare({"name": "big", "gpus": 4, "node_pool": "fast"}, {"name": "small", "gpus": 1})
    held = {"teams": {"default": 4, "fast": 1}, "big": {"default": 4}, "small": {"fast": 1}}
    for change in run.changes:
        held[change.after["name"]] = {pool: quota["gpus"] for pool, quota in change.after["quotas"].items()}
        for pool, gpus in held["teams"].items():
            assert held["big"].get(pool, 0) + held["small"].get(pool, 0) <= gpus
    assert held["teams"] == {"default": 1, "fast": 4}


def test_drift_is_repaired_and_what_others_made_stays(runai, declare, name):
    declare(TRAINING)
    runai.run("project", cluster=name, name="training", gpus=1)
    runai.run("access_rule", cluster=name, project="training", state="absent", **RESEARCHERS)
    runai.run("access_rule", cluster=name, project="training", group="guests", role="Viewer")
    runai.run("project", cluster=name, name="theirs", department="teams", gpus=1)
    declare(TRAINING)
    assert gpus(runai, "projects") == {"training": 6, "theirs": 1}
    assert rules(runai) == [("training", "guests"), ("training", "researchers")]
    assert "teams stays, since it has theirs" in declare().warnings[0]
    assert runai.names("projects") == ["theirs"]


def test_a_namesake_is_taken_over_only_when_told(runai, declare, name):
    declare(TRAINING)
    runai.run("project", cluster=name, name="training", state="absent")
    runai.run("project", cluster=name, name="training", department="teams", gpus=1)
    with pytest.raises(Failure, match="already has a project training that was not made for a team"):
        declare(TRAINING)
    declare()
    assert gpus(runai, "projects") == {"training": 1}
    declare(TRAINING, adopt=True)
    assert (gpus(runai, "projects"), declare(TRAINING).changes) == ({"training": 6}, [])


def test_a_team_in_use_goes_only_when_named_and_its_workloads_end(runai, declare):
    declare({"name": "batch"}, TRAINING, SERVING)
    runai.plane.fill("training", "bert")
    runai.plane.fill("serving", "chat")
    written = runai.writes()
    for consent in ({}, {"confirmed": ["serving"]}):
        with pytest.raises(Failure, match=r"training still has workload bert.*tenant_confirm_delete_teams=training"):
            declare(SERVING, **consent)
    assert runai.writes() == written
    declare(SERVING, confirmed=["training", "serving"])
    assert (runai.names("projects"), runai.names("workloads")) == (["serving"], ["chat"])


def test_guarantees_that_anothers_department_cannot_keep_are_refused(runai, declare, name):
    runai.run("department", cluster=name, name="research", gpus=4)
    written = runai.writes()
    with pytest.raises(Failure, match="research is not ours, and has 4 GPUs in node pool default, but its teams are"):
        declare(TRAINING | {"department": "research"})
    assert runai.writes() == written
    declare(TRAINING | {"department": "research", "gpus": 4})
    assert gpus(runai, "projects") == {"training": 4}


def test_a_mistake_in_the_last_team_stops_the_first_write(runai, declare):
    written = runai.writes()
    with pytest.raises(Failure, match="Did you mean Viewer"):
        declare(TRAINING, SERVING | {"members": [{"group": "a", "role": "Veiwer"}]})
    assert runai.writes() == written


@pytest.mark.parametrize("path", ["*/departments", "*/projects", "*/access-rules"])
@pytest.mark.parametrize("later", [[TRAINING], []], ids=["kept", "dropped"])
def test_the_next_run_knows_what_a_stopped_run_made(runai, declare, path, later):
    runai.plane.inject("lose_reply", method="POST", path=path)
    with pytest.raises(Failure, match="no reply"):
        declare(TRAINING, timeout=0)
    declare(*later)
    expected = ({"training": 6}, {"teams": 6}, [("training", "researchers")]) if later else ({}, {}, [])
    assert (gpus(runai, "projects"), gpus(runai, "departments"), rules(runai)) == expected
