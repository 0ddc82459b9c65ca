"""Role runai's one task, without the seconds that Ansible takes."""

import json

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import SECRET
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import secret_data
from tests.support.runai import Runai
from tests.support.running import ROOT

PASSWORD, TOKEN = "Central-password-1", "the-registry-token"
JFROG = (
    "https://runai.jfrog.io/artifactory/cp-charts-prod",
    "https://runai.jfrog.io/artifactory/api/helm/run-ai-charts",
)
REPOSITORIES = (
    *JFROG,
    "https://helm.ngc.nvidia.com/nvidia/runai-oss",
    "https://kubernetes.github.io/ingress-nginx",
    "https://prometheus-community.github.io/helm-charts",
    "https://charts.jetstack.io",
)


def mirrors(lab):
    return [{"url": url, "mirror": lab.charts_url, "ca_cert": str(lab.ca_file)} for url in REPOSITORIES]


def public_mirrors(lab):
    """The mirrors, with nothing behind JFrog's."""
    return [each | {"mirror": f"{lab.charts_url}/nothing"} if each["url"] in JFROG else each for each in mirrors(lab)]


def secret(kube, namespace, name):
    return {key: value.decode() for key, value in secret_data(kube.get(SECRET, name, namespace)).items()}


def shown(result, *secrets):
    return [each for each in secrets if each in json.dumps(result)]


class RunaiRole:
    def __init__(self, lab, modules, **usual):
        self._lab, self._modules = lab, modules
        self.usual = {
            "domain": "runai.example.test",
            "address": lab.runai_address,
            "password": PASSWORD,
            "registry_token": TOKEN,
            "chart_repositories": mirrors(lab),
            "timeout": 120,
            **usual,
        }

    def variables(self, **given):
        return {f"runai_{name}": value for name, value in (self.usual | given).items()}

    def _call(self, how, check_mode=False, kubeconfig=None, **given):
        connection = {"kubeconfig": kubeconfig} if kubeconfig else {}
        return how(
            "site_install",
            part="Run:ai",
            src=ROOT / "roles/runai/files",
            check_mode=check_mode,
            variables=self.variables(**given),
            **connection,
        )

    def attempt(self, **given):
        return self._call(self._modules.attempt, **given)

    def run(self, **given):
        return self._call(self._modules.run, **given)

    def refusal(self, **given):
        return self._call(self._modules.refusal, **given)

    def remove(self, how=None, **given):
        return (how or self.run)(state="absent", confirm_delete=given.get("cluster_name", "runai"), **given)

    def api(self, kube):
        """The control plane in this cluster, with the login and the authority that are stored there."""
        plane, login = self._lab.runai(self.usual["domain"]), secret(kube, "runai-backend", "runai-control-plane-admin")
        plane.username, plane.password = login["username"], login["password"]
        runai = Runai(self._lab, self._modules, plane)
        runai.login["runai_ca_cert"] = secret(kube, "runai-backend", "runai-ca-cert")["runai-ca.pem"]
        return runai
