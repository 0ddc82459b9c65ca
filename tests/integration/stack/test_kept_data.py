"""Namespaces, volume claims and CRDs outlive the upgrade that drops them."""

import json

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import (
    NAMESPACE,
    STATEFUL_SET,
    VOLUME_CLAIM,
    Kind,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import annotations_of, is_terminating
from tests.support.cluster import edit, subjects
from tests.support.stacks import (
    blueprint,
    claim,
    config_map,
    deployment,
    inline,
    job,
    joined,
    template,
    web,
    write_chart,
)

DEFINITION = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)


def definition(group):
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"}}
    return DEFINITION.new(f"things.{group}", spec={**spec, "versions": [version]})


@pytest.fixture
def uid(kube, name):
    """Gives the UID of an object, by default of claim db, or None if it is gone or going."""

    def read(kind=VOLUME_CLAIM, called="db", namespace=name):
        live = kube.get(kind, called, namespace)
        return live["metadata"]["uid"] if live and not is_terminating(live) else None

    return read


@pytest.fixture
def db(name):
    return f"PersistentVolumeClaim/{name}/db"


@pytest.mark.usefixtures("each_helm")
def test_a_dropped_namespace_stays_with_the_volumes_of_other_tasks(stack, task, uid, audit, name):
    data = f"{name}-data"
    guest = inline("db", claim("db"), namespace=data, needs=["base"])
    stack.define(template(task("base", joined(config_map("a", key="x"), NAMESPACE.new(data))), guest))
    stack.run()
    before = uid(NAMESPACE, data), uid(namespace=data)
    stack.define(template(task("base", config_map("a", key="x")), guest))
    result = stack.run()
    assert (uid(NAMESPACE, data), uid(namespace=data)) == before
    assert (result["phase"], result["kept"]) == ("Healthy", [f"Namespace/{data}"])
    with audit.no_writes():
        again = stack.run()
        assert (again["changed"], again["kept"], stack.info()["kept"]) == (False, result["kept"], result["kept"])
        assert f"keeps Namespace/{data}, which no task has any more" in again["warnings"][0]
        assert "objects of task db would go with it" in stack.refusal(confirm_delete=result["kept"])


def test_what_a_chart_drops_is_planned_kept_and_deleted_one_by_one(stack, task, uid, db, audit, name, tmp_path):
    crd, other = f"things.{name}.example.com", f"{name}-other"
    workload = yaml.safe_load(deployment("set"))["spec"] | {"replicas": 0}
    owner = STATEFUL_SET.new(
        "owner", name, spec=workload | {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}
    )
    listed = {
        "apiVersion": "v1",
        "kind": "List",
        "items": [NAMESPACE.new(other), STATEFUL_SET.new("plain", name, spec=workload)],
    }
    chart = write_chart(tmp_path, "app", joined(claim("db"), definition(f"{name}.example.com"), owner, listed))
    stack.define(
        template(task("a", config={"chart": {"name": "app", "version": "1.0.0", "repoURL": "https://x.invalid"}}))
    )
    stack.options["overrides"] = [{"task": "a", "chart": {"path": chart}}]
    stack.run()
    write_chart(tmp_path, "app", config_map("a", key="x"))
    names = [f"CustomResourceDefinition/{crd}", f"Namespace/{other}", db, f"StatefulSet/{name}/owner"]
    with audit.no_writes():
        planned = stack.run(check_mode=True, confirm_delete=[db])
    assert planned["kept"] == [each for each in names if each != db]
    assert f"PersistentVolumeClaim {name}/db" in subjects(planned)

    assert stack.run()["kept"] == names
    assert all([uid(), uid(DEFINITION, crd), uid(NAMESPACE, other), uid(STATEFUL_SET, "owner")])
    assert uid(STATEFUL_SET, "plain") is None
    result = stack.run(confirm_delete=names[:2])
    assert (result["changed"], result["kept"], stack.release("a").revision) == (True, names[2:], 2)
    assert (uid(DEFINITION, crd), uid(NAMESPACE, other), bool(uid())) == (None, None, True)
    assert not stack.run(confirm_delete=names[:2])["changed"]
    assert (stack.run(state="absent", confirm_delete=names[3:])["kept"], bool(uid())) == ([db], True)
    assert uid(STATEFUL_SET, "owner") is None


