"""An inventory of a test's own, to audit and to repair."""

import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor

from tests.support.running import ROOT
from tests.support.tenants import UNSTARTED, TenantPlaybooks

PAUSED = {"tenant_state": "paused", **UNSTARTED}
"""A tenant that passes an audit without a running control plane."""


class Fleet:
    def __init__(self, modules, playbooks, tenants, hosts, **shared):
        self.tenants, self.hosts, self.shared = tenants, hosts, shared
        self.arguments = []
        self.folder = tenants.folder.parent / f"{tenants.folder.name}-reports"
        self._modules, self._playbooks, self._plays = modules, playbooks, TenantPlaybooks(playbooks, tenants)

    def onboard(self, *names):
        """Without Ansible."""

        def one(name):
            return self._modules.run("tenant", name=name, variables=self._entry(self.hosts[name])["variables"])

        self.tenants.names.update(self.hosts)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(one, names or self.hosts))
        return self

    def options(self, **settings):
        """For the module, as the playbook gives them."""
        inventory = {
            "tenants": {name: self._entry(variables) for name, variables in self.hosts.items()},
            "others": self._entry({}),
            "settings": {"variables": {"audit_output_dir": self.folder, **settings}},
        }
        return {"inventory": inventory}

    def audit(self, options=None, **settings):
        """The JSON report."""
        self._modules.run("tenant_audit", **self.options(**settings), **options or {})
        return self.report()

    def report(self):
        return json.loads((self.folder / "audit.json").read_text())

    def play(self, playbook, *arguments, **answers):
        inventory = self._plays.inventory(self.hosts, audit_output_dir=str(self.folder), **self.shared)
        return self._playbooks.finish(self._plays.start(playbook, inventory, *self.arguments, *arguments, **answers))

    def repair(self, finding):
        """Run the playbook that the fix names, as it is written."""
        self.play(*shlex.split(re.search(r"\S+\.yml( -e [\w=-]+)*", finding["fix"])[0])).succeeded()

    def _entry(self, variables):
        site = self.tenants.options("unused", started=True)["variables"]
        del site["tenant_trusted"]
        return {"variables": {**site, **self.shared, **variables}, "search_path": [str(ROOT)]}


def named(report):
    return [(finding["tenant"], finding["check"]) for finding in report["findings"]]


def statuses(report, tenant):
    return {result["check"]: result["status"] for result in report["results"] if result["tenant"] == tenant}


def evidence(report, tenant, check):
    return " ".join(
        each["evidence"] for each in report["results"] if (each["tenant"], each["check"]) == (tenant, check)
    )


def site_expiry(modules, folder, days):
    """The audit's verdict on the certificates of the site's own services."""
    settings = {"audit_output_dir": folder, "audit_certificate_days": days, "audit_fail_on": "never"}
    modules.run("tenant_audit", inventory={"tenants": {}, "others": {}, "settings": {"variables": settings}})
    results = json.loads((folder / "audit.json").read_text())["results"]
    return next(each for each in results if (each["tenant"], each["check"]) == ("", "expiry"))


def row(report, name):
    return next(tenant for tenant in report["tenants"] if tenant["name"] == name)
