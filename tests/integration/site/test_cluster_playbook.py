import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.ensure import ensure_namespace
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import NODE, SECRET
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.kai_scheduler.health import SHARD
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.platform.licence import licence_secret
from tests.support.marks import beyond_the_host, licensed
from tests.support.roles import PLATFORM, Role
from tests.support.running import ROOT
from tests.support.workloads import KAI_ARGS

pytestmark = pytest.mark.slow

PLAYBOOK = ROOT / "playbooks/steps/cluster.yml"


def test_a_preview_of_an_empty_cluster_shows_all_three_installs_and_no_secret(playbooks, audit, lab):
    variables = {f"vcluster_platform_{name}": value for name, value in PLATFORM.items()}
    variables["site_kubeconfig"] = str(lab.kubeconfig)
    variables["gpu_operator_values"] = {"driver": {"secretEnv": "not-for-logs"}}
    login = {"username": lab.chart_username, "password": lab.chart_password, "ca_cert": str(lab.ca_file)}
    variables["kai_scheduler_chart"] = {"repo_url": lab.oci_url, **login}
    arguments = (PLAYBOOK, "--check", "--diff", "-vvv", "-e", f"@{playbooks.write(variables)}")
    with audit.no_writes():
        output = playbooks.run(*arguments, env={"KUBECONFIG": "/nonexistent"}).succeeded().output
    for release in ("gpu-operator", "kai-scheduler", "vcluster-platform"):
        assert f"{release}/{release}" in output
    for secret in (PLATFORM["admin_password"], lab.chart_password, "not-for-logs"):
        assert secret not in output


def test_a_preview_of_an_unbuilt_site_asks_no_cluster(playbooks, tmp_path):
    wishes = {
        "nodewright_enabled": True,
        "runai_enabled": True,
        "identity_gateway_domain": "example.test",
        "ib_fabric_backend": "ufm",
    }
    inventory = playbooks.write({"all": {"vars": wishes}, "control_plane": {"hosts": {"cp-1": {}}}})
    steps = [ROOT / f"playbooks/steps/{name}.yml" for name in ("nodewright", "fabric", "runai", "identity")]
    preview = playbooks.run(*steps, "-i", inventory, "--check", cwd=tmp_path).succeeded()
    assert preview.output.count("PLAY [") == len(steps)
    assert preview.recap["localhost"]["ok"] == 0


def test_a_site_with_servers_uses_the_kubeconfig_that_they_gave(playbooks, tmp_path):
    inventory = ["-i", ROOT / "inventories/lab", "-i", playbooks.write({"control_plane": {"hosts": {"cp-1": {}}}})]
    preview = playbooks.run(PLAYBOOK, *inventory, "--check", cwd=tmp_path).succeeded()
    assert f"There is no {tmp_path}/kubeconfigs/host.yaml yet" in preview.text
    assert (
        f"no kubeconfig at {tmp_path}/kubeconfigs/host.yaml" in playbooks.run(PLAYBOOK, *inventory, cwd=tmp_path).text
    )


@pytest.mark.parametrize("form", [str, yaml.safe_load])
def test_the_kubeconfig_may_be_given_as_its_content(playbooks, lab, form):
    site = {
        "vars": {"site_kubeconfig": form(lab.kubeconfig.read_text())},
        "children": {"control_plane": {"hosts": {"cp-1": {}}}},
    }
    inventory = ["-i", ROOT / "inventories/lab", "-i", playbooks.write({"all": site})]
    preview = playbooks.run("playbooks/steps/nodewright.yml", *inventory, "--check", env={"KUBECONFIG": "/nonexistent"})
    assert preview.succeeded().recap["localhost"]["changed"] == 1


def test_an_operator_that_the_cluster_already_has_can_be_skipped(playbooks, audit):
    with audit.no_writes():
        result = playbooks.run(PLAYBOOK, "-e", "site_skip=gpu_operator,kai_scheduler").succeeded()
    assert result.recap["localhost"]["ok"] == 0


def test_a_misspelt_skip_installs_nothing(playbooks, audit):
    with audit.no_writes():
        result = playbooks.run(PLAYBOOK, "-e", '{"site_skip": ["gpu-operator", "kai_scheduler"]}')
    assert "site_skip has gpu-operator; choose from" in result.text


def test_removing_the_platform_needs_neither_its_address_nor_its_password(playbooks):
    result = playbooks.run(PLAYBOOK, "-e", "site_skip=gpu_operator,kai_scheduler vcluster_platform_state=absent")
    assert "removal needs a confirmation" in result.text


@licensed
@beyond_the_host
def test_both_install_into_a_cluster_that_has_no_node_yet(lab, modules, kube, cluster):
    ensure_namespace(kube, Run(), f"tenant-{cluster.name}", {"gpufleet.io/vcluster": cluster.name})
    licence = {"host": "localhost", "access_key": "key", "project": "default"}
    kube.create(SECRET, licence_secret(f"tenant-{cluster.name}", licence))
    kubeconfig = cluster.run(isolation="private", return_kubeconfig=True)["kubeconfig"]
    gpu = Role(lab, modules, "gpu_operator", kubeconfig, min_gpu_nodes=0)
    kai = Role(lab, modules, "kai_scheduler", kubeconfig)
    for role in (gpu, kai):
        result = role.run()
        assert not result["healthy"]
        assert "not checked" in result["warnings"][0]
    assert modules.run("kai_queue_info", kubeconfig=kubeconfig, name="default-queue")["queues"][0]["gpu"]["limit"] == 0

    capacity = {"cpu": "8", "memory": "64Gi", "pods": "99", "nvidia.com/gpu": "8"}
    status = {"capacity": capacity, "allocatable": capacity}
    with connect({"kubeconfig": kubeconfig}, Run()) as inside:
        inside.create(NODE, NODE.new("joined", status=status))
        assert inside.get(SHARD, "default")["spec"]["args"] == KAI_ARGS
    assert gpu.run(min_gpu_nodes=1, settle_seconds=0)["nodes"] == {"joined": {"nvidia.com/gpu": 8}}
    assert kai.run()["healthy"]
    assert not kai.run()["changed"]
