"""Prints every ratio as a Markdown table. Exits with 1 if one misses its target."""

import argparse
import importlib
import platform

from tile_engine.cpu.processor import host
from tile_engine.cpu.workers import usable_cores

SUITES = ["in_memory", "tensors", "folders", "batches", "reductions", "decoding", "streaming", "engine", "gpu"]


def milliseconds(seconds):
    return "" if seconds is None else f"{seconds * 1e3:,.2f}"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; the default is all")
    suites = parser.parse_args().suites or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")
    processor = f"{host().name}, {8 * host().target.vector_bytes}-bit vectors, {usable_cores()} cores"
    print(f"{processor}, Python {platform.python_version()}")
    missed = False
    for name in suites:
        suite = importlib.import_module(f"benchmarks.{name}")
        print(f"\n{suite.__doc__}\n")
        print("| Case | Peer | tiletool, ms | Peer, ms | Ratio | Target |\n|---|---|--:|--:|--:|--:|")
        for row in suite.rows():
            target = "" if row.target is None else f"{row.target:g}{' (missed)' * row.misses}"
            cells = row.case, row.peer, milliseconds(row.ours), milliseconds(row.theirs), f"{row.ratio:.2f}", target
            print(f"| {' | '.join(cells)} |", flush=True)
            missed |= row.misses
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
