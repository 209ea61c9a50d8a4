"""Whole processes on very many tiny pictures, with `--memory 64M`."""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.programs import ENVIRONMENT, MEASURE, TILETOOL
from benchmarks.timing import Bounded, Row, require

MEMORY = 64 << 20
LIMIT = MEMORY + 250e6


def tiny_pictures(folder, count):
    """All in one folder, which is the worst case for listing. Each is one grey, by which its output is known."""
    folder.mkdir()
    coded = [io.BytesIO() for _ in range(256)]
    for value, file in enumerate(coded):
        Image.new("RGB", (16, 16), (value,) * 3).save(file, "PNG")
    for number in range(count):
        (folder / f"{number}.png").write_bytes(coded[number % 256].getvalue())
    return folder


def measured(source, out, summary):
    """The seconds and the peak resident bytes of one run."""
    command = [TILETOOL, "resample", source, "-o", out, "--size", "8", "--memory", f"{MEMORY >> 20}M", "--resume"]
    process = subprocess.run([sys.executable, "-c", MEASURE, *command], capture_output=True, text=True, env=ENVIRONMENT)
    if process.returncode or not process.stderr.startswith(summary):
        raise SystemExit(f"{source}: {process.stderr}")
    seconds, kilobytes = process.stderr.split()[-2:]
    return float(seconds), int(kilobytes) * 1024


def is_right(out, count):
    expected = {number: np.full((8, 8, 3), number % 256) for number in range(0, count, 97)}
    agrees = all(np.array_equal(Image.open(out / f"{number}.png"), grey) for number, grey in expected.items())
    return agrees and sum(1 for _ in out.glob("*.png")) == count


def written_and_resumed(source, count):
    out = source.with_name("out")
    written = measured(source, out, f"{count:,} files written")
    require(is_right(out, count), f"{count:,} tiny pictures")
    resumed = measured(source, out, f"0 files written, {count:,} already done")
    shutil.rmtree(out)
    return written, resumed


def rows(count=100_000):
    with tempfile.TemporaryDirectory() as name:
        sides = [(tiny_pictures(Path(name, str(size)), size), size) for size in (count, count // 10)]
        written_and_resumed(*sides[1])  # fills the kernel cache
        runs = np.array([[written_and_resumed(*side) for side in sides] for _ in range(2)])  # round, side, kind, figure
    for kind, verb in enumerate(("resampled", "all skipped by --resume")):
        (large, small), peak = runs[:, :, kind, 0].min(0), runs[:, 0, kind, 1].max()
        case = f"{count:,} tiny pictures, {verb}"
        yield Row(case, f"{count // 10:,} of them", large, small, small / large, 1 / 12)
        yield Bounded(f"{case}: peak memory", peak / 1e6, "MB", at_most=LIMIT / 1e6)
