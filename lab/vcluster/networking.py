"""Keeps a host copy of each of a tenant's Services, endpoints, Ingresses, HTTPRoutes and NetworkPolicies."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial

import yaml

from .. import layout
from ..control import until
from ..kube import NAMESPACES, SERVICES, Resource
from ..objects import Json, Key, annotations, changes, deleting, dig, key_of, uid_of
from . import translate
from .pair import Pair
from .release import Release

INGRESSES = Resource("networking.k8s.io/v1", "ingresses")
POLICIES = Resource("networking.k8s.io/v1", "networkpolicies")
ENDPOINTS = Resource("v1", "endpoints")
GATEWAYS = Resource("gateway.networking.k8s.io/v1", "gateways")
ROUTES = Resource("gateway.networking.k8s.io/v1", "httproutes")
API_SERVICE = ("default", "kubernetes")

Translation = Callable[[Release, Json], Json]


async def start(pair: Pair) -> None:
    release = pair.release
    if release.enabled("sync.toHost.services"):
        await _export(pair, SERVICES, _service)
    if release.enabled("sync.toHost.endpoints"):
        services = await pair.tenant.watch(SERVICES)

        def is_hand_written(key: Key) -> bool:
            return bool(service := services.get(key)) and not dig(service, "spec.selector")

        await _export(pair, ENDPOINTS, lambda _, each: {"subsets": each.get("subsets")}, is_hand_written)
    if release.enabled("sync.toHost.networkPolicies"):
        await _export(pair, POLICIES, _policy)
    if release.enabled("sync.toHost.ingresses"):
        await _export(pair, INGRESSES, _ingress)
    if release.enabled("sync.toHost.gatewayApi.httpRoutes"):
        for definition in yaml.safe_load_all((layout.PACKAGE / "manifests/gateway-api.yaml").read_text()):
            await pair.tenant.kube.apply(definition)
        for resource in (GATEWAYS, ROUTES):
            await until(partial(pair.tenant.kube.call, "GET", resource.path()))
        await _import_gateways(pair)
        await _export(pair, ROUTES, _route)


async def _export(
    pair: Pair, resource: Resource, translated: Translation, is_synced: Callable[[Key], bool] = lambda _: True
) -> None:
    """A copy that was edited is restored, and one that was deleted takes the tenant's object with it."""
    release, host, tenant = pair.release, pair.host.kube, pair.tenant.kube
    originals, copies = await pair.watch(resource)
    agreed: dict[Key, tuple[str, Json, Json]] = {}  # The original's UID, annotations and body at the last sync.

    async def reconcile(key: Key) -> None:
        original, copy = originals.get(key), copies.get(translate.host_key(release, key))
        if key == API_SERVICE or not key[1] or (copy and translate.tenant_key(copy) != key):
            return
        if not original or deleting(original) or (copy and not translate.is_copy_of(copy, original)):
            agreed.pop(key, None)
            if copy:
                await host.delete(resource, copy)
            return
        if not is_synced(key):
            return
        body, notes = translated(release, original), translate.plain_annotations(original)
        uid, old_notes, old_body = agreed.get(key, ("", notes, body))
        if not copy and uid == uid_of(original):
            await tenant.delete(resource, original)
            return
        if copy:
            agreed.setdefault(key, (uid_of(original), notes, body))
            # Of a Service, as of annotations, only the tenant's edits are carried over.
            live = old_body if resource == SERVICES else {field: copy.get(field) for field in body}
            if patch := changes(
                {**live, "metadata": {"annotations": old_notes}}, {**body, "metadata": {"annotations": notes}}
            ):
                async with pair.reporting(original, "update object"):
                    await copies.catch_up(await host.patch(resource, copy, patch))
            if "status" in copy and (status := changes(original.get("status", {}), copy["status"])):
                await tenant.patch(resource, original, {"status": status}, "status")
        else:
            async with pair.reporting(original, "create object"):
                metadata = translate.host_metadata(release, original)
                await copies.catch_up(await host.create(resource, {**_type_of(original), "metadata": metadata, **body}))
        agreed[key] = (uid_of(original), notes, body)

    pair.control(reconcile, originals, copies)


