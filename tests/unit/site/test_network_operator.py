"""The variables of role network_operator, and what upstream's chart makes of its values."""

import json
import re

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import labels_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.network_operator import health, values
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.network_operator import devices
from tests.support.roles import settings_of
from tests.support.running import call


def policy(**given):
    return values.nic_policy(settings_of("network_operator", **given))


def test_the_plugin_offers_infiniband_adapters_and_keeps_the_nodes_driver():
    spec = policy()["spec"]
    selectors = {"vendors": ["15b3"], "linkTypes": ["infiniband"]}
    assert json.loads(spec["rdmaSharedDevicePlugin"]["config"]) == {
        "configList": [{"resourceName": "ib", "rdmaHcaMax": 1000, "selectors": selectors}]
    }
    assert spec["rdmaSharedDevicePlugin"]["version"] == "network-operator-v26.4.1"
    assert "ofedDriver" not in spec


def test_input_as_people_type_it_gives_the_same_policy():
    typed = {"selectors": "{vendors: '0x15B3', deviceIDs: 1021, linkTypes: InfiniBand}", "slots": "1000"}
    clean = {"vendors": ["15b3"], "deviceIDs": ["1021"], "linkTypes": ["infiniband"]}
    assert policy(**typed, resource=" ib", version="v26.4.1") == policy(selectors=clean)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"resource": "rdma/my-ib"}, "network_operator_resource"),
        ({"resource": "nvidia.com/ib"}, "network_operator_resource"),
        ({"slots": 0}, "from 1 to"),
        ({"selectors": {}}, "selects no adapter"),
        ({"selectors": {"vendor": ["15b3"]}}, "Did you mean vendors"),
        ({"selectors": {"vendors": [0x15B30]}}, "four hexadecimal digits"),
        ({"selectors": {"linkTypes": ["ethernet"]}}, "ether"),
        ({"selectors": {"ifNames": ["ib0'"]}}, "network_operator_selectors.ifNames"),
        ({"min_node": 2}, "Did you mean network_operator_min_nodes"),
    ],
)
def test_bad_input_is_refused(given, message):
    with pytest.raises(Failure, match=re.escape(message)):
        policy(**given)


@pytest.mark.parametrize("config", [None, "", "{", "[]", '{"configList": [1]}', '{"configList": [{}]}'])
def test_a_malformed_configuration_declares_no_resource(config):
    assert devices.declared_resources({"spec": {"rdmaSharedDevicePlugin": {"config": config}}}) == []


def test_a_node_offers_only_what_is_above_zero():
    allocatable = {"rdma/ib": "1k", "rdma/old": "0", "nvidia.com/gpu": "8"}
    assert devices.rdma_devices({"status": {"allocatable": allocatable}}) == {"rdma/ib": 1000}


@pytest.mark.parametrize("has_feature_rules", [False, True])
def test_upstreams_chart_takes_the_values(upstream, tmp_path, has_feature_rules):
    settings = settings_of("network_operator", image_registry="mirror.invalid", image_pull_secrets=["pull"])
    if not (chart := upstream / f"charts/network-operator-{settings['version']}.tgz").exists():
        pytest.skip(f"UPSTREAM_DIR lacks charts/{chart.name}")
    file = tmp_path / "values.json"
    file.write_text(json.dumps(values.helm_values(settings, has_feature_rules=has_feature_rules)))
    text = call("helm", "template", "network-operator", chart, "--namespace", health.NAMESPACE, "--values", file)
    objects = list(filter(None, yaml.safe_load_all(text)))
    workloads = [each for each in objects if dig(each, "spec.template")]
    assert sorted(each["kind"] for each in workloads) == ["Deployment", "Job", "Job"]
    for workload in workloads:
        pod = workload["spec"]["template"]["spec"]
        assert pod["containers"][0]["image"] == "mirror.invalid/nvidia/cloud-native/network-operator:v26.4.1"
        assert pod["imagePullSecrets"] == [{"name": "pull"}]
        assert "gpufleet.io/control-planes" in [each["key"] for each in pod["tolerations"]]
        assert tuple(health.OPERATOR.split("=")) in labels_of(workload).items()
    assert any(each["kind"] == "NodeFeatureRule" for each in objects) is has_feature_rules
