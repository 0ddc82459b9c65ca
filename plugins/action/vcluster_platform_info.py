from __future__ import annotations

from ..modules.vcluster_platform_info import OPERATION
from ..plugin_utils._in_process import action_for

ActionModule = action_for(OPERATION)
