"""Bad input is refused without a cluster, and so before any write."""

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright.task import read_request
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.hardware import packages as tenant
from ansible_collections.gpufleet.tenancy.plugins.modules.node_package import OPTIONS

PACKAGE = {"image": "example.invalid/tuning", "version": "1.0.0"}
RESOURCES = {"cpuRequest": "1", "cpuLimit": "2", "memoryRequest": "1Gi", "memoryLimit": "2Gi"}
COMPARTMENT = {"name": "a", "node_selector": {"rack": "a"}}


def request(**options):
    given = {"name": "fix", "node_selector": {"pool": "gpu"}, "packages": {"tuning": PACKAGE}, **options}
    checked = ArgumentSpecValidator(OPTIONS).validate({k: v for k, v in given.items() if v is not None})
    assert checked.error_messages == []
    return read_request(checked.validated_parameters)


def test_the_default_is_one_node_at_a_time_and_stops_at_any_failure():
    careful = {"initialBatch": 1, "batchThreshold": 100, "failureThreshold": 1, "safetyLimit": 100}
    assert request().policy["default"] == {"budget": {"count": 1}, "strategy": {"fixed": careful}}
    assert request().spec["deploymentPolicy"] == "fix"


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        (yaml.safe_load("version: 1.10"), "put it in quotes"),
        ({"version": 2}, "put it in quotes"),
        *(({"version": each}, "semantic version") for each in ("latest", "1.02.3", "1.2.3.4", "1.2.3+b", "1.2-rc", "")),
        ({"version": None}, "has no version"),
        ({"image": None}, "has no image"),
        ({"image": "example.invalid/tuning:1.0.0"}, "has a tag or a digest; remove it"),
        ({"image": "example.invalid/tuning@sha256:abc"}, "has a tag or a digest"),
        ({"image": "https://example.invalid/tuning"}, "is not an image"),
        ({"containerSHA": "sha256:" + "A" * 64}, "64 lower-case"),
        ({"agentImageOverride": "example.invalid:5000/agent"}, "has no tag"),
        ({"interrupt": {"type": "restart_all_services"}}, "Did you mean restartAllServices"),
        ({"interrupt": {"type": "service"}}, "list of services"),
        ({"interrupt": "reboot"}, "must be a mapping"),
        ({"configMap": {"etc/a.conf": ""}}, "file name"),
        (yaml.safe_load("configMap: {mode: 0644}"), "put it in quotes"),
        ({"configMap": {"big": "x" * 2**20}}, "900 KiB"),
        ({"configMap": {"a.conf": ""}, "configInterrupts": {"a.cnf": {"type": "noop"}}}, "Did you mean a.conf"),
        ({"configMap": {"a.conf": ""}, "configInterrupts": {"*.sh": {"type": "noop"}}}, "not in configMap"),
        ({"dependsOn": {"base": "1.0.0"}}, "not in packages"),
        ({"dependsOn": {"tuning": "2.0.0"}}, "make them equal"),
        ({"dependsOn": ["tuning"]}, r"cycle \(tuning > tuning\)"),
        ({"env": [{"name": "ON", "value": True}]}, "put it in quotes"),
        ({"env": [{"name": "A", "value": "1", "valueFrom": {}}]}, "keep one"),
        ({"resources": {"cpuLimit": "1"}}, "has no cpuRequest"),
        ({"resources": RESOURCES | {"memoryLimit": "1G"}}, "below memoryRequest"),
        ({"resources": RESOURCES | {"cpuRequest": "0"}}, "above zero"),
        ({"stageTimeout": "1 hour"}, "not a duration"),
        ({"uninstall": {"apply": True}}, "needs enabled"),
        ({"config_map": {}}, "Did you mean configMap"),
    ],
)
def test_a_bad_package_is_refused_with_the_fix(fields, advice):
    with pytest.raises(Failure, match=advice):
        request(packages={"tuning": PACKAGE | fields})


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        *(({"packages": {name: PACKAGE}}, "letter first and last") for name in ("cve-31431", "a", "Fix", "a" * 44)),
        ({"packages": {"aa": PACKAGE | {"dependsOn": ["bb"]}, "bb": PACKAGE | {"dependsOn": ["aa"]}}}, "cycle"),
        ({"packages": {}}, "at least one package"),
        ({"packages": None}, "node_selector is given without packages"),
        ({"name": "a" * 51}, "shorten it to 50"),
        ({"node_selector": None}, "all_nodes: true"),
        ({"node_selector": {}}, "all_nodes: true"),
        ({"all_nodes": True}, "contradicts"),
        ({"node_expressions": [{"key": "a", "operator": "In"}]}, "needs values"),
        ({"interruption_budget": 2, "rollout": {"batch_size": 2}}, "keep one"),
        ({"interruption_budget": 2, "deployment_policy": "shared"}, "keep one"),
        *(({"interruption_budget": each}, "as 2 or as 25%") for each in ("0", "101%", "half")),
        ({"rollout": {"batch_size": 0}}, "from 1"),
        ({"rollout": {"safety_limit": 101}}, "to 100"),
        ({"rollout": {"strategy": "exponential", "growth_factor": 1}}, "from 2"),
        ({"rollout": {"delta": 2}}, "use linear"),
        ({"rollout": {"compartments": [COMPARTMENT, COMPARTMENT | {"name": "b"}]}}, "merge them"),
        ({"rollout": {"compartments": [COMPARTMENT, COMPARTMENT | {"node_selector": {"x": "y"}}]}}, "merge them"),
        ({"rollout": {"compartments": [COMPARTMENT | {"name": "__default__"}]}}, "not a valid name"),
        ({"rollout": {"compartments": [{"name": "a"}]}}, "give it a node_selector"),
        ({"priority": 0}, "from 1"),
        ({"drain": {"timeout": 30}}, "not a duration"),
        ({"auto_taint_new_nodes": True}, "runtime_required"),
        ({"tolerations": [{"value": "x"}]}, "has no key"),
        ({"ignore_nodes": ["a"], "unignore_nodes": ["a"]}, "keep it in one"),
        ({"state": "uninstalled", "confirm_delete": "other"}, "confirm_delete: fix"),
    ],
)
def test_bad_options_are_refused_with_the_fix(options, advice):
    with pytest.raises(Failure, match=advice):
        request(**options)


