"""The command line: python -m lab.machines up|down|check."""

import argparse
import os
import sys

from .. import Lab, LabError
from ..layout import DEFAULT_DIR
from . import Machines, unavailable


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lab.machines", description="Run machines beside a lab.")
    parser.add_argument("command", choices=["up", "down", "check"], help="check fails if machines cannot run here")
    parser.add_argument("machines", nargs="*", metavar="[GROUP=]NAME[,NAME]", help="the machines to boot")
    parser.add_argument("--dir", default=os.environ.get("LAB_DIR", DEFAULT_DIR), help="the running lab's folder")
    arguments = parser.parse_intermixed_args()
    machines = Machines(Lab(arguments.dir))

    if arguments.command == "check":
        sys.exit(unavailable())
    if arguments.command == "down":
        machines.down()
        return
    groups: dict[str, list[str]] = {}
    for argument in arguments.machines:
        group, _, names = argument.rpartition("=")
        groups.setdefault(group, []).extend(names.split(","))
    print(machines.up(*groups.pop("", []), **groups).inventory_file)


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(str(error))
