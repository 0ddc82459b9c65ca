import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.startup import check_startup

ON = {"enabled": True}
PRIVATE = {"privateNodes.enabled": True}
TO, FROM = "sync.toHost.customResources", "sync.fromHost.customResources"
BUDGET = "controlPlane.advanced.podDisruptionBudget"


def mapped(path, mappings, **more):
    return {f"sync.{path}": {**ON, "mappings": {"byName": mappings}, **more}}


def gateways(**allowed):
    return mapped("fromHost.gateways", {"edge/*": "gateways/*"}, allowedRoutes=allowed)


def pools(*static):
    return {**PRIVATE, "privateNodes.autoNodes": [{"provider": "metal", "static": list(static)}]}


def webhook(**client):
    return {"policies.centralAdmission.validatingWebhooks": [{"webhooks": [{"clientConfig": client}]}]}


def denial(**rule):
    return {"experimental.denyProxyRequests": [{"namespaces": ["a"], "rules": [rule]}]}


def classes(**term):
    return {"sync.fromHost.runtimeClasses.selector.matchExpressions": [{"key": "tier", **term}]}


def dns(target, **source):
    return {"networking.resolveDNS": [{**source, "target": target}]}


REFUSED = [
    ({"sync.toHost.storageClasses": ON, "sync.fromHost.storageClasses.enabled": "true"}, "both enabled"),
    ({"sync.toHost.priorityClasses": ON, "sync.fromHost.priorityClasses": ON}, "both enabled"),
    ({"sync.toHost.pods.hybridScheduling": ON}, "needs real nodes"),
    ({"sync.toHost.pods.enforceTolerations": ["a=b", "a=b=c"]}, "enforceTolerations[1] is no toleration"),
    ({"sync.toHost.pods.enforceTolerations": ["a=b c:NoSchedule"]}, "is no toleration"),
    ({"sync.toHost.gatewayApi.referenceGrants.enabled": "yes"}, "not auto, true or false"),
    ({TO: {"a.x.io": ON}, FROM: {"a.x.io": ON}}, "a.x.io is in both"),
    ({TO: {"a.x.io/v1": ON}, "experimental.proxy.customResources": {"b.x.io/v1": ON}}, "API group x.io"),
    ({TO: {"externalsecrets.external-secrets.io": ON}, "integrations.externalSecrets": ON}, "already syncs"),
    ({TO: {"a.x.io": {"scope": "Cluster"}}}, "another scope than Namespaced"),
    ({FROM: {"a.x.io": {"scope": "Namespaced"}}}, "set both or neither"),
    ({"sync.toHost.pods.patches": [{"path": "x"}]}, "sync.toHost.pods.patches[0] needs exactly one"),
    ({TO: {"a.x.io": {"patches": [{"path": "x", "labels": {}}] * 2}}}, "two patches for x"),
    (classes(operator="In"), "is no valid term"),
    (classes(operator="In", values=["not valid"]), "not a valid name"),
    (webhook(service={"name": "a"}), "has no address"),
    (webhook(url="https://a", caBundle="YQ=="), "holds no certificate"),
    (denial(operations=["list"]), "unknown verb"),
    (denial(apiGroups=["*", "apps"]), "* beside other entries"),
    (denial(scope="All"), "scope is not"),
    ({BUDGET: {**ON, "minAvailable": 0, "maxUnavailable": 1}}, "has both"),
    ({"exportKubeConfig.additionalSecrets": [{"server": "https://a"}]}, "neither a name nor a namespace"),
    ({"controlPlane.endpoint": "a:443"}, "only for private nodes"),
    ({**PRIVATE, "controlPlane.endpoint": "https://a:443"}, "not HOST:PORT"),
    ({**PRIVATE, "integrations.metricsServer": ON}, "does not work with private nodes"),
    (pools({"name": "a"}, {"name": "a"}), "the name a twice"),
    (pools({"quantity": 1}), "has no name"),
    (pools({"name": "a", "quantity": -1}), "is negative"),
    (pools({"name": "a", "nodeTypeSelector": [{"property": "p", "operator": "Exists", "value": "v"}]}), "no valid"),
    ({"sync.fromHost.secrets": ON}, "enabled without mappings.byName"),
    (mapped("fromHost.secrets", {"shared": "default"}), "maps 'shared' to 'default'"),
    (mapped("fromHost.configMaps", {"shared/*": "default/one"}), "maps 'shared/*'"),
    (mapped("fromHost.gateways", {"edge/a": "kube-system/a"}), "reserved"),
    (mapped("fromHost.gateways", {"edge/a": "one/a", "edge/*": "two/*"}), "edge/a is covered by two"),
    (gateways(overrides=[{"hostNamespace": "other", "name": "a"}]), "is not mapped"),
    (gateways(overrides=[{"hostNamespace": "edge", "name": "a", "allowedHostnames": ["a.*"]}]), "is no host name"),
    (gateways(defaultVirtualNamespacePolicy={"from": "Selector"}), "selects nothing"),
    (mapped("toHost.namespaces", {"a-*": "b"}), "map a name to a name"),
    (mapped("toHost.namespaces", {"a": "tenant-${name}"}), "covers the control plane's namespace"),
    (dns({}, hostname="a"), "one name to one target"),
    (dns({"hostService": "a"}, hostname="a"), "hostService in networking.resolveDNS[0] has the wrong form"),
    (dns({"hostname": "b"}, hostname="*.a"), "misplaced wildcard"),
]
ACCEPTED = [
    {"sync.toHost.storageClasses": ON, "sync.fromHost.storageClasses.enabled": "auto"},
    {"controlPlane.distro.k8s.scheduler": ON, "sync.fromHost.nodes": ON},
    {"sync.toHost.pods.enforceTolerations": ["*", "a", "a=b", "a:NoSchedule", "example.com/a=b:NoExecute"]},
    {TO: {"a.x.io": ON}, FROM: {"a.x.io": {"enabled": False, "scope": "Cluster"}}},
    {TO: {"issuers.cert-manager.io": ON}, "integrations.certManager": ON},
    {"sync.toHost.pods.patches": [{"path": "x", "expression": "a", "reverseExpression": "b"}]},
    {BUDGET: {**ON, "minAvailable": 1}},
    {**PRIVATE, "controlPlane.endpoint": "[::1]:443"},
    classes(operator="Exists"),
    webhook(service={"name": "a", "namespace": "b"}),
    denial(operations=["*"], apiGroups=["", "apps"]),
    pools({"name": "a", "quantity": 0, "nodeTypeSelector": [{"property": "p", "value": "v"}]}),
    mapped("fromHost.secrets", {"": "default", "/a": "b/a", "shared/*": "default/*", "a/b.c": "d/e"}),
    gateways(overrides=[{"hostNamespace": "edge", "name": "a", "allowedHostnames": ["*.Example.com"]}]),
    mapped("toHost.namespaces", {"*": "${name}-*", "a": "b"}),
    dns({"hostname": "*.b"}, hostname="*.a"),
    dns({"hostNamespace": "b"}, namespace="a"),
]


@pytest.mark.parametrize(("values", "message"), REFUSED, ids=[message for __, message in REFUSED])
def test_values_on_which_vcluster_exits_are_refused(values, message):
    with pytest.raises(Failure) as caught:
        check_startup("acme", "tenant-acme", nest(values))
    assert message in str(caught.value)


@pytest.mark.parametrize("values", ACCEPTED)
def test_their_valid_neighbours_pass(values):
    check_startup("acme", "tenant-acme", nest(values))


@given(st.sampled_from(ACCEPTED), st.sampled_from([None, 3, "text", [[]], [None], {"a": []}]), st.randoms())
def test_a_value_of_the_wrong_type_is_never_a_crash(values, wrong, random):
    def spoilt(value):
        if not isinstance(value, (dict, list)) or not value or random.random() < 0.1:
            return wrong
        if isinstance(value, list):
            return list(map(spoilt, value))
        key = random.choice(list(value))
        return {**value, key: spoilt(value[key])}

    with contextlib.suppress(Failure):
        check_startup("acme", "tenant-acme", spoilt(nest(values)))
