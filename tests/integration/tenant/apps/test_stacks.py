import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from tests.support.cluster import edit, subjects
from tests.support.running import ROOT

pytestmark = pytest.mark.slow

TOOLS = str(ROOT / "examples/stacks/tools")


def app_stack(folder, name, manifests, outputs=()):
    """One task in a namespace of the stack's name, with parameter `given` and its outputs published."""
    app = {"template": {"spec": {"defaultNamespace": name, "config": {"manifests": manifests}}}}
    spec = {
        "parameters": [{"variable": "given"}],
        "tasks": [{"name": "main", "app": app, "outputs": list(outputs)}],
        "publishedOutputs": [
            {"name": each["name"], "fromTask": {"task": "main", "output": each["name"]}} for each in outputs
        ],
    }
    template = {
        "apiVersion": "management.loft.sh/v1",
        "kind": "StackTemplate",
        "metadata": {"name": name},
        "spec": spec,
    }
    (folder / f"{name}.yaml").write_text(yaml.safe_dump(template))
    return str(folder / f"{name}.yaml")


@pytest.fixture
def stacks(tmp_path):
    secret = '{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {token: {{ print "hunter" "-two" }} }}'
    token = {"name": "token", "fromSecret": {"namespace": "vault", "name": "key", "key": "token"}}
    reader = "{apiVersion: v1, kind: ConfigMap, metadata: {name: got}, data: {given: {{ .Values.given | quote }} }}"
    return [
        {"name": "tools", "src": TOOLS, "parameters": {"greeting": "hi {{ there }}"}},
        {"name": "vault", "src": app_stack(tmp_path, "vault", secret, [token])},
        {"name": "plain", "src": app_stack(tmp_path, "plain", reader), "parameters_from": {"given": "tools.greeting"}},
        {"name": "private", "src": app_stack(tmp_path, "private", reader), "parameters_from": {"given": "vault.token"}},
    ]


def test_stacks_run_in_order_hand_outputs_on_and_go_first(lab, audit, tenants, stacks, name):
    with audit.no_writes():
        planned = tenants.onboard(name, check_mode=True, started=True, stacks=stacks)
    assert list(planned["tenant"]["stacks"]) == ["tools", "vault", "plain", "private"]

    result = tenants.onboard(name, started=True, stacks=stacks)
    assert result["tenant"]["stacks"]["tools"] == {"phase": "Healthy", "outputs": {"greeting": "hi {{ there }}"}}
    assert "hunter-two" not in str(result)
    with tenants.inside(name) as inside:
        got = [inside.get(kinds.CONFIG_MAP, "got", each)["data"]["given"] for each in ("plain", "private")]
    assert got == ["hi {{ there }}", "hunter-two"]

    log = lab.tenant_audit_log(f"tenant-{name}", name)
    writes = log.read_text()
    with audit.no_writes():
        assert not tenants.onboard(name, started=True, stacks=stacks, helm_binary="never-started")["changed"]
    assert log.read_text() == writes

    removal = subjects(tenants.offboard(name))
    firsts = [
        next(i for i, subject in enumerate(removal) if word in subject)
        for word in ("private", "plain", "vault", "tools", "StatefulSet")
    ]
    assert firsts == sorted(firsts)


def test_a_tenant_cannot_block_its_removal_from_inside(kube, tenants, stacks, name):
    tenants.onboard(name, started=True, stacks=stacks[:2])
    with tenants.inside(name) as inside:
        edit(inside, kinds.CONFIG_MAP, "welcome", {"metadata": {"finalizers": ["example.com/never"]}}, "tools")
        for kind in (kinds.CONFIG_MAP, kinds.SECRET):
            for state in inside.find(kind, "gpufleet-system"):
                if "vault" in state["metadata"]["name"]:
                    inside.patch(kind, state, {"data": {key: "e30=" for key in state["data"] if key != "format"}})
    result = tenants.offboard(name, timeout=80)
    assert [warning.split(" first")[0] for warning in result["warnings"]] == [
        f"Tenant {name}: could not remove stack {stack}" for stack in ("vault", "tools")
    ]
    assert kube.get(kinds.NAMESPACE, f"tenant-{name}") is None


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"src": "no/such/folder"}, "stack second of tenant_stacks: "),
        ({"parameters": {"greting": "x"}}, "Did you mean greeting?"),
        (
            {"parameters_from": {"greeting": "tool.greeting"}},
            "no earlier stack is named tool; write STACK.OUTPUT. Did you mean tools?",
        ),
        ({"parameters_from": {"greeting": "tools.url"}}, "tools publishes no such output"),
        ({"name": "tools"}, "it is listed twice"),
        ({"source": "x"}, "tenant_stacks[1] has no key source. Choose from "),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_stack_is_refused_before_the_tenant_exists(audit, tenants, name, second, message):
    stacks = [{"name": "tools", "src": TOOLS}, {"name": "second", "src": TOOLS, **second}]
    with audit.no_writes():
        assert message in tenants.refusal(name, stacks=stacks)
