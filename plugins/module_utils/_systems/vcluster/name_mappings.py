"""Internal: vCluster's start-up rules for the values that map names between the host and a tenant."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..._core.data import Object, dig
from .shapes import entries, is_on, items

_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_NAME = rf"{_LABEL}(?:\.{_LABEL})*"
_SOURCE = re.compile(rf"(?:{_LABEL})?(?:/(?:{_NAME}|\*)?)?")
_TARGET = re.compile(rf"{_LABEL}(?:/(?:{_NAME}|\*)?)?")
_GATEWAY = re.compile(rf"{_LABEL}/(?:{_NAME}|\*)")
_NAMESPACES = re.compile(rf"{_LABEL}|(?:[a-z0-9][-a-z0-9]{{0,31}})?\*")
_WILDCARD_AT_AN_END = re.compile(r"\*?[^*]*|[^*]*\*")
_SERVICE_FORMS = {
    "service": "NAMESPACE/NAME",
    "hostService": "NAMESPACE/NAME",
    "vClusterService": "HOST_NAMESPACE/VCLUSTER/NAMESPACE/NAME",
}
_DNS_TARGETS = ("hostname", "ip", "hostNamespace", "hostService", "vClusterService")


def faults_in_mappings(name: str, namespace: str, values: Object) -> Iterator[str]:
    """Yield each fault in the name mappings, with its fix."""
    for path in (
        "sync.fromHost.configMaps",
        "sync.fromHost.secrets",
        "sync.fromHost.gateways",
        "sync.toHost.namespaces",
    ):
        if is_on(values, path) and not dig(values, f"{path}.mappings.byName"):
            yield f"{path} is enabled without mappings.byName; add some, or turn it off"
    for path in ("sync.fromHost.configMaps", "sync.fromHost.secrets"):
        yield from _imported(path, _by_name(dig(values, path)), is_strict=True) if is_on(values, path) else ()
    for resource, settings in entries(values, "sync.fromHost.customResources").items():
        yield from _imported(f"sync.fromHost.customResources.{resource}", _by_name(settings), is_strict=False)
    if is_on(values, "sync.fromHost.gateways"):
        yield from _gateways(namespace, dig(values, "sync.fromHost.gateways"))
    if is_on(values, "sync.toHost.namespaces"):
        yield from _namespaces(name, namespace, _by_name(dig(values, "sync.toHost.namespaces")))
    for path, rule in items(values, "networking.resolveDNS"):
        yield from _dns_rule(path, rule)


def _by_name(settings: Object) -> dict[str, str]:
    return {str(source): str(target) for source, target in entries(settings, "mappings.byName").items()}


def _imported(path: str, mappings: dict[str, str], *, is_strict: bool) -> Iterator[str]:
    """Check the mappings of imported objects. Those of custom resources only need valid names."""
    for source, target in mappings.items():
        has_both_names = not source or ("/" in source and "/" in target)
        keeps_wildcard = target.endswith("/*") or not source.endswith("/*")
        is_valid = _SOURCE.fullmatch(source) and _TARGET.fullmatch(target)
        if not is_valid or (is_strict and not (has_both_names and keeps_wildcard)):
            yield f"{path} maps {source!r} to {target!r}; map NAMESPACE/NAME to its like, or NAMESPACE/* to its like"


def _gateways(namespace: str, settings: Object) -> Iterator[str]:
    path, mappings = "sync.fromHost.gateways", _by_name(settings)
    for source, target in mappings.items():
        if not all(map(_GATEWAY.fullmatch, (source, target))) or source.endswith("*") != target.endswith("*"):
            yield f"{path} maps {source!r} to {target!r}; map NAMESPACE/NAME to its like, or NAMESPACE/* to its like"
        if target.partition("/")[0] in ("kube-system", "kube-public", "kube-node-lease", namespace):
            yield f"{path} maps a Gateway to {target}, whose namespace is reserved; choose another"
    for side in (list(mappings), list(mappings.values())):
        for name in side:
            if sum(other in (name, f"{name.partition('/')[0]}/*") for other in side) > 1:
                yield f"{name} is covered by two mappings of {path}; keep one"
    policies = {
        "allowedRoutes.defaultVirtualNamespacePolicy": dig(settings, "allowedRoutes.defaultVirtualNamespacePolicy")
    }
    for where, override in items(settings, "allowedRoutes.overrides"):
        policies[f"{where}.virtualNamespacePolicy"] = dig(override, "virtualNamespacePolicy")
        home, name = dig(override, "hostNamespace"), dig(override, "name")
        if not name or not mappings.keys() & {f"{home}/{name}", f"{home}/*"}:
            yield f"{path}.{where} is about a Gateway that is not mapped; add it to mappings.byName"
        for position, hostname in items(override, "allowedHostnames"):
            if not re.fullmatch(rf"(\*\.)?{_NAME}", str(hostname).strip().lower()):
                yield f"{path}.{where}.{position} is no host name; write it like a.example.com or *.example.com"
    for where, policy in policies.items():
        has_selector = dig(policy, "selector.matchLabels") or dig(policy, "selector.matchExpressions")
        if dig(policy, "from", "") not in ("", "All", "Same", *(["Selector"] if has_selector else [])):
            yield f"{path}.{where} selects nothing; set from to All or Same, or to Selector with a selector"


def _namespaces(name: str, namespace: str, mappings: dict[str, str]) -> Iterator[str]:
    path = "sync.toHost.namespaces"
    for source, target in mappings.items():
        inside, on_host = (side.replace("${name}", name, 1) for side in (source, target))
        is_valid = all(map(_NAMESPACES.fullmatch, (inside, on_host))) and on_host != "*"
        if not is_valid or inside.endswith("*") != on_host.endswith("*"):
            yield f"{path} maps {source!r} to {target!r}; map a name to a name, or a pattern to one like team-*"
        if on_host == namespace or (on_host.endswith("*") and namespace.startswith(on_host[:-1])):
            yield f"{path} maps to {target}, which covers the control plane's namespace; choose another"
        if list(mappings.values()).count(target) > 1:
            yield f"{path} maps to {target} twice; keep one"


def _dns_rule(path: str, rule: Object) -> Iterator[str]:
    sources = {key: str(rule[key]) for key in ("hostname", "service", "namespace") if dig(rule, key)}
    targets = {key: str(rule["target"][key]) for key in _DNS_TARGETS if dig(rule, f"target.{key}")}
    if len(sources) != 1 or len(targets) != 1 or ("namespace" in sources) != ("hostNamespace" in targets):
        yield f"{path} does not map one name to one target; set one of each, and hostNamespace only for a namespace"
    for key, form in _SERVICE_FORMS.items():
        if (given := {**sources, **targets}.get(key)) and given.count("/") != form.count("/"):
            yield f"{key} in {path} has the wrong form; write {form}"
    source, target = sources.get("hostname", ""), targets.get("hostname", "")
    if not all(map(_WILDCARD_AT_AN_END.fullmatch, (source, target))) or ("*" in source and "*" not in target):
        yield f"{path} has a misplaced wildcard; put one * at the start or the end of both host names"
