"""The command line: python -m lab up|down|status|tools."""

import argparse
import os
import shlex
import sys
from pathlib import Path

from . import Lab, LabError, tools
from .layout import DEFAULT_DIR


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m lab", description="Run the rehearsal cluster.")
    parser.add_argument("command", choices=["up", "down", "status", "tools"])
    parser.add_argument("--dir", type=Path, default=DEFAULT_DIR, help="where the lab keeps its state (default: .lab)")
    arguments = parser.parse_args()
    lab = Lab(arguments.dir)

    if arguments.command == "tools":
        tools.install()
        return 0
    if arguments.command == "up":
        lab.up()
    if arguments.command == "down":
        lab.down()
    if lab.running:
        if os.environ.get("UPSTREAM_DIR"):
            print(lab.systems)
        print(f"The lab is up. To use it: . {shlex.quote(str(lab.dir / 'env'))}")
        return 0
    print("The lab is down.")
    return 0 if arguments.command == "down" else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LabError as error:
        sys.exit(str(error))
