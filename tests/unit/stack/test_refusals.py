from unittest.mock import MagicMock

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline, Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack import refusals
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.health import TaskFailure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.sync_events import Report

POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "a", "uid": "1"}}


def test_a_pod_that_a_busy_syncer_refuses_late_still_fails_its_task(monkeypatch):
    reports = iter([None, None, None, Report(time="2026-01-01T10:00:00Z", refusal="Too large")])
    monkeypatch.setattr(refusals, "_suspects", lambda *_: [refusals.Suspect([POD], next(reports))])
    monkeypatch.setattr(refusals, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(refusals, "_LOOK_SECONDS", 0)
    installed = MagicMock(gates=[], objects=lambda: [POD])
    watch = refusals.RefusalWatch(MagicMock(), Run(), MagicMock())
    with pytest.raises(TaskFailure, match="the host refuses Pod a/web: Too large"):
        watch.settle(installed, Deadline(60), is_new=True)
