import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.gpu_operator import values as gpu
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.kai_scheduler.values import scheduler_args
from tests.support.roles import ROLES, settings_of, values_of, variables_of
from tests.support.running import ROOT
from tests.support.workloads import KAI_ARGS


@pytest.mark.parametrize("role", ROLES)
def test_the_argument_spec_the_defaults_and_the_code_agree(role):
    options = yaml.safe_load((ROOT / "roles" / role / "meta/argument_specs.yml").read_text())["argument_specs"]["main"][
        "options"
    ]
    assert {name: option["default"] for name, option in options.items() if "default" in option} == variables_of(role)
    assert set(options) == {f"{role}_{name}" for name in settings_of(role).values}


@pytest.mark.parametrize(
    ("role", "clean", "typed"),
    [
        ("gpu_operator", {"toolkit_preset": "rke2", "nfd": False}, {"toolkit_preset": " RKE2\r", "nfd": "no"}),
        ("gpu_operator", {"time_slicing_replicas": 4}, {"time_slicing_replicas": "4", "tolerations": None}),
        ("gpu_operator", {"image_pull_secrets": ["a", "b"]}, {"image_pull_secrets": "a, b,"}),
        ("gpu_operator", {"toolkit_env": {"A": "true", "B": "1"}}, {"toolkit_env": {"A": True, "B": 1}}),
        ("nodewright", {"image_pull_secrets": ["a"]}, {"image_pull_secrets": " a,", "node_selector": None}),
        ("kai_scheduler", {"image_registry": "mirror.test:5000"}, {"image_registry": "mirror.test:5000/"}),
        ("kai_scheduler", {"node_selector": {"cpu": "true"}}, {"node_selector": {"cpu": True}, "cdi": "Auto"}),
        ("vcluster_platform", {"host": "p.example.com"}, {"host": "https://P.example.com/", "version": "v4.12.0"}),
    ],
)
def test_values_as_people_type_them_give_the_same(role, clean, typed):
    assert values_of(role, **typed) == values_of(role, **clean)


@pytest.mark.parametrize(
    ("role", "given", "text"),
    [
        ("gpu_operator", {"driver_version": 580.10}, "put it in quotes"),
        ("gpu_operator", {"version": "latest"}, "an exact version"),
        ("gpu_operator", {"toolkit_preset": "rke"}, "Did you mean rke2"),
        ("gpu_operator", {"nri": True, "cdi": False}, "needs gpu_operator_cdi"),
        ("gpu_operator", {"rdma": "peermem", "driver": "preinstalled"}, "with a managed driver only"),
        ("gpu_operator", {"time_slicing_replicas": 0}, "write 1"),
        ("gpu_operator", {"mig_nodes": {"a": "all-balanced"}}, "would offer no GPU"),
        ("gpu_operator", {"mig_nodes": {"a": "all-1g.10gb"}, "mig_layouts": {"own": []}}, "lacks all-1g.10gb"),
        ("gpu_operator", {"tolerations": [{"effect": "NoSchedule"}]}, "has no key"),
        ("gpu_operator", {"values": "text"}, "must be a mapping"),
        ("gpu_operator", {"chart": {"repo": "https://x"}}, "Did you mean repo_url"),
        ("gpu_operator", {"image_registry": "https://mirror.test"}, "registry.example.com"),
        ("nodewright", {"image_pull_secrets": "a, b"}, "takes one; keep one"),
        ("nodewright", {"agent_image": "mirror.test/agent:v1"}, "without a tag"),
        ("kai_scheduler", {"timeout": 0}, "above 0"),
        ("kai_scheduler", {"default_queue_gpus": -1}, "or unlimited"),
        ("kai_scheduler", {"topologies": [{"name": "a"}]}, "list from 1 to 16"),
        ("kai_scheduler", {"topologies": [{"name": "a", "levels": "kubernetes.io/hostname, rack"}]}, "widest first"),
        ("kai_scheduler", {"node_pools": [{"name": "default"}]}, "choose another name"),
        ("kai_scheduler", {"node_pools": [{"name": n, "nodes": ["x"]} for n in "ab"]}, "node x twice"),
        ("vcluster_platform", {"host": "http://p.example.com"}, "must be a host name"),
        ("vcluster_platform", {"admin_password": 123456789012}, "put it in quotes"),
        ("vcluster_platform", {"ca_cert": "/nonexistent.crt"}, "neither PEM certificates nor"),
        ("vcluster_platform", {"ca_cert": "-----BEGIN CERTIFICATE-----\nx\n-----END CERTIFICATE-----"}, "neither PEM"),
    ],
)
def test_bad_values_are_named_with_their_fix(role, given, text):
    with pytest.raises(Failure, match=text):
        settings_of(role, **given)


