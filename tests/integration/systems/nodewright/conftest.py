import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from tests.support.cluster import edit, scratch_namespace
from tests.support.nodewright import Site, installed, remove_all_traces, site  # noqa: F401


@pytest.fixture
def tenant_namespace(kube, name):
    """A namespace that is labelled as tenant acme's."""
    with scratch_namespace(kube, name):
        edit(kube, kinds.NAMESPACE, name, {"metadata": {"labels": {"gpufleet.io/tenant": "acme"}}})
        yield name
        edit(kube, kinds.NAMESPACE, name, {"metadata": {"labels": {"gpufleet.io/tenant": None}}})
