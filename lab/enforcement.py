"""Stands in for BusyBox's `httpd`, `nc` and `sleep` in a pod, and for the network plugin between such pods.

No packet flows. A connection works if a pod listens at the address, and the NetworkPolicies at both ends allow it.

These annotations under lab.gpufleet.io/ steer a node:
- unenforced: policies of these directions, ingress or egress, are ignored.
- policy-seconds: policies apply only once a pod is this old.
- no-network: every connection fails.
- only-registry: images from any other registry cannot be pulled.
"""

from ipaddress import ip_address, ip_network

from .kube import NAMESPACES, NODES, PODS, Kube, Resource
from .kubelet import Program, Sandbox, exited
from .objects import Json, containers, dig, key_of, labels, selects, steering, steering_seconds

POLICIES = Resource("networking.k8s.io/v1", "networkpolicies")
_NOT_STARTED = {"waiting": {"reason": "PodInitializing"}}


def program_for(pod: Json) -> Program | None:
    is_known = all(
        "busybox" in each["image"] and each.get("command", [""])[0] in ("httpd", "nc", "sleep")
        for each in containers(pod)
    )
    return _run if is_known and any(each["command"][0] != "sleep" for each in containers(pod)) else None


async def _run(sandbox: Sandbox) -> None:
    pod, node = sandbox.pod, await _node_of(sandbox.kube, sandbox.pod)
    registry = steering(node, "only-registry")
    if registry and not all(each["image"].startswith(f"{registry}/") for each in containers(pod)):
        await sandbox.report("Pending", {"waiting": {"reason": "ImagePullBackOff"}})
        return
    if _listens_on(pod):
        await sandbox.running(ready=True)
        return
    # Sleeping takes no time, and only moves the pod's own clock.
    age, states = 0.0, {each["name"]: _NOT_STARTED for each in containers(pod)}
    for container in containers(pod):
        program, *arguments = container["command"]
        age += float(arguments[0]) if program == "sleep" else 0
        works = program == "sleep" or await _connects(sandbox, age, arguments[-2], int(arguments[-1]))
        states[container["name"]] = exited(0 if works else 1)
        if not works and container not in pod["spec"]["containers"]:
            break
    has_failed = any(dig(state, "terminated.exitCode") for state in states.values())
    await sandbox.report("Failed" if has_failed else "Succeeded", _NOT_STARTED, own=states)


def _listens_on(pod: Json) -> list[int]:
    commands = [each["command"] for each in pod["spec"]["containers"] if each.get("command", [""])[0] == "httpd"]
    return [int(command[command.index("-p") + 1]) if "-p" in command else 80 for command in commands]


async def _connects(sandbox: Sandbox, age: float, address: str, port: int) -> bool:
    kube, client = sandbox.kube, sandbox.pod | {"status": {"podIP": sandbox.address}}
    found = await kube.call("GET", PODS.path(), fieldSelector=f"status.podIP={address},status.phase=Running")
    server = next((pod for pod in found["items"] if port in _listens_on(pod)), None)
    if not server:
        return False
    for direction, pod, peer in (("egress", client, server), ("ingress", server, client)):
        node = await _node_of(kube, pod)
        if steering(node, "no-network") is not None:
            return False
        is_enforced = direction not in (steering(node, "unenforced") or "")
        is_in_force = is_enforced and age >= steering_seconds(node, "policy-seconds")
        if is_in_force and not await _allows(kube, direction, pod, peer, port):
            return False
    return True


async def _allows(kube: Kube, direction: str, pod: Json, peer: Json, port: int) -> bool:
    """Policies add up, and a pod that none selects is open."""
    namespace = key_of(pod)[0]
    specs = [policy["spec"] for policy in (await kube.call("GET", POLICIES.path(namespace)))["items"]]
    specs = [
        spec
        for spec in specs
        if direction.title() in spec["policyTypes"] and selects(spec.get("podSelector", {}), labels(pod))
    ]
    peers_namespace = await kube.call("GET", NAMESPACES.path(name=key_of(peer)[0]))

    def is_peer(entry: Json) -> bool:
        if block := entry.get("ipBlock"):
            inside = [
                ip_address(peer["status"]["podIP"]) in ip_network(cidr)
                for cidr in (block["cidr"], *block.get("except", []))
            ]
            return inside[0] and not any(inside[1:])
        wanted = entry.get("namespaceSelector", {"matchLabels": {"kubernetes.io/metadata.name": namespace}})
        return selects(wanted, labels(peers_namespace)) and selects(entry.get("podSelector", {}), labels(peer))

    def is_port(entry: Json) -> bool:
        first = entry.get("port", port)
        return entry["protocol"] == "TCP" and isinstance(first, int) and first <= port <= entry.get("endPort", first)

    def admits(rule: Json) -> bool:
        peers, ports = rule.get("from" if direction == "ingress" else "to"), rule.get("ports")
        return (not peers or any(map(is_peer, peers))) and (not ports or any(map(is_port, ports)))

    return not specs or any(admits(rule) for spec in specs for rule in spec.get(direction, []))


async def _node_of(kube: Kube, pod: Json) -> Json:
    return await kube.call("GET", NODES.path(name=pod["spec"]["nodeName"]))
