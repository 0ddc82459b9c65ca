"""Internal: the rules that keep a tenant's Ingresses, HTTPRoutes and Services to its own domains and its own pods.

The host refuses by them, and the tenant's own API warns by them. So they read only the variables in SETTINGS and those
that each side defines for itself.
"""

from __future__ import annotations

import json

from .rule import Rule, setting

CLASS_ANNOTATION = "kubernetes.io/ingress.class"
ROUTE_FILTERS = ("RequestHeaderModifier", "ResponseHeaderModifier", "RequestRedirect", "URLRewrite", "CORS")
PLAIN_PATH = r"[-A-Za-z0-9/._~%:@*+=,]*"
"""Controllers copy a path into their own configuration, where other characters could end its quotes."""
HASHED_NAME = r".{51,52}-[0-9a-f]{10}"
"""What vCluster makes of a name that would be too long."""

_NGINX = (
    *("affinity", "allowlist-source-range", "backend-protocol", "force-ssl-redirect", "limit-connections", "limit-rps"),
    *("proxy-body-size", "proxy-buffering", "proxy-connect-timeout", "proxy-read-timeout", "proxy-request-buffering"),
    *("proxy-send-timeout", "ssl-redirect", "whitelist-source-range"),
)
HARMLESS_ANNOTATIONS = (
    *("app.kubernetes.io/", "argocd.argoproj.io/", "checksum/", "gpufleet.io/", "helm.sh/", "helm.toolkit.fluxcd.io/"),
    *("kubectl.kubernetes.io/", "kustomize.toolkit.fluxcd.io/", "meta.helm.sh/", "nvidia.com/", "prometheus.io/"),
    *("ray.io/", "serving.kserve.io/", "vcluster.loft.sh/"),
    *(CLASS_ANNOTATION, "kubernetes.io/change-cause", "kubernetes.io/description"),
    *("service.alpha.kubernetes.io/tolerate-unready-endpoints", "service.kubernetes.io/topology-mode"),
    *(f"nginx.ingress.kubernetes.io/{name}" for name in _NGINX),
    *(f"traefik.ingress.kubernetes.io/{name}" for name in ("router.tls", "service.serversscheme")),
    "traefik.ingress.kubernetes.io/service.sticky.cookie",
)
"""Keys, and prefixes that end with a slash. A key without a prefix is always harmless."""

SETTINGS = {
    "domains": "domains",
    "ingressClass": "ingress-class",
    "ownCertificates": "own-certificates",
    "gateway": "gateway",
    "moreAnnotations": "allowed-annotations",
    "isServed": "is-served",
    "nodePorts": "node-ports",
}
"""Each variable that holds a setting as text, with the setting's name on the host's namespace."""

SHARED_VARIABLES = {
    # An update is judged by what it changes, so that a stricter setting never freezes an object.
    "changesSpec": "request.operation == 'CREATE' || $new.spec != $old.spec",
    "ingressPaths": "$new.spec.?rules.orValue([]).map(r, r.?http.?paths.orValue([]))",
    "routeRules": "$new.spec.?rules.orValue([])",
    "allowedNotes": f"{json.dumps(HARMLESS_ANNOTATIONS)} + $moreAnnotations.split(',')",
    "forbiddenNotes": """$notes.filter(k, k.contains('/')
        && !(k in $allowedNotes) && !((k.split('/')[0] + '/') in $allowedNotes)
        && (request.operation == 'CREATE' || !(k in $oldNotes) || $oldNotes[k] != $notes[k])).map(k, string(k))""",
    "forbiddenNote": "size($forbiddenNotes) > 0 ? $forbiddenNotes[0] : ''",
}

_INGRESS = "$kind == 'ingresses' && $domains != '' && $changesSpec"
_ROUTE = "$kind == 'httproutes' && $gateway != '' && $changesSpec"
_SERVED = "$isServed == 'true'"
_SERVICE = f"$kind == 'services' && {_SERVED}"
_OUTSIDE = "could lead the host's ingress controller or load balancer out of this cluster"


