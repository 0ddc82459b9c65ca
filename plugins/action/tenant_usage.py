from __future__ import annotations

from ..modules.tenant_usage import OPERATION
from ..plugin_utils._in_process import action_for

ActionModule = action_for(OPERATION)
