"""Run the paper's experiments, print their tables, and draw their pictures."""

import argparse
from pathlib import Path

from . import agents, episodes, lava, patients, sizes
from .study import Study

PARTS = {"sizes": sizes.run, "agents": agents.run, "episodes": episodes.run, "lava": lava.run, "patients": patients.run}


def main() -> None:
    cli = argparse.ArgumentParser(prog="paper", description=__doc__)
    cli.add_argument("--out", type=Path, required=True, help="the folder for logs and reports")
    cli.add_argument("--pictures", type=Path, required=True, help="the folder for the pictures")
    cli.add_argument("--parts", nargs="*", choices=PARTS, help="default: all")
    arguments = cli.parse_args()
    for folder in (arguments.out, arguments.pictures):
        folder.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts or PARTS:
        PARTS[part](Study(arguments.out, arguments.pictures))


if __name__ == "__main__":
    main()
