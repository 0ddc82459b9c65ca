"""Internal: refuse the values that the chart accepts and on which vCluster's server then exits.

The rules are those of vCluster 0.36's pkg/config/validation.go. Each yields what is wrong and how to mend it. A value
of the wrong type is passed over, since the chart's schema names it better.
"""

from __future__ import annotations

import base64
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import check_dns_label, check_label_key, checked_labels
from .name_mappings import faults_in_mappings
from .shapes import entries, is_on, items

_SCHEDULERS = (
    "controlPlane.distro.k8s.scheduler",
    "controlPlane.advanced.virtualScheduler",
    "sync.toHost.pods.hybridScheduling",
)
_NOT_WITH_PRIVATE_NODES = (
    *(f"integrations.{name}.enabled" for name in ("metricsServer", "certManager", "externalSecrets", "istio")),
    "integrations.kubeVirt.enabled",
    "controlPlane.coredns.embedded",
    "controlPlane.hostPathMapper.enabled",
    "sync.toHost.namespaces.enabled",
)
# For each integration, the resources that it syncs by itself, with the switch of each.
_INTEGRATED = {
    "istio": {
        "destinationrules.networking.istio.io": "sync.toHost.destinationRules",
        "gateways.networking.istio.io": "sync.toHost.gateways",
        "virtualservices.networking.istio.io": "sync.toHost.virtualServices",
    },
    "certManager": {
        "certificates.cert-manager.io": "sync.toHost.certificates",
        "issuers.cert-manager.io": "sync.toHost.issuers",
        "clusterissuers.cert-manager.io": "sync.fromHost.clusterIssuers",
    },
    "externalSecrets": {
        "externalsecrets.external-secrets.io": "",
        "secretstores.external-secrets.io": "sync.toHost.stores",
        "clustersecretstores.external-secrets.io": "sync.fromHost.clusterStores",
    },
    "kubeVirt": {
        "datavolumes.cdi.kubevirt.io": "sync.dataVolumes",
        "virtualmachineclones.clone.kubevirt.io": "sync.virtualMachineClones",
        "virtualmachineinstancemigrations.kubevirt.io": "sync.virtualMachineInstanceMigrations",
        "virtualmachineinstances.kubevirt.io": "sync.virtualMachineInstances",
        "virtualmachinepools.pool.kubevirt.io": "sync.virtualMachinePools",
        "virtualmachines.kubevirt.io": "sync.virtualMachines",
    },
}
_GATEWAY_KINDS = ("gateways", "httpRoutes", "tlsRoutes", "backendTLSPolicies", "referenceGrants")
_SELECTED_CLASSES = ("runtimeClasses", "ingressClasses", "gatewayClasses", "priorityClasses", "storageClasses")
_TOLERATION = re.compile(r"[^=:]*(=([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?)?(:[^:]*)?", re.ASCII)
_HOST_AND_PORT = re.compile(r"(\[[^][]*\]|[^][:]*):[^][:]*")
_VERBS = {"create", "get", "update", "patch", "delete"}
_DENIED_LISTS = ("apiGroups", "apiVersions", "operations")


def check_startup(name: str, namespace: str, values: Object) -> None:
    """Refuse values on which vCluster would exit at start-up. Include the chart's defaults, where those are known."""
    rules = (_syncing, _custom_resources, _patches, _selectors, _admission, _control_plane, _private_nodes, _auto_nodes)
    faults = (*(fault for rule in rules for fault in rule(values)), *faults_in_mappings(name, namespace, values))
    for fault in faults:
        raise Failure(f"vCluster would exit at its start, because {fault}.")


