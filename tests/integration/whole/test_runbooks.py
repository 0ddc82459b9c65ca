"""The commands of docs/runbooks.md, read from the page and run in its order on the site that Getting started builds."""

import contextlib
import json
import os
import re
import shutil
from urllib.parse import urlsplit

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.identity import cluster_id
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import annotations_of, labels_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import QUEUE
from lab import prometheus
from lab.layout import TOOLS
from tests.support.accounts import kubeconfig_with
from tests.support.audit import AuditLog
from tests.support.cluster import kubectl
from tests.support.hosts import mirrors, own_lab
from tests.support.marks import beyond_the_host, licensed
from tests.support.node_models import H100, PRODUCT
from tests.support.nodes import reporting
from tests.support.restores import opens
from tests.support.runbooks import Task, tasks_of
from tests.support.running import ROOT, Modules, call, eventually
from tests.support.s3 import PASSPHRASE
from tests.support.usage import GPU, always_there, at, backfill, hours, rows_of

pytestmark = [pytest.mark.slow, pytest.mark.soak, licensed, beyond_the_host]

XID = {"conditions": [{"type": "SysLogsXIDError", "status": "True", "message": "Xid 79"}]}


class Host:
    """A lab as a cluster that the reader has: its GPUs have a model, and no node is set aside for control planes."""

    def __init__(self, exits):
        self.lab = exits.enter_context(own_lab())
        self.kube = exits.enter_context(connect({"kubeconfig": str(self.lab.kubeconfig)}, Run()))
        self.id = cluster_id(self.kube)
        self.label(*(f"gpu-0{number}" for number in range(1, 9)), f"{PRODUCT}={H100}")
        self.label("cpu-01", "gpufleet.io/control-planes-")

    def label(self, *arguments):
        kubectl("label", "node", *arguments, kubeconfig=self.lab.kubeconfig)

    def tenants(self):
        found = Modules().run("tenant_info", kubeconfig=self.lab.kubeconfig)["tenants"]
        return {each["name"]: each for each in found}

    def holds(self):
        return {node: hold.reason for node, hold in Ledger(self.kube, Run()).holds().items()}

    def is_shared(self, node):
        found = self.kube.get(kinds.NODE, node)
        return "gpufleet.io/shared" in labels_of(found) and not dig(found, "spec.taints")

    def no_writes(self):
        return AuditLog(self.lab.audit_log, self.kube).no_writes()


