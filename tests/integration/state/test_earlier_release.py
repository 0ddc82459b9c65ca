"""A site that an earlier release built goes on from the same inventory, with its pods and logins alive."""

import json
import os
import subprocess
from dataclasses import dataclass

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import full_name, is_terminating, labels_of
from lab import Lab
from tests.support.cluster import gpu_pod, ready_for_pods, running
from tests.support.marks import with_a_provider
from tests.support.provider import Provider
from tests.support.running import ROOT, Playbooks
from tests.support.stacks import config_map, inline, template, write
from tests.support.workloads import KAI_ARGS

pytestmark = [pytest.mark.slow, with_a_provider]

EARLIER_RELEASE = "f542e51"
TENANTS = {
    "team": {
        "tenant_trusted": True,
        "tenant_gpus": 4,
        "tenant_token_lifetime": "1d",
        "tenant_stacks": [
            {"name": "tools", "src": "../../examples/stacks/tools", "parameters": {"greeting": "Hello"}},
            {"name": "drifted", "src": "stack.yaml"},
        ],
    },
    "acme": {
        "tenant_isolation": "dedicated",
        "tenant_nodes": ["gpu-06"],
        "tenant_admin_groups": ["leads"],
        "tenant_viewer_groups": ["watchers"],
        "tenant_quota": {"pods": 20, "requests.storage": "100Gi"},
    },
}
# The cluster drops the field, so the Stack's state holds a digest of drift that it has accepted.
DRIFTED = template(inline("a", config_map("a", key="value") + "unknown: true\n"))


def extract_earlier_release(folder):
    folder.mkdir()
    archive = subprocess.run(["git", "archive", EARLIER_RELEASE], cwd=ROOT, capture_output=True, check=False)
    assert not archive.returncode, f"This test needs the full history: git fetch --unshallow. {archive.stderr}"
    subprocess.run(["tar", "--extract"], input=archive.stdout, cwd=folder, check=True)
    (folder / "collections/ansible_collections/gpufleet").mkdir(parents=True)
    (folder / "collections/ansible_collections/gpufleet/tenancy").symlink_to(folder)
    return folder


class Site:
    def __init__(self, lab, provider, folder):
        self.lab, self._playbooks, self._folder = lab, Playbooks(folder), folder
        self.earlier = extract_earlier_release(folder / "earlier")
        self._inventory = self.earlier / "inventories/lab"
        shared = {"tenant_oidc": {"issuer_url": provider.issuer, "ca_cert": str(provider.ca_file)}}
        hosts = {**TENANTS, "acme": {**TENANTS["acme"], **shared}}
        (self._inventory / "hosts.yml").write_text(json.dumps({"tenants": {"hosts": hosts}}))
        write(folder, DRIFTED)

    def play(self, release, playbook):
        """Runs a playbook of the release in that folder, with that release's collection."""
        env = {**self.lab.env, "ANSIBLE_COLLECTIONS_PATH": str(release / "collections")}
        env |= {"ANSIBLE_INVENTORY": str(self._inventory), "ANSIBLE_CONFIG": str(release / "ansible.cfg")}
        return self._playbooks.run(release / playbook, env=env, cwd=self._folder).succeeded()

    def kubeconfig(self, file):
        return yaml.safe_load((self.lab.dir / "kubeconfigs" / file).read_text())

    def audit(self):
        self.play(ROOT, "audit.yml")
        return json.loads((self._folder / "audit-reports/audit.json").read_text())


def client(kubeconfig):
    return connect({"kubeconfig": kubeconfig}, Run())


def gpu_pods(kubeconfig):
    """The UID and node of each running pod that asks for GPUs."""
    with client(kubeconfig) as kube:
        return {
            full_name(pod): (pod["metadata"]["uid"], pod["spec"]["nodeName"])
            for pod in kube.find(kinds.POD, fields="status.phase=Running")
            if "nvidia.com/gpu" in dig(pod["spec"]["containers"][0], "resources.limits", {}) and not is_terminating(pod)
        }


