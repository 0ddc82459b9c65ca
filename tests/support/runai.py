"""A Run:ai stand-in of a test's own, with the modules logged in to it."""

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.runai.client import Client


class Runai:
    def __init__(self, lab, modules, plane):
        self.plane, self._modules = plane, modules
        self.login = {
            "runai_url": plane.url,
            "runai_address": lab.runai_address,
            "runai_ca_cert": str(lab.ca_file),
            "runai_username": plane.username,
            "runai_password": plane.password,
        }

    def attempt(self, module, /, **options):
        return self._modules.attempt(f"runai_{module}", **self.login | options)

    def run(self, module, /, **options):
        return self._modules.run(f"runai_{module}", **self.login | options)

    def refusal(self, module, /, **options):
        before = self.writes()
        message = self._modules.refusal(f"runai_{module}", **self.login | options)
        assert self.writes() == before
        return message

    def client(self, run=None, **options):
        return Client(self.login | options, run or Run())

    def by_hand(self, path, **body):
        """Create something as somebody else would."""
        with self.client() as api:
            return api.create(path, body, lambda: None)

    def writes(self):
        """Requests that change something. Fetching a cluster's install info replaces its secret."""
        return [
            (method, path)
            for method, path, _ in self.plane.requests()
            if path.endswith("install-info") or (method != "GET" and not path.endswith("/token"))
        ]

    def count(self, method, ending):
        return sum(method == sent and path.endswith(ending) for sent, path, _ in self.plane.requests())

    def names(self, table):
        return sorted(item["name"] for item in self.plane.state()[table])
