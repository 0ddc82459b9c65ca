"""A run names its host, can be pinned to it, and leaves another host's tenants and files alone."""

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from tests.support.cluster import kubectl
from tests.support.declared import declared
from tests.support.tenants import TenantPlaybooks

pytestmark = pytest.mark.slow

ELSEWHERE = "11111111-2222-3333-4444-555555555555"
LOGIN = {"started": True, "token_lifetime": "1d"}


@pytest.fixture(scope="module")
def host(kube):
    return kube.get(kinds.NAMESPACE, "kube-system")["metadata"]["uid"]


@pytest.fixture(scope="module")
def host_line(kube, host):
    return f"Host: {kube.configuration.host}, cluster ID {host}"


@pytest.fixture(scope="module")
def acme(module_tenants):
    module_tenants.onboard("acme", **LOGIN)
    return module_tenants


def another_hosts(path, *, is_noted=True):
    """Make the file one that another host wrote for its own tenant of that name."""
    config = yaml.safe_load(path.read_text())
    cluster = config["clusters"][0]["cluster"]
    cluster |= {"server": "https://other.example.test", "certificate-authority-data": "b3RoZXI="}
    cluster["extensions"][0]["extension"]["clusterID"] = ELSEWHERE
    if not is_noted:
        del cluster["extensions"]
    return yaml.safe_dump(config)


def fleet_runs(tenants, folder):
    settings = {
        "tenant_audit": {"audit_output_dir": folder},
        "tenant_upgrade": {},
        "node_move": {"move_node_name": "gpu-01", "move_node_to": "pool"},
    }
    return {module: declared(tenants, {"acme": {}}, own) for module, own in settings.items()}


def test_every_plan_and_summary_names_the_host(modules, acme, host_line, name, tmp_path):
    assert host_line in acme.onboard(name, check_mode=True)["summary"]
    assert host_line in acme.onboard("acme", **LOGIN)["summary"]
    assert host_line in acme.offboard("acme", check_mode=True)["summary"]
    assert host_line in acme.offboard(name)["summary"]
    for module, inventory in fleet_runs(acme, tmp_path).items():
        assert host_line in modules.run(module, inventory=inventory)["summary"], module


def test_every_playbook_refuses_a_host_other_than_the_pinned_one(audit, playbooks, acme, host, host_line):
    def play(playbook, *arguments, pin=ELSEWHERE):
        tenants = yaml.safe_load(
            TenantPlaybooks(playbooks, acme).inventory({"acme": {"tenant_trusted": True}}).read_text()
        )
        inventory = playbooks.write({**tenants, "all": {"vars": {"site_cluster_id": pin}}})
        return playbooks.run(playbook, "--inventory", inventory, *arguments)

    packages = (
        '{"node_packages": [{"name": "p", "packages": {"p": {"version": "1.0.0", "image": "example.invalid/p"}}}]}'
    )
    runs = [
        ("site.yml",),
        ("site.yml", "--tags=nodewright", "-enodewright_enabled=true"),
        ("playbooks/steps/fabric.yml", "-eib_fabric_backend=ufm"),
        ("patch-nodes.yml", "-e", packages),
        ("onboard-tenant.yml",),
        ("offboard-tenant.yml", "-etenant_name=acme", "-etenant_confirm_delete=acme"),
        ("upgrade-tenants.yml",),
        ("move-node.yml", "-emove_node_name=gpu-01", "-emove_node_to=pool"),
        ("audit.yml", "--check"),
    ]
    with audit.no_writes():
        for arguments in runs:
            refused = play(*arguments)
            assert refused.code, arguments
            assert f"site_cluster_id is {ELSEWHERE}, but https://" in refused.text, refused.output
        assert "typo" in play("onboard-tenant.yml", "--check", pin="{{ typo }}").text
        assert host_line in play("onboard-tenant.yml", "--check", pin=f" {host.upper()} ").succeeded().text


