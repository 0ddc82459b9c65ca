"""Helm does not look at a live custom resource when it upgrades one."""

import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import CONFIG_MAP, Kind
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import labels_of, name_of
from tests.support.cluster import edit
from tests.support.running import eventually
from tests.support.stacks import HELMS, config_map, inline, job, template

DEFINITION = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)
WEBHOOKS = Kind(
    "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", False
)


class Things:
    def __init__(self, stack, kube, name):
        self._stack, self._kube, self._name = stack, kube, name
        self._kind = Kind(f"{name}.example.com/v1", "Thing", "things")
        self.path = self._kind.path(name, "a")

    def definition(self, *fields, **rules):
        spec = {"type": "object", "properties": {field: {"type": "string", **rules} for field in fields}}
        schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
        group = f"{self._name}.example.com"
        definition = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "Thing", "plural": "things"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        }
        return DEFINITION.new(f"things.{group}", spec=definition)

    def serve(self, *fields, **rules):
        self._kube.apply(DEFINITION, self.definition(*fields, **rules))
        eventually(lambda: self._kube.kind(self._kind.api_version, "Thing"))

    def declare(self, *beside, **spec):
        manifest = "\n---\n".join([*beside, json.dumps(self._kind.new("a", self._name, spec=spec))])
        self._stack.define(template(inline("a", manifest, namespace=self._name)))

    def edit(self, **spec):
        edit(self._kube, self._kind, "a", {"spec": spec}, self._name)

    @property
    def live(self):
        return self._kube.get(self._kind, "a", self._name)


@pytest.fixture(params=HELMS)
def things(request, stack, lab, kube, name):
    stack.options |= {"helm_binary": lab.tools / request.param}
    stack.options |= {"overrides": [{"task": "a", "disable_openapi_validation": True}]}
    return Things(stack, kube, name)


def test_an_edit_is_repaired_and_what_the_manifest_does_not_set_stays(stack, things, audit):
    things.serve("changed", "removed", "theirs")
    things.declare(changed="ours", removed="ours", unknown="dropped")
    stack.run()
    things.edit(changed="by hand", removed=None, theirs="by hand")
    assert stack.run()["changed"]
    assert things.live["spec"] == {"changed": "ours", "removed": "ours", "theirs": "by hand"}
    with audit.no_writes():
        assert not stack.run()["changed"]


def test_an_upgrade_repairs_too_but_never_goes_back_to_a_value_that_it_replaces(stack, things):
    things.serve("version", "other")
    things.declare(version="v1", other="ours")
    stack.run()
    things.edit(version="v2", other="by hand")
    generation = things.live["metadata"]["generation"]
    things.declare(version="v2", other="ours")
    stack.run()
    assert things.live["spec"] == {"version": "v2", "other": "ours"}
    assert things.live["metadata"]["generation"] == generation + 1


def test_a_retry_sets_a_field_that_the_cluster_has_come_to_know(stack, things):
    things.serve("old")
    things.declare(old="ours", new="ours")
    stack.run()
    assert things.live["spec"] == {"old": "ours"}
    things.serve("old", "new")
    stack.run(retry=["a"])
    assert things.live["spec"] == {"old": "ours", "new": "ours"}


def test_a_repair_that_the_cluster_refuses_is_a_warning(stack, things):
    things.serve("size", **{"x-kubernetes-validations": [{"rule": "self >= oldSelf", "message": "it only grows"}]})
    things.declare(size="a")
    stack.run()
    things.edit(size="b")
    [warning] = stack.run()["warnings"]
    assert "Thing a keeps fields that differ from its manifest" in warning
    assert "it only grows" in warning


def test_another_writers_item_in_a_named_list_stays(stack, things):
    things.serve("ports", type="array", items={"type": "object", "x-kubernetes-preserve-unknown-fields": True})
    ours, theirs = {"name": "ours", "port": 80}, {"name": "theirs", "port": 81}
    things.declare(ports=[ours])
    stack.run()
    things.edit(ports=[{**ours, "port": 8080}, theirs])
    stack.run()
    assert things.live["spec"]["ports"] == [ours, theirs]


def test_what_was_filled_in_while_the_task_came_up_stays_until_a_retry(stack, things, kube, name):
    things.serve("token", "size")
    beside = [config_map("other", key="ours"), job("fill", fail="not yet")]
    things.declare(*beside, token="placeholder", size="1")
    assert "JobFailed" in stack.failure()["msg"]
    things.edit(token="real")
    beside[1] = job("fill")
    things.declare(*beside, token="placeholder", size="1")
    stack.run()
    edit(kube, CONFIG_MAP, "other", {"data": {"key": "by hand"}}, name)
    stack.run()
    assert (stack.data("other"), things.live["spec"]["token"]) == ({"key": "ours"}, "real")
    things.declare(*beside, token="placeholder", size="2")
    stack.run()
    assert things.live["spec"] == {"token": "real", "size": "2"}
    stack.run(retry=["a"])
    assert things.live["spec"]["token"] == "placeholder"


def test_a_webhook_that_is_down_does_not_stop_the_upgrade_that_mends_it(stack, things, kube, name):
    def is_down():
        try:
            kube.request("PUT", things.path, things.live, query={"dryRun": "All"}, retry=False)
        except ApiError as error:
            return "failed calling webhook" in str(error)

    things.serve("size")
    rule = {"apiGroups": [f"{name}.example.com"], "apiVersions": ["*"], "resources": ["*"]}
    hook = {
        "name": f"{name}.example.com",
        "rules": [{**rule, "operations": ["UPDATE"]}],
        "clientConfig": {"service": {"name": "missing", "namespace": name}},
        "failurePolicy": "Ignore",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    things.declare(json.dumps(WEBHOOKS.new(name, webhooks=[hook])), size="ours")
    stack.run()
    things.edit(size="by hand")
    edit(kube, WEBHOOKS, name, {"webhooks": [{**hook, "failurePolicy": "Fail"}]})
    eventually(is_down)
    stack.run()
    assert things.live["spec"] == {"size": "ours"}
    stack.run(state="absent")


def test_helm_itself_repairs_a_definition_among_the_manifests(stack, things, kube, name):
    definition = things.definition("size")
    definition["metadata"]["labels"] = {"tier": "ours"}
    stack.define(template(inline("a", json.dumps(definition), namespace=name)))
    stack.run()
    edit(kube, DEFINITION, name_of(definition), {"metadata": {"labels": {"tier": "theirs"}}})
    stack.run()
    assert labels_of(kube.get(DEFINITION, name_of(definition)))["tier"] == "ours"
