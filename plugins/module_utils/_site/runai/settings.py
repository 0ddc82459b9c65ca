"""Internal: the variables of role runai, read as people type them. A blank one has its default."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._core import input as read
from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.input import as_given, dns_name, matching
from ..._core.names import check_dns_label
from ..._core.operation import secret_values
from ..._core.pki import private_key
from ..._core.run import Run
from ..._core.variables import Table, Variables, read_variables
from ..._stack.request import STACK_OPTIONS
from ..._systems.runai.declared import read_teams
from ..._systems.runai.versions import is_open_source, read_version
from .registry import JFROG

PREFIX = "runai_"
TASKS = ("ingress", "cert-manager", "control-plane", "prometheus", "cluster")
SECRETS = ("password", "registry_token", "tls_key")

_PLATFORM: Object = {
    "host": {"type": "str"},
    "access_key": {"type": "str", "no_log": True},
    "ca_cert": {"type": "path"},
    "project": {"type": "str", "default": "default"},
    "cluster": {"type": "str", "default": "loft-cluster"},
    "create_cluster": {"type": "bool", "default": False},
    "parameters": {"type": "dict", "default": {}, "no_log": False},
}


def _label(what: str, value: object) -> str:
    return check_dns_label(what, read.text(what, value), longest=52)


def _domain(what: str, value: object) -> str:
    return dns_name(what, read.text(what, value).lower().removeprefix("https://").rstrip("/"))


def _issuer(what: str, value: object) -> object:
    is_name = isinstance(value, str) and ":" not in value
    return dns_name(what, value) if is_name else read.mapping(what, value)


def _override(what: str, value: object) -> Object:
    override = dict(read.options(STACK_OPTIONS["overrides"]["options"])(what, value))
    for name in filter(override.get, ("namespace", "release_name")):
        raise Failure(f"{what}.{name} is set, but Run:ai's parts find each other by fixed names", "remove it.")
    override["task"] = read.one_of(*TASKS)(f"{what}.task", override["task"])
    return override


OF_A_CLUSTER: Table = {
    "version": (read_version, ""),
    "domain": (_domain, ""),
    "cluster_domain": (_domain, ""),
    "address": (matching(r"([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?", "10.0.0.5 or 10.0.0.5:8443"), ""),
    "username": (read.text, ""),
    "password": (read.text, ""),
    "registry_server": (read.text, JFROG),
    "registry_username": (read.text, "self-hosted-image-puller-prod"),
    "registry_token": (read.text, ""),
    "tls": (read.one_of("self_signed", "provided", "cert_manager"), "self_signed"),
    "tls_cert": (read.certificates, ""),
    "tls_key": (private_key, ""),
    "tls_issuer": (_issuer, ""),
    "ca_cert": (read.certificates, ""),
    "ingress_class": (dns_name, ""),
    "ingress_namespace": (_label, "ingress-nginx"),
    "ingress_expose": (read.one_of("auto", "load_balancer", "nodes"), "auto"),
    "storage_class": (dns_name, ""),
    "min_gpu_nodes": (read.whole_number, 1),
    "chart_repositories": (read.list_of(read.options(STACK_OPTIONS["chart_repositories"]["options"])), []),
    "overrides": (read.list_of(_override), []),
    "adopt": (read.switch, False),
    "timeout": (read.seconds, 1800),
}
"""The settings that a tenant may set too."""

OF_A_RUN: Table = {**OF_A_CLUSTER, "confirm_delete_teams": (read.names(read.text), [])}
"""Those settings, plus the consent that holds for one run and so is never stored with a tenant."""

OF_THE_ROLE: Table = {
    **OF_A_RUN,
    "environment": (read.one_of("host", "registration", "tenant", "dedicated"), "host"),
    "engine": (read.one_of("native", "platform"), "native"),
    "state": (read.one_of("present", "absent"), "present"),
    "confirm_delete": (read.text, ""),
    "cluster_name": (_label, ""),
    "teams": (read_teams, []),
    "on_host_nodes": (read.switch, False),
    "host_kubeconfig": (as_given, None),
    "host_context": (read.text, None),
    "platform": (read.options(_PLATFORM), {}),
    # These are read elsewhere: the connection, the playbook's switch, and the options of the REST modules.
    **dict.fromkeys(
        ("kubeconfig", "context", "enabled", "url", "client_id", "client_secret", "validate_certs"), (as_given, None)
    ),
}


def read_runai(table: Table, variables: Mapping[str, Any], run: Run, prefix: str = PREFIX) -> Variables:
    settings = read_variables(prefix, table, variables)
    run.conceal(*(settings[name] for name in SECRETS), *secret_values(STACK_OPTIONS, settings.values))
    return settings


def role_settings(variables: Mapping[str, Any], run: Run) -> Variables:
    settings = read_runai(OF_THE_ROLE, variables, run)
    environment = settings["environment"]
    if environment in ("registration", "tenant") or (environment, settings["engine"]) == ("dedicated", "platform"):
        settings.require("cluster_name", f"environment {environment} is about one cluster")
    if settings["teams"] and (environment in ("host", "registration") or settings["engine"] == "platform"):
        raise Failure("runai_teams is for the native engine's environments tenant and dedicated", "remove it.")
    for name in ("chart_repositories", "overrides"):
        if settings[name] and settings["engine"] == "platform":
            raise Failure(f"runai_{name} is for the native engine", "remove it, or edit the Platform's templates.")
    if is_open_source(settings["version"]) and settings["engine"] == "platform":
        raise Failure("the Platform's templates install Run:ai 2", "remove runai_version, or use engine native.")
    target = "runai" if environment == "host" else settings["cluster_name"] or "runai"
    if settings["state"] == "absent" and settings["confirm_delete"] != target:
        raise Failure("removal needs a confirmation", f"set runai_confirm_delete={target}.")
    return settings