def _is_own_host(host: str) -> str:
    return (
        f"$domains.split(',').exists(d, {host} == d || {host}.endsWith(d.startsWith('*.') ? d.substring(1) : '.' + d))"
    )


def _becomes(field: str, condition: str) -> str:
    """Return CEL for a Service whose field is given a value `v` that meets the condition, and did not have it."""
    new, old = (f"${side}.spec.?{field}.orValue('')" for side in ("new", "old"))
    return f"[{new}].exists(v, {condition} && (request.operation == 'CREATE' || v != {old}))"


def becomes_of_type(name: str) -> str:
    return _becomes("type", f"v == '{name}'")


def serving_rules(is_own_service: str, is_own_namespace: str) -> tuple[Rule, ...]:
    """Return the rules. The arguments are CEL about `b`, which refers to a Service."""
    return (*_ingress_rules(is_own_service), *_route_rules(f"{is_own_service} && {is_own_namespace}"), *_SERVICE_RULES)


def _ingress_rules(is_own_service: str) -> tuple[Rule, ...]:
    return (
        Rule(
            "$kind == 'ingresses' && $changesSpec",
            "$domains != ''",
            "the host serves no Ingress of this cluster: ask the operator for tenant_ingress",
        ),
        Rule(
            "$kind == 'ingresses' && $domains != ''",
            f"""(has($new.spec.ingressClassName) || '{CLASS_ANNOTATION}' in $notes)
                && $new.spec.?ingressClassName.orValue($ingressClass) == $ingressClass
                && $notes[?'{CLASS_ANNOTATION}'].orValue($ingressClass) == $ingressClass""",
            "the host serves this cluster's Ingresses only with spec.ingressClassName: {ingressClass}, and with no "
            f"other class in the annotation {CLASS_ANNOTATION}",
        ),
        Rule(
            _INGRESS,
            "!has($new.spec.defaultBackend)",
            "spec.defaultBackend would answer for other tenants' hosts: use a rule with a host in {domains}",
        ),
        Rule(
            _INGRESS,
            f"""$new.spec.?rules.orValue([]).all(r, has(r.host) && {_is_own_host("r.host")})
                && $new.spec.?tls.orValue([]).all(t, has(t.hosts) && t.hosts.all(h, {_is_own_host("h")}))""",
            "each rule and each tls entry needs a host, and all hosts must be in this cluster's domains: {domains}",
        ),
        # CEL cannot read a certificate, and Traefik presents one for every name in it, whatever the Ingress says.
        Rule(
            f"{_INGRESS} && $ownCertificates != 'true'",
            "$new.spec.?tls.orValue([]).all(t, !has(t.secretName))",
            "the shared controller could present this certificate for another tenant's host: remove secretName to use "
            "the operator's, or ask the operator for tenant_ingress.own_certificates",
        ),
        Rule(
            _INGRESS,
            f"""$ingressPaths.all(paths, paths.all(p, has(p.backend.service)
                && [p.backend.service].all(b, {is_own_service})))""",
            "each backend must be one of this cluster's own Services, and not its API or a resource",
        ),
        Rule(
            _INGRESS,
            rf"$ingressPaths.all(paths, paths.all(p, p.?path.orValue('').matches(r'^{PLAIN_PATH}\z')))",
            "a path may hold only letters, digits and -/._~%:@*+=, since the controller is shared: use a plain prefix",
        ),
    )


