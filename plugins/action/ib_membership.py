"""Keeps the cluster's lock on the control machine while OpenSM's host carries out the plan."""

from __future__ import annotations

from dataclasses import asdict, replace

from ..module_utils._core.data import Object
from ..module_utils._core.errors import Failure
from ..module_utils._core.run import Change, Run, Subject
from ..module_utils._systems.infiniband.layout import Layout
from ..module_utils._systems.infiniband.manager import HOST_OPTIONS
from ..modules.ib_membership import OPERATION, manage
from ..plugin_utils._in_process import InProcessAction


class ActionModule(InProcessAction):
    operation = OPERATION

    _supports_async = False

    def run(self, tmp: str | None = None, task_vars: Object | None = None) -> Object:
        self._begin(tmp, task_vars)
        self._task_vars = task_vars or {}
        self.operation = replace(OPERATION, function=self._manage)
        try:
            with self._as_a_module_would_start():
                return self._perform(self._task_vars.get("inventory_hostname", ""))
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def _manage(self, params: Object, run: Run) -> Object:
        def apply_on_host(layout: Layout, step: Run) -> list[int]:
            options = {name: params[name] for name in HOST_OPTIONS if params[name] is not None}
            result = self._execute_module(
                module_name="gpufleet.tenancy.ib_layout",
                module_args={**options, "layout": asdict(layout), "rehearse": step.check_mode},
                task_vars=self._task_vars,
            )
            step.changes += [
                Change(**change | {"subject": Subject(**change["subject"])}) for change in result.get("changes", [])
            ]
            for note in result.get("notes", []):
                step.warn(note)
            if "pkeys" not in result:
                raise Failure(f"{result.get('msg')} {result.get('module_stderr', '')}".strip())
            return list(result["pkeys"])

        is_here = self._connection.transport == "local" and not self._connection.become
        return manage(params, run, None if params["backend"] == "ufm" or is_here else apply_on_host)
