"""A test that cannot come to an end gets no verdict, and names the cause. The lab's kubelet cannot show these."""

from unittest import mock

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.acceptance import runner
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.acceptance.jobs import Jobs
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.acceptance.results import NodeResult
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.acceptance.settings import read_accept_settings
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.acceptance.suite import Step
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.diagnostics.gpu_count import GpuCount
from tests.support.diagnostics import nvidia_smi

JOB = "n-gpus-abc"
DONE = {"terminated": {"exitCode": 0, "reason": "Completed"}}
NO_ROOM = [{"type": "PodScheduled", "status": "False", "message": "1 Insufficient nvidia.com/gpu."}]


def pod(state=None, *, job=JOB, node="n", **status):
    metadata = {"name": "pod", "labels": {"batch.kubernetes.io/job-name": job}}
    statuses = {"containerStatuses": [{"state": state}]} if state else {}
    spec = {"nodeName": node, "containers": [{"image": "tests:1"}]}
    return {"metadata": metadata, "spec": spec, "status": {**status, **statuses}}


@pytest.mark.parametrize(
    ("pods", "log", "reason"),
    [
        ([pod({"waiting": {"reason": "ErrImagePull", "message": "denied"}})], "", "tests:1 cannot be pulled"),
        ([pod({"waiting": {"reason": "CreateContainerError"}})], "", "does not start (CreateContainerError)"),
        ([pod({"terminated": {"exitCode": 128, "reason": "StartError", "message": "no driver"}})], "", "no driver"),
        ([pod(phase="Failed", reason="UnexpectedAdmissionError")], "", "ended with UnexpectedAdmissionError"),
        ([pod(node=None, conditions=NO_ROOM)], "", "no room on the node: 1 Insufficient nvidia.com/gpu"),
        ([pod(DONE, job="n-gpus-earlier")], nvidia_smi(8), "made no pod: FailedCreate: violates PodSecurity"),
        ([pod(DONE)], ApiError("GET", "dial tcp: timeout", "", 500, is_transient=True), "log cannot be read: dial"),
        ([pod(DONE)], nvidia_smi(8) + "." * 2**22, "longer than the 4 MiB"),
    ],
    ids=range(8),
)
def test_an_obstacle_ends_the_test_and_its_job(monkeypatch, pods, log, reason):
    monkeypatch.setattr(runner, "PLACING_SECONDS", 0)
    monkeypatch.setattr(runner.time, "sleep", lambda _: None)
    event = {"involvedObject": {"name": JOB}, "reason": "FailedCreate", "message": "violates PodSecurity"}
    kube = mock.Mock(**{"snapshot.return_value": (pods, "1"), "find.return_value": [event]})
    kube.request.side_effect = [log] * 3
    result, step = NodeResult("", {}), Step(GpuCount(8), {})
    jobs = Jobs(read_accept_settings({}), "abc", None)
    runner.Runner(kube, Run(), jobs, {"n": result}, lambda *_: None).run({"n": [step, step]})
    assert result.verdict == "no verdict"
    assert reason in result.reason
    assert kube.create.call_count == kube.delete.call_count == 1
