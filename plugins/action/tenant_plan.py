"""Gives the plan each chosen host's variables, as a task of that host would see them, and prints the plan."""

from __future__ import annotations

from ..module_utils._core.data import Object
from ..modules.tenant_plan import OPERATION
from ..plugin_utils._chosen import chosen_tenants
from ..plugin_utils._in_process import InProcessAction
from ..plugin_utils._showing import show

_GROUPS_WITHOUT_MACHINES = ("tenants", "control_plane", "workers")


class ActionModule(InProcessAction):
    operation = OPERATION

    _requires_connection = False
    _supports_async = False

    def run(self, tmp: str | None = None, task_vars: Object | None = None) -> Object:
        self._begin(tmp, task_vars)
        variables, hosts = task_vars or {}, sorted(map(str, self._task.args.get("hosts", ())))
        groups = variables["groups"]
        arguments = {
            **self._task.args,
            "diff": bool(self._task.diff),
            "tenants": chosen_tenants(self._task, self._templar, variables, hosts),
            "others": sorted({*groups.get("tenants", ())}.difference(hosts)),
            "machines": sorted(
                {*groups["all"]}.difference(*(groups.get(each, ()) for each in _GROUPS_WITHOUT_MACHINES))
            ),
        }
        with self._as_a_module_would_start():
            result = self._perform("plan", arguments)
        if not self._task.no_log:
            show(result.get("lines", []))
        return result
