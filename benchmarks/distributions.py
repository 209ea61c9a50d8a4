"""Medians, percentiles, histograms and differences, on every core."""

import json
import sys
import tempfile
from pathlib import Path

import bottleneck
import gguf
import ml_dtypes
import numpy as np

import tiletool
from benchmarks.decoding import finish, random_words
from benchmarks.programs import TILETOOL, printed_by
from benchmarks.streaming import SHAPE, holds_sums, measured, memory_row, terms, write_tensor
from benchmarks.timing import best_times, require, versus


def compared(case, ours, peers, target):
    for peer, theirs in peers.items():
        require(np.array_equal(ours(), theirs(), equal_nan=True), case)
        yield versus(case, peer, *best_times(ours, theirs, seconds=0, rounds=3), target)


def in_memory():
    random = np.random.default_rng(0)
    stack = random.integers(0, 1 << 16, (64, 1024, 1024), np.uint16)
    peers = {"NumPy": lambda: np.median(stack, 0), "Bottleneck": lambda: bottleneck.median(stack, 0)}
    yield from compared(
        "median over axis 0 of 64x1024x1024 uint16", lambda: tiletool.reduce(stack, "median", 0), peers, 10
    )
    yield from compared(
        "two percentiles of the same, over all axes",
        lambda: list(tiletool.reduce(stack, ["p1", "p99.8"]).values()),
        {"NumPy": lambda: np.percentile(stack, [1, 99.8])},
        5,
    )
    yield from compared(
        "its histogram in 65,536 bins",
        lambda: tiletool.reduce(stack, "histogram", bins=1 << 16, range=(0, 1 << 16))["counts"],
        {"np.bincount": lambda: np.bincount(stack.ravel())},
        5,
    )
    scenes = random.random((12, 2048, 2048), np.float32)
    scenes[1:][random.random(scenes[1:].shape) < 0.3] = np.nan
    peers = {"NumPy": lambda: np.nanmedian(scenes, 0), "Bottleneck": lambda: bottleneck.nanmedian(scenes, 0)}
    case = "median of 12x2048x2048 float32, skipping NaN"
    yield from compared(case, lambda: tiletool.reduce(scenes, "median", 0, skip_nan=True), peers, 5)


def quantization_error(folder):
    shape, kinds = (4096, 2048), gguf.GGMLQuantizationType
    original = np.random.default_rng(0).standard_normal(shape, np.float32).astype(ml_dtypes.bfloat16).view(np.uint8)
    for kind, words in ((kinds.Q4_K, random_words(kinds.Q4_K, shape)), (kinds.BF16, original)):
        writer = gguf.GGUFWriter(folder / f"{kind.name}.gguf", "llama")
        for number in range(64):
            writer.add_tensor(f"blk.{number}.weight", words, raw_dtype=kind)
        finish(writer)
    quantized, other = folder / "Q4_K.gguf", folder / "BF16.gguf"

    def errors(*command):
        return [json.loads(line)["rms"] for line in printed_by(*command).splitlines()]

    def ours():
        return errors(TILETOOL, "reduce", quantized, "--minus", other, "--op", "rms")

    def theirs():
        return errors(sys.executable, Path(__file__).with_name("peers") / "gguf_error.py", quantized, other)

    case = "rms of Q4_K less bfloat16, 537 M weights, as a command"
    require(np.allclose(ours(), theirs(), rtol=1e-4), case)
    yield versus(case, "a gguf-py script", *best_times(ours, theirs, seconds=0, rounds=2), 10)
    quantized.unlink()
    other.unlink()


def streamed(folder):
    source, out = write_tensor(folder / "large.npy", SHAPE, np.float32), folder / "out.npy"
    for axis, name in enumerate("zyx"):
        expected = terms(SHAPE)
        median = np.median(expected.pop(axis))
        seconds, peak, _ = measured(f"reduce --op median --axis {name} -o {out}", source)
        require(holds_sums(out, [expected[0] + median, expected[1]]), f"median over {name}")
        yield memory_row(f"4 GB of float32, median over {name}", False, peak)
        yield versus(
            f"4 GB of float32, median over {name}",
            "our mean",
            seconds,
            measured(f"reduce --op mean --axis {name} -o {out}", source)[0],
        )


def rows():
    yield from in_memory()
    with tempfile.TemporaryDirectory() as name:
        yield from quantization_error(Path(name))
        yield from streamed(Path(name))
