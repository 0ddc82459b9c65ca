from __future__ import annotations

from ..modules.ufm_security_profile import OPERATION
from ..plugin_utils._in_process import action_for

ActionModule = action_for(OPERATION)