def test_a_kept_claim_comes_back_and_goes_only_when_it_is_dropped_and_confirmed(stack, task, uid, db):
    def deploy(*manifests, **options):
        stack.define(template(task("a", joined(config_map("a", key="x"), *manifests))))
        return stack.run(**options)["kept"], uid()

    __, first = deploy(claim("db"))
    assert deploy() == ([db], first)
    assert deploy(claim("db"), confirm_delete=[db]) == ([], first)
    assert deploy(confirm_delete=[db]) == ([], None)


def test_a_failed_revisions_claim_stays_and_nothing_is_deleted_while_a_task_fails(stack, task, kube, uid, db, name):
    failing = job("gate", hook="post-upgrade", fail="no")
    stack.define(template(task("a")))
    stack.run()
    stack.define(template(task("a", joined(claim("db"), failing))))
    stack.failure()
    first = uid()
    stack.define(template(task("a", joined(config_map("a", key="x"), failing))))
    assert stack.failure(confirm_delete=[db])["kept"] == [db]
    stack.define(template(task("a")))
    assert (stack.run()["kept"], uid()) == ([db], first)
    edit(kube, VOLUME_CLAIM, "db", {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}, name)
    assert (stack.run()["warnings"], uid()) == ([], first)


def test_correcting_a_failed_first_install_keeps_its_claim_unless_it_is_confirmed(stack, task, uid, db):
    def attempt(word, volume, **options):
        stack.define(template(task("a", joined(volume, job("gate", hook="post-install", fail=word)))))
        assert "Hook Job gate did not succeed" in stack.failure(**options)["msg"]
        return uid()

    first = attempt("one", claim("db"))
    assert attempt("two", claim("db")) == first
    assert attempt("three", claim("db", mode="ReadWriteMany"), confirm_delete=[db]) not in (first, None)


@pytest.mark.usefixtures("each_helm")
def test_a_claim_follows_a_task_that_is_renamed_and_moves_between_tasks(stack, task, kube, uid, db, name):
    stack.define(template(task("old", claim("db"))))
    stack.run()
    first = uid()
    stack.define(template(task("new", claim("db"))))
    for check_mode in (True, False):
        result = stack.run(prune_policy="prune", confirm_delete=[db], check_mode=check_mode)
        assert (result["kept"], f"PersistentVolumeClaim {name}/db" in subjects(result), uid()) == ([], False, first)
    # The task that takes the claim runs before the one that drops it.
    stack.define(template(task("other", claim("db")), task("new", needs=["other"])))
    assert (stack.run()["kept"], uid()) == ([], first)
    assert annotations_of(kube.get(VOLUME_CLAIM, "db", name))["meta.helm.sh/release-name"] == f"{name}-other"
    stack.define(template(task("new")))
    assert (stack.run(prune_policy="prune")["kept"], uid()) == ([db], first)


def test_a_hook_that_would_replace_a_claim_needs_the_confirmation(stack, task, uid, db, audit, name):
    def define(word, called="a", events="pre-install,pre-upgrade"):
        hook = claim("db", annotations={"helm.sh/hook": events})
        stack.define(template(task(called, joined(hook, config_map(called, key=word)))))

    define("one")
    stack.run()
    first = uid()
    for called in ("a", "renamed"):
        define("two", called)
        with audit.no_writes():
            assert f"{db} is a hook, which Helm would delete with its data" in stack.refusal()
    define("two", events="pre-install")
    stack.run()
    assert uid() == first
    define("three")
    assert f"PersistentVolumeClaim {name}/db" in subjects(stack.run(confirm_delete=[db]))
    assert uid() not in (first, None)


def test_argo_cd_prunes_no_claim(stack, kube, uid, db, audit, name):
    def define(revision, *resources):
        app = blueprint(name, resources=json.dumps(resources))
        app["spec"]["template"]["spec"]["syncPolicy"] = {"automated": {"prune": True}}
        stack.define(template(web(parameters={"revision": revision})), app)

    kube.create(NAMESPACE, NAMESPACE.new(name))
    kube.request("POST", VOLUME_CLAIM.path(name), yaml.safe_load(claim("db")))
    first = uid()
    define("v1", {"version": "v1", "kind": "PersistentVolumeClaim", "namespace": name, "name": "db"})
    stack.run()
    define("v2")
    assert (stack.run()["kept"], uid()) == ([db], first)
    with audit.no_writes():
        assert stack.run()["kept"] == [db]
    assert (stack.run(confirm_delete=[db])["kept"], uid()) == ([], None)


def test_the_platform_engine_refuses_a_confirmation_that_it_cannot_honour(stack):
    assert "confirm_delete is for engine: native" in stack.refusal(engine="platform", confirm_delete=["Namespace/a"])
