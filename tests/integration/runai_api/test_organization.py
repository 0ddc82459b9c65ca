"""Departments, projects and access rules, one at a time."""

import pytest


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
    assert unit["resources"][0]["gpu"] == {"deserved": 1.5, "limit": 4, "overQuotaWeight": None}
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
