"""Internal: whether nodes offer RDMA. The policy is `ready` with no matching adapter, and before it sees a change."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import Object, dig
from ..._core.errors import counted
from ..._kube.broken_nodes import Daemons
from ..._kube.client import Kube
from ..._kube.diagnose import explain_workloads
from ..._kube.kinds import CONFIG_MAP, DAEMON_SET, DEPLOYMENT, NODE
from ..._kube.objects import condition, name_of
from ..._kube.rollout import rollout_pending
from ..._systems.network_operator.devices import ADAPTER_LABEL, NIC_POLICY, POLICY_NAME, has_adapter, rdma_devices
from ..installer.variables import RoleVariables
from .values import nic_policy

NAMESPACE = "network-operator"
OPERATOR = "app.kubernetes.io/name=network-operator"
_PLUGIN, _PLUGIN_STATE = "rdma-shared-dp-ds", "state-RDMA-device-plugin"
ADVICE = (
    "Check network_operator_selectors against the adapters. The selectors linkTypes and ifNames need the kernel module "
    "ib_ipoib, and the plugin needs `rdma system` to say netns shared."
)


def offering(kube: Kube, settings: RoleVariables) -> list[str]:
    """Name the ready nodes that offer the resource as it is declared."""
    ready = [node for node in kube.find(NODE) if condition(node, "Ready").get("status") == "True"]
    return [name_of(node) for node in ready if rdma_devices(node).get(settings["resource"]) == settings["slots"]]


def problems(kube: Kube, settings: RoleVariables) -> list[str]:
    operators, policy = kube.find(DEPLOYMENT, NAMESPACE, labels=OPERATOR), kube.get(NIC_POLICY, POLICY_NAME)
    if not operators or not policy:
        return ["the operator or its NicClusterPolicy is missing"]
    if pending := rollout_pending(operators[0]):
        return [f"Deployment {name_of(operators[0])}: {pending}"]
    # The policy then stays notReady, and does not say why.
    if not any(map(has_adapter, nodes := kube.find(NODE))):
        cause = f"no node has the label {ADAPTER_LABEL}, which the GPU Operator's Node Feature Discovery gives adapters"
        return [cause] if settings["min_nodes"] else []
    plugin, daemons = kube.get(DAEMON_SET, _PLUGIN, NAMESPACE), Daemons(kube, NAMESPACE, nodes)
    found = [
        *_policy_problems(policy, excuses_plugin=bool(plugin and daemons.lags_on_broken_nodes(plugin))),
        *_plugin_problems(kube, plugin and daemons.in_service(plugin), nic_policy(settings)["spec"]),
    ]
    if (count := len(offering(kube, settings))) < settings["min_nodes"]:
        least = f"network_operator_min_nodes is {settings['min_nodes']}"
        found.append(f"{settings['resource']} is offered by {counted(count, 'node')}, and {least}")
    return found


def explain(kube: Kube) -> str:
    workloads = [*kube.find(DEPLOYMENT, NAMESPACE), *kube.find(DAEMON_SET, NAMESPACE)]
    return explain_workloads(kube, NAMESPACE, workloads, ADVICE)


def _policy_problems(policy: Object, *, excuses_plugin: bool) -> Iterator[str]:
    unready = [each for each in dig(policy, "status.appliedStates", []) if each["state"] not in ("ready", "ignore")]
    if excuses_plugin and [(each["name"], each["state"]) for each in unready] == [(_PLUGIN_STATE, "notReady")]:
        return
    if (state := dig(policy, "status.state", "new")) != "ready":
        parts = [f"{each['name']}: {each.get('message') or each['state']}" for each in unready]
        yield f"NicClusterPolicy is {state} ({', '.join(parts) or dig(policy, 'status.reason', 'no status yet')})"


def _plugin_problems(kube: Kube, daemon_set: Object | None, spec: Object) -> Iterator[str]:
    """Compare the plugin with the policy's spec, since the operator writes no observedGeneration."""
    wanted = spec["rdmaSharedDevicePlugin"]
    if not daemon_set:
        yield f"DaemonSet {_PLUGIN} is missing"
        return
    pod, config = (
        daemon_set["spec"]["template"]["spec"],
        dig(kube.get(CONFIG_MAP, "rdma-devices", NAMESPACE), "data", {}),
    )
    is_applied = {
        "image": pod["containers"][0]["image"] == "{repository}/{image}:{version}".format(**wanted),
        "tolerations": all(each in pod.get("tolerations", []) for each in spec["tolerations"]),
        "configuration": config.get("config.json") == wanted["config"],
    }
    if stale := [what for what, holds in is_applied.items() if not holds]:
        yield f"DaemonSet {_PLUGIN} does not have the new {' and '.join(stale)} yet"
    elif pending := rollout_pending(daemon_set):
        yield f"DaemonSet {_PLUGIN}: {pending}"
