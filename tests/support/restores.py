"""Restores that a test makes without Ansible, in the playbook's own steps."""

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger
from tests.support.backups import back_up
from tests.support.cluster import kubectl
from tests.support.declared import declared


class Restorable:
    """One tenant of the inventory, with a folder in the store. Its variables go without their prefix."""

    def __init__(self, modules, tenants, s3, name, *, machines=(), **variables):
        self._machines = list(machines)
        self.account = None
        """A kubeconfig to restore with, in place of the administrator's."""
        self._modules, self.tenants, self.name, self.namespace = modules, tenants, name, f"tenant-{name}"
        self.variables, self.store = {"started": True, **variables}, s3.variables()

    def onboard(self, **edits):
        self.variables |= edits
        return self._onboard()

    def _onboard(self, **resume):
        options = self.tenants.options(self.name, **self.variables)
        return self._modules.run("tenant", machines=self._machines, resume=resume, **options)

    def back_up(self):
        result = back_up(self._modules, self.tenants, self.store, self.name)
        assert not result.get("failed"), result["msg"]
        return result["backup"]["tenants"][self.name]["url"]

    def attempt(self, *, confirm=True, check_mode=False, load=None, **settings):
        """One call of the module. The settings have their prefix."""
        inventory = declared(self.tenants, {}, self.store | settings, name=self.name)
        own = self.tenants.options(self.name, **self.variables)["variables"]
        confirmed = {"tenant_confirm_restore": self.name if confirm is True else confirm}
        inventory["tenants"] = {self.name: {"variables": own | confirmed}}
        options = {"inventory": inventory, "machines": self._machines, "load": load, "kubeconfig": self.account}
        return self._modules.attempt("tenant_restore", check_mode=check_mode, **options)

    def load(self, **settings):
        """The result of the last step before the onboarding, which may be a failure."""
        prepared = self.attempt(**settings)
        assert not prepared.get("failed"), prepared["msg"]
        [turn] = prepared["tenants"]
        if turn["is_gone"]:
            self._onboard(turn={"restores": True})
        load = {"name": self.name, "source": turn["source"]}
        return self.attempt(load=load, **settings) if turn["needs_data"] else prepared

    def restore(self, **settings):
        loaded = self.load(**settings)
        assert not loaded.get("failed"), loaded["msg"]
        self.onboard()
        return loaded

    def inside(self):
        return self.tenants.inside(self.name)

    def write(self, name):
        with self.inside() as inside:
            inside.create(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new(name, "default", metadata={"labels": {"own": "yes"}}))

    def written(self):
        with self.inside() as inside:
            return [dig(each, "metadata.name") for each in inside.find(kinds.CONFIG_MAP, "default", labels="own")]

    def keep_login(self, path):
        """A copy of the login as it is now."""
        path.write_text((self.tenants.folder / f"{self.name}.login.yaml").read_text())
        return path

    def stage(self, kube):
        return Ledger(kube, Run()).claims()[self.name].restoring.get("stage")


def opens(kubeconfig):
    return kubectl("get", "namespaces", kubeconfig=kubeconfig, check=False).returncode == 0
