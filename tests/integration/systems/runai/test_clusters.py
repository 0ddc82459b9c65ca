"""Registration, ownership and deregistration."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import LEASE, SECRET
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import encoded, secret_data
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.runai.clusters import deregister, register
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.runai.record import Record, all_records
from tests.support.runai import Runai
from tests.support.running import eventually

CLUSTERS = "/api/v1/clusters"


def record_of(kube, name):
    return kube.get(SECRET, f"runai-cluster-{name}", "gpufleet-system")


def uuids(runai):
    return [cluster["uuid"] for cluster in runai.plane.state()["clusters"]]


def test_a_registration_from_preview_to_removal(runai, kube, name):
    options = {"name": name, "domain": "https://edge.example.com"}
    preview = runai.run("cluster", check_mode=True, wait=True, **options)
    assert (preview["changed"], runai.writes(), record_of(kube, name)) == (True, [], None)

    first = runai.run("cluster", **options)
    [cluster] = runai.plane.state()["clusters"]
    assert (cluster["name"], cluster["domain"], cluster["version"]) == (name, "https://edge.example.com", "2.26")
    assert (first["cluster"]["uuid"], first["cluster"]["state"]) == (cluster["uuid"], "WaitingToConnect")
    assert first["diff"] == preview["diff"]
    assert "client_secret" not in first
    assert runai.run("cluster_info", name=name)["clusters"] == [first["cluster"]]
    assert (name, runai.plane.url) in [(each.name, each.url) for each in all_records(kube)]

    written, stored = runai.writes(), record_of(kube, name)
    second = runai.run("cluster", return_client_secret=True, **options)
    assert (second["changed"], runai.writes(), record_of(kube, name)) == (False, written, stored)
    assert second["client_secret"] in runai.plane.secrets()

    preview = runai.run("cluster", name=name, state="absent", check_mode=True)
    assert (runai.writes(), record_of(kube, name)) == (written, stored)
    assert runai.run("cluster", name=name, state="absent")["diff"] == preview["diff"]
    assert (uuids(runai), record_of(kube, name)) == ([], None)
    assert not runai.run("cluster", name=name, state="absent")["changed"]


def test_version_3_has_a_token_on_request_in_place_of_the_secret(runai, name):
    assert "has no bootstrap token" in runai.refusal("cluster", name=name, return_bootstrap_token=True)
    runai.plane.become("3.0.20")
    assert 'set the version to "3.0"' in runai.attempt("cluster", name=name)["msg"]
    options, written = {"name": name, "version": "3.0"}, runai.writes()
    assert not runai.run("cluster", **options)["changed"]
    assert runai.run("cluster", **options, return_bootstrap_token=True, check_mode=True)["bootstrap_token"] == ""
    assert (runai.writes(), runai.names("clusters")) == (written, [name])
    tokens = {runai.run("cluster", **options, return_bootstrap_token=True)["bootstrap_token"] for _ in range(2)}
    assert len(tokens & set(runai.plane.secrets())) == 2


def test_a_namesake_is_neither_adopted_nor_deleted(runai, name):
    theirs = runai.by_hand("clusters", name=name, domain="https://same.example.com")["uuid"]
    message = runai.refusal("cluster", name=name, domain="https://same.example.com")
    assert f"already has a cluster {name} ({theirs})" in message
    result = runai.run("cluster", name=name, state="absent")
    assert (result["changed"], uuids(runai)) == (False, [theirs])
    assert "stays" in result["warnings"][0]


def test_of_two_clusters_with_one_name_only_ours_goes(runai, name):
    ours = runai.run("cluster", name=name)["cluster"]["uuid"]
    theirs = runai.by_hand("clusters", name=name)["uuid"]
    again = runai.run("cluster", name=name)
    assert (again["changed"], again["cluster"]["uuid"]) == (False, ours)
    assert "give the UUID of one" in runai.refusal("project", cluster=name, name="nlp")
    runai.run("cluster", name=name, state="absent")
    assert uuids(runai) == [theirs]


def test_a_cluster_that_replaced_ours_is_not_ours(runai, kube, name):
    ours = runai.run("cluster", name=name)["cluster"]["uuid"]
    with runai.client() as api:
        api.delete(f"clusters/{ours}", force="true")
    theirs = runai.by_hand("clusters", name=name)["uuid"]
    assert "does not record as ours" in runai.refusal("cluster", name=name)
    runai.run("cluster", name=name, state="absent")
    assert (uuids(runai), record_of(kube, name)) == ([theirs], None)


def test_drift_is_repaired(runai, name):
    first = runai.run("cluster", name=name, return_client_secret=True)
    path = f"clusters/{first['cluster']['uuid']}"
    with runai.client() as api:
        api.update("PUT", path, {"name": "renamed"})
        renamed = runai.run("cluster", name=name, return_client_secret=True)
        assert "name: renamed" in renamed["diff"][0]["before"]
        assert (runai.names("clusters"), renamed["client_secret"]) == ([name], first["client_secret"])
        api.delete(path)
        assert "Run:ai is deleting cluster" in runai.refusal("cluster", name=name)
        api.delete(path, force="true")
    anew = runai.run("cluster", name=name, return_client_secret=True)
    assert uuids(runai) == [anew["cluster"]["uuid"]]
    assert anew["client_secret"] in set(runai.plane.secrets()) - {first["client_secret"]}


@pytest.mark.parametrize("fault", ["lose_reply", "unavailable", "html", "expire_tokens"])
def test_a_fault_at_every_write_makes_no_duplicate(runai, name, fault):
    for method, path in (("POST", CLUSTERS), ("PUT", "*"), ("GET", "*install-info"), ("DELETE", "*")):
        runai.plane.inject(fault, method=method, path=path)
    result = runai.run("cluster", name=name, return_client_secret=True)
    assert (uuids(runai), runai.names("clusters")) == ([result["cluster"]["uuid"]], [name])
    assert result["client_secret"] in runai.plane.secrets()
    assert runai.count("POST", CLUSTERS) == (1 if fault == "lose_reply" else 2)
    runai.run("cluster", name=name, state="absent")
    assert uuids(runai) == []


@pytest.mark.parametrize("state", ["present", "absent"])
@pytest.mark.parametrize(("method", "path"), [("POST", CLUSTERS), ("PUT", "*"), ("GET", "*install-info")])
def test_the_next_run_knows_what_a_stopped_run_made(runai, kube, name, method, path, state):
    runai.plane.inject("lose_reply", method=method, path=path)
    assert runai.attempt("cluster", name=name, timeout=0)["failed"]
    [made] = uuids(runai)
    result = runai.run("cluster", name=name, state=state, return_client_secret=True)
    assert result["changed"]
    if state == "present":
        assert (uuids(runai), runai.names("clusters")) == ([made], [name])
        assert result["client_secret"] in runai.plane.secrets()
    else:
        assert (uuids(runai), record_of(kube, name)) == ([], None)


def test_a_namesake_that_appears_after_a_failed_create_is_not_ours(runai, name):
    runai.plane.inject("unavailable", method="POST", path=CLUSTERS)
    assert runai.attempt("cluster", name=name, timeout=0)["failed"]
    theirs = runai.by_hand("clusters", name=name, version="2.26")["uuid"]
    assert "does not record as ours" in runai.refusal("cluster", name=name)
    runai.run("cluster", name=name, state="absent")
    assert uuids(runai) == [theirs]


def test_a_create_that_is_carried_out_late_is_cleaned_up(runai, kube, name):
    ours = runai.run("cluster", name=name)["cluster"]["uuid"]
    runai.by_hand("clusters", name=secret_data(record_of(kube, name))["provisional_name"].decode())
    assert runai.run("cluster", name=name)["changed"]
    assert uuids(runai) == [ours]


def test_a_playbook_killed_right_after_the_create_leaves_no_duplicate(runai, kube, playbooks, name):
    runai.plane.inject("hang", method="POST", path=CLUSTERS)
    task = {"gpufleet.tenancy.runai_cluster": {**runai.login, "name": name}}
    process = playbooks.start(playbooks.write([{"hosts": "localhost", "gather_facts": False, "tasks": [task]}]))
    try:
        [made] = eventually(lambda: uuids(runai), 300)
    finally:
        kill_with_workers(process)
    # Without the module, which would first wait for the dead run's lock to expire.
    run = Run()
    with runai.client(run) as api:
        assert register(api, run, Record(kube, run, f"runai-cluster-{name}"), name).uuid == made
    assert (uuids(runai), runai.names("clusters")) == ([made], [name])
    kube.delete(LEASE, kube.get(LEASE, f"runai-cluster-{name}", "gpufleet-system"))


def kill_with_workers(process):
    threads = Path(f"/proc/{process.pid}/task").iterdir()
    workers = [int(pid) for thread in threads for pid in (thread / "children").read_text().split()]
    for pid in (process.pid, *workers):
        os.kill(pid, signal.SIGKILL)
    process.communicate()


def test_two_runs_at_once_register_one_cluster(runai, name):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: runai.run("cluster", name=name), range(2)))
    assert sorted(result["changed"] for result in results) == [False, True]
    assert (runai.names("clusters"), runai.count("GET", "install-info")) == ([name], 1)


def test_deletion_logs_in_afresh(runai, kube, name):
    run = Run()
    with runai.client(run) as api:
        register(api, run, Record(kube, run, f"runai-cluster-{name}"), name)
        start = len(runai.plane.requests())
        deregister(api, run, Record(kube, run, f"runai-cluster-{name}"), name)
    requests = runai.plane.requests()[start:]
    assert (requests[0], requests[-1]) == (("POST", "/api/v1/token", 200), ("GET", CLUSTERS, 200))
    assert uuids(runai) == []


@pytest.mark.parametrize(
    ("fault", "expected"),
    [("ignore", "still lists"), ("html_404", "the page '404 Not Found'"), ("forbidden", "with 403")],
)
def test_a_deletion_that_did_not_happen_fails_and_keeps_the_record(runai, kube, name, fault, expected):
    ours = runai.run("cluster", name=name)["cluster"]["uuid"]
    runai.plane.inject(fault, method="DELETE")
    assert expected in runai.attempt("cluster", name=name, state="absent", timeout=0)["msg"]
    assert uuids(runai) == [ours]
    runai.run("cluster", name=name, state="absent")
    assert (uuids(runai), record_of(kube, name)) == ([], None)


@pytest.mark.parametrize("state", ["present", "absent"])
def test_another_control_plane_does_not_make_us_forget_a_registration(runai, lab, modules, name, state):
    runai.run("cluster", name=name)
    with lab.runai_control_plane() as plane:
        message = Runai(lab, modules, plane).refusal("cluster", name=name, state=state)
    assert f"is registered with {runai.plane.url}, not with {plane.url}" in message


def test_a_record_of_something_else_is_refused(runai, kube, name):
    runai.run("cluster", name=name)
    message = runai.refusal("cluster", name="other", record=f"runai-cluster-{name}", state="absent")
    assert f"is the record of cluster {name}" in message
    kube.patch(SECRET, record_of(kube, name), {"data": encoded({"format": "2"})})
    assert "newer release (it has format 2, and this one reads up to 1)" in runai.refusal("cluster", name=name)
    kube.patch(SECRET, record_of(kube, name), {"metadata": {"labels": None}})
    assert "is not the record of a Run:ai cluster" in runai.refusal("cluster", name=name, state="absent")


def test_a_cluster_that_does_not_connect_is_reported(runai, name):
    message = runai.attempt("cluster", name=name, wait=True, timeout=0)["msg"]
    assert f"cluster {name} is WaitingToConnect" in message
    assert "See the pods in its namespace runai" in message


@pytest.mark.parametrize(("is_connected", "left"), [(True, []), (False, ["bert"])])
def test_a_cluster_in_use_is_deregistered_only_when_named(runai, name, is_connected, left):
    uuid = runai.run("cluster", name=name)["cluster"]["uuid"]
    if is_connected:
        runai.plane.connect(uuid)
    runai.run("project", cluster=name, name="nlp")
    runai.plane.fill("nlp", "bert")
    for options in ({}, {"confirm_delete": "nlp"}):
        message = runai.refusal("cluster", name=name, state="absent", **options)
        assert f"project {name}/nlp still has workload bert" in message
        assert f"confirm_delete: {name}" in message
    runai.run("cluster", name=name, state="absent", confirm_delete=name)
    assert (runai.names("clusters"), runai.names("workloads")) == ([], left)


def test_a_domain_that_cannot_change_is_refused(runai, name):
    runai.run("cluster", name=name, domain="https://old.example.com")
    message = runai.refusal("cluster", name=name, domain="https://new.example.com")
    assert "has the domain https://old.example.com" in message
