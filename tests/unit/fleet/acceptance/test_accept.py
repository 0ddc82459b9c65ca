"""What an acceptance does to the holds that it finds."""

from unittest import mock

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.acceptance import accept
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.hold import Hold


def test_a_node_whose_release_was_cut_short_is_drained_again(monkeypatch):
    holds = {"open": Hold("awaiting-acceptance", is_ending=True), "closed": Hold("awaiting-acceptance")}
    job = mock.Mock(**{"ledger.holds": holds.copy})
    job.ledger.update_holds = lambda decide: holds.update(decide({}, holds))
    monkeypatch.setattr(accept, "check_are_idle", mock.Mock())
    monkeypatch.setattr(accept, "fence_nodes", mock.Mock(side_effect=Failure("fencing")))
    settings = mock.Mock(node_names=list(holds), required=None)
    with pytest.raises(Failure, match="fencing"):
        accept.Acceptance(mock.Mock(), Run(), mock.Mock(), mock.Mock(), settings)._begin(job)
    job.carry_out.assert_called_once_with(["open"], "awaiting-acceptance")
