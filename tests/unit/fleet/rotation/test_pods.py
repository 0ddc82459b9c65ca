"""Which pods a rotation restarts."""

from unittest import mock

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.rotation.pods import restart_pods


@pytest.mark.parametrize("owners", ["no JSON", "7", "[7]", "[{}]", "[" * 100_000], ids=range(5))
def test_an_unreadable_owner_does_not_keep_a_rotation_from_ending(owners):
    notes = {"owner-references": owners, "token-a": "t", "object-namespace": "default", "object-name": "p"}
    pod = {"metadata": {"annotations": {f"vcluster.loft.sh/{key}": value for key, value in notes.items()}}}
    kube = mock.Mock(**{"find.return_value": [pod]})
    assert restart_pods(kube, Run(), "acme", "tenant-acme", "") == {"restarted_pods": [], "kept_pods": ["default/p"]}
