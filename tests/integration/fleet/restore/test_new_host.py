"""The loss of the host: each test has two labs of its own, one after the other at the same addresses."""

import contextlib
import json
import tempfile
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.identity import cluster_id
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.hold import Hold
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger
from lab import Lab
from lab.upstream.systems import is_real
from tests.support.backups import back_up
from tests.support.cluster import kubectl
from tests.support.declared import declared
from tests.support.roles import KAI_OF_THE_LAB, Role
from tests.support.running import Modules, Playbooks
from tests.support.tenants import TenantPlaybooks, Tenants

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def host(monkeypatch, folder):
    with tempfile.TemporaryDirectory(prefix="lab-") as home, contextlib.ExitStack() as exits:
        lab = Lab(Path(home) / "lab")
        exits.callback(lab.down)
        for name, value in lab.up().env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("LAB_SUBNET", urlsplit(lab.charts_url).hostname.rpartition(".")[0])
        if is_real("kai"):
            Role(lab, Modules(), "kai_scheduler").run(**KAI_OF_THE_LAB)
        kube = exits.enter_context(connect({"kubeconfig": str(lab.kubeconfig)}, Run()))
        yield SimpleNamespace(kube=kube, id=cluster_id(kube), tenants=Tenants(lab, Modules(), folder))


def test_the_whole_site_comes_back_on_a_new_host(monkeypatch, s3, tmp_path):
    store, folder, modules = s3.variables(), tmp_path / "kubeconfigs", Modules()
    with host(monkeypatch, folder) as old:
        modules.run("tenant", origin="survey", **old.tenants.options("acme", started=True, nodes=["gpu-03"]))
        kubectl("create", "secret", "generic", "model", "--from-literal=key=kept", kubeconfig=folder / "acme.yaml")
        kubectl("create", "secret", "generic", "identity-gateway", "--namespace=gpufleet-system", "--from-literal=a=b")
        Ledger(old.kube, Run()).update_holds(lambda _claims, _holds: {"gpu-08": Hold("quarantined")})
        old.kube.create(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("usage-2026-11-30", "gpufleet-system", data={"a": "b"}))
        assert not back_up(modules, old.tenants, store).get("failed")
    handed_out = [tmp_path / name for name in ("acme.yaml", "acme.login.yaml")]
    for copy in handed_out:
        copy.write_text((folder / copy.name).read_text())

    with host(monkeypatch, folder) as new:

        def attempt(check_mode=False, **variables):
            inventory = declared(new.tenants, {}, store, **variables)
            return modules.attempt("tenant_restore", check_mode=check_mode, inventory=inventory)

        untouched = new.kube.find(kinds.SECRET, "gpufleet-system")
        plan = attempt(check_mode=True)["summary"]
        assert "  It gets gpu-03." in plan
        assert plan[-2].endswith(f"-e tenant_confirm_restore={new.id}")
        assert f"tenant_confirm_restore={new.id}" in attempt(confirm_restore=old.id)["msg"]
        assert new.kube.find(kinds.SECRET, "gpufleet-system") == untouched

        def with_settings(**settings):
            inventory = declared(new.tenants, {}, store | settings, confirm_restore=new.id)
            return modules.attempt("tenant_restore", inventory=inventory)

        assert "restore_skip has acne" in with_settings(restore_skip="acne")["msg"]
        assert with_settings(restore_site_only="true")["tenants"] == []
        assert new.kube.get(kinds.SECRET, "identity-gateway", "gpufleet-system")
        skipped = with_settings(restore_skip="acme")
        assert (skipped["changed"], skipped["tenants"], Ledger(new.kube, Run()).claims()) == (False, [], {})
        # The nightly backup comes between the steps.
        assert not back_up(modules, new.tenants, store).get("failed")
        assert f"has no tenant, but host {old.id} has backups" in with_settings()["msg"]
        store["restore_from"] = old.id

        playbooks = Playbooks(tmp_path)
        plays = TenantPlaybooks(playbooks, new.tenants)
        pinned = plays.inventory({}, site_cluster_id=new.id, **store)
        done = playbooks.finish(plays.start("restore.yml", pinned, "-v", tenant_confirm_restore=new.id)).succeeded()
        assert store["backup_passphrase"] not in done.output
        assert "Tenant acme is ready" in done.text

        for kubeconfig in handed_out:
            secret = kubectl("get", "secret", "model", "--output=json", kubeconfig=kubeconfig).stdout
            assert json.loads(secret)["data"] == {"key": "a2VwdA=="}
        [cluster] = yaml.safe_load((folder / "acme.yaml").read_text())["clusters"]
        assert cluster["cluster"]["extensions"][0]["extension"] == {"clusterID": new.id}
        ledger = Ledger(new.kube, Run())
        assert (ledger.claims()["acme"].nodes, ledger.claims()["acme"].restoring) == (["gpu-03"], {})
        assert ledger.holds()["gpu-08"].reason == "quarantined"
        assert new.kube.get(kinds.SECRET, "identity-gateway", "gpufleet-system")["data"] == {"a": "Yg=="}
        assert new.kube.get(kinds.CONFIG_MAP, "usage-2026-11-30", "gpufleet-system")["data"] == {"a": "b"}
        again = attempt(confirm_restore=new.id)
        assert (again["changed"], again["tenants"]) == (False, [])
        kubectl("delete", "secret", "tenant-acme", "--namespace=gpufleet-system")
        assert "  Missing, and so restored: tenant-acme" in attempt(confirm_restore=new.id)["summary"]

        new.tenants.onboard("newcomer")
        assert "this host has tenant newcomer, which backup" in attempt(confirm_restore=new.id)["msg"]
