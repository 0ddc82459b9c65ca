"""What a restore refuses before any write, where the tenant's cluster cannot say which one it is."""

from unittest import mock

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.restore import tenant
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.restore.sources import Source
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.claim import Claim
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.restore_mark import RestoreMark, with_mark

OF_OTHER_TESTS = (
    *("read_record", "find_release", "keys_to_restore", "Job", "Deadline"),
    *("ensure_on_host", "check_may_go_on", "check_can_deliver"),
)


def backup(instance, authority):
    state = {"certs": {"ca.crt": authority}}
    return Source(f"s3://b/{instance}", mock.Mock(), None, mock.Mock(manifest={"instance": instance}), state)


@pytest.fixture(params=["running", "lost"])
def rehearse(request, monkeypatch):
    """The tenant has the namespace and the authority "own", and its API does not answer."""
    for name in OF_OTHER_TESTS:
        monkeypatch.setattr(tenant, name, mock.MagicMock())
    monkeypatch.setattr(tenant, "keeps_its_data_in_the_pod", lambda _: False)
    monkeypatch.setattr(tenant, "tenant_api", mock.Mock(side_effect=Failure("no answer")))
    monkeypatch.setattr(tenant, "_mark", lambda *given: RestoreMark(given[-1].url, request.param))
    kube = mock.Mock(**{"get.return_value": {"metadata": {"uid": "own"}, "data": {"ca.crt": "own"}}})

    def rehearse(source, newest=None, begun=None):
        claim, wanted = with_mark(Claim("shared"), begun and RestoreMark(begun.url, request.param)), mock.MagicMock()
        ledger = mock.Mock(**{"claims.return_value": {wanted.name: claim}})
        sources = mock.Mock(**{"newest.return_value": newest or source})
        return tenant.rehearse_restore(kube, mock.Mock(), mock.Mock(), ledger, wanted, sources, source)

    return rehearse


def test_the_backup_of_an_earlier_tenant_of_that_name_is_refused(rehearse):
    for begun in (None, backup("own", "own")):
        with pytest.raises(Failure, match="of another cluster that had the name"):
            rehearse(backup("former", "former"), begun=begun)


def test_its_own_backups_are_taken_also_after_a_move_and_a_rotation(rehearse):
    earlier = backup("on the lost host", "revoked")
    assert rehearse(backup("own", "revoked"))
    assert rehearse(backup("on the lost host", "own"))
    assert rehearse(earlier, newest=backup("own", "own"))
    assert rehearse(earlier, begun=earlier)
