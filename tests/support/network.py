"""Reads a namespace's NetworkPolicies as Kubernetes defines them. Nothing in the lab enforces one."""

from ipaddress import ip_address, ip_network

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from lab.objects import selects


class Egress:
    """What a pod with these labels may call: an address, or a pod given by its namespace and labels."""

    _rules, _peers = "egress", "to"

    def __init__(self, kube, namespace, labels):
        self._namespace = namespace
        specs = [policy["spec"] for policy in kube.find(kinds.NETWORK_POLICY, namespace)]
        self._specs = [
            each
            for each in specs
            if self._rules.title() in each["policyTypes"] and selects(each["podSelector"], labels)
        ]

    def allows(self, target, port, protocol="TCP"):
        return not self._specs or any(
            ("ports" not in rule or {"port": port, "protocol": protocol} in rule["ports"])
            and (self._peers not in rule or any(self._is(peer, target) for peer in rule[self._peers]))
            for spec in self._specs
            for rule in spec.get(self._rules, [])
        )

    def _is(self, peer, target):
        if isinstance(target, str):
            within = [ip_address(target) in ip_network(each) for each in dig(peer, "ipBlock.except", [])]
            return "ipBlock" in peer and ip_address(target) in ip_network(peer["ipBlock"]["cidr"]) and not any(within)
        namespace, labels = target
        own = {"matchLabels": {"kubernetes.io/metadata.name": self._namespace}}
        is_there = selects(peer.get("namespaceSelector", own), {"kubernetes.io/metadata.name": namespace})
        return "ipBlock" not in peer and is_there and selects(peer.get("podSelector", {}), labels)


class Callers(Egress):
    """Who may call a pod with these labels."""

    _rules, _peers = "ingress", "from"
