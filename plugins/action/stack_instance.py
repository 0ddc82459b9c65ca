from __future__ import annotations

from ..modules.stack_instance import OPERATION
from ..plugin_utils._in_process import action_for

ActionModule = action_for(OPERATION)
