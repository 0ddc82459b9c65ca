import itertools
import json

import jsonschema
import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig, nest, without_nulls
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.rules import (
    check_fixed_settings,
    check_values,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.values import (
    default_values,
    with_user_values,
)
from tests.support.vcluster import request

ETCD = nest({"controlPlane.backingStore.etcd.deploy.enabled": True})
EXPOSURES = [
    {"type": "cluster_ip"},
    {"type": "node_port", "port": 31443},
    {"type": "load_balancer", "port": 6443, "annotations": {"a": "b"}},
    {"type": "ingress", "host": "a.example.com", "ingress_class": "nginx", "annotations": {"a": "b"}},
    {"type": "tls_route", "host": "a.example.com", "parent_refs": [{"name": "edge"}]},
    {"type": "route", "host": "a.example.com"},
]


def values_for(**options):
    cluster = request(**options)
    return with_user_values(default_values(cluster, cluster.expose.host, "v1.35.0"), cluster.values)


@pytest.mark.parametrize("version", ["v0.34.7", "v0.37.0-rc.1"])
def test_our_values_fit_upstreams_schema(upstream, version):
    validator = jsonschema.Draft202012Validator(
        json.loads((upstream / f"vcluster/values.schema-{version}.json").read_text())
    )
    assert not validator.is_valid({"sync": {"toHost": {"pod": {}}}})
    for expose, isolation in itertools.product(EXPOSURES[1:], ("shared", "dedicated", "private")):
        values = values_for(
            expose=expose,
            isolation=isolation,
            control_plane_selector={"cpu": "true"},
            image_registry="mirror.example.com",
            service_account={"name": "ci", "cluster_role": "view"},
            quota={"limits.cpu": 8},
            values=ETCD,
        )
        validator.validate(without_nulls(values))
    validator.validate(without_nulls(values_for(expose=EXPOSURES[0])))


def test_the_defaults_are_safe():
    values = values_for()
    assert dig(values, "policies.networkPolicy.enabled")
    assert {"169.254.0.0/16", "10.0.0.0/8"} < set(dig(values, "policies.networkPolicy.workload.publicEgress.except"))
    assert dig(values, "policies.podSecurityStandard") == "baseline"
    assert dig(values, "sync.toHost.pods.useSecretsForSATokens")
    assert dig(values, "sync.toHost.podDisruptionBudgets.enabled")
    assert dig(values, "experimental.syncSettings.setOwner") is False
    assert dig(values, "policies.limitRange.default") == {"cpu": None, "memory": None, "ephemeral-storage": None}


def test_a_users_list_adds_to_the_fences_and_names():
    own = {
        "policies.networkPolicy.workload.publicEgress.except": ["198.51.100.0/24"],
        "controlPlane.proxy.extraSANs": ["b"],
    }
    values = values_for(values=nest(own), expose=EXPOSURES[4])
    assert {"169.254.0.0/16", "198.51.100.0/24"} < set(
        dig(values, "policies.networkPolicy.workload.publicEgress.except")
    )
    assert dig(values, "controlPlane.proxy.extraSANs") == ["a.tenant-a.svc", "a.example.com", "b"]


def test_deployed_etcd_is_pinned_like_the_control_plane():
    values = values_for(values=ETCD, control_plane_selector={"cpu": True})
    assert dig(values, "controlPlane.backingStore.etcd.deploy.statefulSet.scheduling.nodeSelector") == {"cpu": "true"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "a" * 48, "values": ETCD}, "shorten it to 47"),
        ({"name": "loft"}, "vCluster Platform"),
        ({"name": "a\n"}, "not a valid name"),
        ({"kubernetes_version": "1.35"}, "pin an exact version"),
        ({"chart_version": "latest"}, "pin an exact version"),
        ({"kubernetes_version": "1.35.0", "values": nest({"controlPlane.distro.k8s.version": "v1.36.0"})}, "keep one"),
        ({"chart": {"repo_url": "https://me:secret@example.com"}}, "with the login in username and password"),
        ({"expose": {"type": "ingress"}}, "set expose.host"),
        ({"expose": {"host": "https://a.example.com:443"}}, "without https:// or a port"),
        ({"expose": {"type": "tls_route", "host": "a"}}, "set expose.parent_refs"),
        ({"expose": {"ingress_class": "nginx"}}, "has no effect"),
        ({"values": nest({"exportKubeConfig.server": "https://a"})}, "additionalSecrets for a second address"),
        ({"quota": {"count/pods": "many"}}, "write a quantity"),
    ],
)
def test_a_bad_request_is_refused(options, message):
    with pytest.raises(Failure, match=message):
        request(**options)


@pytest.mark.parametrize(
    "chart", [{"enabled": False}, {"enabled": "false"}, {"quota": {"pods": 99}}, {"quota": {"pods": None}}]
)
def test_values_that_would_drop_a_cap_are_refused(chart):
    def check(**quota):
        options = {"quota": quota, "values": nest({"policies.resourceQuota": chart})}
        check_values(request(**options), values_for(**options))

    check(pods=None)
    with pytest.raises(Failure, match=r"policies\.resourceQuota.* would lift the quota's cap on pods"):
        check(pods=5)


def test_equal_sizes_and_upstreams_migrations_are_no_change():
    size, embedded = "controlPlane.statefulSet.persistence.volumeClaim.size", "controlPlane.backingStore.etcd.embedded"
    check_fixed_settings(nest({size: "1Gi"}), nest({size: "1024Mi", f"{embedded}.enabled": True}))
    check_fixed_settings(ETCD, nest({embedded: {"enabled": True, "migrateFromDeployedEtcd": True}}))
    with pytest.raises(Failure, match="lose the data"):
        check_fixed_settings(ETCD, nest({f"{embedded}.enabled": True}))


@pytest.mark.parametrize("workload", ["statefulSet", "backingStore.etcd.deploy.statefulSet"])
def test_the_volume_cannot_be_switched_off_or_swapped(workload):
    enabled = f"controlPlane.{workload}.persistence.volumeClaim.enabled"
    check_fixed_settings(nest({enabled: "auto"}), nest({enabled: True}))
    with pytest.raises(Failure, match="enabled is fixed at creation"):
        check_fixed_settings(nest({enabled: "auto"}), nest({enabled: False}))
    with pytest.raises(Failure, match="dataVolume is fixed at creation"):
        check_fixed_settings(nest({"controlPlane.statefulSet.persistence.dataVolume": [{"name": "data"}]}), {})
