import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.names import STATE_NAMESPACE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.ensure import ensure_namespace
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import CONFIG_MAP
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.claim import Claim
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.ledger import Ledger
from lab.fabric import Fabric
from tests.support.fabric import start
from tests.support.running import Modules


@pytest.fixture(scope="session")
def modules():
    """Most of these tests need no cluster."""
    return Modules()


@pytest.fixture
def new_fabric(tmp_path):
    """Starts a fabric that the test may ruin."""
    yield lambda backend, **options: start(tmp_path, backend, **options)
    Fabric(tmp_path).down()


@pytest.fixture(scope="package")
def fabrics(tmp_path_factory):
    running = {}

    def get(backend):
        if backend not in running:
            running[backend] = start(tmp_path_factory.mktemp(backend), backend)
        return running[backend]

    yield get
    for fabric in running.values():
        fabric.down()


@pytest.fixture
def ufm(fabrics, modules):
    fabric = fabrics("ufm")
    yield fabric
    modules.run("ib_partition", pkey=1, state="absent", prune_range="0x1-0x7ffe", **fabric.options)


@pytest.fixture
def opensm(fabrics, modules):
    fabric = fabrics("opensm")
    path = fabric.config_dir / "partitions.conf"
    text = path.read_text()
    yield fabric
    path.write_text(text)
    modules.run("ib_partition", pkey=1, state="absent", **fabric.options)


@pytest.fixture(params=["ufm", "opensm"])
def fabric(request):
    """A fabric with a limited default partition and no other."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def claim(kube):
    """Puts a claim in the ledger, or with None removes it. The cluster ends as it began."""
    ensure_namespace(kube, Run(), STATE_NAMESPACE)
    ledger, names = Ledger(kube, Run()), set()

    def put(name, nodes, pkey=0, isolation="dedicated", **fields):
        names.add(name)
        ledger.update(name, lambda _: nodes and Claim(isolation, nodes=nodes, pkey=pkey, **fields))

    def take_store():
        if store := kube.get(CONFIG_MAP, "fabric", STATE_NAMESPACE):
            kube.delete(CONFIG_MAP, store)
        return store

    earlier = take_store()
    yield put
    for name in names:
        ledger.update(name, lambda _: None)
    take_store()
    if earlier:
        metadata = {"labels": earlier["metadata"]["labels"]}
        kube.create(CONFIG_MAP, CONFIG_MAP.new("fabric", STATE_NAMESPACE, metadata=metadata, data=earlier["data"]))
