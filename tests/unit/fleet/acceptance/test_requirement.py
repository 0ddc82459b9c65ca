from unittest import mock

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.acceptance import requirement


def test_it_is_refused_while_a_held_node_would_get_no_driver(monkeypatch):
    policy = {"spec": {"daemonsets": {"tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}]}}}
    monkeypatch.setattr(requirement, "active_policy", lambda _: policy)
    kube, ledger = mock.Mock(), mock.Mock(**{"requires_acceptance.return_value": False})
    with pytest.raises(Failure, match="add that key to gpu_operator_tolerations"):
        requirement.ensure_requirement(kube, Run(), ledger, is_required=True)
    assert (kube.mock_calls, ledger.require_acceptance.mock_calls) == ([], [])
