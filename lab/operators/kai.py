"""Stands in for KAI's operator, and for the hooks that create and delete its Config."""

import yaml

from ..control import Cache
from ..kai.model import CONFIGS, SHARDS
from ..kube import CONFIG_MAPS, Resource
from ..objects import Json, dig, key_of, name_of, steering
from .operator import DEPLOYMENTS, Operator, condition, workload

ROLLING = ("pod-grouper", "podgroup-controller", "queue-controller")
SERVICES = ("admission", "binder", *ROLLING)
MANAGED_BY = "app.kubernetes.io/managed-by"


class KaiOperator(Operator):
    selector = "app=kai-operator"

    _configs: Cache
    _shards: Cache
    _manifests: Cache
    _operands: Cache
    _hooked: object = None

    async def _watch(self) -> None:
        self._configs, self._shards = await self._follow(CONFIGS), await self._follow(SHARDS)
        self._manifests = await self._follow(CONFIG_MAPS, self.selector)
        self._operands = await self._follow(DEPLOYMENTS, f"{MANAGED_BY}=kai-operator")

    async def _operate(self, deployment: Json) -> None:
        namespace = key_of(deployment)[0]
        await self._run_hook(namespace)
        config = self._configs.get(("", "kai-config"))
        if not config:
            return
        owners: list[tuple[Cache, Resource, Json, tuple[str, ...]]] = [(self._configs, CONFIGS, config, SERVICES)]
        owners += [(self._shards, SHARDS, shard, (f"kai-scheduler-{name_of(shard)}",)) for shard in self._shards]
        wanted = [_service(namespace, name, config, owner) for _, _, owner, names in owners for name in names]
        await self._keep(self._operands, DEPLOYMENTS, wanted)
        for cache, resource, owner, names in owners:
            if not steering(owner, "ignored"):
                lacking = [name for name in names if not _is_available(self._operands.get((namespace, name)))]
                await self._report(cache, resource, owner, _conditions(owner, lacking))

    async def _clean_up(self) -> None:
        await self._keep(self._operands, DEPLOYMENTS, [])
        await self._keep(self._configs, CONFIGS, [])

    async def _run_hook(self, namespace: str) -> None:
        """Once for each change, so that a Config which is edited or deleted later stays so."""
        manifest = self._manifests.get((namespace, "kai-config-manifest"))
        if manifest and manifest["metadata"]["resourceVersion"] != self._hooked:
            await self._configs.catch_up(await self._kube.apply(yaml.safe_load(manifest["data"]["kai-config.yaml"])))
            self._hooked = manifest["metadata"]["resourceVersion"]


def _service(namespace: str, name: str, config: Json, owner: Json) -> Json:
    resources = dig(config, "spec.podGrouper.service.resources", {}) if name == "pod-grouper" else {}
    pod = {**dig(config, "spec.global", {}), "containers": [{"name": "main", "image": name, "resources": resources}]}
    fault = {"lab.gpufleet.io/fail": text} if (text := steering(owner, "fail")) else {}
    strategy = {"type": "RollingUpdate" if name in ROLLING else "Recreate"}
    return workload("Deployment", namespace, name, {MANAGED_BY: "kai-operator"}, pod, fault, strategy=strategy)


def _is_available(deployment: Json | None) -> bool:
    """As upstream judges it: a new pod exists, and some pod is ready, which may be the old one."""
    return bool(dig(deployment, "status.updatedReplicas") and dig(deployment, "status.availableReplicas"))


def _conditions(owner: Json, lacking: list[str]) -> list[Json]:
    seen = owner["metadata"]["generation"]
    detail = f"deployments not available: {', '.join(lacking)}" if lacking else ""
    return [
        condition("Reconciling", False, "reconciled", observedGeneration=seen),
        condition("Deployed", True, "deployed", observedGeneration=seen),
        condition("Available", not lacking, "available", detail, observedGeneration=seen),
        condition("DependenciesFulfilled", True, "dependencies_fulfilled", observedGeneration=seen),
        condition("Ready", not lacking, "not_ready" if lacking else "ready", observedGeneration=seen),
    ]
