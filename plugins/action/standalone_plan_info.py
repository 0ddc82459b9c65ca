from __future__ import annotations

from ..modules.standalone_plan_info import OPERATION
from ..plugin_utils._in_process import action_for

ActionModule = action_for(OPERATION)
