from __future__ import annotations

from ..modules.runai_access_rule_info import OPERATION
from ..plugin_utils._in_process import action_for

ActionModule = action_for(OPERATION)
