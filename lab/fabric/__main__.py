"""The command line: python -m lab.fabric up|down|restart."""

import argparse
import sys
from pathlib import Path

from ..handle import LabError
from ..layout import DEFAULT_DIR
from . import Fabric, Unavailable

UNAVAILABLE = 69


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lab.fabric", description="Run an InfiniBand fabric beside a lab.")
    parser.add_argument("command", choices=["up", "down", "restart"])
    parser.add_argument("--dir", type=Path, default=DEFAULT_DIR, help="the lab's folder (default: .lab)")
    parser.add_argument("--backend", choices=["ufm", "opensm"], default="ufm", help="its manager (default: ufm)")
    parser.add_argument("--stock", action="store_true", help="start with a full default partition, as a new site does")
    arguments = parser.parse_args()
    fabric = Fabric(arguments.dir)
    if arguments.command == "up":
        fabric.up(arguments.backend, stock=arguments.stock)
        print(f"The fabric is up, under {fabric.backend}. To use it, add: -i inventories/lab -i inventories/lab-fabric")
    elif arguments.command == "restart":
        fabric.restart()
    else:
        fabric.down()
        print("The fabric is down.")


if __name__ == "__main__":
    try:
        main()
    except Unavailable as error:
        print(f"No fabric can run here: {error}", file=sys.stderr)
        sys.exit(UNAVAILABLE)
    except LabError as error:
        sys.exit(str(error))