def test_values_as_people_type_them_give_the_same_resource_and_files_stay_as_they_are():
    files = {"apply.sh": " echo {{ x }} 'é'\r\n\n", "empty": ""}
    clean = {"image": "registry:5000/x", "version": "1.10", "interrupt": {"type": "service", "services": ["a", "b"]}}
    typed = {"image": " registry:5000/x\n", "version": "1.10 ", "interrupt": {"type": "service", "services": "a, b"}}
    spec = request(packages={"tuning": typed | {"configMap": files, "env": None}}, node_selector={"gpu": True}).spec
    assert spec["packages"] == {"tuning": clean | {"configMap": files}}
    assert spec["nodeSelectors"] == {"matchLabels": {"gpu": "true"}}


def test_packages_are_merged_over_the_preset():
    preset = {"name": "aicr_tuning", "accelerator": "gb200", "service": "eks", "registry": "mirror.invalid/"}
    packages = request(preset=preset, packages={"nvidia-tuned": {"version": "0.4.0"}}).spec["packages"]
    assert packages["nvidia-tuned"]["image"] == "mirror.invalid/nvidia-tuned"
    assert packages["nvidia-setup-full"]["dependsOn"] == {"nvidia-tuned": "0.4.0"}


def test_the_memlock_preset_restarts_the_runtime_that_it_names():
    [package] = (
        request(preset={"name": "rdma_memlock", "unit": "rke2-agent.service"}, packages=None).spec["packages"].values()
    )
    assert package["interrupt"] == {"type": "service", "services": ["rke2-agent"]}
    assert "/etc/systemd/system/rke2-agent.service.d/" in package["configMap"]["config.sh"]
    tenant.check_entry("entry", {"name": "memlock", "preset": {"name": "rdma_memlock"}})


@pytest.mark.parametrize(
    ("preset", "advice"),
    [
        ({"name": "aicr_tuning"}, "has no accelerator"),
        ({"name": "aicr_tuning", "accelerator": "h100", "unit": "crio"}, "unit has no effect"),
        ({"name": "rdma_memlock", "accelerator": "h100"}, "accelerator has no effect"),
        ({"name": "rdma_memlock", "unit": "containerd, kubelet"}, "preset.unit"),
    ],
)
def test_a_preset_takes_only_its_own_options(preset, advice):
    with pytest.raises(Failure, match=advice):
        request(preset=preset)


def test_a_tenants_entries_are_checked_without_a_cluster():
    entry = {"name": "tuning", "packages": {"tuning": PACKAGE}, "rollout": {"batch_size": "2"}}
    checked = tenant.check_entry("entry", entry)
    assert tenant.check_entry("entry", checked) == checked
    for entries, advice in (
        ([entry | {"node_selector": {}}], "has no key node_selector"),
        ([entry | {"packages": {"x": PACKAGE}}], r"tenant_node_packages\[0\]: package name"),
        ([entry, entry], "two entries named tuning"),
        ([entry | {"name": "a" * 46}], "shorten it to 50"),
    ):
        with pytest.raises(Failure, match=advice):
            tenant.check_entries("acme", entries)
