"""Thresholds and the other accept_* variables, as people type them."""

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.acceptance.settings import (
    PREFIX,
    SETTINGS,
    read_accept_settings,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.acceptance.thresholds import (
    SHIPPED,
    thresholds_for,
)
from tests.support.running import ROOT

H200 = {"product": "*H200*", "gpus": 8, "all_reduce": "460 GB/s"}


def read(registry="", **given):
    variables = {f"accept_{name}": value for name, value in given.items()}
    return read_accept_settings({"inventory": {"settings": {"variables": variables}}}, registry)


def node(product, **labels):
    return {"metadata": {"name": "gpu-01", "labels": {"nvidia.com/gpu.product": product, **labels}}}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("460 GB/s", "460 GB/s"),
        (" 460GB/s ", "460 GB/s"),
        ("460 Gb/s", "57.5 GB/s"),
        ("400Gbps", "50 GB/s"),
        ("400 Gbit/s", "50 GB/s"),
        ("1.5 TB/s", "1500 GB/s"),
        ("100 GiB/s", "107.37 GB/s"),
        ("47000 MB/sec", "47 GB/s"),
    ],
)
def test_bits_and_bytes_are_told_apart(written, meant):
    [entry] = read(thresholds=[{**H200, "all_reduce": written}]).thresholds
    assert entry.all_reduce.spelt("GB/s") == meant


@pytest.mark.parametrize("key", ["all_reduce", "ib_write_bw"])
@pytest.mark.parametrize("written", [460, "460", 460.5, "460 G", "460 GB", "460 gb/s", "-1 GB/s", "GB/s", True, ""])
def test_a_threshold_without_a_clear_unit_is_refused(key, written):
    with pytest.raises(Failure, match=rf"accept_thresholds\[0\].{key} is .*not a number with a unit.*eightfold"):
        read(thresholds=[{**H200, key: written}])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"thresholds": [{**H200, "all_reduce": "0 GB/s"}]}, "any node would pass"),
        ({"thresholds": [{"product": "*H200*", "gpus": 8}]}, "has no all_reduce"),
        ({"thresholds": [{**H200, "gpus": 1}]}, "one GPU has no bus bandwidth"),
        ({"thresholds": [{**H200, "gpus": 0}]}, "gpus is 0"),
        ({"thresholds": [{**H200, "gpus": None}]}, "has no gpus"),
        ({"thresholds": [{**H200, "allreduce": "1 GB/s"}]}, "Did you mean all_reduce"),
        ({"thresholds": [{**H200, "all_reduce_size": 16}]}, "with its unit"),
        ({"thresholds": [{**H200, "adapters": "mlx5_0"}]}, "no ib_write_bw"),
        ({"thresholds": [{**H200, "ib_write_bw": "1 Gb/s", "adapters": ["$(id)"]}]}, "like mlx5_0"),
        ({"thresholds": {"NVIDIA-H200": {"gpus": 8}}}, "has no key NVIDIA-H200.*product"),
        ({"node_name": "gpu-01"}, "Did you mean accept_node_names"),
        ({"require": True}, "Did you mean accept_required"),
        ({"dcgm_level": 5}, "one of 1, 2, 3, 4"),
        ({"timeout": 0}, "above 0"),
    ],
)
def test_bad_input_is_refused(given, message):
    with pytest.raises(Failure, match=message):
        read(**given)


def test_typed_input_equals_clean_input():
    entry = {"product": "NVIDIA-H200", "gpus": 8, "all_reduce": "460 GB/s", "ib_write_bw": "380 Gb/s"}
    clean = read(
        node_names=["gpu-01", "gpu-02", "gpu-03"],
        thresholds=[{**entry, "adapters": ["mlx5_0", "mlx5_1"]}],
        dcgm_level=3,
        required=True,
    )
    text = "{product: NVIDIA H200, gpus: '8', all_reduce: 460 GB/s, ib_write_bw: 380 Gb/s, adapters: 'mlx5_[0-1]'}"
    assert read(node_names="gpu-03, gpu-[01:02]", thresholds=text, dcgm_level="3", required="yes", eula=1) == clean


def test_the_first_entry_that_fits_decides_and_only_one_product_is_shipped():
    small = {"product": "*h100*", "gpus": 4, "all_reduce": "300 GB/s", "node_selector": {"size": "small"}}
    given = read(thresholds=[small, H200, {"product": "*H200*", "gpus": 1}]).thresholds
    assert thresholds_for(node("NVIDIA-H100-80GB-HBM3", size="small"), given) is given[0]
    assert thresholds_for(node("NVIDIA-H100-80GB-HBM3-SHARED"), given) is SHIPPED
    assert thresholds_for(node("NVIDIA-H200"), given) is given[1]
    assert thresholds_for(node("NVIDIA-H100-PCIe"), given) is None
    assert thresholds_for(node(""), read(thresholds=[{**H200, "product": "*"}]).thresholds) is None


def test_ansible_doc_has_every_variable_with_its_default():
    specs = yaml.safe_load((ROOT / "roles/tenant/meta/argument_specs.yml").read_text())["argument_specs"]
    options = {name: each for name, each in specs["accept"]["options"].items() if name.startswith(PREFIX)}
    assert options.keys() == {PREFIX + name for name in SETTINGS}
    assert read(**{name.removeprefix(PREFIX): each.get("default") for name, each in options.items()}) == read()


def test_a_mirror_serves_both_pinned_images_unless_one_is_named():
    mirrored = read("mirror.example.com/")
    assert mirrored.dcgm_image == "mirror.example.com/nvidia/cloud-native/dcgm:4.6.0-1-ubuntu24.04"
    assert mirrored.nccl_image.startswith("mirror.example.com/coreweave/nccl-tests:12.")
    assert read("mirror.example.com", nccl_image="own.example.com/nccl:1").nccl_image == "own.example.com/nccl:1"
