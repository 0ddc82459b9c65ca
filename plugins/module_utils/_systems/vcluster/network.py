"""Internal: a tenant cluster's network policies, which take the place of the chart's.

The chart's let a control plane call any address on port 443, and no other policy could take that back. They also send
DNS queries to 8.8.8.8. Ours are outside the release, so a new address of the host restarts no control plane.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from ..._core.data import Object, dig, merge, nest
from ..._core.effects import STOPS, Effect
from ..._core.errors import Failure
from ..._core.names import DOMAIN, OURS, SYNCED_LABEL
from ..._core.run import Change, Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_deleted, ensure_spec
from ..._kube.kinds import NETWORK_POLICY, SECRET
from ..._kube.objects import name_of, secret_data
from .addresses import HostNetwork, Server, pods_in, ports
from .host_names import namespace_label
from .request import VCluster
from .rules import licence_secret_of
from .serving import DEFAULT_DENY
from .shapes import items
from .values import default_values, with_user_values

POLICY_LABEL = f"{DOMAIN}/network-of"
"""The label on each of our policies. Its value is the cluster's name."""

_SETTINGS = "policies.networkPolicy"
_FROM_CONTROLLER, _FROM_BALANCERS = "from-ingress-controller", "from-load-balancers"
_STOPPED = {_FROM_CONTROLLER: "traffic from the ingress controller", _FROM_BALANCERS: "traffic from load balancers"}
_BOTH = ("TCP", "UDP")
_API, _DNS = ports(8443), ports(1053, protocols=_BOTH)
# A tenant chooses the labels of its own pods.
_NOT_SYNCED = {"matchExpressions": [{"key": SYNCED_LABEL, "operator": "DoesNotExist"}]}
_PLATFORM = {"namespaceSelector": {}, "podSelector": {"matchLabels": {"app": "loft"}, **_NOT_SYNCED}}
_RESTORE = {"podSelector": {"matchLabels": {"app": "vcluster-snapshot"}, **_NOT_SYNCED}}


def without_chart_policies(values: Object) -> Object:
    """Return the values with the chart's own policies turned off."""
    return merge(values, nest({f"{_SETTINGS}.enabled": False}))


def ensure_policies(kube: Kube, run: Run, cluster: VCluster) -> list[str]:
    """Write the cluster's policies, delete those that it no longer needs, and return the names of the rest."""
    live = {name_of(each): each for each in own_policies(kube, cluster.name, cluster.namespace)}
    wanted = _wanted(kube, run, cluster, live)
    for name, spec in wanted.items():
        ensure_spec(kube, run, NETWORK_POLICY, _policy(cluster.name, cluster.namespace, name, spec))
    for name in sorted(live.keys() - wanted.keys()):
        stopped = _STOPPED.get(name.removeprefix(f"{cluster.name}-"))
        with run.noting(partial(_stopping, stopped)):
            ensure_deleted(kube, run, NETWORK_POLICY, live[name])
    return list(wanted)


def _stopping(traffic: str | None, _change: Change) -> list[Effect]:
    return [Effect(STOPS, traffic)] if traffic else []


def own_policies(kube: Kube, name: str, namespace: str) -> list[Object]:
    found = kube.find(NETWORK_POLICY, namespace, labels=f"{POLICY_LABEL}={name}")
    return [each for each in found if SYNCED_LABEL not in each["metadata"]["labels"]]


@contextlib.contextmanager
def way_to(kube: Kube, name: str, namespace: str, server: Server | None) -> Iterator[None]:
    """Let a control plane call one more server for a while. After a kill, the next onboarding removes the policy."""
    # Where no policy selects the control plane, this one would close everything else.
    if not server or not own_policies(kube, name, namespace):
        yield
        return
    spec = _to_server(HostNetwork(kube), kube.run, name, server, None)
    policy = _policy(name, namespace, f"{name}-to-snapshot-store", spec)
    written = kube.apply(NETWORK_POLICY, policy)
    try:
        yield
    finally:
        kube.delete(NETWORK_POLICY, written)


