import os
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from lab import Lab
from lab.s3 import serve
from lab.upstream.systems import is_real, report
from tests.support.audit import AuditLog
from tests.support.roles import KAI_OF_THE_LAB, Role
from tests.support.running import Modules, Playbooks
from tests.support.s3 import Store
from tests.support.tenants import TenantPlaybooks, removed_afterwards
from tests.support.vcluster import Cluster

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Start with the upper layers, whose files take longest, so that no worker is left with one at the end."""
    order = ["whole", "tenant", "fleet", "state", "site", "systems", "stack"]
    ranks = {Path(__file__).parent / "integration" / name: rank for rank, name in enumerate(order)}
    items.sort(key=lambda item: min(ranks.get(folder, len(order)) for folder in item.path.parents))


def pytest_report_header():
    return report()


def pytest_runtest_setup(item):
    for mark in item.iter_markers("real"):
        if not is_real(mark.args[0]):
            pytest.skip(f"needs the real {mark.args[0]}")
    for mark in item.iter_markers("stand_in"):
        for system in filter(is_real, mark.args):
            pytest.skip(f"needs the stand-in for {system}: {mark.kwargs['reason']}")


@pytest.fixture(scope="session")
def lab():
    """A new lab, or the running one that TEST_LAB_DIR names."""
    if "TEST_LAB_DIR" in os.environ:
        yield Lab(Path(os.environ["TEST_LAB_DIR"]))
        return
    with tempfile.TemporaryDirectory(prefix="lab-") as folder:
        lab = Lab(Path(folder) / "lab")
        try:
            lab.up()
            yield lab
        finally:
            lab.down()


@pytest.fixture(scope="session")
def lab_environment(lab):
    """The lab as `. .lab/env` gives it, and no way to any other cluster."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("K8S_AUTH_", "KUBERNETES_SERVICE_"))]:
            patch.delenv(name)
        for name, value in lab.env.items():
            patch.setenv(name, value)
        # Unlike its stand-in, the real KAI schedules only once its chart is installed.
        if is_real("kai"):
            Role(lab, Modules(), "kai_scheduler").run(**KAI_OF_THE_LAB)
        yield


@pytest.fixture(scope="session")
def kube(lab, lab_environment):
    with connect({"kubeconfig": str(lab.kubeconfig)}, Run()) as client:
        yield client


@pytest.fixture(scope="session")
def modules(lab_environment):
    return Modules()


@pytest.fixture(scope="session")
def playbooks(lab_environment, tmp_path_factory):
    return Playbooks(tmp_path_factory.mktemp("playbooks"))


@pytest.fixture(scope="session")
def audit(lab, kube):
    return AuditLog(lab.audit_log, kube)


@pytest.fixture(scope="session")
def s3():
    with tempfile.TemporaryDirectory(prefix="s3-") as folder, serve(Path(folder)) as server:
        yield Store(server)


@pytest.fixture
def name():
    """A name that no other test uses."""
    return f"t{uuid.uuid4().hex[:7]}"


@pytest.fixture
def tenants(lab, modules, tmp_path):
    with removed_afterwards(lab, modules, tmp_path / "kubeconfigs") as tenants:
        yield tenants


@pytest.fixture
def plays(playbooks, tenants):
    return TenantPlaybooks(playbooks, tenants)


@pytest.fixture(scope="module")
def module_tenants(lab, modules, tmp_path_factory):
    """For tenants that the tests of one file share."""
    with removed_afterwards(lab, modules, tmp_path_factory.mktemp("kubeconfigs")) as tenants:
        yield tenants


@pytest.fixture(scope="session")
def upstream():
    if "UPSTREAM_DIR" not in os.environ:
        pytest.skip("UPSTREAM_DIR names no folder with upstream's schemas")
    return Path(os.environ["UPSTREAM_DIR"])


@pytest.fixture
def cluster(lab, kube, modules, name):
    cluster = Cluster(lab, modules, name)
    yield cluster
    cluster.discard(kube)
