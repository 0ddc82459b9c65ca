"""Internal: write a tenant's page as Markdown."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from ..._core.data import Object, to_yaml
from ..._core.errors import counted
from ..._core.names import MANAGER
from ..._systems.gpu_operator.model import PRODUCT
from ..._systems.kai.capacity import POOL_LABEL
from ..._systems.kai.queue import pod_labels
from ..access.token import DEFAULT_LIFETIME
from ..apps.room import Room
from ..fences.gpu_fractions import allows_fractions
from ..input.serving import BALANCERS, is_capped_by_hand
from ..input.storage import datasets_of, sizes_of
from . import examples
from .facts import Facts

MARK = f"<!-- Written by {MANAGER}, which replaces any edit. -->"

_UNLIMITED = "unlimited"
_NO_BALANCER = "none. A chart that has one fails with `exceeded quota`, so set its Service's type to ClusterIP"
_RDMA = (
    "Give the container a limit of 1 of the `rdma/` resource that `kubectl describe nodes` shows, usually `rdma/ib`.",
    "That gives it all of the node's adapters. It needs no `IPC_LOCK`.",
    "Mount an `emptyDir` with `medium: Memory` at `/dev/shm`.",
    "Set `NCCL_NET=IB`, so that NCCL fails rather than falls back to TCP. Leave `NCCL_IB_PKEY` unset.",
)
_WHY = """## When a pod waits

