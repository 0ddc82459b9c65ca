"""The example inventories as they are shipped, with only the addresses of the outside world replaced."""

import contextlib
import json
import shutil

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import QUEUE
from lab import prometheus
from lab.machines import Machines, unavailable
from tests.support.cluster import kubectl, lab_chart
from tests.support.fabric import reaches, start
from tests.support.hosts import mirrors, own_lab
from tests.support.marks import beyond_the_host, with_a_provider
from tests.support.node_models import FLEET, H100, PRODUCT
from tests.support.provider import Provider
from tests.support.restores import opens
from tests.support.running import ROOT, Modules
from tests.support.s3 import PASSPHRASE
from tests.support.usage import GPU, always_there, at, backfill, hours, rows_of

pytestmark = pytest.mark.slow


def player(playbooks, inventory, folder, outside, env=None):
    def play(playbook, *arguments):
        given = ["-i", inventory, "-e", f"@{playbooks.write(outside)}"]
        return playbooks.run(ROOT / playbook, *given, *arguments, cwd=folder, env=env).succeeded()

    return play


def test_the_existing_cluster_needs_only_a_kubeconfig_and_a_chart(lab, kube, playbooks, tenants, tmp_path):
    tenants.names.update(["nlp", "vision"])
    play = player(playbooks, ROOT / "inventories/existing-cluster", tmp_path, {"tenant_chart": lab_chart(lab)})
    assert play("onboard-tenant.yml").changed == {"nlp", "vision"}
    for name, quota, limit in (("nlp", 4, 8), ("vision", 2, -1)):
        gpus = dig(kube.get(QUEUE, name), "spec.resources.gpu")
        assert (gpus["quota"], gpus["limit"]) == (quota, limit)
        assert opens(tmp_path / f"kubeconfigs/{name}.login.yaml")


@pytest.mark.soak
@beyond_the_host
def test_bare_metal_becomes_a_cluster_that_accepts_its_tenants(lab, playbooks, name, request, tmp_path):
    """No tenant's control plane can start on the lab's machines, so it ends with their plan."""
    if reason := unavailable():
        pytest.skip(reason)
    machines = Machines(lab, f"machines-{name}")
    request.addfinalizer(machines.down)
    servers = machines.up("cpu-01", "gpu-01", "gpu-02").inventory()["machines"]
    inventory = shutil.copytree(ROOT / "inventories/bare-metal", tmp_path / "inventory")
    (inventory / "host_vars").mkdir()
    for server, address in servers["hosts"].items():
        (inventory / f"host_vars/{server}.yml").write_text(json.dumps(servers["vars"] | address))
    play = player(playbooks, inventory, tmp_path, mirrors(lab))

    play("site.yml")
    for module in ("gpu_operator_info", "kai_scheduler_info"):
        assert Modules().run(module, kubeconfig=tmp_path / "kubeconfigs/host.yaml")["healthy"]
    plan = play("onboard-tenant.yml", "--check").text
    assert "Plan: 2 to create" in plan
    assert "takes gpu-02" in plan
    assert "cannot do gangs" not in plan


@pytest.mark.soak
@beyond_the_host
@with_a_provider
def test_the_mixed_fleet_is_built_entered_backed_up_and_billed(playbooks, s3, tmp_path):
    with contextlib.ExitStack() as exits:
        lab, provider = exits.enter_context(own_lab()), exits.enter_context(Provider(tmp_path))
        fabric = start(lab.dir, "ufm")
        exits.callback(fabric.down)
        for node, (product, __) in FLEET.items():
            kubectl("label", "node", node, f"{PRODUCT}={product}", kubeconfig=lab.kubeconfig)
        training = prometheus.pod("tenant-nlp/train", "h1", hours("11-10", 8, 13), {GPU: 2})
        backfill(tmp_path / "samples", [*always_there((at("11-10"), at("11-11"))), *training])

        inventory = shutil.copytree(ROOT / "inventories/mixed-fleet", tmp_path / "inventory")
        services = inventory / "group_vars/all/services.yml"
        text = services.read_text().replace("https://s3.example.com", s3.options["url"])
        services.write_text(text.replace("s3://gpu-cloud/backups", "s3://backups/mixed"))
        manager = yaml.safe_load((ROOT / "inventories/lab-fabric/hosts.yml").read_text())["fabric_managers"]["hosts"]
        (inventory / "host_vars").mkdir()
        (inventory / "host_vars/ufm.yml").write_text(json.dumps(manager["lab-fabric-manager"]))
        # Where the lab keeps its UFM. The example's own profile, login and ports stay in force.
        placed = yaml.safe_load((ROOT / "inventories/lab-fabric/group_vars/all.yml").read_text())
        for setting in ("backend", "ufm_token", "restart", "allowed_sm_guids", "node_guids"):
            del placed[f"ib_fabric_{setting}"]
        outside = {
            **mirrors(lab),
            **placed,
            "tenant_oidc": {"issuer_url": provider.issuer, "ca_cert": provider.ca_cert},
            "usage_prometheus_url": exits.enter_context(prometheus.serving(tmp_path / "samples")),
        }
        secrets = {
            "UFM_TOKEN": fabric.login["token"],
            "BACKUP_KEY_ID": s3.options["access_key_id"],
            "BACKUP_SECRET": s3.options["secret_access_key"],
            "BACKUP_PASSPHRASE": PASSPHRASE,
        }
        play = player(playbooks, inventory, tmp_path, outside, lab.env | secrets)

        play("site.yml", "-e", "ib_fabric_restart=true")
        play("onboard-tenant.yml")
        acme, nlp = Modules().run("tenant_info", kubeconfig=lab.kubeconfig)["tenants"]
        first, second = acme["nodes"]
        assert (FLEET[first][0], FLEET[second][0], nlp["node_pools"]) == (H100, H100, {"h100": 16, "l40s": 4})
        assert (reaches(fabric, first, second), reaches(fabric, first, "gpu-08")) == (True, False)

        login = yaml.safe_load((tmp_path / "kubeconfigs/nlp.login.yaml").read_text())
        login["users"][0]["user"] = {"token": provider.id_token(provider.user("ada", ["nlp-leads"]), "kube-nlp")}
        as_ada = {"kubeconfig": playbooks.write(login)}
        kubectl("apply", "--filename", ROOT / "examples/rdma-training.yaml", **as_ada)
        kubectl("wait", "job/rdma-training", "--for=condition=Complete", "--timeout=90s", **as_ada)

        play("backup.yml")
        saved = [url.split("/")[-3] for url in s3.urls("s3://backups/mixed") if url.endswith("/manifest.json")]
        assert sorted(saved) == ["acme", "nlp", "site"]
        play("usage.yml", "-e", "usage_from=2026-11-10 usage_to=2026-11-11 usage_output_dir=bills")
        assert [row["gpu_hours"] for row in rows_of(tmp_path / "bills/usage.csv") if row["model"]] == ["10.0000"]
