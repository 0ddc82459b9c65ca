"""Internal: turn options into the resource and the policy that they describe."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ..._core.data import Object, merge
from ..._core.errors import Failure
from ..._core.names import DOMAIN, OURS, TENANT_LABEL, check_dns_label, check_label_key, checked_labels
from .packages import duration, read_packages
from .presets import PRESET, preset_packages
from .rollout import ROLLOUT, policy_spec
from .selectors import EXPRESSIONS, label_selector
from .spec import essential

# The name ends up in node annotations such as drainBlocked_NAME, whose keys have 63 characters at most.
LONGEST_NAME = 50
OUR_TAINTS = (TENANT_LABEL, f"{DOMAIN}/releasing", f"{DOMAIN}/control-planes", f"{DOMAIN}/held")

_DRAIN_SWITCHES = {
    "disable_eviction": "disableEviction",
    "delete_emptydir_data": "deleteEmptyDirData",
    "force": "force",
    "ignore_daemonsets": "ignoreDaemonSets",
}
_DRAIN_DURATIONS = {"timeout": "timeout", "grace_period": "gracePeriod"}
_PLAIN_FIELDS = {
    "priority": "priority",
    "sequencing": "sequencing",
    "serial": "serial",
    "runtime_required": "runtimeRequired",
    "auto_taint_new_nodes": "autoTaintNewNodes",
    "runtime_required_cordon_after": "runtimeRequiredCordonAfter",
}
_TOLERATION = {
    "key": {"type": "str", "no_log": False},
    "operator": {"type": "str", "choices": ["Equal", "Exists"]},
    "value": {"type": "raw"},
    "effect": {"type": "str", "choices": ["NoSchedule", "PreferNoSchedule", "NoExecute"]},
    "toleration_seconds": {"type": "int", "aliases": ["tolerationSeconds"]},
}
SELECTOR_OPTIONS: Object = {
    "node_selector": {"type": "dict"},
    "node_expressions": EXPRESSIONS,
    "all_nodes": {"type": "bool"},
}
CONTENT_OPTIONS: Object = {
    "packages": {"type": "dict"},
    "preset": PRESET,
    "rollout": ROLLOUT,
    "interruption_budget": {"type": "str"},
    "deployment_policy": {"type": "str"},
    "reset_batches_on_completion": {"type": "bool"},
    "non_interrupt_labels": {"type": "dict"},
    "non_interrupt_expressions": EXPRESSIONS,
    "drain": {
        "type": "dict",
        "options": {
            **{option: {"type": "bool"} for option in _DRAIN_SWITCHES},
            **{option: {"type": "str"} for option in _DRAIN_DURATIONS},
        },
    },
    "tolerations": {"type": "list", "elements": "dict", "options": _TOLERATION},
    "priority": {"type": "int"},
    "sequencing": {"type": "str", "choices": ["node", "all"]},
    "serial": {"type": "bool"},
    "runtime_required": {"type": "bool"},
    "auto_taint_new_nodes": {"type": "bool"},
    "runtime_required_cordon_after": {"type": "bool"},
}
CONSENT_OPTIONS: Object = {
    option: {"type": "list", "elements": "str"} for option in ("abandon_nodes", "rerun_on_edit", "future_nodes_only")
}


@dataclass(frozen=True)
class Consent:
    """The nodes and packages for which the user has decided what would otherwise be refused."""

    abandon_nodes: frozenset[str] = frozenset()
    rerun_on_edit: frozenset[str] = frozenset()
    future_nodes_only: frozenset[str] = frozenset()


NO_CONSENT = Consent()


@dataclass(frozen=True)
class Request:
    """The requested state of a resource. Without a spec only its controls change, and None leaves a switch as it is."""

    name: str
    spec: Object | None = None
    policy: Object | None = None
    labels: Object = field(default_factory=lambda: dict(OURS))
    all_at_once: bool = False
    consent: Consent = NO_CONSENT
    allow_no_nodes: bool = False
    adopt: bool = False
    wait: bool = True
    paused: bool | None = None
    disabled: bool | None = None
    reset: str | None = None
    ignored: dict[str, bool] = field(default_factory=dict)


def check_name(name: str) -> str:
    return check_dns_label("name", name, longest=LONGEST_NAME)


def read_consent(options: Object) -> Consent:
    consent = Consent(**{key: frozenset(name.strip() for name in options.get(key) or ()) for key in CONSENT_OPTIONS})
    if both := consent.rerun_on_edit & consent.future_nodes_only:
        raise Failure(f"{min(both)} is in both rerun_on_edit and future_nodes_only", "keep it in one.")
    return consent


def node_selector(options: Object) -> Object:
    selector = label_selector(options, "node_selector", "node_expressions")
    if not selector and not options.get("all_nodes"):
        raise Failure("no nodes are named", "give a node_selector, or set all_nodes: true for the whole cluster.")
    if selector and options.get("all_nodes"):
        raise Failure("all_nodes contradicts the selector", "keep one.")
    return selector


def spec_and_policy(name: str, options: Object, selector: Object) -> tuple[Object, Object | None]:
    """Build the resource's spec and its policy's, if any, from options validated against CONTENT_OPTIONS."""
    preset = preset_packages(options["preset"]) if options.get("preset") else {}
    pace, policy = _pace(name, options)
    if options.get("priority") is not None and not 1 <= options["priority"] < 2**31:
        raise Failure(f"priority is {options['priority']}", "write a number from 1 up, of at most nine digits.")
    for option in ("auto_taint_new_nodes", "runtime_required_cordon_after"):
        if options.get(option) and not options.get("runtime_required"):
            raise Failure(f"{option} has no effect alone", "set runtime_required: true as well.")
    ours = [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in OUR_TAINTS]
    resets = options.get("reset_batches_on_completion")
    spec = {
        **pace,
        **{field: options.get(option) for option, field in _PLAIN_FIELDS.items()},
        "nodeSelectors": selector,
        "packages": read_packages(merge(preset, options.get("packages") or {})),
        "podNonInterruptLabels": label_selector(options, "non_interrupt_labels", "non_interrupt_expressions"),
        "drainConfig": _drain(options.get("drain") or {}),
        "additionalTolerations": [*ours, *map(_toleration, options.get("tolerations") or [])],
        "deploymentPolicyOptions": {} if resets is None else {"resetBatchStateOnCompletion": resets},
    }
    return essential(spec), policy


def _pace(name: str, options: Object) -> tuple[Object, Object | None]:
    given = [option for option in ("rollout", "interruption_budget", "deployment_policy") if options.get(option)]
    if len(given) > 1:
        raise Failure(f"{' and '.join(given)} each set the size of the batches", "keep one.")
    if given == ["deployment_policy"]:
        return {"deploymentPolicy": options["deployment_policy"].strip()}, None
    if given == ["interruption_budget"]:
        found = re.fullmatch(r"([1-9][0-9]{0,5}) *(%?)", options["interruption_budget"].strip())
        if not found or (found[2] and int(found[1]) > 100):
            raise Failure(f"interruption_budget is {options['interruption_budget']!r}", "write it as 2 or as 25%.")
        return {"interruptionBudget": {"percent" if found[2] else "count": int(found[1])}}, None
    return {"deploymentPolicy": name}, policy_spec(options.get("rollout") or {})


def _drain(given: Object) -> Object:
    durations = {f: duration(f"drain.{o}", given[o]) for o, f in _DRAIN_DURATIONS.items() if given.get(o)}
    return {**{field: given.get(option) for option, field in _DRAIN_SWITCHES.items()}, **durations}


def _toleration(given: Object) -> Object:
    key = given.get("key") and check_label_key("tolerations: key", given["key"])
    value = given.get("value")
    value = None if value is None else checked_labels("tolerations", {"value": value})["value"]
    if given.get("operator") == "Exists" and value:
        raise Failure("tolerations: operator Exists takes no value", "remove it.")
    if given.get("operator") != "Exists" and not key:
        raise Failure("tolerations: an entry has no key", "add one, or tolerate every taint with operator: Exists.")
    if given.get("toleration_seconds") is not None and given.get("effect") != "NoExecute":
        raise Failure("tolerations: toleration_seconds needs effect: NoExecute.")
    fields = {
        "key": key,
        "operator": given.get("operator"),
        "value": value,
        "effect": given.get("effect"),
        "tolerationSeconds": given.get("toleration_seconds"),
    }
    return {name: item for name, item in fields.items() if item not in (None, "")}
