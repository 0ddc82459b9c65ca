"""The accounts that examples/ ships."""

import yaml

from tests.support.cluster import kubectl


def token_of(lab, account):
    """Creates `onboard` or `audit`, with its rights."""
    kubectl("apply", "-f", f"examples/{account}-rbac.yaml", kubeconfig=lab.kubeconfig)
    request = ("create", "token", "--namespace=gpufleet-system", f"gpufleet-{account}", "--duration=6h")
    return kubectl(*request, kubeconfig=lab.kubeconfig).stdout.strip()


def kubeconfig_with(lab, token):
    kubeconfig = yaml.safe_load(lab.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": token}
    return kubeconfig
