"""Tenants that a test onboards, and that are removed after it."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import merge
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger
from tests.support.cluster import NEVER_STARTS, kubectl, lab_chart
from tests.support.declared import declared

UNSTARTED = {"tenant_wait": False, "tenant_values": NEVER_STARTS}


class Tenants:
    def __init__(self, lab, modules, folder):
        self._modules = modules
        self._host_kubeconfig = str(lab.kubeconfig)
        self.folder = folder
        self.names = set()
        self._site = {
            "tenant_chart": lab_chart(lab),
            "tenant_kubeconfig_dir": str(folder),
            "tenant_network_policy_enforced": True,
            # Or each test's nodes would be held, and missing from the next test's pool.
            "tenant_cleaning_package": False,
        }

    def options(self, name, /, *, started=False, **variables):
        """For the tenant module. Variables go without their prefix; `nodes` makes the tenant dedicated."""
        self.names.add(name)
        defaults = {"isolation": "dedicated"} if "nodes" in variables else {"trusted": True}
        if not started:
            defaults |= {"wait": False, "values": NEVER_STARTS}
        own = {f"tenant_{key}": value for key, value in merge(defaults, variables).items()}
        return {"name": name, "variables": {**self._site, **own}}

    def onboard(self, name, /, check_mode=False, **variables):
        return self._modules.run("tenant", check_mode=check_mode, **self.options(name, **variables))

    def attempt(self, name, /, **variables):
        return self._modules.attempt("tenant", **self.options(name, **variables))

    def refusal(self, name, /, **variables):
        return self._modules.refusal("tenant", **self.options(name, **variables))

    def offboard(self, name, /, check_mode=False, **variables):
        result = self.attempt_removal(name, check_mode=check_mode, **variables)
        assert not result.get("failed"), result["msg"]
        return result

    def attempt_removal(self, name, /, check_mode=False, **variables):
        options = self.options(name, confirm_delete=name, **variables)
        return self._modules.attempt("tenant", check_mode=check_mode, state="absent", **options)

    def info(self, name):
        return next(iter(self._modules.run("tenant_info", name=name)["tenants"]), None)

    def kubeconfig(self, name):
        return self.folder / f"{name}.yaml"

    def inside(self, name):
        return connect({"kubeconfig": str(self.kubeconfig(name))}, Run())

    def remove_all(self):
        # At once, since deleting a namespace takes the controller manager five seconds.
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.offboard, [name for name in self.names if self.info(name)]))
        if held := self.holds():
            self.release(*held, despite_faults=held, untested=held)
        self._open_the_lab()

    def _open_the_lab(self):
        """Take off the marks that outlive the last tenant, since the next file's pods do not expect them."""
        lab = {"kubeconfig": self._host_kubeconfig}
        with connect(lab, Run()) as host:
            if not self.names or Ledger(host, Run()).claims():
                return
        kubectl("delete", "configmap", "-n=gpufleet-system", "--ignore-not-found", "backups", "rotations", **lab)
        # The next test may give the lab's nodes other GPUs.
        forget = ["--type=merge", '--patch={"data": {"gpus": null}}']
        kubectl("patch", "configmap", "ledger", "-n=gpufleet-system", *forget, check=False, **lab)
        kubectl("taint", "node", "cpu-01", "gpufleet.io/control-planes-", check=False, **lab)
        kubectl("label", "nodes", "--selector=gpufleet.io/shared", "gpufleet.io/shared-", **lab)

    def holds(self):
        with connect({"kubeconfig": self._host_kubeconfig}, Run()) as host:
            return Ledger(host, Run()).holds()

    def hold_options(self, *nodes, reason=None, note=None, **shared):
        settings = {"hold_node_name": list(nodes), "hold_node_reason": reason, "hold_node_note": note}
        return {"inventory": declared(self, {}, settings, **shared)}

    def hold(self, *nodes, check_mode=False, **options):
        return self._modules.run("node_hold", check_mode=check_mode, **self.hold_options(*nodes, **options))

    def release_options(self, *nodes, despite_faults=(), untested=(), **shared):
        settings = {"release_node_name": list(nodes), "release_node_despite_faults": list(despite_faults)}
        return {"inventory": declared(self, {}, {**settings, "release_node_untested": list(untested)}, **shared)}

    def release(self, *nodes, check_mode=False, **shared):
        return self._modules.run("node_release", check_mode=check_mode, **self.release_options(*nodes, **shared))


class TenantPlaybooks:
    """The lab's settings with a test's own tenants."""

    def __init__(self, playbooks, tenants):
        self._playbooks, self._tenants = playbooks, tenants

    def inventory(self, hosts, **shared):
        self._tenants.names.update(hosts)
        site = self._tenants.options("unused", started=True)["variables"]
        del site["tenant_trusted"]
        return self._playbooks.write({"tenants": {"vars": {**site, **shared}, "hosts": hosts}})

    def start(self, playbook, inventory, *arguments, env=None, **answers):
        self._tenants.names.update(filter(None, [answers.get("tenant_name")]))
        extra = ["--extra-vars", json.dumps(answers)] if answers else []
        return self._playbooks.start(playbook, "--inventory", inventory, *arguments, *extra, env=env)

    def onboard(self, inventory, *arguments, **options):
        return self._playbooks.finish(self.start("onboard-tenant.yml", inventory, *arguments, **options))

    def offboard(self, inventory, *arguments, **options):
        return self._playbooks.finish(self.start("gpufleet.tenancy.offboard_tenant", inventory, *arguments, **options))


@contextlib.contextmanager
def removed_afterwards(lab, modules, folder):
    tenants = Tenants(lab, modules, folder)
    try:
        yield tenants
    finally:
        tenants.remove_all()
