"""A run in a process of its own, so that it can be killed. It takes the role's part between the modules."""

import multiprocessing
import multiprocessing.forkserver
import os
import sys
import tempfile
from functools import partial
from unittest import mock

from tests.support import running

_FABRIC_STATES = {"fabric_check": "possible", "partition": "present"}
_MODULES = "ansible_collections.gpufleet.tenancy.plugins.modules"
# Forks of a process that has made the imports, as Ansible's workers are.
_FORKS = multiprocessing.get_context("forkserver")


def prepare():
    _FORKS.set_forkserver_preload(
        [__name__, *(f"{_MODULES}.{name}" for name in ("tenant", "node_move", "ib_membership"))]
    )
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        multiprocessing.forkserver.ensure_running()


def barrier(runs):
    return _FORKS.Barrier(runs)


class Running:
    def __init__(self, folder, module, options, fabric_options, start=None):
        self._results, results = _FORKS.Pipe(duplex=False)
        self.process = _FORKS.Process(target=_run, args=(folder, module, options, fabric_options, start, results))
        self._results_end = results

    def start(self):
        self.process.start()
        self._results_end.close()
        return self

    def result(self):
        """Whether it changed anything, and its error; or None if it was killed."""
        try:
            assert self._results.poll(900)
            return self._results.recv()
        except EOFError:
            self.process.join()
            assert self.process.exitcode == -9
            return None
        finally:
            self.process.kill()
            self.process.join()


def _run(folder, module, options, fabric_options, start, results):
    # What a killed run leaves on disk goes with the test.
    os.environ["KUBECACHEDIR"] = str(folder)
    tempfile.tempdir = str(folder)
    modules, steps, resume = running.Modules(), [], {}
    # As in a playbook run, but all runs share it, so that the chart is downloaded once.
    running.Run = partial(running.Run, shared_folder=folder)
    if start:
        start.wait(300)
    while not any(step.get("failed") for step in steps) and (not steps or resume):
        steps.append(result := modules.attempt(module, **options, resume=resume))
        pending = {} if result.get("failed") else result["pending"]
        resume = pending and result["resume"]
        for step, tenant in pending.items():
            steps.append(modules.attempt("ib_membership", tenant=tenant, state=_FABRIC_STATES[step], **fabric_options))
    errors = [step["msg"] for step in steps if step.get("failed")]
    results.send({"changed": any(step["changed"] for step in steps), "error": next(iter(errors), None)})
