"""A signal to the real ansible-playbook, while one of its writes is held up: no more writes, and no key on disk."""

import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from lab import pki
from lab.faults import Fault, before_api_server
from tests.support.cluster import NEVER_STARTS
from tests.support.faults.lanes import SYSTEM, at_once
from tests.support.leaks import Traces
from tests.support.running import ROOT, eventually

pytestmark = pytest.mark.slow

GRACE_SECONDS = 2
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL)
# Like sudo and SSH, it puts the module out of the reach of the worker's signals.
DETACHED_BECOME = """
import shlex, sys
from ansible.plugins.become import BecomeBase
DOCUMENTATION = "options: {become_user: {}, become_exe: {}, become_flags: {}, become_pass: {}}"
class BecomeModule(BecomeBase):
    name = "detached"
    def build_become_command(self, cmd, shell):
        super().build_become_command(cmd, shell)
        start = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:], start_new_session=True))"
        return f"{shlex.join([sys.executable, '-c', start])} {self._build_success_command(cmd, shell)}"
"""


class HeldRun:
    """A playbook run behind a proxy. The first write by `writer` waits for `release`, and then fails transiently."""

    def __init__(self, proxy, folder, writer):
        self.kubeconfig = Path(proxy.options["kubeconfig"])
        self.traces, self.late_writes = Traces(folder / "traces"), []
        self.held, self.release = threading.Event(), threading.Event()
        self._folder, self._writer, proxy.before = folder, writer, self._before

    def _before(self, request):
        if request.is_write and self.release.is_set():
            self.late_writes.append(str(request))
        elif request.is_write and self._writer in request.agent.lower() and not self.held.is_set():
            self.held.set()
            self.release.wait(300)
            return Fault.UNAVAILABLE
        return None

    def start(self, *command, **variables):
        temporary = str(self.traces.temporary)
        environment = {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self._folder / "cache")}
        environment |= dict.fromkeys(("TMPDIR", "ANSIBLE_LOCAL_TEMP", "ANSIBLE_REMOTE_TEMP"), temporary)
        with (self._folder / "output").open("w") as output:
            self.process = subprocess.Popen(
                # The tests themselves may run under nohup.
                ["env", "--default-signal", *command],
                cwd=ROOT,
                env={**os.environ, **environment, "ANSIBLE_ASYNC_DIR": temporary, **variables},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        eventually(lambda: self.held.is_set() or self.process.poll() is not None, 300)
        assert self.held.is_set(), (self._folder / "output").read_text()

    def descendants(self):
        """The processes that this run started, whichever session they are in now."""
        mark, found = f"KUBECACHEDIR={self._folder / 'cache'}\0".encode(), []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                found += [int(path.parent.name)] if mark in path.read_bytes() else []
        return found

    def stop(self, send, number):
        """Return what the signal failed to prevent."""
        send(self.process.pid, number)
        time.sleep(GRACE_SECONDS)
        self.release.set()
        eventually(lambda: self.late_writes or not self.descendants())
        key = json.loads(self.kubeconfig.read_text())["users"][0]["user"]["client-key-data"]
        folders = [path.name for path in self.traces.temporary.glob("gpufleet-*")]
        return [*self.late_writes[:1], *self.traces.of({"key": pki.decode(key)}), *folders]


@pytest.fixture
def held_run(lab, kube, tmp_path):
    @contextlib.contextmanager
    def held_run(name, writer):
        (tmp_path / name).mkdir()
        with before_api_server(lab, tmp_path / name) as proxy:
            run = HeldRun(proxy, tmp_path / name, writer)
            try:
                yield run
            finally:
                for pid in run.descendants():
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                run.release.set()
                run.process.wait()
                # Or else offboarding would wait for it to expire.
                kube.delete(kinds.LEASE, kinds.LEASE.new(f"namespace-tenant-{name}", SYSTEM))

    return held_run


def onboarding(plays, tenant):
    hosts = {tenant: {"tenant_trusted": True, "tenant_wait": False, "tenant_values": NEVER_STARTS}}
    return ["ansible-playbook", "onboard-tenant.yml", "--inventory", str(plays.inventory(hosts))]


def check_stops(held_run, plays, name, cases):
    def stop(case):
        send, number, writer = case
        tenant = f"{name}-{cases.index(case)}"
        with held_run(tenant, writer) as run:
            run.start(*onboarding(plays, tenant))
            return run.stop(send, number)

    assert dict(zip(cases, at_once(stop, cases), strict=True)) == {case: [] for case in cases}


def test_each_signal_stops_onboarding(held_run, plays, name):
    cases = [
        (os.killpg, signal.SIGINT, "helm"),
        (os.kill, signal.SIGTERM, "gpufleet"),
        (os.killpg, signal.SIGHUP, "gpufleet"),
        (os.kill, signal.SIGKILL, "helm"),
    ]
    check_stops(held_run, plays, name, cases)


@pytest.mark.soak
@pytest.mark.parametrize("writer", ["gpufleet", "helm"])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_every_signal_stops_every_writer(held_run, plays, name, send, writer):
    check_stops(held_run, plays, name, [(send, number, writer) for number in SIGNALS])


@pytest.mark.soak
def test_a_killed_upgrade_does_not_go_on(held_run, plays, tenants, name):
    tenants.onboard(name, started=True)
    inventory = plays.inventory({name: {"tenant_trusted": True, "tenant_kubernetes_version": "v1.36.1"}})
    with held_run(name, "helm") as run:
        run.start("ansible-playbook", "upgrade-tenants.yml", f"--inventory={inventory}", f"-etenant_name={name}")
        assert run.stop(os.kill, signal.SIGKILL) == []


def test_a_module_that_runs_the_ordinary_way_stops_too(held_run, playbooks, name, tmp_path):
    (tmp_path / "detached.py").write_text(DETACHED_BECOME)
    ways = {"become": {"become": True, "become_method": "detached"}, "async": {"async": 120, "poll": 1}}

    def stop(way):
        with held_run(way, "gpufleet") as run:
            # As content, so that the key is in the file that Ansible makes of the module and its options.
            options = {"name": f"{name}-{way}", "kubeconfig": json.loads(run.kubeconfig.read_text())}
            tasks = [{"gpufleet.tenancy.kai_queue": options, **ways[way]}]
            playbook = playbooks.write([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}])
            become = {"ANSIBLE_BECOME_PLUGINS": str(tmp_path), "ANSIBLE_BECOME_ALLOW_SAME_USER": "true"}
            run.start("ansible-playbook", playbook, **become)
            return run.stop(os.kill, signal.SIGKILL)

    assert list(at_once(stop, ways)) == [[], []]


def test_under_nohup_a_hangup_stops_nothing(held_run, plays, tenants, name):
    with held_run(name, "gpufleet") as run:
        run.start("nohup", *onboarding(plays, name))
        os.killpg(run.process.pid, signal.SIGHUP)
        run.release.set()
        assert run.process.wait(300) == 0
    assert tenants.info(name)
