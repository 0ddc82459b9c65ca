from __future__ import annotations

from ..modules.node_accept import OPERATION
from ..plugin_utils._in_process import action_for

ActionModule = action_for(OPERATION)
