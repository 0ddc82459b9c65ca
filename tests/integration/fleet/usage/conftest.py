import contextlib
from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.names import ARCHIVE_LABEL, STATE_NAMESPACE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import CONFIG_MAP, NAMESPACE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state import history
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger


@pytest.fixture(scope="session")
def new_ledger(kube):
    """Sets the lab's ledger aside, and gives a function that returns a new one whose clock stands at some time."""

    def take_away():
        found = kube.find(CONFIG_MAP, STATE_NAMESPACE)
        ours = [each for each in found if each["metadata"]["name"] == "ledger" or is_archive(each)]
        for each in ours:
            kube.delete(CONFIG_MAP, each)
        return ours

    def is_archive(item):
        return ARCHIVE_LABEL in item["metadata"].get("labels", {})

    @contextlib.contextmanager
    def swapped():
        if not kube.get(NAMESPACE, STATE_NAMESPACE):
            kube.create(NAMESPACE, NAMESPACE.new(STATE_NAMESPACE))
        own = take_away()
        try:
            with pytest.MonkeyPatch.context() as patch:

                def ledger_at(seconds):
                    patch.setattr(history, "time", SimpleNamespace(time=lambda: seconds))
                    return Ledger(kube, Run())

                yield ledger_at
        finally:
            take_away()
            for each in own:
                kube.create(
                    CONFIG_MAP,
                    each | {"metadata": {key: each["metadata"][key] for key in ("name", "namespace", "labels")}},
                )

    return swapped
