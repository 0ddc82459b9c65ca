from __future__ import annotations

from ..module_utils._core.data import Object
from ..modules.show import OPERATION
from ..plugin_utils._in_process import InProcessAction
from ..plugin_utils._showing import show


class ActionModule(InProcessAction):
    operation = OPERATION

    _requires_connection = False
    _supports_async = False

    def run(self, tmp: str | None = None, task_vars: Object | None = None) -> Object:
        result = self._perform("")
        if not self._task.no_log:
            show(result.get("lines", []))
        return result
