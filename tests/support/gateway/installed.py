"""A gateway that the role's module installed in the lab, with its programs running on loopback."""

import contextlib
import ssl
import subprocess

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import secret_data
from lab.pki import Authority
from tests.support.cluster import kubectl
from tests.support.gateway.pods import PROGRAMS, Network, Pod
from tests.support.gateway.web import App, Browser, Connection
from tests.support.provider import Provider
from tests.support.roles import variables_of
from tests.support.running import ROOT, eventually

CENTRAL = "identity-gateway"
LOGIN = "https://login.gw.test"
CLIENT_SECRET = "s3cret \"of; the' client"


class Site:
    """`variables` are the role's, without their prefix. `routing` is the public DNS: a pod for each host."""

    def __init__(self, kube, modules, network, provider, namespace):
        self.kube, self.network, self.provider, self.namespace = kube, network, provider, namespace
        self._modules, self.routing, self.regions = modules, {}, {}
        self.app = network.serve(App())
        authority = Authority.create("public")
        public = authority.server("*.gw.test")
        self.tls = ssl.create_default_context(cadata=authority.cert)
        self.variables = {
            "domain": "gw.test",
            "oidc": {"issuer_url": provider.issuer, "ca_cert": provider.ca_cert},
            "client_secret": CLIENT_SECRET,
            "tls_cert": public.cert,
            "tls_key": public.key,
            "expose": "cluster_ip",
            "userinfo_port": network.ports[9443],
            "replicas": 1,
            "timeout": 120,
        }
        self.store = Pod(network, kube, CENTRAL, f"{CENTRAL}-store")
        self.central = [Pod(network, kube, CENTRAL) for __ in range(2)]
        addresses = [pod.address for pod in self.central]
        network.names.update({f"{CENTRAL}.{CENTRAL}.svc.cluster.local": addresses, "login.gw.test": addresses})
        self.routing["login.gw.test"] = self.central[0]
        network.names[f"web.{namespace}.svc.cluster.local"] = ["127.0.0.1"]
        self.add_app(kube)

    def add_app(self, kube):
        kube.create(kinds.NAMESPACE, kinds.NAMESPACE.new(self.namespace))
        spec = {"selector": {"app": "web"}, "ports": [{"port": self.app.server_port}]}
        kube.create(kinds.SERVICE, kinds.SERVICE.new("web", self.namespace, spec=spec))

    def route(self, host, *groups, **fields):
        app = {"namespace": self.namespace, "service": "web", "port": self.app.server_port}
        return {"host": f"{host}.gw.test", "groups": groups, **app, **fields}

    def add_region(self, name, *routes, kube=None, **fields):
        self.variables.setdefault("regions", []).append({"name": name, "routes": list(routes), **fields})
        self.regions[name] = Pod(self.network, kube or self.kube, f"{CENTRAL}-{name}")
        self.routing.update({route["host"]: self.regions[name] for route in routes})

    def attempt(self, check_mode=False, **given):
        variables = variables_of("identity_gateway", **self.variables | given)
        src = ROOT / "roles/identity_gateway/files"
        return self._modules.attempt(
            "site_install", part="Identity gateway", variables=variables, src=src, check_mode=check_mode
        )

    def run(self, **given):
        result = self.attempt(**given)
        assert not result.get("failed"), result["msg"]
        return result

    def apply(self, **changes):
        """Run the role with these changes from now on, and let the programs follow."""
        self.variables |= changes
        result = self.run()
        self.follow()
        return result

    def follow(self):
        if not self.variables.get("store_url"):
            self.store.follow()
        for pod in (*self.central, *self.regions.values()):
            pod.follow()
        for region in self.variables["regions"]:
            eventually(
                lambda region=region: self.browser().get(f"https://{region['routes'][0]['host']}/").status == 401
            )

    def connect(self, host):
        return Connection(host, self.routing[host].endpoint("https"), self.tls)

    def browser(self):
        return Browser(self)

    def secret(self, namespace=CENTRAL):
        data = secret_data(self.kube.get(kinds.SECRET, CENTRAL, namespace))
        return {key: value.decode() for key, value in data.items()}

    def ask_store(self, *command, authenticated=True):
        tls = ["--tls", "--cacert", self.store.folder / "secrets/store.crt", "-p", str(self.network.ports[6379])]
        user = ["--user", "gateway"] if authenticated else []
        env = {"REDISCLI_AUTH": self.secret()["store-password"]} if authenticated else {}
        arguments = [PROGRAMS / "valkey-cli", *tls, *user, *command]
        return subprocess.run(arguments, env=env, capture_output=True, text=True, check=False).stdout.strip()

    def remove(self):
        return self.run(state="absent", confirm_delete=CENTRAL)


@contextlib.contextmanager
def site_in(kube, modules, folder, namespace):
    with Network(folder) as network, Provider(folder) as provider:
        site = Site(kube, modules, network, provider, namespace)
        try:
            yield site
        finally:
            site.remove()
            left = [namespace, CENTRAL, *(f"{CENTRAL}-{name}" for name in site.regions)]
            kubectl("delete", "--ignore-not-found", "namespace", *left)