```sh
kubectl events --types=Warning
```"""


def page_of(facts: Facts) -> str:
    sections = (_login, _quota, _job, _choice, _gang, _topology, _rdma, _service, _storage, _why)
    paragraphs = [paragraph for section in sections for paragraph in section(facts)]
    return "\n\n".join([f"{MARK}\n# Your cluster: {facts.name}", *paragraphs]) + "\n"


def _login(facts: Facts) -> Iterator[str]:
    file = f"{facts.name}.yaml" if facts.login == "certificate" else f"{facts.name}.login.yaml"
    lifetime = facts.spec.token_lifetime or DEFAULT_LIFETIME
    how = {
        "oidc": "It holds no secret: kubectl opens your browser to log in, with the plugin `oidc-login` (kubelogin).",
        "token": f"Keep it secret. Its token lasts {lifetime} from when it was issued; then ask for the file again.",
        "certificate": "Keep it secret: it holds the administrator's certificate.",
    }
    yield "## Log in"
    yield f"Your operator gives you the file `{file}`. {how[facts.login]}"
    yield f'```sh\nexport KUBECONFIG="$PWD/{file}"\nkubectl get namespaces\n```'


def _quota(facts: Facts) -> Iterator[str]:
    spec, is_private = facts.spec, facts.spec.isolation == "private"
    lines = [_node_pool(facts, name) for name in facts.offers] or [f"GPUs: {_gpus(facts, facts.room)}"]
    if spec.runai:
        lines += [f"Run:ai project {each['name']}: {each.get('gpus', 0)} guaranteed." for each in spec.runai_teams]
    else:
        lines += [*_caps("CPUs", spec.cpu_limit), *_caps("Memory", spec.memory_limit)]
        if allows_fractions(spec):
            lines.append('For part of a GPU, give a pod the annotation `gpu-fraction: "0.5"` in place of the limit.')
    if spec.isolation == "shared":
        lines.append(f"A pod without a GPU may request {spec.max_pod_cpu} CPUs and {spec.max_pod_memory} of memory.")
    if not is_private:
        lines += [f"`{key}`: at most {cap}." for key, cap in sorted(spec.quota.items()) if cap is not None]
    yield "## Your quota"
    yield _bullets(lines)


def _caps(what: str, given: str | dict[str, str]) -> list[str]:
    caps = {f" in node pool `{pool}`": cap for pool, cap in given.items()} if isinstance(given, dict) else {"": given}
    return [f"{what} of GPU pods{where}: at most {cap}." for where, cap in caps.items() if cap != _UNLIMITED]


def _node_pool(facts: Facts, name: str) -> str:
    offer = facts.offers[name]
    models = f" ({_codes(offer.products)})" if offer.products else ""
    return f"GPUs in node pool `{name}`{models}: {_gpus(facts, offer.room)}"


def _choice(facts: Facts) -> Iterator[str]:
    if len(facts.offers) < 2:
        return
    first, second, *__ = facts.offers
    yield "## Choose a GPU model"
    if facts.has_defaults:
        yield (
            f"A pod runs in node pool `{first}` unless it chooses another. It can select the model by `{PRODUCT}`, in "
            "its `nodeSelector` or required affinity, or name the node pool in a label:"
        )
        labels = {POOL_LABEL: second}
    else:
        yield f"The examples run in node pool `{first}`. For `{second}`, give the pod these labels instead:"
        labels = pod_labels(facts.name, second)
    yield f"```yaml\n{to_yaml({'metadata': {'labels': labels}})}```"
    yield "A pod waits when its node pool is full, and all pods of a gang run in the same one."


def _gpus(facts: Facts, room: Room) -> str:
    guarantee, most = room.guarantee or 0, room.most
    if facts.spec.runai:
        return "those of your nodes, which Run:ai divides among your projects."
    if facts.spec.isolation != "shared":
        # Neither the nodes nor their GPUs are spelt out, since a move changes them without a visit to the tenant.
        cap = "" if room.cap is None else f", up to {room.cap}"
        return f"those of your own nodes{cap}. `kubectl describe nodes` shows them."
    if most is not None and most <= guarantee:
        return f"{guarantee:g} guaranteed, and no more." if guarantee else "none."
    reach = "any that are idle" if most is None else f"idle ones, up to {most:g} in all"
    own = f"{guarantee:g} guaranteed" if guarantee else "none guaranteed"
    return f"{own}. You may borrow {reach}. A pod on borrowed GPUs is deleted when others need their share."


def _job(facts: Facts) -> Iterator[str]:
    yield "## Run a job"
    if facts.spec.runai:
        yield "Run:ai schedules your pods. Work in the namespace of one of your projects:"
        yield f"```sh\nkubectl config set-context --current --namespace {_project_namespace(facts)}\n```"
    elif not facts.has_defaults:
        yield "On this version of Kubernetes, each GPU pod needs the scheduler and the queue label that you see here."
    if not examples.gpus_per_pod(facts):
        yield "Your quota has no room for a GPU, so these examples ask for none."
    yield _to_paste(examples.job(facts), "kubectl get pods")


def _project_namespace(facts: Facts) -> str:
    team = next(iter(facts.spec.runai_teams), {"name": "PROJECT"})
    return str(team.get("namespace") or f"runai-{team['name']}")


def _gang(facts: Facts) -> Iterator[str]:
    yield "## Run a gang"
    if facts.spec.runai:
        yield "Submit a distributed workload to Run:ai, which starts its pods together."
    elif not facts.has_gangs and facts.spec.isolation != "private":
        yield "This site cannot start pods together, and refuses a pod that asks for that. Ask your operator."
    elif examples.gpus_at_hand(facts, examples.GANG_PODS) < examples.GANG_PODS:
        yield f"Your quota has no room for {counted(examples.GANG_PODS, 'GPU')}, which the smallest gang needs."
    else:
        yield "These pods start all together or not at all, and hold no GPU while they wait."
        yield _to_paste(examples.gang(facts), "kubectl get pods")


def _topology(facts: Facts) -> Iterator[str]:
    if not facts.topologies or not facts.has_gangs:
        return
    name, levels = next(iter(facts.topologies.items()))
    yield "To keep a gang close together, annotate its pods. Write `preferred` for `required` to let it spread."
    yield f'```yaml\nkai.scheduler/topology: "{name}"\nkai.scheduler/topology-required-placement: {levels[0]}\n```'
    yield _bullets(f"Topology `{each}`, widest level first: {_codes(own)}." for each, own in facts.topologies.items())


def _rdma(facts: Facts) -> Iterator[str]:
    if facts.spec.rdma:
        yield "## Use RDMA"
        yield _bullets(_RDMA)


def _service(facts: Facts) -> Iterator[str]:
    spec, host = facts.spec, examples.service_host(facts)
    yield "## Run a service"
    yield "This one only serves files. Put your model server in its place."
    yield _to_paste(examples.service(facts), "kubectl rollout status deployment/hello-service")
    lines = ["To reach it from your machine: `kubectl port-forward service/hello-service 8000:80`."]
    # The host's API that makes gangs also decides which pods borrow.
    is_protected = facts.has_defaults and facts.has_gangs and "inference" in spec.priority_classes
    if is_protected and spec.isolation == "shared" and facts.room.guarantee:
        lines.append("A replica that starts inside your guarantee is never preempted.")
        if facts.room.can_borrow:
            lines.append("One beyond it, as in an update, uses idle GPUs and can be preempted for as long as it runs.")
    if host:
        domains = _codes(spec.ingress["domains"])
        lines.append(f"It is published as {host}. Your Ingresses need its class, and hosts within {domains}.")
    elif spec.isolation != "private":
        lines.append("You have no domain, so an Ingress has no effect.")
    if spec.isolation != "private":
        if not is_capped_by_hand(spec, BALANCERS):
            lines.append(f"Services of type LoadBalancer: {spec.load_balancers or _NO_BALANCER}.")
        lines.append("For NetworkPolicies, label the namespace `gpufleet.io/default-deny=ingress`, `egress` or `all`.")
    yield _bullets(lines)


def _storage(facts: Facts) -> Iterator[str]:
    sizes = sizes_of(facts.spec)
    lines = [f"StorageClass `{name}`: {size}." for name, size in sorted((sizes or {}).items())]
    lines += ["You have no StorageClass, so a new volume claim is refused."] if sizes == {} else []
    lines += [
        f"Dataset `{each['name']}`: a claim in namespace {each['namespace']}. Mount it with `readOnly: true`."
        for each in datasets_of(facts.spec)
    ]
    if lines:
        yield "## Storage"
        yield _bullets(lines)


def _why(facts: Facts) -> Iterator[str]:
    yield _WHY
    if facts.spec.isolation != "private":
        yield "A `SyncError` there means that the host has not taken the pod, and says why."


def _to_paste(manifests: Sequence[Object], then: str) -> str:
    documents = "---\n".join(_as_yaml(json.dumps(each)) for each in manifests)
    return f"```sh\nkubectl apply --filename - <<'EOF'\n{documents}EOF\n{then}\n```"


@lru_cache(maxsize=64)
def _as_yaml(manifest: str) -> str:
    """Turn JSON into YAML. That is slow, and most tenants of a fleet have the same examples."""
    return to_yaml(json.loads(manifest))


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _codes(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)
