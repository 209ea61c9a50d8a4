"""Prints every figure in Markdown tables. Exits with 1 if one misses its target."""

import argparse
import importlib
import platform
import subprocess
import sys

from benchmarks.timing import Bounded
from tile_engine.cpu.processor import host
from tile_engine.cpu.workers import usable_cores

WHOLE_COMMANDS = ["folders", "tensor_files", "batches", "streaming", "pyramids"]
SUITES = [
    *WHOLE_COMMANDS,
    "in_memory",
    "loading",
    "tensors",
    "reductions",
    "distributions",
    "decoding",
    "engine",
    "launching",
]
ON_A_GPU = "gpu"


def milliseconds(seconds):
    return "" if seconds is None else f"{seconds * 1e3:,.2f}"


def print_tables(rows):
    """Speeds as they come, and then the other figures. Returns whether any missed."""
    print("| Case | Peer | tiletool, ms | Peer, ms | Ratio | Target |\n|---|---|--:|--:|--:|--:|")
    missed, others = False, []
    for row in rows:
        missed |= row.misses
        note = " (missed)" * row.misses
        if isinstance(row, Bounded):
            bound = f"at most {row.at_most:.0f}" if row.at_least is None else f"at least {row.at_least:.0f}"
            others.append(f"| {row.case} | {row.value:.0f} {row.unit} | {bound}{note} |")
        else:
            target = "" if row.target is None else f"{row.target:.3g}{note}"
            cells = row.case, row.peer, milliseconds(row.ours), milliseconds(row.theirs), f"{row.ratio:.2f}", target
            print(f"| {' | '.join(cells)} |", flush=True)
    if others:
        print("\n| Case | Measured | Bound |\n|---|--:|--:|", *others, sep="\n")
    return missed


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; the default is all, but not {ON_A_GPU}"
    )
    suites = parser.parse_args().suites or SUITES
    if unknown := set(suites) - {*SUITES, ON_A_GPU}:
        parser.error(f"there is no suite {unknown.pop()}")
    if suites[1:]:  # Each gets a process, since one's imports and heap would affect the next.
        return max([subprocess.call([sys.executable, "-m", "benchmarks", name]) != 0 for name in suites])
    suite = importlib.import_module(f"benchmarks.{suites[0]}")
    processor = f"{host().name}, {8 * host().target.vector_bytes}-bit vectors, {usable_cores()} cores"
    print(f"\n{suite.__doc__}\n{processor}, Python {platform.python_version()}\n")
    return print_tables(suite.rows())


if __name__ == "__main__":
    raise SystemExit(int(main()))
