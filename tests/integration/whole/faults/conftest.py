from dataclasses import dataclass

import pytest

from lab.fabric import Fabric
from lab.faults import before_api_server
from tests.support.fabric import start
from tests.support.faults import runs
from tests.support.faults.lanes import PORTS, STEPS, Site, is_step


@dataclass
class Clean:
    """What a step does when nothing goes wrong."""

    writes: list
    state: dict


@pytest.fixture(scope="module", autouse=True)
def helm_cache(tmp_path_factory):
    """Helm keeps what it discovers under each server's address, and every proxy has another."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECACHEDIR", str(tmp_path_factory.mktemp("helm-cache")))
        yield


@pytest.fixture
def proxy(lab, lab_environment, tmp_path):
    with before_api_server(lab, tmp_path) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def site(lab, kube, modules, module_tenants, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    runs.prepare()
    site = Site(lab, kube, modules, module_tenants, start(folder, "ufm", extra_ports=PORTS), folder)
    try:
        yield site
        site.clear()
    finally:
        Fabric(folder).down()


@pytest.fixture(scope="module")
def clean(site):
    """The invariants are checked after every write of these runs too."""
    found, writes, broken = {}, [], []

    def after(request, status):
        if is_step(request) and status < 300:
            writes.append(request)
            try:
                lane.check_invariants()
            except AssertionError as error:
                broken.append(f"after {request}: {error}")

    with site.lanes(1) as (lane,):
        lane.steer(after=after)
        for step in STEPS:
            assert lane.take(step)
            found[step] = Clean([*writes], lane.state())
            writes.clear()
    assert broken == []
    return found
