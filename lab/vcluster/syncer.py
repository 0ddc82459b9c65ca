"""Starts the parts of the syncer that a release's values ask for."""

import asyncio

from aiohttp import web

from .. import pki, runai, serving
from ..kube import NAMESPACES, PODS, ApiError, Resource
from ..kubelet import LOG_PATH
from ..network import Network
from ..objects import Json, Key, annotations, changes, deleting, labels, selects
from . import claims, networking, translate
from .nodes import NodeSyncer
from .pair import Pair
from .pods import PodSyncer

BUDGETS = Resource("policy/v1", "poddisruptionbudgets")
CLASSES = {
    "runtimeClasses": Resource("node.k8s.io/v1", "runtimeclasses"),
    "priorityClasses": Resource("scheduling.k8s.io/v1", "priorityclasses"),
    "storageClasses": claims.STORAGE_CLASSES,
    "ingressClasses": Resource("networking.k8s.io/v1", "ingressclasses"),
}
DEFINITIONS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions")


async def run(pair: Pair, network: Network, authority: pki.Authority) -> None:
    """Sync until cancelled."""
    release = pair.release

    async def logs(request: web.Request) -> web.Response:
        key = translate.host_key(release, (request.match_info["namespace"], request.match_info["pod"]))
        query = {name: request.query[name] for name in ("previous", "tailLines") if name in request.query}
        path = PODS.path(*key, "log")
        try:
            text = await pair.host.kube.text(
                "GET", path, None, "json", container=request.match_info["container"], **query
            )
        except ApiError as error:
            return web.Response(status=error.status, text=str(error))
        return web.Response(text=text)

    # The tenant's API server takes this for the kubelet of every node.
    app = web.Application()
    app.router.add_get(LOG_PATH, logs)
    async with serving.https(
        app, network.address, authority.server_context(network.address, verify_clients=True)
    ) as port:
        kubelet = (network.address, port)
        with network.route(kubelet, kubelet):
            for name, resource in CLASSES.items():
                if release.enabled(f"sync.fromHost.{name}"):
                    await _import_classes(pair, resource, release.get(f"sync.fromHost.{name}.selector", {}))
            for name, settings in release.get("sync.fromHost.customResources", {}).items():
                if settings.get("enabled"):
                    await _import_custom(pair, name)
            if standard := release.get("policies.podSecurityStandard"):
                await _label_namespaces(pair, standard)
            await runai.follow(pair.tenant)
            if release.enabled("sync.toHost.persistentVolumeClaims"):
                await claims.start(pair)
            if release.enabled("sync.toHost.podDisruptionBudgets"):
                await _export(pair, BUDGETS)
            await networking.start(pair)
            await NodeSyncer(pair, kubelet).start()
            if release.enabled("sync.toHost.pods"):
                await PodSyncer(pair).start()
            await asyncio.Future()


async def _label_namespaces(pair: Pair, standard: str) -> None:
    """Have the tenant's own API server enforce the Pod Security standard, and put back a label that is changed."""
    namespaces, prefix = await pair.tenant.watch(NAMESPACES), "pod-security.kubernetes.io/"
    wanted = {"enforce": standard, "enforce-version": "latest", "warn": standard, "warn-version": "latest"}

    async def reconcile(key: Key) -> None:
        namespace = namespaces.get(key)
        if namespace and labels(namespace).get(f"{prefix}enforce") != standard:
            marks = {prefix + name: value for name, value in wanted.items()}
            await pair.tenant.kube.patch(NAMESPACES, namespace, {"metadata": {"labels": marks}})

    pair.tenant.controller(reconcile).follow(namespaces)


async def _import_classes(pair: Pair, resource: Resource, selector: Json) -> None:
    """Show the host's classes in the tenant, and remove any that the tenant makes itself."""
    originals, copies = await pair.host.watch(resource), await pair.tenant.watch(resource)

    async def reconcile(key: Key) -> None:
        original, copy = originals.get(key), copies.get(key)
        if key[1].startswith("system-"):  # Every cluster has the two critical priority classes already.
            return
        if original and selects(selector, labels(original)):
            if not copy:
                metadata = {"name": key[1], "labels": labels(original), "annotations": annotations(original)}
                await copies.catch_up(await pair.tenant.kube.create(resource, original | {"metadata": metadata}))
        elif copy:
            await pair.tenant.kube.delete(resource, copy)

    pair.tenant.controller(reconcile).follow(originals, copies)


async def _import_custom(pair: Pair, name: str) -> None:
    """Copy a cluster-scoped kind, named PLURAL.GROUP/VERSION, and then its objects."""
    definition, _, version = name.partition("/")
    plural, _, group = definition.partition(".")
    original = await pair.host.kube.call("GET", DEFINITIONS.path(name=definition))
    await pair.tenant.kube.apply(
        {key: original[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": {"name": definition}}
    )
    await _import_classes(pair, Resource(f"{group}/{version}", plural), {})


async def _export(pair: Pair, resource: Resource) -> None:
    """Keep a host copy of each of the tenant's disruption budgets."""
    originals, copies = await pair.watch(resource)

    async def reconcile(key: Key) -> None:
        original, copy = originals.get(key), copies.get(translate.host_key(pair.release, key))
        if copy and not (original and translate.is_copy_of(copy, original)):
            await pair.host.kube.delete(resource, copy)
        elif original and not deleting(original):
            spec = dict(original["spec"])
            if "selector" in spec:
                # No term for the tenant's namespace is added, so a budget also covers namesakes in others.
                spec["selector"] = translate.host_selector(pair.release, spec["selector"])
            if not copy:
                metadata = translate.host_metadata(pair.release, original)
                async with pair.reporting(original, "create object"):
                    await copies.catch_up(await pair.host.kube.create(resource, {"metadata": metadata, "spec": spec}))
            elif resource == BUDGETS and spec != copy["spec"]:
                async with pair.reporting(original, "update object"):
                    await pair.host.kube.patch(resource, copy, {"spec": changes(copy["spec"], spec)})

    pair.control(reconcile, originals, copies)
