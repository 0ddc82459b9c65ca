"""The role and the playbooks, through ansible-playbook."""

import json
import subprocess

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline, Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.hardware import packages as tenant
from tests.support.nodewright import NAMESPACE, Site, needs_newer, on, remove_all_traces, tuning
from tests.support.running import ROOT, eventually

pytestmark = [pytest.mark.slow, needs_newer("the role's default version")]

SITE = "playbooks/steps/nodewright.yml"


def helm(*arguments):
    return json.loads(subprocess.check_output(["helm", *arguments, "nodewright", "-n", NAMESPACE, "-o", "json"]))


def extra(**variables):
    return "-e", json.dumps(variables)


@pytest.fixture
def bare(kube, modules):
    """A cluster without NodeWright."""
    site = Site(kube, modules, "nodewright")
    yield site
    if kube.snapshot(site.kind, None, labels="", fields="")[1]:
        site.clear()
    modules.run("stack_instance", name="nodewright", state="absent")
    remove_all_traces(kube)


def test_without_nodewright(bare, kube, audit, playbooks, name):
    entries = [{"name": "tuning", "packages": tuning()}]
    with audit.no_writes():
        assert "role gpufleet.tenancy.nodewright" in bare.fail(name, all_nodes=True, packages=tuning())["msg"]
        assert not bare.run(name, state="absent", confirm_delete=name)["changed"]
        assert playbooks.run(SITE, "--check", "--diff").succeeded().recap["localhost"]["changed"] == 1
        with pytest.raises(Failure, match="not installed"):
            tenant.ensure(kube, Run(check_mode=True), name, entries, {"owner": name}, Deadline(1))
        tenant.ensure(kube, run := Run(check_mode=True), name, entries, tenant.ALL_NODES, Deadline(1))
        assert run.changes
    with audit.requests() as requests:
        tenant.ensure(kube, Run(), name, [], {"owner": name}, Deadline(1))
    assert len(requests) == 2


def test_install_patch_upgrade_and_remove(bare, kube, playbooks, name):
    playbooks.run(SITE, *extra(nodewright_operator_image="mirror.invalid/operator")).succeeded()
    values = helm("get", "values")
    assert dig(values, "controllerManager.manager.image.repository") == "mirror.invalid/operator"
    assert dig(values, "selectorMigration.enabled") is True

    examples = [yaml.safe_load(path.read_text()) for path in (ROOT / "examples/node_packages").glob("*.yml")]
    entries = [entry for example in examples for entry in example["node_packages"]]
    preview = playbooks.run("patch-nodes.yml", "--check", *extra(node_packages=entries)).succeeded()
    assert preview.recap["localhost"]["changed"] == 4
    assert "8 of 8 nodes have work to do: drain and reboot" in preview.text

    bare.steer("gpu-01", fail="broken")
    secret = tuning(env=[{"name": "KEY", "value": "s3cret"}])
    entries = [{"name": f"{name}-{letter}", **on("gpu-01"), "packages": secret} for letter in "ab"]
    failed = playbooks.run("patch-nodes.yml", "-vvv", "--diff", "-e", f"@{playbooks.write({'node_packages': entries})}")
    assert (failed.code, bare.resource(f"{name}-b")) == (2, None)
    assert "gpu-01 failed in tuning" in failed.text
    assert "s3cret" not in failed.output

    bare.steer("gpu-01", fail=None, seconds="9999")
    bare.run(f"{name}-a", reset="failed", wait=False)
    assert f"let {name}-a finish first" in playbooks.run(SITE, *extra(nodewright_version="v0.22.0")).text
    assert "already runs in namespace nodewright" in playbooks.run(SITE, *extra(nodewright_namespace="other")).text

    hopeless = extra(nodewright_node_selector={"no": "such-node"}, nodewright_timeout=3)
    assert playbooks.run(SITE, *hopeless).code == 2
    assert [each["revision"] for each in helm("history")] == [1, 2], "a rollback would be the third"
    assert bare.resource(f"{name}-a")

    refused = playbooks.run(SITE, *extra(nodewright_state="absent", nodewright_enabled=False))
    assert refused.code == 2
    assert f"deletes every resource and policy ({name}-a)" in refused.text
    playbooks.run(SITE, *extra(nodewright_state="absent", nodewright_confirm_delete="nodewright")).succeeded()
    assert kube.find(kinds.DEPLOYMENT, NAMESPACE) == []
    eventually(lambda: not kube.find(bare.kind))
    assert "is not installed" in bare.fail(name, all_nodes=True, packages=tuning())["msg"]
