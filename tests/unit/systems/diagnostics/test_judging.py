"""Only a whole, good log with exit code 0 passes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.diagnostics.all_reduce import AllReduce
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.diagnostics.bandwidth import pass_mark
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.diagnostics.dcgm import Dcgm
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.diagnostics.diagnostic import Finding
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.diagnostics.gpu_count import GpuCount
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.diagnostics.ib_write_bw import IbWriteBw
from tests.support.diagnostics import GIB, all_reduce, dcgm3, dcgm4, nvidia_smi

COUNT, DCGM = GpuCount(8), Dcgm(gpus=2, level=2)
ALL_REDUCE = AllReduce(8, GIB, pass_mark("", "460 GB/s"))
IB = IbWriteBw(pass_mark("", "380 Gb/s"))


def ib_log(*averages, memlock="unlimited"):
    pairs = [f'pair: a{n} b{n}\n{{\n"BW_peak": 0.00,\n"BW_average": {each},\n}}\n' for n, each in enumerate(averages)]
    return f"memlock: {memlock}\nadapters: {' '.join(f'b{n}' for n in range(len(averages)))}\n{''.join(pairs)}"


GOOD = [
    (COUNT, nvidia_smi(8), "8"),
    (DCGM, dcgm4(), "level 2"),
    (DCGM, dcgm3(), "level 2"),
    (ALL_REDUCE, all_reduce("471.20"), "471.2 GB/s"),
    (IB, ib_log("391.5", "380.00"), "380 Gb/s"),
]
each_good = pytest.mark.parametrize(("test", "log", "figure"), GOOD, ids=[each[0].name for each in GOOD])


@each_good
def test_a_good_log_passes_also_among_noise(test, log, figure):
    noise = '== CUDA ==\n{"level": "info"}\n{ not JSON\nNCCL WARN GPU 3: \x1b[31mretrying\n'
    assert test.judge(0, log) == test.judge(0, f"{noise}{log}\n{noise}") == Finding("passed", figure)


@each_good
@pytest.mark.parametrize("exit_code", [1, 137, 205, 226, 254])
def test_a_good_log_with_a_bad_exit_code_has_no_verdict(test, log, figure, exit_code):
    finding = test.judge(exit_code, log)
    assert finding.verdict == "no verdict"
    assert f"exited with {exit_code}" in finding.reason


@each_good
def test_a_log_that_is_cut_short_never_passes_on_less_than_its_whole_figure(test, log, figure):
    passing = [end for end in range(len(log)) if test.judge(0, log[:end]).verdict == "passed"]
    assert {log[end:].strip("#}\n ") for end in passing} <= {""}


@given(st.text(), st.sampled_from(GOOD))
def test_other_text_never_passes_and_its_reason_is_one_printable_line(text, good):
    finding = good[0].judge(0, text)
    assert finding.verdict == "no verdict"
    assert finding.reason.isprintable()


@pytest.mark.parametrize(
    ("test", "exit_code", "log", "reason"),
    [
        (COUNT, 0, nvidia_smi(7), "lists 7 of 8 GPUs"),
        (COUNT, 0, nvidia_smi(4) * 2, "lists 4 of 8 GPUs"),
        (COUNT, 15, nvidia_smi(7) + "Unable to determine the device handle for gpu 0000:18:00.0", "7 of 8"),
        (DCGM, 205, dcgm4(memory="Fail"), "memory failed on GPU 1: A row could not be remapped"),
        (DCGM, 0, dcgm4(pcie="Fail", memory="Skip"), "pcie failed on GPU 1"),
        (DCGM, 0, dcgm4().replace('"Pass"\n            }\n          }', '"Fail"}}', 1), "software failed"),
        (DCGM, 0, dcgm3(memory={"status": "Warn"}), "GPU Memory failed on GPU 0"),
        (DCGM, 226, dcgm3(memory={"status": "Fail", "warnings": [{"warning": "bad cells"}]}), "GPU 0: bad cells"),
        (DCGM, 226, dcgm3({"status": "Fail", "warnings": [{"warnings": "it is off"}]}), "Mode failed: it is off"),
        (ALL_REDUCE, 0, all_reduce("459.99"), "459.99 GB/s, below 460 GB/s"),
        (ALL_REDUCE, 7, all_reduce("471.20", wrong=12), "wrong results"),
        (AllReduce(1, GIB, None), 7, all_reduce("0", gpus=1, wrong=1), "wrong results"),
        (IB, 0, ib_log("391.5", "196.31"), "a1 to b1 reaches 196.31 Gb/s, below 380 Gb/s"),
        (IbWriteBw(pass_mark("", "50 GB/s")), 0, ib_log("391.5"), "below 400 Gb/s"),
        (IB, 0, ib_log("391.5", memlock="8192"), "only 8192 KiB"),
        (IB, 0, ib_log(), "no RDMA adapter"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_fault_fails_whatever_the_exit_code(test, exit_code, log, reason):
    finding = test.judge(exit_code, log)
    assert finding.verdict == "failed"
    assert reason in finding.reason


@pytest.mark.parametrize(
    ("test", "exit_code", "log", "reason"),
    [
        (DCGM, 0, dcgm4(memory="Skip"), "DCGM skipped memory"),
        (DCGM, 0, dcgm4(pcie="Not Run"), "DCGM skipped pcie"),
        (DCGM, 0, dcgm3({"status": "Skip"}), "DCGM skipped Persistence Mode"),
        (DCGM, 0, dcgm4(pcie=None), "DCGM did not run pcie"),
        (Dcgm(2, 3), 0, dcgm4(), "DCGM did not run diagnostic"),
        (Dcgm(8, 2), 0, dcgm4(), "on 2 of 8 GPUs"),
        (Dcgm(8, 2), 0, dcgm3(), "GPU Memory on 2 of 8 GPUs"),
        (Dcgm(2, 1, ["software"]), 0, dcgm4(software="Skip", memory=None, pcie=None), "no whole report"),
        (DCGM, 226, json.dumps({"DCGM Diagnostic": {"runtime_error": "No engine."}}), "could not run: No engine"),
        (DCGM, 0, json.dumps({"DCGM GPU Diagnostic": {"runtime_error": "Busy"}}), "could not run: Busy"),
        (DCGM, 0, json.dumps({"DCGM Diagnostic": {"test_categories": [{"tests": [7]}]}}), "no whole report"),
        (Dcgm(2, 1), 0, json.dumps({"DCGM Diagnostic": {"test_categories": []}}), "no whole report"),
        (DCGM, 127, "sh: 2: dcgmi: not found\n\n", "exited with 127; its last line is: sh: 2: dcgmi: not found"),
        (ALL_REDUCE, 0, all_reduce("471.20", gpus=4), "used 4 of 8 GPUs"),
        (ALL_REDUCE, 0, all_reduce("471.20", size=1024), "no whole report"),
        (ALL_REDUCE, 0, all_reduce("-nan"), "no whole report"),
        (ALL_REDUCE, 0, "# Reducing maxBytes to 7 due to memory limitation\n", "too little memory"),
    ],
    ids=lambda value: value if isinstance(value, str) and "{" not in value and "\n" not in value else "",
)
def test_what_was_not_tested_has_no_verdict(test, exit_code, log, reason):
    finding = test.judge(exit_code, log)
    assert finding.verdict == "no verdict"
    assert reason in finding.reason


def test_a_skip_is_excused_only_by_name_and_a_failure_never():
    lenient = Dcgm(2, 2, ["Memory"])
    assert lenient.judge(0, dcgm4(memory="Skip")).verdict == "passed"
    assert lenient.judge(0, dcgm3(memory={"status": "Skip"})).verdict == "passed"
    assert lenient.judge(0, dcgm4(pcie="Skip")).verdict == "no verdict"
    assert lenient.judge(0, dcgm4(memory="Fail")).verdict == "failed"


def test_one_gpu_has_no_bus_and_needs_only_right_results():
    assert AllReduce(1, GIB, None).judge(0, all_reduce("0", gpus=1)) == Finding("passed", "correct")
