"""Internal: run perftest's ib_write_bw round a node's own adapters, so that each sends once and receives once."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..._core.errors import listed
from .bandwidth import GIGABITS, NUMBER, Bandwidth, bandwidth
from .diagnostic import FAILED, PASSED, Diagnostic, Finding, ended_badly, quoted


@dataclass(frozen=True)
class IbWriteBw(Diagnostic):
    least: Bandwidth
    adapters: Sequence[str] = ()
    """The adapters to test. Without any, all that the pod is given."""

    name = "ib-write-bw"
    # The client does not wait for its server, so it is started again for as long as the server still listens.
    script = """\
echo "memlock: $(ulimit -l)"
[ "$#" -gt 0 ] || set -- $(ibv_devices | awk 'NR > 2 { print $1 }')
echo "adapters: $*"
cd "$(mktemp -d)" || exit
code=0 port=18515 sender=
for adapter do sender=$adapter; done
for receiver do
  echo "pair: $sender $receiver"
  options="-p $port -s 1048576 -q 2 -D 10 -F --report_gbits"
  timeout 120 ib_write_bw -d "$receiver" $options >server.log 2>&1 &
  server=$!
  for attempt in 1 2 3 4 5; do
    timeout 60 ib_write_bw -d "$sender" $options --out_json --out_json_file="$port.json" 127.0.0.1 >client.log 2>&1
    status=$?
    [ "$status" -ne 0 ] && kill -0 "$server" 2>/dev/null || break
    sleep 1
  done
  if [ "$status" -eq 0 ]; then
    cat "$port.json"
  else
    code=$status
    kill "$server" 2>/dev/null
    cat server.log client.log
  fi
  wait "$server"
  echo
  sender=$receiver port=$((port + 1))
done
exit "$code"
"""

    @property
    def arguments(self) -> list[object]:
        return list(self.adapters)

    def judge(self, exit_code: int, log: str) -> Finding:
        memlock, adapters = (re.search(rf"(?m)^{key}: ?(.*)\n", log) for key in ("memlock", "adapters"))
        if not memlock or not adapters:
            return ended_badly("ib_write_bw", exit_code, log)
        if memlock[1] != "unlimited":
            limit = f"pods may lock only {quoted(memlock[1])} KiB of memory"
            return Finding(FAILED, reason=f"{limit}; lift containerd's memlock limit")
        if not adapters[1].split():
            return Finding(FAILED, reason="the pod finds no RDMA adapter")
        rates = _rates(log)
        measured = {pair: rate for pair, rate in rates.items() if rate}
        figure = min(measured.values()).spelt(GIGABITS) if measured else ""
        if slow := [f"{pair} reaches {rate.spelt(GIGABITS)}" for pair, rate in measured.items() if rate < self.least]:
            return Finding(FAILED, figure, f"{listed(slow, most=3)}, below {self.least.spelt(GIGABITS)}")
        if exit_code and (broken := [pair for pair in rates if pair not in measured]):
            return Finding(FAILED, figure, f"no data passed from {listed(broken, most=3)}")
        if exit_code or len(measured) != len(adapters[1].split()):
            return ended_badly("ib_write_bw", exit_code, log)
        return Finding(PASSED, figure)


def _rates(log: str) -> dict[str, Bandwidth | None]:
    """Read each pair's average. Not every version of perftest writes valid JSON, so only that field is matched."""
    parts = re.split(r"(?m)^pair: (\S+) (\S+)$", log)[1:]
    averages = (re.search(rf'BW_average"?: *({NUMBER})[,\s]', report) for report in parts[2::3])
    return {
        quoted(f"{sender} to {receiver}"): bandwidth("BW_average", f"{average[1]} {GIGABITS}") if average else None
        for sender, receiver, average in zip(parts[::3], parts[1::3], averages)
    }
