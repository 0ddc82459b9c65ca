"""Departments, projects and access rules, one at a time."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.runai.client import Client


def stored(runai, table, name):
    [unit] = [each for each in runai.plane.state()[table] if each["name"] == name]
    return unit


@pytest.mark.parametrize("kind", ["department", "project"])
def test_a_unit_from_preview_to_removal(runai, edge, kind):
    options = {"cluster": "edge", "name": "nlp", "gpus": "1.5", "gpu_limit": 4, "description": 'a "b": {{ c }}'}
    written = runai.writes()
    preview = runai.run(kind, check_mode=True, **options)
    assert (preview["changed"], runai.writes()) == (True, written)

    first = runai.run(kind, **options)
    unit = stored(runai, f"{kind}s", "nlp")
    assert (unit["clusterId"], unit["description"]) == (edge, options["description"])
    assert unit["resources"][0]["gpu"] == {"deserved": 1.5, "limit": 4, "overQuotaWeight": 1.5}
    assert first["diff"] == preview["diff"]
    assert runai.run(f"{kind}_info", cluster=edge, name="nlp")[f"{kind}s"] == [first[kind]]

    written = runai.writes()
    assert not runai.run(kind, **options)["changed"]
    assert runai.run(kind, cluster="edge", name="nlp", state="absent", check_mode=True)["changed"]
    assert runai.writes() == written
    assert runai.run(kind, cluster="edge", name="nlp", state="absent")["changed"]
    assert "nlp" not in runai.names(f"{kind}s")
    assert not runai.run(kind, cluster="edge", name="nlp", state="absent")["changed"]
    assert not runai.run(kind, cluster="gone", name="nlp", state="absent")["changed"]


@pytest.mark.parametrize("change", [{"gpus": 3}, {"gpus": 3, "description": "new"}], ids=["patch", "put"])
def test_what_a_task_leaves_out_keeps_its_value(runai, edge, change):
    [pool] = runai.plane.state()["nodepools"]
    resources = [{"nodePool": {"id": pool["id"]}, "gpu": {"deserved": 1, "limit": 8}, "cpu": {"deserved": 500}}]
    theirs = {"schedulingRules": {"trainingJobTimeLimitSeconds": 60}, "enforceRunaiScheduler": False}
    runai.by_hand("org-unit/projects", name="nlp", clusterId=edge, resources=resources, **theirs)
    [diff] = runai.run("project", cluster="edge", name="nlp", **change)["diff"]
    assert ("gpus: 1" in diff["before"], "gpus: 3" in diff["after"]) == (True, True)
    project = stored(runai, "projects", "nlp")
    [held] = project["resources"]
    assert (held["gpu"]["deserved"], held["gpu"]["limit"], held["cpu"]) == (3, 8, {"deserved": 500})
    assert theirs.items() <= project.items()


def test_a_department_keeps_what_the_list_of_departments_leaves_out(runai, edge):
    theirs = {
        "schedulingRules": {"trainingJobTimeLimitSeconds": 60},
        "nodeTypes": {"training": ["7"]},
        "defaultNodePools": ["default"],
    }
    runai.by_hand("org-unit/departments", name="research", clusterId=edge, **theirs)
    runai.run("department", cluster="edge", name="research", description="new")
    assert (theirs | {"description": "new"}).items() <= stored(runai, "departments", "research").items()
    assert not runai.run("department", cluster="edge", name="research", default_node_pools=["default"])["changed"]
    [department] = runai.run("department_info", cluster="edge", name="research")["departments"]
    assert department["default_node_pools"] == ["default"]


@pytest.mark.parametrize("kind", ["department", "project"])
def test_a_fixed_weight_follows_the_gpus_and_an_adjustable_one_stays(runai, edge, kind):
    adjustable = {"schedulingCapabilities": {"adjustableWeights": True}}
    runai.by_hand("node-pools", name="fast", clusterId=edge, labelKey="a", labelValue="b", **adjustable)
    unit = {"cluster": "edge", "name": "nlp"}
    runai.run(kind, **unit, gpus=2)
    runai.run(kind, **unit, node_pool="fast", gpus=2, gpu_weight=2)
    for gpus, fixed_weight in ((3, 3), (0, 0.01), (1, 1)):
        runai.run(kind, **unit, gpus=gpus)
        quotas = runai.run(kind, **unit, node_pool="fast", gpus=gpus)[kind]["quotas"]
        assert {pool: (each["gpus"], each["gpu_weight"]) for pool, each in quotas.items()} == {
            "default": (gpus, fixed_weight),
            "fast": (gpus, 2),
        }
    assert not runai.run(kind, **unit, gpus=1, gpu_weight=1)["changed"]
    assert "node pool default has no adjustable weights" in runai.refusal(kind, **unit, gpu_weight=5)


@pytest.mark.parametrize(("table", "what"), [("workloads", "workload train"), ("datavolumes", "data volume train")])
def test_a_project_in_use_goes_only_when_named_and_takes_its_contents_along(runai, edge, table, what):
    for project in ("nlp", "vision"):
        runai.run("project", cluster="edge", name=project)
    runai.plane.fill("nlp", "train", table)
    runai.plane.fill("vision", "other", table)
    absent = {"cluster": "edge", "name": "nlp", "state": "absent"}
    for options in ({}, {"check_mode": True}, {"confirm_delete": "vision"}):
        message = runai.refusal("project", **absent, **options)
        assert f"project edge/nlp still has {what}" in message
        assert "confirm_delete: nlp" in message

    runai.plane.inject("lose_reply", method="DELETE")
    [diff] = runai.run("project", **absent, confirm_delete="nlp")["diff"]
    assert what in diff["before"]
    assert (runai.names("projects"), runai.names(table)) == (["vision"], ["other"])


def test_a_workload_that_starts_just_before_the_deletion_keeps_its_project(runai, edge, monkeypatch):
    runai.run("project", cluster="edge", name="nlp")
    delete = Client.delete

    def overtaken(*arguments, **query):
        runai.plane.fill("nlp", "late")
        delete(*arguments, **query)

    monkeypatch.setattr(Client, "delete", overtaken)
    assert "still has workload late" in runai.attempt("project", cluster="edge", name="nlp", state="absent")["msg"]
    assert (runai.names("projects"), runai.names("workloads")) == (["nlp"], ["late"])


def test_clusters_do_not_share_names(runai, edge):
    other = runai.by_hand("clusters", name="other")["uuid"]
    for cluster in ("edge", "other"):
        assert runai.run("project", cluster=cluster, name="nlp", gpus=1)["changed"]
    runai.run("project", cluster="edge", name="nlp", state="absent")
    assert stored(runai, "projects", "nlp")["clusterId"] == other


@pytest.mark.parametrize(
    ("module", "options", "expected"),
    [
        ("project", {"name": "nlp", "department": "default"}, "Run:ai cannot change that to default"),
        ("project", {"name": "nlp", "namespace": "other"}, "has the namespace runai-nlp"),
        ("project", {"name": "nlp", "gpus": 5}, "gpus (5) above gpu_limit (4)"),
        ("project", {"name": "new", "department": "reserch"}, "Did you mean research?"),
        ("project", {"name": "new", "node_pool": "h100"}, "has no node pool h100"),
        ("project", {"name": "new", "cluster": "egde"}, "Did you mean edge?"),
        ("department", {"name": "research", "state": "absent"}, "still has projects (nlp)"),
        ("access_rule", {"group": "a", "role": "L2 reseacher"}, "Did you mean L2 researcher?"),
        ("access_rule", {"group": "a", "role": "Viewer", "project": " "}, "project is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_work_is_refused(runai, edge, module, options, expected):
    runai.run("department", cluster="edge", name="research")
    runai.run("project", cluster="edge", name="nlp", department="research", gpu_limit=4)
    assert expected in runai.refusal(module, **{"cluster": "edge", **options})


@pytest.mark.parametrize(
    ("scope", "scope_type"), [({}, "cluster"), ({"department": "default"}, "department"), ({"project": "p"}, "project")]
)
def test_a_rule_from_preview_to_removal(runai, edge, scope, scope_type):
    runai.run("project", cluster="edge", name="p")
    options = {"cluster": "edge", "user": "Ada@example.com", "role": "l2 researcher", **scope}
    runai.run("access_rule", **options | {"role": "Viewer"})
    written = runai.writes()
    preview = runai.run("access_rule", check_mode=True, **options)
    assert runai.writes() == written

    first = runai.run("access_rule", **options)
    rule = runai.plane.state()["accessRules"][-1]
    assert (rule["subjectType"], rule["roleName"], rule["scopeType"]) == ("user", "L2 researcher", scope_type)
    assert first["diff"] == preview["diff"]
    assert first["access_rule"] in runai.run("access_rule_info", cluster="edge")["access_rules"]
    assert not runai.run("access_rule", **options | {"user": "ada@example.com"})["changed"]

    assert runai.run("access_rule", state="absent", **options)["changed"]
    assert [each["roleName"] for each in runai.plane.state()["accessRules"]] == ["Viewer"]
    assert not runai.run("access_rule", state="absent", **options)["changed"]


def test_a_lost_reply_makes_no_duplicate(runai, edge):
    for path in ("*/departments", "*/projects", "*/access-rules"):
        runai.plane.inject("lose_reply", method="POST", path=path)
    runai.run("department", cluster="edge", name="research")
    runai.run("project", cluster="edge", name="nlp", department="research")
    runai.run("access_rule", cluster="edge", project="nlp", group="nlp", role="Viewer")
    assert [runai.count("POST", path) for path in ("/departments", "/projects", "/access-rules")] == [1, 1, 1]
    assert len(runai.plane.state()["accessRules"]) == 1


@pytest.mark.parametrize(
    ("module", "options"), [("project", {"name": "nlp"}), ("access_rule", {"group": "nlp", "role": "Viewer"})]
)
def test_a_deletion_that_did_not_happen_fails(runai, edge, module, options):
    runai.run(module, cluster="edge", **options)
    runai.plane.inject("ignore", method="DELETE")
    assert "to delete" in runai.attempt(module, cluster="edge", state="absent", timeout=0, **options)["msg"]
