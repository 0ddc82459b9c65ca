"""Internal: the variables of role network_operator, and the Helm values and the policy that they give."""

from __future__ import annotations

import json

from ..._core import input as read
from ..._core.data import Object, nest
from ..._core.errors import Failure, shown
from ..._core.input import matching
from ..._core.names import CONTROL_PLANES, HELD_LABEL, OURS, RELEASING_TAINT, TENANT_LABEL
from ..._systems.network_operator.devices import NIC_POLICY, POLICY_NAME, PREFIX
from ..installer.variables import RoleVariables, tolerating

_REGISTRY = "nvcr.io"
_MOST_SLOTS = 10000
_PCI_ID = r"[0-9a-f]{4}"


def _slots(what: str, value: object) -> int:
    if not 1 <= (slots := read.whole_number(what, value)) <= _MOST_SLOTS:
        raise Failure(f"{what} is {slots}", f"write how many containers may share a node, from 1 to {_MOST_SLOTS}.")
    return slots


def _resource(what: str, value: object) -> str:
    pattern = matching(rf"({PREFIX})?[A-Za-z0-9]([A-Za-z0-9_]{{0,61}}[A-Za-z0-9])?", "rdma/ib or rdma/rail_0")
    return PREFIX + str(pattern(what, value)).removeprefix(PREFIX)


def _pci_id(what: str, name: str) -> str:
    return str(matching(_PCI_ID, '"15b3", four hexadecimal digits in quotes')(what, name.lower().removeprefix("0x")))


# The operator pastes the plugin's configuration between single quotes, so these admit none.
_SELECTORS = {
    "vendors": read.names(_pci_id),
    "deviceIDs": read.names(_pci_id),
    "drivers": read.names(matching(r"[\w.-]+", "mlx5_core")),
    "ifNames": read.names(matching(r"[\w.-]+", "ibp24s0")),
    "linkTypes": read.names(read.one_of("infiniband", "ether")),
}


def _selectors(what: str, value: object) -> Object:
    selectors = {key: names for key, names in read.record(_SELECTORS)(what, value).items() if names}
    if not selectors:
        raise Failure(f"{what} is {shown(value)}, which selects no adapter", "write, say, {linkTypes: [infiniband]}.")
    return selectors


READERS: dict[str, read.Reader] = {
    # site.yml reads this one.
    "enabled": lambda what, value: None,
    "resource": _resource,
    "selectors": _selectors,
    "slots": _slots,
    "min_nodes": read.whole_number,
    "settle_seconds": read.whole_number,
}


def helm_values(settings: RoleVariables, *, has_feature_rules: bool = False) -> Object:
    services = tolerating("node-role.kubernetes.io/control-plane", CONTROL_PLANES) + settings["tolerations"]
    return nest(
        {
            # The GPU Operator's discovery labels the adapters, and a second one would fight it.
            "nfd.enabled": False,
            "nfd.deployNodeFeatureRules": has_feature_rules,
            "operator.repository": f"{settings['image_registry'] or _REGISTRY}/nvidia/cloud-native",
            "operator.tolerations": services,
            "imagePullSecrets": settings["image_pull_secrets"],
        }
    )


def nic_policy(settings: RoleVariables) -> Object:
    """Return the NicClusterPolicy. It has no ofedDriver, so the nodes keep their own driver."""
    offer = {
        "resourceName": settings["resource"].removeprefix(PREFIX),
        "rdmaHcaMax": settings["slots"],
        "selectors": settings["selectors"],
    }
    plugin = {
        "repository": f"{settings['image_registry'] or _REGISTRY}/nvidia/mellanox",
        "image": "k8s-rdma-shared-dev-plugin",
        "version": f"network-operator-v{settings['version']}",
        "imagePullSecrets": settings["image_pull_secrets"],
        "config": json.dumps({"configList": [offer]}, sort_keys=True),
    }
    tolerations = tolerating(TENANT_LABEL, RELEASING_TAINT, CONTROL_PLANES, HELD_LABEL) + settings["tolerations"]
    spec = {"tolerations": tolerations, "rdmaSharedDevicePlugin": plugin}
    return NIC_POLICY.new(POLICY_NAME, metadata={"labels": OURS}, spec=spec)