async def _import_gateways(pair: Pair) -> None:
    originals = await pair.host.watch(GATEWAYS)

    async def reconcile(key: Key) -> None:
        original, target = (
            originals.get(key),
            _mapped(pair.release.get("sync.fromHost.gateways.mappings.byName", {}), key),
        )
        if target and not original:
            await pair.tenant.kube.delete_path(GATEWAYS.path(*target))
        elif target and original:
            namespace = {"apiVersion": NAMESPACES.api_version, "kind": "Namespace", "metadata": {"name": target[0]}}
            await pair.tenant.kube.apply(namespace)
            metadata = {"namespace": target[0], "name": target[1], "annotations": annotations(original)}
            await pair.tenant.kube.apply({**_type_of(original), "metadata": metadata, "spec": original["spec"]})

    pair.tenant.controller(reconcile).follow(originals)


def _mapped(mappings: dict[str, str], key: Key) -> Key | None:
    namespace, _, name = (mappings.get("/".join(key)) or mappings.get(f"{key[0]}/*", "")).partition("/")
    return (namespace, key[1] if name == "*" else name) if namespace else None


def _type_of(obj: Json) -> Json:
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"]}


def _service_name(release: Release, namespace: str, name: str) -> str:
    return release.name if (namespace, name) == API_SERVICE else translate.host_key(release, (namespace, name))[1]


def _own_pods(release: Release, namespace: str | None) -> Json:
    return {translate.MANAGED_BY: release.name} | ({f"{translate.PREFIX}namespace": namespace} if namespace else {})


def _service(release: Release, service: Json) -> Json:
    """The host hands out its own addresses and node ports."""
    allocated = ("clusterIPs", "ipFamilies", "ipFamilyPolicy", "healthCheckNodePort")
    spec = {field: deepcopy(value) for field, value in service["spec"].items() if field not in allocated}
    if spec.get("clusterIP") != "None":
        spec.pop("clusterIP", None)
    for port in spec.get("ports", []):
        port.pop("nodePort", None)
    if "selector" in spec:
        spec["selector"] = translate.host_labels(release, spec["selector"]) | _own_pods(release, key_of(service)[0])
    return {"spec": spec}


def _ingress(release: Release, ingress: Json) -> Json:
    """Hosts, classes and annotations pass as they are."""
    namespace, spec = key_of(ingress)[0], deepcopy(ingress["spec"])
    paths = [path for rule in spec.get("rules", []) for path in dig(rule, "http.paths", [])]
    for backend in (spec.get("defaultBackend", {}), *(path["backend"] for path in paths)):
        for target in backend.values():
            target["name"] = _service_name(release, namespace, target["name"])
    for entry in spec.get("tls", []):
        if "secretName" in entry:
            entry["secretName"] = translate.host_key(release, (namespace, entry["secretName"]))[1]
    return {"spec": spec}


def _route(release: Release, route: Json) -> Json:
    namespace, spec = key_of(route)[0], deepcopy(route["spec"])
    origins = {new: old for old, new in release.get("sync.fromHost.gateways.mappings.byName", {}).items()}
    for parent in spec.get("parentRefs", []):
        key = (parent.get("namespace", namespace), parent["name"])
        parent["namespace"], parent["name"] = _mapped(origins, key) or key
    for backend in (each for rule in spec.get("rules", []) for each in rule.get("backendRefs", [])):
        backend["name"] = _service_name(release, backend.get("namespace", namespace), backend["name"])
        if "namespace" in backend:
            backend["namespace"] = release.namespace
    return {"spec": spec}


def _policy(release: Release, policy: Json) -> Json:
    """Selectors are confined to the tenant's pods. An ipBlock, and a rule without peers, pass as they are."""
    namespace, spec = key_of(policy)[0], deepcopy(policy["spec"])

    def confined(peer: Json) -> Json:
        if "ipBlock" in peer:
            return peer
        pods = translate.host_selector(release, peer.get("podSelector", {}))
        spaces = translate.host_selector(release, peer.get("namespaceSelector", {}), translate.namespace_labels)
        own = _own_pods(release, None if "namespaceSelector" in peer else namespace)
        selector = {"matchLabels": pods.get("matchLabels", {}) | spaces.get("matchLabels", {}) | own}
        terms = [*pods.get("matchExpressions", []), *spaces.get("matchExpressions", [])]
        return {"podSelector": selector | ({"matchExpressions": terms} if terms else {})}

    for direction, peers in (("ingress", "from"), ("egress", "to")):
        for rule in (each for each in spec.get(direction, []) if peers in each):
            rule[peers] = list(map(confined, rule[peers]))
    return {"spec": spec | confined({"podSelector": spec.get("podSelector", {})})}
