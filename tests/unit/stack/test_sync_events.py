import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.sync_events import last_reports, may_be_unsynced

CREATE = "Error syncing to host cluster: create object: "
FORBIDDEN = CREATE + 'pods "web" is forbidden: '
DENIED = FORBIDDEN + "ValidatingAdmissionPolicy 'a' with binding 'a' denied request: Too large."


def event(message, reason="SyncError", **times):
    return {"involvedObject": {"uid": "pod"}, "reason": reason, "message": message, **times}


@pytest.mark.parametrize(
    ("message", "refusal"),
    [
        (DENIED, "Too large"),
        (CREATE + 'admission webhook "a" denied the request: no', 'admission webhook "a" denied the request: no'),
        (FORBIDDEN + "failed quota: caps: must specify limits.cpu", "failed quota: caps: must specify limits.cpu"),
        (CREATE + 'Pod "web" is invalid: spec.x: Required', 'Pod "web" is invalid: spec.x: Required'),
        ('Pod web is forbidden: violates PodSecurity "baseline"', 'violates PodSecurity "baseline"'),
        (FORBIDDEN + "exceeded quota: caps, requested: pods=1, used: pods=9, limited: pods=9", ""),
        (FORBIDDEN + "status unknown for quota: caps", ""),
        (FORBIDDEN + 'error looking up service account a/b: serviceaccount "b" not found', ""),
        (FORBIDDEN + "not yet ready to handle request", ""),
        (CREATE + 'pods is forbidden: User "vc" cannot create resource "pods"', ""),
        (CREATE + 'Internal error occurred: failed calling webhook "kai": connection refused', ""),
        (CREATE + 'pods "web" already exists', ""),
        ("Error syncing: patch host object: update object: Operation cannot be fulfilled", ""),
        (DENIED.replace(" to host cluster: create", ": patch host object: update"), ""),
    ],
)
def test_only_a_creation_that_cannot_mend_itself_is_a_refusal(message, refusal):
    assert last_reports([event(message)])["pod"].refusal == refusal


def test_the_latest_report_counts_in_each_form_of_event():
    first = event(DENIED, eventTime="2026-01-01T10:00:00.500000Z")
    waits = event(FORBIDDEN + "exceeded quota", lastTimestamp="2026-01-01T10:00:01Z")
    again = {**first, "series": {"lastObservedTime": "2026-01-01T10:00:01.250000Z"}}
    other = event(DENIED, reason="FailedScheduling", lastTimestamp="2026-01-01T11:00:00Z")
    assert last_reports([waits, first, other])["pod"].refusal == ""
    assert last_reports([again, waits])["pod"].refusal == "Too large"


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ({}, True),
        ({"conditions": [{"type": "PodScheduled", "status": "True"}]}, True),
        ({"conditions": [{"type": "PodScheduled", "status": "False"}]}, False),
        ({"startTime": "2026-01-01T10:00:00Z"}, False),
        ({"phase": "Failed"}, False),
    ],
)
def test_a_pod_that_the_tenants_own_scheduler_bound_may_still_be_unsynced(status, expected):
    assert may_be_unsynced({"metadata": {}, "status": {"phase": "Pending", **status}}) is expected