def _wanted(kube: Kube, run: Run, cluster: VCluster, live: Mapping[str, Object]) -> dict[str, Object]:
    """Return the spec of each policy by its name. Those that allow more come after the one that they extend."""
    name, host = cluster.name, HostNetwork(kube)
    settings = dig(with_user_values(default_values(cluster, "", ""), cluster.values), _SETTINGS, {})
    if not dig(settings, "enabled"):
        return {}
    if dig(settings, "fallbackDns"):
        raise Failure(
            f"{_SETTINGS}.fallbackDns has no effect, since its DNS asks the nodes' own resolvers",
            "remove it, and name any other resolver in controlPlane.coredns.overwriteConfig.",
        )
    platform = _platform(kube, cluster)
    wanted = {f"{name}-control-plane": _of_control_plane(host, name, settings, has_platform=bool(platform))}
    if cluster.isolation != "private":
        wanted |= _of_workloads(host, cluster, settings) | _from_outside(host, cluster)
    charts = (dig(chart, "chart.repo") for __, chart in items(cluster.values, "experimental.deploy.vcluster.helm"))
    urls = filter(None, [platform, cluster.oidc and cluster.oidc.issuer_url, *charts])
    for server in sorted({Server.at(str(url)) for url in urls}):
        key = f"{name}-to-{re.sub('[^a-z0-9]', '-', server.host)[:180]}-{server.port}"
        wanted[key] = _to_server(host, run, name, server, live.get(key))
    return wanted


def _of_control_plane(host: HostNetwork, name: str, settings: Object, *, has_platform: bool) -> Object:
    peers, workloads = _pods({"release": name}), _pods({SYNCED_LABEL: name})
    ingress = [{"ports": _API}, {"from": [peers, _RESTORE, _PLATFORM]}, {"from": [workloads], "ports": _DNS}]
    inside = [peers, workloads, pods_in("kube-system", {"k8s-app": "kube-dns"}), *([_PLATFORM] if has_platform else [])]
    return _spec(
        {"release": name},
        ingress=[*ingress, *_user_rules(settings, "controlPlane.ingress")],
        egress=[{"to": inside}, *host.rules_to_api(), *_user_rules(settings, "controlPlane.egress")],
    )


def _of_workloads(host: HostNetwork, cluster: VCluster, settings: Object) -> dict[str, Object]:
    name = cluster.name
    own, resolver = {SYNCED_LABEL: name}, {SYNCED_LABEL: name, "k8s-app": "vcluster-kube-dns"}
    control_plane, workloads = _pods({"release": name}), _pods(own)
    let_in, to_api = _user_rules(settings, "workload.ingress"), {"to": [control_plane], "ports": [*_DNS, *_API]}
    egress = [{"to": [workloads]}, *_to_public(host, settings), *_user_rules(settings, "workload.egress")]
    # The API does not tell which resolvers the nodes have.
    to_resolvers = [{"ports": ports(53, protocols=_BOTH)}]
    if not cluster.serving.narrows:
        return {
            f"{name}-workloads": _spec(
                own, ingress=[{"from": [control_plane, workloads]}, *let_in], egress=[to_api, *egress]
            ),
            f"{name}-dns": _spec(resolver, egress=to_resolvers),
        }
    # Policies only add up, so a tenant's own can narrow nothing but what these two leave out.
    return {
        f"{name}-default-ingress": _unless_denied(name, ingress=[{"from": [workloads]}]),
        f"{name}-default-egress": _unless_denied(name, egress=egress),
        f"{name}-workloads": _spec(
            own, ingress=[{"from": [control_plane]}, *let_in], egress=[to_api, {"to": [_pods(resolver)], "ports": _DNS}]
        ),
        f"{name}-dns": _spec(resolver, ingress=[{"from": [workloads], "ports": _DNS}], egress=to_resolvers),
    }