def test_the_site_checks_the_cluster_that_each_of_its_steps_writes_to(lab, audit, playbooks, acme, host, host_line):
    both, inside = f"{lab.kubeconfig}:{acme.kubeconfig('acme')}", str(acme.kubeconfig("acme"))
    pinned = ["site.yml", "--tags=kai_scheduler", "--check", f"-esite_cluster_id={host}", f"-esite_kubeconfig={both}"]
    worker = playbooks.write({"workers": {"hosts": {"metal-01": {"ansible_connection": "local"}}}})
    with audit.no_writes():
        assert host_line in playbooks.run(*pinned).succeeded().text
        assert f"site_cluster_id is {host}, but" in playbooks.run(*pinned, "-ekai_scheduler_context=acme").text
        joining = playbooks.run(
            "site.yml", "-i", worker, "--limit=workers", f"-esite_cluster_id={host}", f"-esite_kubeconfig={inside}"
        )
        assert f"site_cluster_id is {host}, but" in joining.text
        exported = playbooks.run("site.yml", env={"KUBECONFIG": inside, "K8S_AUTH_KUBECONFIG": ""})
        assert "is a tenant's cluster" in exported.text


def test_a_tenants_own_cluster_is_not_taken_for_the_host(modules, acme, name, tmp_path):
    inside = str(acme.kubeconfig("acme"))
    assert "is no host of ours" in acme.attempt_removal("acme", host_kubeconfig=inside)["msg"]
    assert "is a tenant's cluster" in acme.refusal(name, host_kubeconfig=inside)
    with acme.inside("acme") as own:
        pin = own.get(kinds.NAMESPACE, "kube-system")["metadata"]["uid"]
    options = acme.options(name, host_kubeconfig=inside, confirm_delete=name)
    options["variables"]["site_cluster_id"] = pin
    assert not modules.run("tenant", **options, state="absent")["changed"], "a pin says that it is a host"
    for module in ("tenant_upgrade", "node_move"):
        inventory = fleet_runs(acme, tmp_path)[module]
        assert "is no host of ours" in modules.refusal(module, inventory=inventory, kubeconfig=inside)


@pytest.mark.parametrize("is_noted", [True, False], ids=["today's file", "format 1"])
@pytest.mark.parametrize("file", ["acme.yaml", "acme.login.yaml"])
def test_another_hosts_file_is_never_overwritten(audit, acme, file, is_noted):
    path = acme.folder / file
    own, foreign = path.read_text(), another_hosts(path, is_noted=is_noted)
    path.write_text(foreign)
    try:
        with audit.no_writes():
            assert f"{path} opens https://other.example.test" in acme.refusal("acme", **LOGIN)
        assert path.read_text() == foreign
    finally:
        path.write_text(own)


def test_this_hosts_file_is_renewed_whether_its_note_or_its_ca_shows_that(acme, host):
    path = acme.kubeconfig("acme")
    own = path.read_text()
    kubectl("config", "set-context", "acme", "--namespace=work", kubeconfig=path)
    assert host in path.read_text(), "kubectl keeps the note"
    unnoted = yaml.safe_load(own)
    del unnoted["clusters"][0]["cluster"]["extensions"]
    for outdated in (another_hosts(path).replace(ELSEWHERE, host), yaml.safe_dump(unnoted)):
        path.write_text(outdated)
        acme.onboard("acme", **LOGIN)
        assert path.read_text() == own


def test_another_hosts_files_are_never_deleted(acme, tenants, name):
    tenants.onboard(name)
    tenants.folder.mkdir()
    paths, foreign = (
        [tenants.kubeconfig(name), tenants.folder / f"{name}.login.yaml"],
        another_hosts(acme.kubeconfig("acme")),
    )
    for path in paths:
        path.write_text(foreign)
    assert "so the file stays" in tenants.offboard(name)["warnings"][0]
    assert [path.read_text() for path in paths] == [foreign, foreign]
