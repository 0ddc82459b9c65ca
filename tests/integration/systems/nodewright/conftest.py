import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from tests.support.cluster import edit, scratch_namespace
from tests.support.nodes import age_in_order
from tests.support.nodewright import GPU_NODES, Site, installed, remove_all_traces, site  # noqa: F401


@pytest.fixture(scope="module", autouse=True)
def _nodes_in_order(kube):
    """The operator takes the oldest nodes first."""
    age_in_order(kube, GPU_NODES)


@pytest.fixture
def tenant_namespace(kube, name):
    """A namespace that is labelled as tenant acme's."""
    with scratch_namespace(kube, name):
        edit(kube, kinds.NAMESPACE, name, {"metadata": {"labels": {"gpufleet.io/tenant": "acme"}}})
        yield name
        edit(kube, kinds.NAMESPACE, name, {"metadata": {"labels": {"gpufleet.io/tenant": None}}})
