"""What the clients make of lost replies and outages, and what a run does once its lock is gone."""

import contextlib
import itertools
import threading
from pathlib import Path

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core import contact
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline, Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import client, kinds, lock
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.servers.standalone.kubeconfig import (
    ensure_kubeconfig,
)
from lab.faults import Fault
from tests.support.cluster import edit, existing
from tests.support.faults.lanes import SYSTEM
from tests.support.running import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def own(proxy):
    with connect(proxy.options, Run()) as own:
        yield own


def in_turn(*faults, only=lambda request: request.is_write):
    left = iter(faults)
    return lambda request, *__: next(left, None) if only(request) else None


def test_a_new_sites_load_balancer_gets_time_to_find_its_node(proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(contact, "FIRST_CONTACT_SECONDS", 0)
    proxy.before = in_turn(*[Fault.DROP] * 3, only=lambda request: True)
    exported = Path(proxy.options["kubeconfig"]).read_text()
    ensure_kubeconfig(Run(), tmp_path / "host.yaml", "site", proxy.url.removeprefix("https://"), exported)
    assert proxy.url in (tmp_path / "host.yaml").read_text()


def test_a_write_whose_reply_is_lost_does_not_conflict_with_itself(kube, proxy, own, name):
    held = {"finalizers": ["test.invalid/hold"]}
    proxy.after = in_turn(Fault.DROP, None, Fault.CUT, None, Fault.GATEWAY_TIMEOUT, None, Fault.BAD_GATEWAY)
    live = own.create(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new(name, "default", metadata=held, data={"a": "1"}))
    live = own.patch(kinds.CONFIG_MAP, live, {"data": {"a": None, "b": "2"}})
    live = own.replace(kinds.CONFIG_MAP, {**live, "data": {"c": "3"}})
    assert live == kube.get(kinds.CONFIG_MAP, name, "default")
    own.delete(kinds.CONFIG_MAP, live, unchanged=True)
    edit(kube, kinds.CONFIG_MAP, name, {"metadata": {"finalizers": None}}, "default")
    assert kube.get(kinds.CONFIG_MAP, name, "default") is None


@pytest.mark.parametrize("write", ["create", "patch", "replace", "delete"])
def test_anothers_write_is_not_taken_for_our_own(kube, proxy, own, name, write):
    ours = kinds.CONFIG_MAP.new(name, "default", data={"owner": "us"})
    with existing(kube, kinds.CONFIG_MAP, {**ours, "data": {"owner": "nobody"}}) as stale:
        edit(kube, kinds.CONFIG_MAP, name, {"data": {"owner": "them"}}, "default")
        proxy.before = in_turn(Fault.DROP)
        with pytest.raises(ApiError, match="409"):
            {
                "create": lambda: own.create(kinds.CONFIG_MAP, ours),
                "patch": lambda: own.patch(kinds.CONFIG_MAP, stale, {"data": ours["data"]}),
                "replace": lambda: own.replace(kinds.CONFIG_MAP, {**stale, "data": ours["data"]}),
                "delete": lambda: own.delete(kinds.CONFIG_MAP, stale, unchanged=True),
            }[write]()


def test_a_list_whose_next_page_has_expired_starts_again(kube, proxy, own, monkeypatch):
    monkeypatch.setattr(client, "_PAGE_SIZE", 2)
    proxy.before = in_turn(None, Fault.EXPIRED, only=lambda request: "continue" in request.query)
    assert [node["metadata"]["uid"] for node in own.find(kinds.NODE)] == [
        node["metadata"]["uid"] for node in kube.find(kinds.NODE)
    ]


def test_only_a_cluster_that_has_answered_in_this_playbook_run_is_waited_for(proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(contact, "FIRST_CONTACT_SECONDS", 0)

    def task(*faults):
        proxy.before = in_turn(*faults, only=bool)
        with connect(proxy.options, Run(shared_folder=tmp_path)) as own:
            return own.get(kinds.NAMESPACE, "default")

    with pytest.raises(Failure, match="cannot reach the cluster"):
        task(Fault.DROP)
    assert task(Fault.TOO_MANY_REQUESTS, Fault.DROP)
    assert task(Fault.DROP, Fault.DROP)


def test_a_missing_right_is_final_once_the_server_is_ready(proxy):
    asked, starting = [], in_turn(Fault.INTERNAL_ERROR, Fault.DROP, only=lambda request: request.path == "/readyz")
    proxy.before = lambda request: asked.append(request.path) or starting(request)
    with connect({**proxy.options, "impersonate_user": "nobody"}, Run()) as own, pytest.raises(Failure, match="rights"):
        own.find(kinds.NODE)
    assert asked == ["/api/v1/nodes", "/readyz"] * 3


def test_a_run_that_was_cut_off_and_overtaken_writes_no_more(kube, proxy, own, name, monkeypatch):
    """It reaches the cluster again before its renewal does."""
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1)
    is_back, renewals = threading.Event(), itertools.count()

    def hold_first_renewal(request):
        if "/leases/" in request.path and next(renewals) == 0:
            is_back.wait(60)

    with lock.locked(own, Run(), name, Deadline(60)):
        proxy.before = hold_first_renewal
        with lock.locked(kube, Run(), name, Deadline(60)), pytest.raises(Failure, match="another run took over"):
            own.create(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new(name, "default"))
        is_back.set()
    assert kube.get(kinds.CONFIG_MAP, name, "default") is None


def test_a_run_with_nothing_to_do_removes_an_abandoned_lock_and_no_other(kube, proxy, own, name):
    def idle_run(run):
        lock.rehearse_then_apply(own, run, name, Deadline(60), lambda step: None)
        return kube.get(kinds.LEASE, name, SYSTEM)

    with lock.locked(kube, Run(), name, Deadline(60)):
        assert idle_run(Run())
    kube.create(kinds.LEASE, kinds.LEASE.new(name, SYSTEM, spec={"holderIdentity": "gone", "leaseDurationSeconds": 1}))
    assert idle_run(Run(check_mode=True))
    assert idle_run(Run()) is None


def test_helm_does_not_outlive_a_killed_run(site):
    with site.lanes(1) as (lane,):
        run, is_writing, is_over = lane.run("onboard"), threading.Event(), threading.Event()

        def hold_helm(request):
            if request.is_write and "helm" in request.agent.lower():
                is_writing.set()
                is_over.wait(120)
                return Fault.DROP
            return None

        lane.steer(hold_helm)
        run.start()
        assert is_writing.wait(300)
        children = Path(f"/proc/{run.process.pid}/task/{run.process.pid}/children").read_text().split()
        assert "helm" in [Path(f"/proc/{pid}/comm").read_text().strip() for pid in children]
        run.process.kill()
        try:
            eventually(lambda: not any(map(is_alive, children)), 20)
        finally:
            is_over.set()
            site.kube.delete(kinds.LEASE, kinds.LEASE.new(f"namespace-tenant-{lane.new}", SYSTEM))


def is_alive(pid):
    """A process that has ended has no command line, also while nobody has reaped it."""
    with contextlib.suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    return False


def test_a_run_that_lost_the_fabrics_lock_moves_no_more_ports(site):
    with site.lanes(1) as (lane,):
        writes = []

        def take_lock_over(request):
            if request.is_write and "ufmRest" in request.path:
                writes.append(request)
                edit(site.kube, kinds.LEASE, "fabric", {"spec": {"holderIdentity": "another"}}, SYSTEM)
                return Fault.UNAVAILABLE
            return None

        lane.steer(take_lock_over)
        assert "another run took over lock gpufleet-system/fabric" in lane.run("onboard").start().result()["error"]
        assert writes
        lane.check_invariants()
        site.kube.delete(kinds.LEASE, kinds.LEASE.new("fabric", SYSTEM))