def _to_public(host: HostNetwork, settings: Object) -> list[Object]:
    public = dig(settings, "workload.publicEgress")
    if not public or not public.get("enabled", True):
        return []
    peers = host.public_block(dig(public, "cidr", "0.0.0.0/0"), (cidr for __, cidr in items(public, "except")))
    return [{"to": peers}] if peers else []


def _unless_denied(name: str, **rules: list[Object]) -> Object:
    """Return a policy for one direction, which leaves out the pods of the namespaces that the tenant has closed."""
    spec = _spec({SYNCED_LABEL: name}, **rules)
    is_open = {"key": namespace_label(DEFAULT_DENY, name), "operator": "NotIn", "values": [*rules, "all"]}
    return merge(spec, {"podSelector": {"matchExpressions": [is_open]}})


def _from_outside(host: HostNetwork, cluster: VCluster) -> dict[str, Object]:
    peers: dict[str, list[Object]] = {}
    if controller := cluster.serving.controller:
        peers[_FROM_CONTROLLER] = [
            merge(pods_in(controller.namespace, dict(controller.labels)), {"podSelector": _NOT_SYNCED})
        ]
    if cluster.serving.has_balancers:
        peers[_FROM_BALANCERS] = host.outside_peers()
    own = {SYNCED_LABEL: cluster.name}
    return {f"{cluster.name}-{source}": _spec(own, ingress=[{"from": each}]) for source, each in peers.items()}


def _to_server(host: HostNetwork, run: Run, name: str, server: Server, live: Object | None) -> Object:
    rules = host.rules_to(server)
    if not rules:
        run.warn(
            f"{server.host} does not resolve from here. If its address is private and new, let the control plane of "
            f"{name} reach it with {_SETTINGS}.controlPlane.egress in its values."
        )
        # A resolver that is down must not cut a control plane off.
        rules = dig(live, "spec.egress") or [host.rule_to_public(server.port)]
    return _spec({"release": name}, egress=rules)


def _platform(kube: Kube, cluster: VCluster) -> str:
    """Return the host of the Platform that licenses the cluster, if one does."""
    if cluster.platform_host:
        return cluster.platform_host
    return secret_data(kube.get(SECRET, *licence_secret_of(cluster, cluster.values))).get("host", b"").decode().strip()


def _user_rules(settings: Object, path: str) -> list[Object]:
    """Return the user's own rules, with the protocol that the API server would add."""
    rules = [rule for __, rule in items(settings, path)]
    given = [port for rule in rules for __, port in items(rule, "ports")]
    if not all(isinstance(each, Mapping) for each in (*rules, *given)):
        raise Failure(f"{_SETTINGS}.{path} must list a NetworkPolicy's rules, as in [{{ports: [{{port: 5432}}]}}].")
    return [{**rule, "ports": [{"protocol": "TCP", **port} for __, port in items(rule, "ports")]} for rule in rules]


def _pods(labels: Object) -> Object:
    return {"podSelector": {"matchLabels": labels}}


def _spec(labels: Object, **rules: list[Object]) -> Object:
    return dict(_as_stored({**_pods(labels), "policyTypes": [each.title() for each in rules], **rules}))


def _as_stored(data: Any) -> Any:
    """Drop the empty fields that the API server drops, so that a live spec can be compared exactly."""
    if isinstance(data, Mapping):
        kept = {
            key: value for key, value in data.items() if value not in (None, []) and (value or key != "matchLabels")
        }
        return {key: _as_stored(value) for key, value in kept.items()}
    return list(map(_as_stored, data)) if isinstance(data, list) else data


def _policy(cluster: str, namespace: str, name: str, spec: Object) -> Object:
    return NETWORK_POLICY.new(name, namespace, metadata={"labels": {**OURS, POLICY_LABEL: cluster}}, spec=spec)
