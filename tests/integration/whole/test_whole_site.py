"""Every playbook in turn on a lab of its own: as verbosely as can be, with marked secrets, as the shipped accounts."""

import json
import os
import shutil

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import secret_data
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import QUEUE
from lab import Lab
from lab.fabric import Fabric
from lab.machines import Machines, unavailable
from tests.support.accounts import kubeconfig_with, token_of
from tests.support.cluster import kubectl, running
from tests.support.fabric import start
from tests.support.leaks import Traces
from tests.support.marks import beyond_the_host, licensed
from tests.support.running import ROOT, eventually
from tests.support.workloads import admitted, plain_gpu_pod

pytestmark = [
    pytest.mark.slow,
    licensed,
    beyond_the_host,
]

MARKED = {
    name: f"Marked-{name}-7351"
    for name in ("platform", "runai", "registry", "gateway", "package", "values", "stack", "snapshot")
}
PACKAGE = {"image": "example.invalid/tuning", "version": "1.0.0", "env": [{"name": "KEY", "value": MARKED["package"]}]}
TUNING = [{"name": "tuning", "packages": {"sysctl": PACKAGE}}]
TENANTS = {
    "team": {
        "tenant_trusted": True,
        "tenant_gpus": 4,
        "tenant_token_lifetime": "1d",
        "tenant_values": {"controlPlane": {"statefulSet": {"env": [{"name": "KEY", "value": MARKED["values"]}]}}},
        "tenant_stacks": [{"name": "vault", "src": "vault.yaml", "parameters": {"key": MARKED["stack"]}}],
    },
    "acme": {"tenant_node_packages": TUNING},
    "bank": {"tenant_isolation": "private", "tenant_nodes": ["metal-01"], "tenant_node_packages": TUNING},
}
SECRET_OF_A_STACK = "{apiVersion: v1, kind: Secret, metadata: {name: vault}, stringData: {key: {{ .Values.key }} }}"
VAULT = {
    "apiVersion": "management.loft.sh/v1",
    "kind": "StackTemplate",
    "metadata": {"name": "vault"},
    "spec": {
        "parameters": [{"variable": "key", "type": "password"}],
        "tasks": [{"name": "vault", "app": {"template": {"spec": {"config": {"manifests": SECRET_OF_A_STACK}}}}}],
    },
}


class Site:
    def __init__(self, lab, playbooks, folder):
        self.lab, self._playbooks, self._folder = lab, playbooks, folder
        self.fabric, self.machines = start(lab.dir, "ufm"), Machines(lab).up("metal-01", "metal-02")
        self.traces, self.reports = Traces(folder / "traces"), folder / "reports"
        self.secrets = {**MARKED, "chart": lab.chart_password, "UFM": self.fabric.login["token"]}
        self._kubeconfigs = {"site.yml": lab.kubeconfig}
        for account, playbook in (("onboard", None), ("audit", "audit.yml")):
            self.secrets[account] = token_of(lab, account)
            self._kubeconfigs[playbook] = playbooks.write(kubeconfig_with(lab, self.secrets[account]))
        # The lab's settings, without the demo's tenants.
        inventory = shutil.copytree(ROOT / "inventories/lab", folder / "inventory")
        (inventory / "hosts.yml").write_text(json.dumps({"tenants": {"hosts": TENANTS}}))
        (inventory / "group_vars/all/zz.yml").write_text(json.dumps(self._variables()))
        (folder / "vault.yaml").write_text(json.dumps(VAULT))
        self._sources = (inventory, ROOT / "inventories/lab-fabric", self.machines.inventory_file)
        self.more = {}

    def _variables(self):
        lab = self.lab
        login = {"username": lab.chart_username, "password": lab.chart_password, "ca_cert": str(lab.ca_file)}
        return {
            "vcluster_platform_host": "localhost",
            "vcluster_platform_admin_password": MARKED["platform"],
            "runai_enabled": True,
            "runai_domain": "runai.example.test",
            "runai_password": MARKED["runai"],
            "runai_registry_token": MARKED["registry"],
            "identity_gateway_domain": "apps.example.com",
            "identity_gateway_oidc": {"issuer_url": lab.charts_url, "ca_cert": str(lab.ca_file)},
            "identity_gateway_client_secret": MARKED["gateway"],
            "identity_gateway_expose": "node_port",
            "tenant_chart": {"repo_url": lab.private_charts_url, **login},
            "ib_fabric_profile": "secured_bare_metal_cloud",
            "audit_output_dir": str(self.reports),
            "node_packages": [{**TUNING[0], "node_selector": {"kubernetes.io/hostname": "gpu-01"}}],
        }

    def play(self, playbook, *arguments, **answers):
        nodes = [*(f"gpu-0{number}" for number in range(1, 9)), "metal-01", "metal-02"]
        extra = {"ib_fabric_node_guids": {node: Fabric.guids(node) for node in nodes}, **answers}
        kubeconfig = self._kubeconfigs.get(playbook, self._kubeconfigs[None])
        sources = (*self._sources, self._playbooks.write({"tenants": {"hosts": self.more}}))
        finished = self._playbooks.run(
            ROOT / playbook,
            *(f"--inventory={source}" for source in sources),
            *arguments,
            f"--extra-vars=@{self._playbooks.write(extra)}",
            env={**self.lab.env, **self.traces.environment, "KUBECONFIG": str(kubeconfig)},
            cwd=self._folder,
        )
        self.traces.keep(finished.output)
        return finished

    def host(self):
        return connect({"kubeconfig": str(self.lab.kubeconfig)}, Run())

    def partitions_of(self, node):
        return [pkey for pkey in self.fabric.table(Fabric.guids(node)[0]) if pkey & 0x8000]

    def is_joined(self, name):
        return self.machines[name].run("systemctl is-active kubelet", check=False) == "active"

    def note_generated_secrets(self):
        for file in ("team.yaml", "bank.yaml", "team.login.yaml"):
            [login] = yaml.safe_load((self.lab.dir / "kubeconfigs" / file).read_text())["users"]
            self.secrets[file] = (login["user"].get("token") or login["user"]["client-key-data"])[-120:-60]
        with self.host() as host:
            for name, key in (
                ("vcluster-platform-api-key", "accessKey"),
                ("identity-gateway", "cookie_secret"),
                ("identity-gateway", "store_password"),
            ):
                self.secrets[key] = secret_data(host.get(kinds.SECRET, name, "gpufleet-system"))[key].decode()


