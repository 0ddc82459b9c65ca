import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import conflicts


@pytest.mark.parametrize(("check_mode", "left"), [(False, [True]), (True, [True, False, True])])
def test_it_repeats_until_nothing_is_written_but_rehearses_once(check_mode, left):
    wrote = iter([True, True, False, True])
    conflicts.write_until_current(Run(check_mode=check_mode), "Queue a", wrote.__next__)
    assert list(wrote) == left


def test_an_object_that_never_stays_as_written_is_named(monkeypatch):
    monkeypatch.setattr(conflicts, "RECOVERY_SECONDS", 0)
    with pytest.raises(Failure, match="Queue a does not stay as it is written"):
        conflicts.write_until_current(Run(), "Queue a", lambda: True)
