"""The Jobs' scripts run in a real shell, against small fake programs on PATH."""

import os
import re
import subprocess

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.diagnostics.all_reduce import AllReduce
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.diagnostics.bandwidth import pass_mark
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.diagnostics.dcgm import Dcgm
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.diagnostics.diagnostic import Finding
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.diagnostics.gpu_count import GpuCount
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.diagnostics.ib_write_bw import IbWriteBw
from tests.support.diagnostics import GIB, all_reduce, dcgm4, nvidia_smi

LEAST = pass_mark("", "380 Gb/s")
IBV_DEVICES = r"""printf '    device          \t   node GUID\n    ------          \t----------------\n'
for each in $ADAPTERS; do printf '    %-16s\t0002c90300000001\n' "$each"; done"""
# As upstream's: a server serves one client, and a client that comes too early gives up. Files stand in for sockets.
IB_WRITE_BW = """
while [ $# -gt 0 ]; do
  case $1 in -d) device=$2;; -p) port=$2;; --out_json_file=*) file=${1#*=};; 127.0.0.1) client=1;; esac
  shift
done
case " $ADAPTERS " in *" $device "*) ;; *) echo "IB device $device not found"; exit 1;; esac
if [ -z "$client" ]; then
  sleep 1; : > "listening.$port"
  while [ -e "listening.$port" ]; do sleep 1; done
  exit 0
fi
rm "listening.$port" 2>/dev/null || { echo "Couldn't connect to 127.0.0.1:$port"; exit 1; }
[ "$device" = "$SLOW" ] && rate=196.31 || rate=391.74
printf '{\\n"results": {\\n"BW_peak": 0.00,\\n"BW_average": %s,\\n"MsgRate": 0.04\\n}\\n}' $rate > "$file"
"""


class Container:
    def __init__(self, folder):
        self._folder = folder
        self.install("sleep", "exec /bin/sleep 0.1")

    def install(self, name, script):
        path = self._folder / name
        path.write_text(f'#!/bin/sh\necho "{name} $*" >> {self._folder}/calls\n{script}\n')
        path.chmod(0o755)

    def prints(self, name, text, then=""):
        self.install(name, f"cat <<'END'\n{text}\nEND\n{then}")

    def calls(self, name):
        return [line for line in (self._folder / "calls").read_text().splitlines() if line.startswith(name)]

    def run(self, test, **variables):
        env = {"PATH": f"{self._folder}:{os.defpath}", "TMPDIR": str(self._folder), **variables}
        done = subprocess.run(test.command, env=env, capture_output=True, text=True, timeout=30, check=False)
        assert done.stderr == ""
        # Only root could lift the limit for this process.
        log, found = re.subn(r"(?m)^memlock: (\d+|unlimited)$", "memlock: unlimited", done.stdout)
        assert found == isinstance(test, IbWriteBw)
        return test.judge(done.returncode, log)


@pytest.fixture
def container(tmp_path):
    return Container(tmp_path)


@pytest.fixture
def adapters(container):
    container.install("ibv_devices", IBV_DEVICES)
    container.install("ib_write_bw", IB_WRITE_BW)
    return container


def test_the_count(container):
    container.prints("nvidia-smi", nvidia_smi(8))
    assert container.run(GpuCount(8)) == Finding("passed", "8")
    assert container.calls("nvidia-smi") == ["nvidia-smi -L"]


def test_dcgm_keeps_its_exit_code_and_its_messages_out_of_the_report(container):
    report = dcgm4(diagnostic="Pass")
    start, end = report.split("\n", 1)
    container.prints("dcgmi", start, f"echo a warning >&2\ncat <<'END'\n{end}\nEND\nexit $CODE")
    assert container.run(Dcgm(2, 3), CODE="0").verdict == "passed"
    assert "dcgmi exited with 226" in container.run(Dcgm(2, 3), CODE="226").reason
    assert container.calls("dcgmi")[0] == "dcgmi diag -r 3 -j"


@pytest.mark.parametrize("program", ["all_reduce_perf", "all_reduce_perf_mpi"])
def test_the_all_reduce_finds_either_images_program(container, program):
    test = AllReduce(8, GIB, pass_mark("", "460 GB/s"))
    assert "all_reduce_perf: not found" in container.run(test).reason
    container.prints(program, all_reduce("471.20"))
    assert container.run(test) == Finding("passed", "471.2 GB/s")
    assert container.calls(program) == [f"{program} -b {GIB} -e {GIB} -g 8 -w 5 -n 20 -c 1 -T 300"]


def test_each_adapter_sends_and_receives(adapters):
    assert adapters.run(IbWriteBw(LEAST), ADAPTERS="mlx5_0 mlx5_1 mlx5_2") == Finding("passed", "391.74 Gb/s")
    calls = adapters.calls("ib_write_bw")
    ends = {(call.split()[4], "127.0.0.1" in call): call.split()[2] for call in calls}
    pairs = [(ends[port, True], ends[port, False]) for port in ("18515", "18516", "18517")]
    assert pairs == [("mlx5_2", "mlx5_0"), ("mlx5_0", "mlx5_1"), ("mlx5_1", "mlx5_2")]
    assert all("--report_gbits" in call for call in calls)


@pytest.mark.parametrize(
    ("named", "variables", "verdict", "reason"),
    [
        ([], {"ADAPTERS": "mlx5_0"}, "passed", ""),
        ([], {"ADAPTERS": ""}, "failed", "the pod finds no RDMA adapter"),
        ([], {"ADAPTERS": "a b", "SLOW": "b"}, "failed", "b to a reaches 196.31 Gb/s, below 380 Gb/s"),
        (["a", "b"], {"ADAPTERS": "a b storage", "SLOW": "storage"}, "passed", ""),
        (["a", "b", "c"], {"ADAPTERS": "a b"}, "failed", "no data passed from c to a, b to c"),
    ],
)
def test_adapters_that_are_alone_slow_or_missing(adapters, named, variables, verdict, reason):
    finding = adapters.run(IbWriteBw(LEAST, named), **variables)
    assert (finding.verdict, finding.reason) == (verdict, reason)


@pytest.mark.parametrize("kind", [GpuCount, Dcgm, AllReduce, IbWriteBw])
def test_kubernetes_expands_nothing_in_a_script(kind):
    assert not re.search(r"\$\$|\$\(\w+\)", kind.script)