@pytest.fixture(scope="module")
def site(playbooks, tmp_path_factory):
    """Built, and with its tenants. The tests go on from where the one before stopped."""
    if reason := unavailable():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    folder = tmp_path_factory.mktemp("site")
    lab = Lab(folder / "lab").up()
    try:
        site = Site(lab, playbooks, folder)
        assert "it needs a vCluster Platform licence" in site.play("onboard-tenant.yml", tenant_name="bank").text
        site.play("site.yml").succeeded()
        assert "update machine metal-01" in site.play("onboard-tenant.yml", "--check").succeeded().output
        assert not site.is_joined("metal-01")
        site.play("onboard-tenant.yml").succeeded()
        site.note_generated_secrets()
        yield site
    finally:
        Machines(lab).down()
        Fabric(lab.dir).down()
        lab.down()


@pytest.mark.parametrize("playbook", ["site.yml", "onboard-tenant.yml"])
def test_a_second_run_changes_nothing(site, playbook):
    again = site.play(playbook).succeeded()
    assert {counts["changed"] for counts in again.recap.values()} == {0}, again.output


def test_each_isolation_has_its_queue_its_packages_and_its_partition(site):
    with site.host() as host, connect({"kubeconfig": str(site.lab.dir / "kubeconfigs/bank.yaml")}, Run()) as inside:
        assert host.get(QUEUE, "bank") is None
        assert dig(inside.get(QUEUE, "bank"), "spec.resources.gpu.quota") == -1
        assert admitted(inside, plain_gpu_pod())["metadata"]["labels"] == {"kai.scheduler/queue": "bank"}
        # KAI's stand-in binds pods only on the host, and a pod with this label stays with the default scheduler.
        inside.create(kinds.POD, plain_gpu_pod("train", labels={"app": "scaling-pod"}))
        assert running(inside, "train", "default")["spec"]["nodeName"] == "metal-01"
        assert "bank-tuning" in json.dumps(inside.get(kinds.NODE, "metal-01")["metadata"])
        assert "acme-tuning" in json.dumps(host.get(kinds.NODE, "gpu-06")["metadata"])
    [pkey] = site.partitions_of("metal-01")
    assert [pkey] not in (site.partitions_of("gpu-06"), site.partitions_of("gpu-01"))


def test_the_onboarding_account_repairs_the_policy(site):
    binding = ("validatingadmissionpolicybinding", "tenants.gpufleet.io")
    kubectl("patch", *binding, "--patch", '{"spec": {"validationActions": ["Warn"]}}', kubeconfig=site.lab.kubeconfig)
    site.play("onboard-tenant.yml", tenant_name="team").succeeded()
    actions = kubectl("get", *binding, "--output=jsonpath={.spec.validationActions}", kubeconfig=site.lab.kubeconfig)
    assert json.loads(actions.stdout) == ["Deny"]