def _syncing(values: Object) -> Iterator[str]:
    for kind in ("storageClasses", "priorityClasses"):
        if is_on(values, f"sync.toHost.{kind}") and is_on(values, f"sync.fromHost.{kind}"):
            yield f"sync.toHost.{kind} and sync.fromHost.{kind} are both enabled; turn one off"
    for scheduler in _SCHEDULERS:
        if is_on(values, scheduler) and not is_on(values, "sync.fromHost.nodes"):
            yield f"{scheduler} needs real nodes; set sync.fromHost.nodes.enabled, or turn the scheduler off"
    for path, toleration in items(values, "sync.toHost.pods.enforceTolerations"):
        if not _TOLERATION.fullmatch(str(toleration)):
            yield f"{path} is no toleration; write it as KEY=VALUE:EFFECT"
    grants = "sync.toHost.gatewayApi.referenceGrants.enabled"
    if dig(values, grants, "") not in ("", "auto", "true", "false", True, False):
        yield f"{grants} is not auto, true or false; write one of those"


def _custom_resources(values: Object) -> Iterator[str]:
    paths = ("sync.toHost.customResources", "sync.fromHost.customResources", "experimental.proxy.customResources")
    to_host, from_host, proxied = ({k for k, v in entries(values, path).items() if dig(v, "enabled")} for path in paths)
    for resource in sorted(to_host & from_host):
        yield f"{resource} is in both {paths[0]} and {paths[1]}; keep one"
    for group in sorted(set(map(_group, to_host | from_host)) & set(map(_group, proxied))):
        yield f"API group {group} is both synced and in {paths[2]}; keep one"
    for integration, resources in _INTEGRATED.items():
        path = f"integrations.{integration}"
        for resource, switch in resources.items() if is_on(values, path) else ():
            listed = from_host if resource.startswith("clusterissuers.") else to_host
            if resource in listed and (not switch or is_on(values, f"{path}.{switch}")):
                yield f"{path} already syncs {resource}; remove that from customResources"
    for path, scopes in ((paths[0], ("Namespaced",)), (paths[1], ("Cluster", "Namespaced"))):
        for resource, settings in entries(values, path).items():
            if dig(settings, "scope", "") not in ("", *scopes):
                yield f"{resource} in {path} has another scope than {' or '.join(scopes)}; correct it"
    for resource, settings in entries(values, paths[1]).items():
        if bool(dig(settings, "mappings.byName")) != (dig(settings, "scope") == "Namespaced"):
            yield f"{resource} in {paths[1]} has only one of scope: Namespaced and mappings.byName; set both or neither"


def _group(resource: str) -> str:
    return str(resource).partition("/")[0].partition(".")[2]


def _patches(values: Object) -> Iterator[str]:
    owners = {
        f"sync.toHost.gatewayApi.{kind}": dig(values, f"sync.toHost.gatewayApi.{kind}") for kind in _GATEWAY_KINDS
    }
    for path in ("sync.toHost", "sync.fromHost", "sync.toHost.customResources", "sync.fromHost.customResources"):
        owners.update({f"{path}.{name}": settings for name, settings in entries(values, path).items()})
    for owner, settings in owners.items():
        patches = dict(items(settings, "patches"))
        for path, patch in patches.items():
            has_expression = bool(dig(patch, "expression") or dig(patch, "reverseExpression"))
            if has_expression + sum(dig(patch, way) is not None for way in ("labels", "reference")) != 1:
                yield f"{owner}.{path} needs exactly one of expression, labels and reference; correct it"
        for field in _repeated(dig(patch, "path", "") for patch in patches.values()):
            yield f"{owner}.patches has two patches for {field}; merge them"


def _selectors(values: Object) -> Iterator[str]:
    for path in (f"sync.fromHost.{kind}.selector" for kind in _SELECTED_CLASSES):
        checked_labels(f"{path}.matchLabels", entries(values, f"{path}.matchLabels"))
        for where, term in items(values, f"{path}.matchExpressions"):
            key = check_label_key(f"{where}.key", str(dig(term, "key", "")))
            for __, value in items(term, "values"):
                checked_labels(where, {key: value})
            if dig(term, "operator") not in (("In", "NotIn") if dig(term, "values") else ("Exists", "DoesNotExist")):
                yield f"{where} is no valid term; write In or NotIn with values, or Exists or DoesNotExist without"