def _route_rules(is_own_service: str) -> tuple[Rule, ...]:
    filters = json.dumps(ROUTE_FILTERS)
    return (
        Rule(
            "$kind == 'httproutes' && $changesSpec",
            "$gateway != ''",
            "the host serves no HTTPRoute of this cluster: ask the operator for tenant_ingress and a Gateway",
        ),
        Rule(
            _ROUTE,
            f"size($new.spec.?hostnames.orValue([])) > 0 && $new.spec.hostnames.all(h, {_is_own_host('h')})",
            "spec.hostnames is needed, and all of them must be in this cluster's domains: {domains}",
        ),
        Rule(
            _ROUTE,
            """$new.spec.?useDefaultGateways.orValue('None') == 'None'
                && $new.spec.?parentRefs.orValue([]).all(p,
                p.?group.orValue('gateway.networking.k8s.io') == 'gateway.networking.k8s.io'
                && p.?kind.orValue('Gateway') == 'Gateway'
                && [string(p.name), '*'].exists(n,
                    p[?'namespace'].orValue(request.namespace) + '/' + n == $gateway))""",
            "each of parentRefs must be the Gateway {gateway}",
        ),
        Rule(
            _ROUTE,
            f"""$routeRules.all(r, r.?backendRefs.orValue([]).all(b,
                b.?group.orValue('') == '' && b.?kind.orValue('Service') == 'Service' && {is_own_service}))""",
            "each of backendRefs must be one of this cluster's own Services, and not its API",
        ),
        Rule(
            _ROUTE,
            f"""$routeRules.all(r, r.?filters.orValue([]).all(f, f.type in {filters})
                && r.?backendRefs.orValue([]).all(b, b.?filters.orValue([]).all(f, f.type in {filters})))""",
            f"the Gateway is shared, so it takes only the filters {', '.join(ROUTE_FILTERS)}",
        ),
        Rule(
            _ROUTE,
            rf"""$routeRules.all(r, r.?matches.orValue([]).all(m,
                m.?path.?value.orValue('').matches(r'^{PLAIN_PATH}\z')
                && (m.?headers.orValue([]) + m.?queryParams.orValue([])).all(h,
                    !(h.name + h.value).matches(r'[\x60\x22\x5c]'))))""",
            "a path may hold only letters, digits and -/._~%:@*+=, and no match a quote or a backslash, since the "
            "Gateway is shared",
        ),
    )


_SERVICE_RULES = (
    Rule(
        f"$kind in ['ingresses', 'httproutes', 'services'] && {_SERVED}",
        "$forbiddenNote == ''",
        "the annotation {forbiddenNote} could steer a controller that other tenants share: remove it, or ask the "
        "operator for tenant_allowed_annotations",
    ),
    Rule(
        _SERVICE,
        "!" + _becomes("externalName", "v != ''"),
        f"a Service of type ExternalName {_OUTSIDE}: have your pods call that name directly",
    ),
    Rule(
        _SERVICE,
        "!" + _becomes("loadBalancerIP", "v != ''"),
        "spec.loadBalancerIP could take an address that is meant for another: remove it",
    ),
    Rule(
        f"{_SERVICE} && $nodePorts == 'false'",
        "!" + becomes_of_type("NodePort"),
        "this cluster's node ports are for its load balancers: use type LoadBalancer or ClusterIP",
    ),
    Rule(
        f"$kind in ['endpoints', 'endpointslices'] && {_SERVED}",
        "!has($new.subsets) && (!has($new.endpoints) || $new.endpoints == null || size($new.endpoints) == 0)",
        f"hand-written endpoints {_OUTSIDE}: give the Service a selector",
    ),
)

VARIABLES = {name: setting(key) for name, key in SETTINGS.items()} | SHARED_VARIABLES
# vCluster renames all that it syncs. Only default/kubernetes keeps a plain name, that of the control plane's Service.
_IS_SYNCED = rf"(b.name.endsWith('-x-' + $tenant) || b.name.matches(r'^{HASHED_NAME}\z'))"
RULES = (
    *serving_rules(_IS_SYNCED, "b[?'namespace'].orValue(request.namespace) == request.namespace"),
    # vCluster translates this label only at first, and every tenant's API is reached from outside.
    Rule(
        "$kind == 'endpointslices'",
        "$labels[?'kubernetes.io/service-name'].orValue('-x-' + $tenant).endsWith('-x-' + $tenant)",
        "the label kubernetes.io/service-name cannot be edited, since it could name the Service of this cluster's API: "
        "make a new EndpointSlice",
    ),
)
