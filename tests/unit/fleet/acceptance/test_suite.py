"""Which tests a node gets, and what is said before any of them runs."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.acceptance.jobs import Jobs, node_key
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.acceptance.settings import read_accept_settings
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.acceptance.suite import Suites
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.hold import Hold
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.node_gpus import Gpus
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.hardware.health import BAD_CONDITIONS
from tests.support.acceptance import H100, PRODUCT

GPU, RDMA = "nvidia.com/gpu", {"rdma/ib": "63"}
THRESHOLDS = [{"product": "NVIDIA-L4", "gpus": 1}]
SETTINGS = read_accept_settings({"inventory": {"settings": {"variables": {"accept_thresholds": THRESHOLDS}}}})


def node(product=H100, gpus=8, *, offers=None, labels=None, **conditions):
    status = {
        "allocatable": {GPU: str(gpus), **(offers or {})},
        "conditions": [{"type": kind, "status": each} for kind, each in {"Ready": "True", **conditions}.items()],
    }
    return {"metadata": {"name": "n", "labels": {PRODUCT: product, **(labels or {})}}, "status": status}


def suites(site_rdma=(), **promised):
    return Suites(SETTINGS, BAD_CONDITIONS, site_rdma, promised)


@pytest.mark.parametrize(
    ("judge", "found", "verdict", "reason"),
    [
        (suites(), {}, "no verdict", "not in the cluster"),
        (suites(), node(Ready="Unknown"), "no verdict", "not ready"),
        (suites(), node(gpus=0), "no verdict", "offers no GPU"),
        (suites(), node(""), "no verdict", "lacks the label"),
        (suites(), node("NVIDIA-B200"), "no verdict", "NVIDIA-B200 has no thresholds"),
        (suites(), node(f"{H100}-MIG-1g.10gb", 56), "no verdict", "MIG"),
        (suites(), node("NVIDIA-L4", 2), "no verdict", "offers 2 GPUs"),
        (suites(), node("NVIDIA-L4", 1, offers=RDMA), "no verdict", "add ib_write_bw"),
        (suites(), node(gpus=7), "failed", "offers 7 GPUs"),
        (suites(), node(SysLogsXIDError="True"), "failed", "SysLogsXIDError is True"),
        (suites(["rdma/ib"]), node(offers={"rdma/ib": "0"}), "failed", "no RDMA device"),
        (suites(n=Gpus(8, H100)), node("NVIDIA-L4", 1), "failed", f"were {H100}"),
        (suites(["rdma/ib"]), node("NVIDIA-L4", 1), "passed", ""),
    ],
)
def test_what_the_node_itself_shows(judge, found, verdict, reason):
    finding = judge.judge_node("n", found)
    assert finding.verdict == verdict
    assert reason in finding.reason


def test_a_repaired_node_gets_the_longer_diagnostic():
    levels = [suites().steps(node(), Hold(reason))[1].test.level for reason in ("awaiting-acceptance", "quarantined")]
    assert levels == [2, 3]


def test_a_time_sliced_node_is_tested_with_all_its_shares():
    sliced = node(f"{H100}-SHARED", 32, labels={f"{GPU}.replicas": "4"})
    assert suites().judge_node("n", sliced).verdict == "passed"
    assert {(step.test.gpus, step.resources[GPU]) for step in suites().steps(sliced, Hold())} == {(8, 32)}


def test_only_dcgm_has_more_rights_than_a_tenants_pod_and_rdma_gets_no_gpu():
    jobs = Jobs(SETTINGS, "abc", "nvidia")
    pods = [jobs.job("n", step)["spec"]["template"]["spec"] for step in suites().steps(node(offers=RDMA), Hold())]
    containers = [pod["containers"][0] for pod in pods]
    assert [each["name"] for each in containers] == ["gpus", "dcgm", "all-reduce", "ib-write-bw"]
    assert [each["name"] for each in containers if "securityContext" in each] == ["dcgm"]
    assert containers[1]["securityContext"] == {"runAsUser": 0, "capabilities": {"add": ["SYS_ADMIN"]}}
    assert [pod.get("runtimeClassName") for pod in pods] == ["nvidia", "nvidia", "nvidia", None]
    assert containers[3]["resources"] == {"limits": {"rdma/ib": "1"}}


def test_long_node_names_give_distinct_valid_job_names():
    names = [f"ip-10-0-0-1.{region}.compute.internal" for region in ("eu-central-1", "eu-central-2")]
    keys = set(map(node_key, [*names, "a.b", "a-b"]))
    assert len(keys) == 4
    assert all(len(f"{key}-ib-write-bw-0123abcd") <= 63 and "." not in key for key in keys)
