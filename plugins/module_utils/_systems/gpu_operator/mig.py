"""Internal: MIG layouts, which are asked for by a node's label and confirmed by what the node then offers."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from functools import partial

from ..._core.data import Object, dig, load_document
from ..._core.errors import Failure, listed, suggestion
from ..._core.quantity import as_quantity
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..._kube.drain import running_pods
from ..._kube.ensure import Patch, ensure_patched
from ..._kube.kinds import CONFIG_MAP, NODE
from ..._kube.objects import full_name, labels_of, name_of
from .gpu_use import GPU, SLICE, uses_gpus

LAYOUT = "nvidia.com/mig.config"
STATE = "nvidia.com/mig.config.state"
_DISABLED = "all-disabled"
OWN_LAYOUTS = "mig-layouts-"


def offered(node: Object) -> dict[str, int]:
    """Return a node's allocatable GPUs and MIG slices, without former ones, which stay listed at zero."""
    counts = {name: as_quantity(count) for name, count in dig(node, "status.allocatable", {}).items()}
    return {name: int(count) for name, count in counts.items() if count and name.startswith((GPU, SLICE))}


def check_layouts(kube: Kube, layouts: Mapping[str, str]) -> None:
    for name, layout in layouts.items():
        _check_can_change(kube, name, kube.get(NODE, name), layout)


def check_definitions(kube: Kube, policy: Object | None, definitions: Object) -> None:
    """Refuse to edit or drop a layout that a node with GPU pods has, since that would reconfigure the node."""
    name = dig(policy, "spec.migManager.config.name", "")
    if not name or not (definitions or name.startswith(OWN_LAYOUTS)):
        return
    stored = kube.get(CONFIG_MAP, name, dig(policy, "status.namespace", "gpu-operator"))
    old = dig(load_document(dig(stored, "data", {}).get("config.yaml", "")), "mig-configs", {})
    edited = {layout for layout, definition in definitions.items() if old.get(layout, definition) != definition}
    edited |= old.keys() - definitions.keys() - {_DISABLED}
    for node in kube.find(NODE) if edited else []:
        if _layout_of(node) in edited:
            _check_is_idle(kube, name_of(node))


def ensure_layouts(kube: Kube, run: Run, layouts: Mapping[str, str]) -> list[str]:
    """Label each node with its requested layout, and return the nodes whose layout changes."""

    def plan(name: str, node: Object) -> Patch:
        _check_can_change(kube, name, node, layouts[name])
        # Clear the state, or the previous change's `success` would be mistaken for this one's.
        return Patch(_layout_of(node), layouts[name], {"metadata": {"labels": {LAYOUT: layouts[name], STATE: None}}})

    subjects = {name: Subject("MIG layout", name, f"MIG layout of node {name}") for name in layouts}
    return [name for name in layouts if ensure_patched(kube, run, NODE, name, partial(plan, name), subjects[name])]


def layout_problem(node: Object, strategy: str) -> str | None:
    labels, name, layout = labels_of(node), name_of(node), _layout_of(node)
    state = labels.get(STATE)
    # Cards without MIG have no manager, and so no state.
    if layout == _DISABLED and state is None and not has_slices(node):
        return None
    if state != "success":
        paused = [key for key, value in labels.items() if value == "paused-for-mig-change"]
        detail = f" (paused-for-mig-change: {', '.join(sorted(paused))})" if paused else ""
        return f"MIG layout {layout} of {name} is {state or 'not begun'}{detail}"
    if _is_offered(node, layout, strategy):
        return None
    return f"{name} reports MIG layout {layout} as a success, but offers {offered(node) or 'no GPU'}"


def refuse_failed_layouts(nodes: list[Object], names: Collection[str]) -> None:
    failed = [name_of(node) for node in nodes if name_of(node) in names and labels_of(node).get(STATE) == "failed"]
    if failed:
        raise Failure(
            f"the MIG manager could not apply the layout of {listed(failed)}",
            "read the log of its nvidia-mig-manager pod. Then choose a layout that the cards support, set "
            "gpu_operator_mig_reboot, or delete that pod to have it try again.",
        )


def _layout_of(node: Object) -> str:
    return labels_of(node).get(LAYOUT, _DISABLED)


def has_slices(node: Object) -> bool:
    product = labels_of(node).get(f"{GPU}.product", "")
    return "-MIG-" in product or any(name.startswith(SLICE) for name in offered(node))


def _is_offered(node: Object, layout: str, strategy: str) -> bool:
    uniform = re.fullmatch(r"all-(\dg\.\d+gb)", layout)
    if layout == _DISABLED:
        return not has_slices(node)
    if uniform and strategy == "mixed":
        return SLICE + uniform[1] in offered(node)
    if uniform:
        return bool(offered(node)) and f"-MIG-{uniform[1]}" in labels_of(node).get(f"{GPU}.product", "")
    # A layout of the site's own may well leave every card whole.
    return bool(offered(node)) and (layout != "all-balanced" or has_slices(node))


def _check_can_change(kube: Kube, name: str, node: Object | None, layout: str) -> None:
    if not node:
        nearest = suggestion(name, map(name_of, kube.find(NODE)))
        raise Failure(f"gpu_operator_mig_nodes names {name}, which is not a node of this cluster.", nearest)
    if _layout_of(node) != layout:
        _check_is_idle(kube, name)


def _check_is_idle(kube: Kube, name: str) -> None:
    if busy := [full_name(pod) for pod in running_pods(kube, name) if uses_gpus(kube, pod)]:
        raise Failure(f"the MIG layout of {name} cannot change while {listed(busy)} use its GPUs", "drain it first.")