def _admission(values: Object) -> Iterator[str]:
    for kind in ("validatingWebhooks", "mutatingWebhooks"):
        for path, configuration in items(values, f"policies.centralAdmission.{kind}"):
            for where, hook in items(configuration, "webhooks"):
                client = dig(hook, "clientConfig")
                has_service = dig(client, "service.name") and dig(client, "service.namespace")
                if not has_service and (dig(client, "service") is not None or dig(client, "url") is None):
                    yield f"{path}.{where} has no address; give it a url, or a service with a name and a namespace"
                if dig(client, "caBundle") and not _holds_certificate(client["caBundle"]):
                    yield f"the caBundle of {path}.{where} holds no certificate; give PEM text in base64"
    for path, denial in items(values, "experimental.denyProxyRequests"):
        for where, namespace in items(denial, "namespaces"):
            check_dns_label(f"{path}.{where}", str(namespace))
        for where, rule in items(denial, "rules"):
            lists = {key: [str(item) for __, item in items(rule, key)] for key in _DENIED_LISTS}
            for key, names in lists.items():
                if "*" in names and len(names) > 1:
                    yield f"{path}.{where}.{key} has * beside other entries; keep one or the other"
            if set(lists["operations"]) - {"*", *_VERBS}:
                yield f"{path}.{where}.operations has an unknown verb; write *, or some of {', '.join(sorted(_VERBS))}"
            if dig(rule, "scope", "*") not in ("*", "Cluster", "Namespaced"):
                yield f"{path}.{where}.scope is not Cluster, Namespaced or *; write one of those"


def _holds_certificate(bundle: object) -> bool:
    try:
        return b"-----BEGIN CERTIFICATE-----" in base64.b64decode(str(bundle))
    except ValueError:
        return False


def _control_plane(values: Object) -> Iterator[str]:
    budget = "controlPlane.advanced.podDisruptionBudget"
    if is_on(values, budget) and None not in (
        dig(values, f"{budget}.{key}") for key in ("minAvailable", "maxUnavailable")
    ):
        yield f"{budget} has both minAvailable and maxUnavailable; keep one"
    for path, secret in items(values, "exportKubeConfig.additionalSecrets"):
        if not dig(secret, "name") and not dig(secret, "namespace"):
            yield f"{path} has neither a name nor a namespace; give it a name"


def _private_nodes(values: Object) -> Iterator[str]:
    endpoint = dig(values, "controlPlane.endpoint")
    if not is_on(values, "privateNodes"):
        if endpoint:
            yield "controlPlane.endpoint is only for private nodes; remove it, and set the exposure's host instead"
        return
    if endpoint and not _HOST_AND_PORT.fullmatch(str(endpoint)):
        yield "controlPlane.endpoint is not HOST:PORT; write it so, without https://"
    for path in _NOT_WITH_PRIVATE_NODES:
        if dig(values, path):
            yield f"{path} does not work with private nodes; turn it off"


def _auto_nodes(values: Object) -> Iterator[str]:
    providers = dict(items(values, "privateNodes.autoNodes")) if is_on(values, "privateNodes") else {}
    pools = {
        f"{path}.{where}": pool
        for path, provider in providers.items()
        for kind in ("static", "dynamic")
        for where, pool in items(provider, kind)
    }
    for key, named in (("provider", providers), ("name", pools)):
        yield from (f"{path} has no {key}; give it one" for path, item in named.items() if not dig(item, key))
        for name in _repeated(dig(item, key) for item in named.values()):
            yield f"privateNodes.autoNodes has the {key} {name} twice; keep one"
    for path, pool in pools.items():
        if str(dig(pool, "quantity")).startswith("-"):
            yield f"{path}.quantity is negative; write 0 or more"
        for where, term in items(pool, "nodeTypeSelector"):
            given = sum(bool(dig(term, key)) for key in ("value", "values"))
            operators = (("Exists", "DoesNotExist"), ("", "In", "NotIn", "Gt", "Lt"), ())[given]
            if not dig(term, "property") or dig(term, "operator", "") not in operators:
                yield (
                    f"{path}.{where} is no valid term; write a property, and either In, NotIn, Gt or Lt with one of "
                    "value and values, or Exists or DoesNotExist with neither"
                )


def _repeated(names: Iterable[object]) -> list[str]:
    return [name for name, count in Counter(map(str, names)).items() if count > 1]