class Site:
    """The reader's checkout and shell."""

    def __init__(self, folder, patch, exits):
        self.folder, self.patch, self._exits = folder, patch, exits
        for path in (*ROOT.glob("*.yml"), ROOT / "playbooks", ROOT / "examples"):
            (folder / path.name).symlink_to(path)
        shutil.copytree(ROOT / "inventories/existing-cluster", folder / "inventories/existing-cluster")
        patch.setenv("PATH", f"{TOOLS / 'bin'}:{os.environ['PATH']}")
        self.host = self.new_host()
        self.use(self.host, "inventories/existing-cluster")

    def new_host(self):
        return Host(self._exits)

    def use(self, host, inventory):
        for name, value in host.lab.env.items():
            self.patch.setenv(name, value)
        self.mirror(host, inventory)

    def mirror(self, host, inventory):
        path = self.folder / inventory / "group_vars/all/lab.yml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(mirrors(host.lab) | {"upgrade_soak_seconds": 0}))

    @contextlib.contextmanager
    def task(self, heading, page="runbooks.md"):
        task = Task(tasks_of(page)[heading], self.folder)
        yield task
        assert task.left == [], "the page has steps that this test does not take"

    def login(self, tenant):
        return self.folder / f"kubeconfigs/{tenant}.login.yaml"

    def inside(self, tenant, *arguments):
        return kubectl(*arguments, kubeconfig=self.login(tenant)).stdout

    def pod(self, field):
        """Of the team's service, which day-two tasks must leave running."""
        return self.inside("nlp", "get", "pods", "--selector=app=serve", f"--output=jsonpath={{.items[*].{field}}}")

    def keep(self, file):
        return shutil.copy(self.folder / "kubeconfigs" / file, self.folder / f"kept-{file}")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The tests go on from where the one before stopped."""
    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as exits:
        for name in [name for name in os.environ if name.startswith(("K8S_AUTH_", "KUBERNETES_SERVICE_"))]:
            patch.delenv(name)
        site = Site(tmp_path_factory.mktemp("checkout"), patch, exits)
        with site.task("A first tenant", page="getting-started.md") as task:
            task.run()
            task.run()
            task.run()
        site.inside("nlp", "wait", "pod/train", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=60s")
        site.inside("nlp", "apply", "--filename", ROOT / "examples/gpu-deployment.yaml")
        site.inside("nlp", "scale", "deployment/serve", "--replicas=1")
        eventually(lambda: site.pod("status.phase") == "Running")
        assert "nlp" in (site.folder / "audit-reports/audit.html").read_text()
        yield site


def test_prepare_once(site, s3):
    site.patch.setenv("BACKUP_KEY_ID", s3.options["access_key_id"])
    site.patch.setenv("BACKUP_SECRET", s3.options["secret_access_key"])
    site.patch.setenv("BACKUP_PASSPHRASE", PASSPHRASE)
    store = {"s3://gpu-cloud/backups": "s3://backups/runbooks", "https://s3.example.com": s3.options["url"]}
    with site.task("Prepare once") as task:
        assert task.run().output.endswith(f"\n{site.host.id}")
        task.edit({"CLUSTER_ID": site.host.id, **store})
        task.run()
    assert Modules().run("node_package_info")["operator"]


def test_add_a_team(site):
    with site.task("Add a team") as task:
        task.edit()
        with site.host.no_writes():
            assert "acme is new: dedicated" in task.run().text
        task.run()
    assert len(site.host.tenants()["acme"]["nodes"]) == 2
    assert opens(site.login("acme"))
    assert (site.folder / "kubeconfigs/acme.md").exists()


def test_move_quota(site):
    def guarantees():
        return [dig(site.host.kube.get(QUEUE, name), "spec.resources.gpu.quota") for name in ("nlp", "vision")]

    assert guarantees() == [4, 2]
    with site.task("Move quota") as task:
        task.edit()
        task.run()
    assert (guarantees(), site.pod("status.phase")) == ([2, 4], "Running")


def test_replace_a_failed_node(site):
    host = site.host
    sick, well = host.tenants()["acme"]["nodes"]
    with site.task("Replace a failed node") as task:
        with reporting(host.kube, sick, XID):
            audit = task.attempt()
            assert audit.code
            assert sick in audit.text
            assert "Xid 79" in audit.text
            task.run({"gpu-07": sick})
        nodes = host.tenants()["acme"]["nodes"]
        assert (len(nodes), well in nodes, sick in nodes) == (2, True, False)
        assert (host.holds(), host.is_shared(sick)) == ({sick: "quarantined"}, False)
        assert "cleaned and released" in task.run({"gpu-07": sick}).text
    assert (host.holds(), host.is_shared(sick)) == ({}, True)


def test_patch_a_cve(site):
    def patched():
        notes = [note for node in site.host.kube.find(kinds.NODE) for note in annotations_of(node).items()]
        return [status for key, status in notes if key.endswith("/status_cve-2026-31431")]

    with site.task("Patch a CVE") as task:
        with site.host.no_writes():
            task.run()
        task.run()
    assert (patched(), site.pod("status.phase")) == (["complete"] * 9, "Running")


def test_upgrade_the_tenants(site):
    def versions():
        releases = json.loads(call("helm", "list", "--all-namespaces", "--output=json"))
        return {each["chart"].rpartition("-")[2] for each in releases if each["namespace"].startswith("tenant-")}

    pod = site.pod("metadata.uid")
    with site.task("Upgrade the tenants") as task:
        task.edit()
        task.run()
        assert versions() == {"0.36.1"}
        task.run()
    assert (versions(), site.pod("metadata.uid"), site.pod("status.phase")) == ({"0.37.0"}, pod, "Running")


def test_restore_a_tenant(site):
    site.inside("nlp", "create", "secret", "generic", "model", "--from-literal=key=kept")
    with site.task("Restore a tenant") as task:
        task.run()
        site.inside("nlp", "delete", "secret", "model")
        site.inside("nlp", "create", "secret", "generic", "later")
        task.run()
    assert site.inside("nlp", "get", "secrets", "--output=name").split() == ["secret/model"]


def test_recover_from_a_lost_host(site):
    nodes, login = site.host.tenants()["acme"]["nodes"], site.keep("nlp.login.yaml")
    subnet = urlsplit(site.host.lab.charts_url).hostname.rpartition(".")[0]
    site.host.lab.down()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAB_SUBNET", subnet)
        site.host = site.new_host()
    site.host.label("cpu-01", "gpufleet.io/control-planes=true")
    site.use(site.host, "inventory")
    with site.task("Recover from a lost host") as task:
        task.edit({"NEW_CLUSTER_ID": site.host.id})
        task.run({"NEW_CLUSTER_ID": site.host.id})
    tenants = site.host.tenants()
    assert (set(tenants), tenants["acme"]["nodes"]) == ({"nlp", "vision", "acme"}, nodes)
    assert kubectl("get", "secret", "model", "--output=jsonpath={.data.key}", kubeconfig=login).stdout == "a2VwdA=="


def test_rotate_leaked_credentials(site):
    token, certificate = site.keep("nlp.login.yaml"), site.keep("nlp.yaml")
    assert opens(token)
    with site.task("Rotate leaked credentials") as task:
        task.edit()
        task.run()
        eventually(lambda: not opens(token))
        assert opens(certificate)
        task.run()
    # The old CA would fail by itself, and a thief need not check it.
    stolen = kubectl("get", "namespaces", "--insecure-skip-tls-verify", kubeconfig=certificate, check=False)
    assert re.search("must be logged in|system:anonymous", stolen.stderr), stolen
    assert opens(site.login("nlp"))


def test_bill_a_month(site, tmp_path):
    training = prometheus.pod("tenant-nlp/train", "h1", hours("11-10", 8, 13), {GPU: 2})
    backfill(tmp_path, [*always_there((at("11-01"), at("12-01"))), *training])
    with prometheus.serving(tmp_path) as url, site.task("Bill a month") as task:
        task.edit({"https://prometheus.example.com": url})
        task.run()
    reports = site.folder / "usage-reports/2026-11"
    assert [(row["tenant"], row["gpu_hours"]) for row in rows_of(reports / "usage.csv") if row["model"]] == [
        ("nlp", "10.0000")
    ]
    assert [float(row["BilledCost"]) for row in rows_of(reports / "focus.csv")] == [25]
    assert (reports / "statements/nlp.html").exists()


def test_gate_a_pull_request(site):
    hosts, account = site.folder / "inventory/hosts.yml", site.folder / "plan-account.yaml"
    before = hosts.read_text()
    with site.task("Gate a pull request") as task:
        token = task.run().output.split()[-1]
        account.write_text(yaml.safe_dump(kubeconfig_with(site.host.lab, token)))
        hosts.write_text(before.replace("tenant_gpus: 4", "tenant_gpus: 400"))
        # The job's checkout has no kubeconfig files.
        aside = (site.folder / "kubeconfigs").rename(site.folder / "aside")
        refused = task.attempt(env={"KUBECONFIG": str(account)})
        aside.rename(site.folder / "kubeconfigs")
        hosts.write_text(before)
    assert refused.code
    assert "tenant_gpus is 400" in (site.folder / "plan/plan.md").read_text()
    totals = json.loads((site.folder / "plan/plan.json").read_text())["totals"]
    assert totals == {"create": 0, "update": 0, "refused": 1, "unchanged": 2}


def test_run_a_second_site(site):
    west, login = site.new_host(), site.login("nlp").read_text()
    kubeconfig = {"/etc/gpufleet/west.yaml": west.lab.kubeconfig}
    with site.task("Run a second site") as task, site.host.no_writes():
        task.run()
        site.mirror(west, "inventory-west")
        task.edit({"WEST_CLUSTER_ID": west.id, **kubeconfig})
        task.run(kubeconfig)
    assert (set(west.tenants()), site.login("nlp").read_text()) == ({"nlp", "vision"}, login)
    assert site.inside("west/nlp", "get", "secrets", "--output=name") == ""
    west.lab.down()


def test_offboard_a_team(site, s3):
    host = site.host
    nodes = host.tenants()["acme"]["nodes"]
    with site.task("Offboard a team") as task:
        task.run()
    assert (set(host.tenants()), host.kube.get(kinds.NAMESPACE, "tenant-acme")) == ({"nlp", "vision"}, None)
    assert (host.holds(), [host.is_shared(node) for node in nodes]) == ({}, [True, True])
    assert not site.login("acme").exists()
    assert s3.urls(f"s3://backups/runbooks/{host.id}/tenants/acme")