def test_day_two(site):
    site.play("patch-nodes.yml").succeeded()

    site.more["acme"] = {"tenant_nodes": ["gpu-06", "gpu-07"]}
    site.play("move-node.yml", move_node_name="gpu-07", move_node_to="acme").succeeded()
    assert eventually(lambda: site.partitions_of("gpu-07") == site.partitions_of("gpu-06"))

    site.more["team"] = {"tenant_chart_version": "0.37.0"}
    login = {"access_key_id": "AKIAEXAMPLE", "secret_access_key": MARKED["snapshot"]}
    snapshot = {"upgrade_snapshot_url": "s3://backups/tenants", "upgrade_snapshot_options": login}
    # The stand-in has no S3, so this gives a failure's message to search too.
    assert "ended as Failed" in site.play("upgrade-tenants.yml", tenant_name="team", **snapshot).text
    assert (
        site.play("upgrade-tenants.yml", tenant_name="team", upgrade_soak_seconds=0)
        .succeeded()
        .recap["localhost"]["changed"]
    )

    probe = ("--clusterrole=gpufleet-audit-probe", "--serviceaccount=gpufleet-system:gpufleet-audit")
    kubectl("create", "rolebinding", "probe", "--namespace=tenant-team", *probe, kubeconfig=site.lab.kubeconfig)
    site.play("audit.yml").succeeded()


def test_a_private_tenant_gets_new_keys_once_its_machine_is_reset_and_then_joins_it_again(site, playbooks):
    kubeconfig = site.lab.dir / "kubeconfigs/bank.yaml"
    old = yaml.safe_load(kubeconfig.read_text())
    assert "would cut metal-01 off" in site.play("rotate-credentials.yml", tenant_name="bank").text
    reset = {"kubeconfig": str(kubeconfig), "state": "absent", "confirm_delete": "metal-01"}
    play = {"hosts": "metal-01", "gather_facts": False, "roles": ["gpufleet.tenancy.private_node"]}
    site.play(playbooks.write([play]), **{f"private_node_{key}": value for key, value in reset.items()}).succeeded()
    site.play("rotate-credentials.yml", tenant_name="bank").succeeded()
    site.play("onboard-tenant.yml", tenant_name="bank").succeeded()
    assert site.is_joined("metal-01")
    new = yaml.safe_load(kubeconfig.read_text())
    with connect({"kubeconfig": new}, Run()) as inside:
        assert inside.get(kinds.NODE, "metal-01")
    # The stand-in for a private cluster checks a client's certificate in the handshake, so there is no 401.
    with connect({"kubeconfig": {**new, "users": old["users"]}}, Run()) as thief, pytest.raises(ApiError):
        thief.request("GET", "/api/v1/nodes", retry=False)


def test_a_private_tenant_changes_its_machine_and_leaves(site):
    weaker = {"ib_fabric_profile": "bare_metal_cloud", "ib_fabric_confirm_downgrade": "bare_metal_cloud"}
    assert (
        "Tenant bank is not trusted and has private machines" in site.play("playbooks/steps/fabric.yml", **weaker).text
    )
    [pkey] = site.partitions_of("metal-01")
    site.play("onboard-tenant.yml", tenant_name="bank", tenant_nodes=["metal-02"]).succeeded()
    assert (site.is_joined("metal-01"), site.is_joined("metal-02")) == (False, True)
    assert eventually(lambda: (site.partitions_of("metal-01"), site.partitions_of("metal-02")) == ([], [pkey]))

    removal = {"tenant_name": "bank", "tenant_confirm_delete": "bank"}
    stopped = site.play("offboard-tenant.yml", "--limit=localhost,bank", **removal)
    assert "metal-02 failed, could not be reached" in stopped.text
    with site.host() as host:
        assert "metal-02" in host.get(kinds.CONFIG_MAP, "ledger", "gpufleet-system")["data"]["tenant.bank"]
        site.play("offboard-tenant.yml", **removal).succeeded()
        assert not site.is_joined("metal-02")
        assert eventually(lambda: site.partitions_of("metal-02") == [])
        assert "tenant.bank" not in host.get(kinds.CONFIG_MAP, "ledger", "gpufleet-system")["data"]


def test_a_dedicated_tenant_leaves_and_its_nodes_are_held_until_they_are_released(site):
    left = site.play("offboard-tenant.yml", tenant_name="acme", tenant_confirm_delete="acme").succeeded()
    assert "Held until cleaned or released: gpu-06, gpu-07" in left.text
    assert eventually(lambda: site.partitions_of("gpu-06") == [])
    site.play("release-node.yml", release_node_name="gpu-[06:07]").succeeded()
    assert eventually(lambda: site.partitions_of("gpu-06") == site.partitions_of("gpu-01"))


def test_no_run_left_a_secret_or_a_temporary_file(site):
    assert site.traces.of(site.secrets, site.reports) == []
    assert list(site.traces.temporary.iterdir()) == []
    # The search does see arguments and artifacts.
    assert {name for name, path in site.traces.of({"argument": "--reset-values", "artifact": "gpufleet_tenants"})} == {
        "argument",
        "artifact",
    }
