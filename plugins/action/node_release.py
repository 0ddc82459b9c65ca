from __future__ import annotations

from ..modules.node_release import OPERATION
from ..plugin_utils._in_process import InProcessAction


class ActionModule(InProcessAction):
    operation = OPERATION
