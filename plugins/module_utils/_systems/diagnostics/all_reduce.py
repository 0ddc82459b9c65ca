"""Internal: run nccl-tests' all_reduce_perf over one node's GPUs. It exits with 0 however slow they are."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .bandwidth import GIGABYTES, NUMBER, Bandwidth, bandwidth
from .diagnostic import FAILED, NO_VERDICT, PASSED, Diagnostic, Finding, ended_badly


@dataclass(frozen=True)
class AllReduce(Diagnostic):
    gpus: int
    size: int
    """The message's bytes. There is one size, since the program averages over all that it tries."""
    least: Bandwidth | None
    """The pass mark. A single GPU has no bus to measure, so only its results are checked."""

    name = "all-reduce"
    script = """\
PATH=$PATH:/opt/nccl-tests/build
program=$(command -v all_reduce_perf || command -v all_reduce_perf_mpi || echo all_reduce_perf)
exec "$program" -b "$2" -e "$2" -g "$1" -w 5 -n 20 -c 1 -T 300
"""

    @property
    def arguments(self) -> list[object]:
        return [self.gpus, self.size]

    def judge(self, exit_code: int, log: str) -> Finding:
        wrong = re.search(r"# Out of bounds values *: *([0-9]+) ", log)
        average = re.search(rf"# Avg bus bandwidth *: *({NUMBER})\s", log)
        if wrong and wrong[1] != "0":
            return Finding(FAILED, reason="the all-reduce gave wrong results")
        if not exit_code and "Reducing maxBytes" in log:
            return Finding(NO_VERDICT, reason="the GPUs have too little memory for all_reduce_size")
        has_row = re.search(rf"(?m)^ *{self.size} +[0-9]+ +\w+ +sum ", log)
        if exit_code or not (wrong and average and has_row):
            return ended_badly("all_reduce_perf", exit_code, log)
        if (ranks := len(set(re.findall(r"# +Rank +([0-9]+) ", log)))) != self.gpus:
            return Finding(NO_VERDICT, reason=f"the all-reduce used {ranks} of {self.gpus} GPUs")
        if self.least is None:
            return Finding(PASSED, "correct")
        measured = bandwidth("the bus bandwidth", f"{average[1]} {GIGABYTES}")
        figure = measured.spelt(GIGABYTES)
        if measured < self.least:
            return Finding(FAILED, figure, f"the bus bandwidth is {figure}, below {self.least.spelt(GIGABYTES)}")
        return Finding(PASSED, figure)