def stack_revisions(kubeconfig):
    with client(kubeconfig) as kube:
        records = kube.find(kinds.SECRET, labels="owner=helm,gpufleet.io/stack,!vcluster.loft.sh/managed-by")
        return sorted((labels_of(each)["name"], labels_of(each)["version"]) for each in records)


@dataclass
class Before:
    """What there was when the earlier release had finished, by the login that saw it."""

    logins: dict
    pods: dict
    revisions: dict


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with Provider(tmp_path_factory.mktemp("provider")) as provider:
        provider.user("ada", ["leads"])
        yield provider


@pytest.fixture(scope="module")
def site(provider, tmp_path_factory):
    """A lab of its own, since the site's installers and the admission policy are shared by a whole cluster."""
    folder = tmp_path_factory.mktemp("site")
    lab = Lab(folder / "lab")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("K8S_AUTH_", "KUBERNETES_SERVICE_"))]:
            patch.delenv(name)
        try:
            yield Site(lab.up(), provider, folder)
        finally:
            lab.down()


@pytest.fixture(scope="module")
def before(site, provider):
    """Builds the site with the earlier release, starts work in it, and then runs today's playbooks."""
    for playbook in ("site.yml", "onboard-tenant.yml"):
        site.play(site.earlier, playbook)
    logins = {name: site.kubeconfig(f"{name}.yaml") for name in ("team", "team.login", "acme", "acme.login")}
    # In place of the plugin, which would open a browser.
    logins["acme.login"]["users"][0]["user"] = {"token": provider.id_token("ada", "kube-acme")}
    logins["host"] = str(site.lab.kubeconfig)
    for tenant in TENANTS:
        with client(logins[tenant]) as inside:
            ready_for_pods(inside, "default")
            inside.create(kinds.POD, gpu_pod(tenant, gpus=2))
            running(inside, "train", "default")
    found = Before(
        logins,
        pods={name: gpu_pods(login) for name, login in logins.items()},
        revisions={name: stack_revisions(logins[name]) for name in ("host", "team")},
    )
    with client(logins["team"]) as inside:
        state = inside.get(kinds.CONFIG_MAP, "stack-tools", "gpufleet-system")
    assert "kept" not in json.loads(state["data"]["status"]), "today's collection ran in the earlier one's place"
    for playbook in ("site.yml", "onboard-tenant.yml"):
        site.play(ROOT, playbook)
    return found


@pytest.mark.parametrize("login", ["host", "team", "team.login", "acme", "acme.login"])
def test_each_earlier_login_still_sees_the_same_pods_running(before, login):
    assert len(before.pods[login]) == (len(TENANTS) if login == "host" else 1)
    assert gpu_pods(before.logins[login]) == before.pods[login]


def test_no_stack_was_deployed_again_but_the_two_that_have_a_new_setting(before):
    assert [name for name, __ in before.revisions["team"]] == ["drifted-a", "tools-settings", "tools-welcome"]
    assert {"gpu-operator", "kai-scheduler"} <= {name for name, __ in before.revisions["host"]}
    upgraded = [("gpu-operator", "2"), ("kai-scheduler", "2")]
    expected = {**before.revisions, "host": sorted([*before.revisions["host"], *upgraded])}
    assert {name: stack_revisions(before.logins[name]) for name in before.revisions} == expected
    with client(before.logins["host"]) as kube:
        [shard] = kube.find(kube.kind("kai.scheduler/v1", "SchedulingShard"))
    assert shard["spec"]["args"] == KAI_ARGS


@pytest.mark.usefixtures("before")
def test_the_audit_has_no_serious_finding(site):
    report = site.audit()
    assert {tenant["name"] for tenant in report["tenants"]} == TENANTS.keys()
    assert [each for each in report["findings"] if each["severity"] != "low"] == []


@pytest.mark.usefixtures("before")
@pytest.mark.parametrize("playbook", ["site.yml", "onboard-tenant.yml"])
def test_a_second_run_changes_nothing(site, playbook):
    again = site.play(ROOT, playbook)
    assert {counts["changed"] for counts in again.recap.values()} == {0}, again.output