@pytest.mark.parametrize("preset", ["k3s", "rke2"])
def test_ranchers_distributions_have_their_own_socket(preset):
    socket = {"name": "CONTAINERD_SOCKET", "value": "/run/k3s/containerd/containerd.sock"}
    assert socket in dig(values_of("gpu_operator", toolkit_preset=preset), "toolkit.env")


def test_only_daemons_may_enter_a_tenants_nodes():
    def enters(values, path):
        return "gpufleet.io/tenant" in [each["key"] for each in dig(values, f"{path}.tolerations")]

    values = values_of("gpu_operator")
    assert all(enters(values, path) for path in ("daemonsets", "node-feature-discovery.worker"))
    assert not any(enters(values, path) for path in ("operator", "node-feature-discovery.master"))
    assert not enters(values_of("kai_scheduler"), "global")


@pytest.mark.parametrize(
    ("rdma", "values"), [("dma_buf", (False, False)), ("peermem", (True, False)), ("peermem_host_mofed", (True, True))]
)
def test_rdma(rdma, values):
    assert dig(values_of("gpu_operator", rdma=rdma), "driver.rdma") == dict(
        zip(("enabled", "useHostMofed"), values, strict=True)
    )


def test_a_mirror_serves_every_image():
    settings = settings_of("gpu_operator", image_registry="mirror.test/all")
    values = gpu.helm_values(settings)
    assert dig(values, "driver.manager.repository") == "mirror.test/all/nvidia/cloud-native"
    assert dig(values, "node-feature-discovery.image.repository") == "mirror.test/all/nfd/node-feature-discovery"
    assert gpu.validation_image(settings).startswith("mirror.test/all/nvidia/k8s/cuda-sample:")


def test_own_mig_layouts_keep_the_one_that_all_other_nodes_have():
    half = [{"devices": "all", "mig-enabled": True, "mig-devices": {"3g.40gb": 2}}]
    data = dig(values_of("gpu_operator", mig_layouts={"half": half}), "migManager.config.data")
    assert yaml.safe_load(data["config.yaml"])["mig-configs"].keys() == {"half", "all-disabled"}


def test_an_edited_mig_layout_restarts_the_manager():
    def name(count):
        half = [{"devices": "all", "mig-enabled": True, "mig-devices": {"3g.40gb": count}}]
        return dig(values_of("gpu_operator", mig_layouts={"half": half}), "migManager.config.name")

    assert name(1) == name(1) != name(2)


@pytest.mark.parametrize(("host", "port"), [("p.example.com:30443", 30443), ("p.example.com", None)])
def test_the_node_port_is_the_one_in_the_address(host, port):
    assert dig(values_of("vcluster_platform", expose="node_port", host=host), "service.httpsNodePort") == port


@pytest.mark.parametrize(
    ("version", "period"),
    [("v0.16.0", "60s"), ("v0.16.1", "-1s"), ("v0.16.10", "-1s"), ("0.17.0", "-1s"), ("v0.17.1", "60s")],
)
def test_gangs_are_evicted_only_by_releases_that_see_a_member_succeed(version, period):
    args = values_of("kai_scheduler", version=version)["scheduler"]["args"]
    assert args == KAI_ARGS | {"default-staleness-grace-period": period}


def test_consolidation_comes_back_only_by_kais_own_flags():
    flags = {"max-consolidation-preemptees": 16, "allow-consolidating-reclaim": True}
    settings = settings_of("kai_scheduler", values={"scheduler": {"args": flags}})
    expected = {"max-consolidation-preemptees": "16", "allow-consolidating-reclaim": "true"}
    assert scheduler_args(settings) == KAI_ARGS | expected


def test_sharing_is_off_for_old_and_new_charts_alike():
    values = values_of("kai_scheduler", gpu_fractions=False)["global"]
    assert (values["gpuSharing"], values["gpuSharingMode"]) == (False, "Disabled")
