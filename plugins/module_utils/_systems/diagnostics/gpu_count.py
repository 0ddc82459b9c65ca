"""Internal: count the GPUs that the driver shows inside a container."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .diagnostic import FAILED, PASSED, Diagnostic, Finding, ended_badly


@dataclass(frozen=True)
class GpuCount(Diagnostic):
    gpus: int

    name = "gpus"
    script = "exec nvidia-smi -L\n"

    def judge(self, exit_code: int, log: str) -> Finding:
        found = len(set(re.findall(r"(?m)^GPU [0-9]+: .*\(UUID: (GPU-[^)]+)\)", log)))
        if found and found != self.gpus:
            return Finding(FAILED, f"{found} of {self.gpus}", f"nvidia-smi lists {found} of {self.gpus} GPUs")
        if exit_code or not found:
            return ended_badly("nvidia-smi", exit_code, log)
        return Finding(PASSED, str(found))
