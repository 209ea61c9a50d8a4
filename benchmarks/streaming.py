"""Whole processes on tensors far larger than `--memory 256M`."""

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.programs import ENVIRONMENT, MEASURE, TILETOOL
from benchmarks.timing import Bounded, Row, require

MEMORY = 256 << 20
LIMIT = MEMORY + 250e6
SHAPE = (1000, 1024, 1024)  # 4.2 GB of float32


def terms(shape):
    """A sample is the sum of one whole number for each of its coordinates, so results follow from short vectors."""
    return [np.random.default_rng(axis).integers(0, 80, length) for axis, length in enumerate(shape)]


def write_tensor(path, shape, dtype):
    z, y, x = terms(shape)
    plane = np.add.outer(y, x).astype(dtype)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": plane.dtype.str, "fortran_order": False, "shape": shape})
        for value in z.astype(dtype):
            file.write(plane + value)
    return path


def measured(command, source, is_piped=False):
    """The seconds, the peak resident bytes and the standard output of one run."""
    arguments = [TILETOOL, *command.split(), "-" if is_piped else source, "--memory", f"{MEMORY >> 20}M", "-q"]
    with subprocess.Popen(["cat", source], stdout=subprocess.PIPE) if is_piped else contextlib.nullcontext() as cat:
        process = subprocess.run(
            [sys.executable, "-c", MEASURE, *arguments], stdin=cat and cat.stdout, capture_output=True, env=ENVIRONMENT
        )
    if process.returncode:
        raise SystemExit(f"{command}: {process.stderr.decode()}")
    seconds, kilobytes = process.stderr.split()
    return float(seconds), int(kilobytes) * 1024, process.stdout


def memory_row(case, is_piped, peak):
    return Bounded(f"{case}, from a {'pipe' if is_piped else 'file'}: peak memory", peak / 1e6, "MB", LIMIT / 1e6)


def holds_sums(path, expected_terms):
    """Whether the array in this file is the outer sum of these vectors, to float32's accuracy."""
    result, rest = np.load(path, mmap_mode="r"), expected_terms[1]
    if len(expected_terms) == 3:
        rest = np.add.outer(rest, expected_terms[2])
    rest = rest.astype(np.float32)
    agrees = result.shape == tuple(map(len, expected_terms)) and all(
        np.abs(part - rest - float(value)).max() <= 240e-5
        for part, value in zip(result, expected_terms[0], strict=True)
    )
    path.unlink()
    return agrees


def resampled(term, count):
    """Lanczos 3, from its formula. A constant stays constant, so each term is resampled on its own."""
    step = len(term) / count
    distance = (np.arange(len(term)) + 0.5 - (np.arange(count)[:, None] + 0.5) * step) / max(step, 1)
    weights = np.sinc(distance) * np.sinc(distance / 3) * (np.abs(distance) < 3)
    return weights @ term / weights.sum(1)


def reductions(source, out):
    for axis, name in enumerate("zyx"):
        expected = terms(SHAPE)
        mean = expected.pop(axis).mean()
        for is_piped in (False, True):
            _, peak, _ = measured(f"reduce --op mean --axis {name} -o {out}", source, is_piped)
            require(holds_sums(out, [expected[0] + mean, expected[1]]), f"mean over {name}")
            yield memory_row(f"4 GB of float32, mean over {name}", is_piped, peak)


def resamplings(source, out):
    for shape, is_piped in (((500, 512, 512), False), ((500, 512, 512), True), ((1000, 1024, 512), False)):
        _, peak, _ = measured(f"resample --shape {','.join(map(str, shape))} -o {out}", source, is_piped)
        require(holds_sums(out, list(map(resampled, terms(SHAPE), shape))), f"resampling to {shape}")
        yield memory_row(f"4 GB of float32, resampled to {np.prod(shape) * 4 / 1e9:.1f} GB", is_piped, peak)


def growth(source, tenth, out):
    for case, command in (("mean over z", "reduce --op mean --axis z"), ("halved", "resample --scale z=.5,y=.5,x=.5")):
        times = [[measured(f"{command} -o {out}", path)[0] for path in (source, tenth)] for _ in range(2)]
        large, small = np.min(times, axis=0)
        yield Row(f"4 GB of float32, {case}", "a tenth of the data", large, small, small / large, 1 / 12)


def past_two_billion(folder):
    shape = (2100, 1024, 1024)
    source, out, (z, y, x) = write_tensor(folder / "long.npy", shape, np.uint8), folder / "out.npy", terms(shape)
    _, peak, _ = measured(f"resample --bin z=4,y=4,x=4 --dtype float32 -o {out}", source)
    require(holds_sums(out, [term.reshape(-1, 4).mean(1) for term in (z, y, x)]), "bins past 2^31")
    yield memory_row("2.2 billion uint8, in bins of 4x4x4", False, peak)
    with source.open("r+b") as file:
        file.seek(-1, 2)
        file.write(b"\xff")
    _, peak, printed = measured("reduce --op sum,argmax", source)
    count = int(np.prod(shape))
    total = sum(int(term.sum()) * (count // len(term)) for term in (z, y, x)) + 255 - z[-1] - y[-1] - x[-1]
    require(json.loads(printed) == {"input": str(source), "sum": total, "argmax": count - 1}, "sum past 2^31")
    yield memory_row("2.2 billion uint8, sum and argmax", False, peak)


def rows():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source, out = write_tensor(folder / "large.npy", SHAPE, np.float32), folder / "out.npy"
        yield from reductions(source, out)
        yield from resamplings(source, out)
        yield from growth(source, write_tensor(folder / "tenth.npy", (SHAPE[0] // 10, *SHAPE[1:]), np.float32), out)
        source.unlink()
        yield from past_two_billion(folder)
