"""Internal: read tenant_ingress and tenant_load_balancers, and say what they mean for the tenant's cluster."""

from __future__ import annotations

import re
from dataclasses import replace

from ..._core.data import Object, dig
from ..._core.domains import covers, is_within
from ..._core.errors import Failure, shown
from ..._core.input import dns_label, dns_name, labels, matching, names, record, switch
from ..._core.names import check_dns_label, check_dns_name, check_label_key
from ..._core.quantity import as_quantity
from ..._state.served import domains_of
from ..._state.spec import TenantSpec
from ..._systems.vcluster.request import VCluster
from ..._systems.vcluster.serving import POLICY_SYNC, Controller, Serving
from ..._systems.vcluster.values import CHART_QUOTA, default_values, with_user_values

BALANCERS, NODE_PORTS = "services.loadbalancers", "services.nodeports"
# Kubernetes gives each port of a load balancer a node port, and counts those separately.
_PORTS_OF_A_BALANCER = 10


def _domain(what: str, given: str) -> str:
    domain = given.lower().removesuffix(".")
    name = domain.removeprefix("*.")
    if re.search(r"[/:]", name):
        raise Failure(f"{what} has {shown(given)}", "write only the name, without https://, a port or a path.")
    if not name.isascii():
        raise Failure(f"{what} has {shown(given)}", "write the name as DNS has it, in the form with xn--.")
    if "*" in name or "." not in name.strip(".") or name.startswith(".") or name.replace(".", "").isdigit():
        raise Failure(
            f"{what} has {shown(given)}",
            "write a name like nlp.example.com, which covers all under it too, or *.nlp.example.com for only those.",
        )
    check_dns_name(what, name)
    return domain


def _gateway(what: str, value: object) -> str:
    namespace, name = matching(r"[^/]+/[^/]+", "NAMESPACE/NAME")(what, value).split("/")
    return f"{check_dns_label(what, namespace)}/{name if name == '*' else check_dns_name(what, name)}"


_INGRESS = record(
    {
        "class": dns_name,
        "controller_namespace": dns_label,
        "controller_labels": labels,
        "domains": names(_domain),
        "gateway": _gateway,
        "own_certificates": switch,
    },
    required=("class", "controller_namespace", "domains"),
)


def read_ingress(what: str, value: object) -> Object:
    if value == {} or str(value).strip().lower() in ("{}", "none", "false"):
        return {}
    ingress = _INGRESS(what, value)
    if not ingress["domains"]:
        raise Failure(f"{what}.domains is empty", f"list the domains that it may serve, or remove {what}.")
    return ingress


def _annotation(what: str, key: str) -> str:
    if key.endswith(("/", "/*")):
        return f"{check_dns_name(what, key.rpartition('/')[0])}/"
    if "/" not in key:
        raise Failure(f"{what} has {shown(key)}, which would allow nothing more", "end a prefix with a slash.")
    return check_label_key(what, key)


read_annotations = names(_annotation)


def ingress_of(spec: TenantSpec) -> Object:
    return {} if spec.isolation == "private" else spec.ingress


def balancers_of(spec: TenantSpec) -> int:
    return 0 if spec.isolation == "private" else spec.load_balancers


def is_capped_by_hand(spec: TenantSpec, key: str) -> bool:
    """Say whether the operator has set this entry of the quota itself."""
    return key in spec.quota or key in dig(spec.values, CHART_QUOTA, {})


def with_serving(cluster: VCluster, spec: TenantSpec) -> VCluster:
    """Return the cluster with its ingress controller, its load balancers and its own NetworkPolicies."""
    controller = None
    if ingress := spec.ingress:
        _check_api_is_apart(cluster, spec)
        controller = Controller(ingress["controller_namespace"], ingress.get("controller_labels", {}))
    is_fenced = dig(with_user_values(default_values(cluster, "", ""), spec.values), "policies.networkPolicy.enabled")
    serving = Serving(
        controller=controller,
        has_balancers=spec.load_balancers > 0,
        # Values that turn the sync on or off keep their plain meaning.
        narrows=bool(is_fenced) and dig(spec.values, POLICY_SYNC) is None,
    )
    return replace(cluster, serving=serving, quota={**cluster.quota, **_caps(cluster, spec)})


def _caps(cluster: VCluster, spec: TenantSpec) -> Object:
    count = spec.load_balancers
    if not count:
        return {}
    if is_capped_by_hand(spec, BALANCERS):
        raise Failure(
            f"tenant_load_balancers and a quota on {BALANCERS} both count its load balancers",
            "remove that key from tenant_quota or tenant_values.",
        )
    caps = {BALANCERS: str(count)}
    if not is_capped_by_hand(spec, NODE_PORTS) or cluster.quota.get(NODE_PORTS) is not None:
        caps[NODE_PORTS] = str(int(as_quantity(cluster.quota.get(NODE_PORTS)) or 0) + count * _PORTS_OF_A_BALANCER)
    return caps


def _check_api_is_apart(cluster: VCluster, spec: TenantSpec) -> None:
    host = cluster.expose.host
    if is_within(host, domains_of(spec)):
        domain = next(each for each in domains_of(spec) if covers(each, host))
        raise Failure(
            f"tenant_expose.host {host} lies in its domain {domain}, so the tenant could cut you off from its API",
            "give the API a name outside tenant_ingress.domains.",
        )
