import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from tests.integration.nodewright.driving import Site, remove_all_traces
from tests.support.cluster import edit, scratch_namespace


@pytest.fixture(scope="module")
def installed(request, kube, modules):
    site = Site(kube, modules, getattr(request, "param", "nodewright"))
    try:
        site.install()
        yield site
    finally:
        remove_all_traces(kube)


@pytest.fixture
def site(installed):
    yield installed
    installed.clear()


@pytest.fixture
def tenant_namespace(kube, name):
    """A namespace that is labelled as tenant acme's."""
    with scratch_namespace(kube, name):
        edit(kube, kinds.NAMESPACE, name, {"metadata": {"labels": {"gpufleet.io/tenant": "acme"}}})
        yield name
        edit(kube, kinds.NAMESPACE, name, {"metadata": {"labels": {"gpufleet.io/tenant": None}}})
