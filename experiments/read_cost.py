"""The time and memory that `brink inspect` takes on one log in each format, and on a quarter of it."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FORMATS = ("npz", "parquet", "csv", "jsonl")


def write(log: Path, folder: Path) -> None:
    """Write the log with a row for each state. Its episodes are interleaved, which costs the most."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    with np.load(log) as arrays:
        states, lengths = arrays["observations"], arrays["episode_lengths"] + 1
    episodes = np.repeat(np.arange(len(lengths)), lengths)
    steps = np.concatenate([np.arange(length) for length in lengths])
    for name, rows in (("quarter", len(states) // 4), ("whole", len(states))):
        order = np.argsort(steps[:rows], kind="stable")
        ids = {"episode": episodes[order], "step": steps[order]}
        np.savez(folder / f"{name}.npz", episode=ids["episode"], step=ids["step"], obs=states[order])
        table = pa.table(ids | {f"obs_{i}": values for i, values in enumerate(states[order].T)})
        pyarrow.parquet.write_table(table, folder / f"{name}.parquet")
        pyarrow.csv.write_csv(table, folder / f"{name}.csv")
        with (folder / f"{name}.csv").open() as source, (folder / f"{name}.jsonl").open("w") as target:
            next(source)
            target.writelines(
                '{{"episode":{},"step":{},"obs":[{}]}}\n'.format(*row[:-1].split(",", 2)) for row in source
            )


def measure(label: str, path: Path) -> None:
    started = time.perf_counter()
    process = subprocess.Popen([os.environ.get("BRINK_BIN", "brink"), "inspect", path], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"brink could not read {path}")
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(f"| {label} | {path.stat().st_size / 1e6:.0f} | {seconds:.2f} | {cpu:.2f} | {usage.ru_maxrss / 1e3:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a log in Brink's .npz layout")
    parser.add_argument("--write", type=Path, metavar="FOLDER", help="only write the files")
    arguments = parser.parse_args()
    if arguments.write:
        write(arguments.log, arguments.write)
        return
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, arguments.log, "--write", folder], check=True)
        print("| File | MB | Seconds | CPU seconds | Peak MB |\n| --- | --- | --- | --- | --- |")
        measure("the log itself", arguments.log)
        for name in (f"{share}.{extension}" for extension in FORMATS for share in ("quarter", "whole")):
            measure(name, Path(folder) / name)


if __name__ == "__main__":
    main()
