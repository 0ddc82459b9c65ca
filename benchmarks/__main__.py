"""Measure the figures of docs/performance.md: python -m benchmarks [PART ...] [--rounds N] [--scale FRACTION]"""

import argparse
import os
import time
from collections.abc import Callable

from . import stacks, tenants, usage

PARTS: dict[str, Callable[[tenants.Extent], None]] = {
    "large": tenants.large,
    "earlier": tenants.earlier,
    "at-once": tenants.at_once,
    "new": tenants.new,
    "running": tenants.running,
    "stacks": lambda extent: stacks.run(extent.rounds),
    "usage": usage.run,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all by default")
    parser.add_argument("--rounds", type=int, default=1, help="each figure is the median of this many")
    parser.add_argument("--scale", type=float, default=1, help="below 1 for fewer tenants and nodes, to try a part out")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"there is no part {', '.join(unknown)}; choose from {', '.join(PARTS)}")
    if arguments.rounds < 1 or not 0 < arguments.scale <= 1:
        parser.error("--rounds must be 1 or more, and --scale above 0 and at most 1")
    print(f"{os.cpu_count()} cores", flush=True)
    status = 0
    for part in arguments.parts or PARTS:
        start = time.monotonic()
        try:
            PARTS[part](tenants.Extent(arguments.rounds, arguments.scale))
        # One part's failure must not cost the others their figures.
        except SystemExit as failure:
            print(f"FAILED  {part}: {str(failure)[-3000:]}", flush=True)
            status = 1
        print(f"        Part {part} took {time.monotonic() - start:.0f} s.", flush=True)
    return status


if __name__ == "__main__":
    raise SystemExit(main())
