import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.request import stack_request


@pytest.mark.parametrize("name", ["data", "true", "Namespace/", "Namespace/a/b", "PersistentVolumeClaim/db", "Pod/a/b"])
def test_a_name_that_can_mean_no_kept_object_is_refused(name):
    with pytest.raises(Failure, match=f"confirm_delete has '{name}'; write it as"):
        stack_request({"name": "demo", "confirm_delete": ["Namespace/data", name]})


def test_a_misspelt_kind_gets_a_suggestion():
    with pytest.raises(Failure, match="Did you mean Namespace"):
        stack_request({"name": "demo", "confirm_delete": ["namespace/data"]})
