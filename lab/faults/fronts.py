"""Proxies for the lab's servers, each with a CA of its own and the module options that lead through it."""

import json
import ssl
from pathlib import Path

import yaml

from .. import pki
from ..fabric import Fabric
from ..handle import Lab
from .proxy import Proxy


def before_api_server(lab: Lab, folder: Path) -> Proxy:
    """It acts as the lab's operator, so it serves only the holder of the kubeconfig that it writes to the folder."""
    real = yaml.safe_load(lab.kubeconfig.read_text())
    user = real["users"][0]["user"]
    operator = pki.Identity(pki.decode(user["client-certificate-data"]), pki.decode(user["client-key-data"]))
    authority = pki.Authority.create("faults")
    proxy = Proxy(
        real["clusters"][0]["cluster"]["server"],
        front=authority.server_context("127.0.0.1", verify_clients=True),
        back=operator.load_into(ssl.create_default_context(cafile=lab.ca_file)),
    )
    cluster = {"server": proxy.url, "certificate-authority-data": pki.encode(authority.cert)}
    kubeconfig = folder / f"proxy-{proxy.server_port}.kubeconfig"
    kubeconfig.touch(0o600)
    kubeconfig.write_text(json.dumps(pki.kubeconfig("faults", cluster, authority.client("operator").as_user())))
    proxy.options = {"kubeconfig": str(kubeconfig)}
    return proxy


def before_ufm(fabric: Fabric, folder: Path) -> Proxy:
    real, authority = fabric.options, pki.Authority.create("faults")
    back = ssl.create_default_context(cafile=real["ufm_ca_cert"])
    proxy = Proxy(real["ufm_url"], front=authority.server_context("127.0.0.1"), back=back)
    ca_file = folder / f"proxy-{proxy.server_port}.crt"
    ca_file.write_text(authority.cert)
    proxy.options = {**real, "ufm_url": proxy.url, "ufm_ca_cert": str(ca_file)}
    return proxy
