"""Which faults an operator is taken to have, and when a reboot's failure is believed."""

import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright.api import (
    NODEWRIGHT,
    SKYHOOK,
    Operator,
    read_operator,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.nodewright.fleet import Fleet


@pytest.mark.parametrize(
    ("api", "chart", "image", "version"),
    [
        (NODEWRIGHT, "nodewright-v0.21.0", "ghcr.io/operator:v0.21.0@sha256:01", (0, 21)),
        (NODEWRIGHT, "nodewright-v0.21.0", "mirror:5000/operator:v0.19.1", (0, 19)),
        (NODEWRIGHT, "nodewright-v0.18.0", "mirror:5000/operator:2.0-site", (0, 18)),
        (NODEWRIGHT, "", "10.1.2.3:5000/operator@sha256:01", (0, 17)),
        (SKYHOOK, "nodewright-v0.21.0", "operator:v0.21.0", (0, 17)),
    ],
)
def test_the_oldest_sign_of_a_version_counts(api, chart, image, version):
    container = {"image": image, "env": [{"name": "RUNTIME_REQUIRED_TAINT"}]}
    deployment = {
        "metadata": {"labels": {"helm.sh/chart": chart}},
        "spec": {"template": {"spec": {"containers": [container]}}},
    }
    assert read_operator(api, deployment).version == version


@pytest.mark.parametrize(
    ("minor", "interrupt", "stage", "restarts", "has_failed"),
    [
        (19, "reboot", "interrupt", 0, False),
        (19, "reboot", "interrupt", 3, True),
        (19, "reboot", "post-interrupt", 0, True),
        (19, "restartAllServices", "interrupt", 0, True),
        (20, "reboot", "interrupt", 0, True),
    ],
)
def test_only_a_reboot_that_an_older_operator_misjudges_is_forgiven(minor, interrupt, stage, restarts, has_failed):
    entry = {"name": "fix", "version": "1.0.0", "stage": stage, "state": "erroring", "restarts": restarts}
    marks = {NODEWRIGHT.key("nodeState_a"): json.dumps({"fix|1.0.0": entry}), NODEWRIGHT.key("status_a"): "erroring"}
    spec = {"packages": {"fix": {"version": "1.0.0", "interrupt": {"type": interrupt}}}}
    status = {"compartmentStatuses": {"__default__": {"batchState": {"shouldStop": True}}}}
    node = {"metadata": {"name": "gpu-01", "annotations": marks}}
    fleet = Fleet(NODEWRIGHT, NODEWRIGHT.kind.new("a", spec=spec, status=status), [node], Operator(version=(0, minor)))
    assert (fleet.has_failed, bool(fleet.failed)) == (has_failed, has_failed)
