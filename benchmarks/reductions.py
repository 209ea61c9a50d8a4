"""`tiletool.reduce` on one thread, beside NumPy and beside reading the same bytes once."""

from functools import cache

import numpy as np

import tiletool
from benchmarks.timing import best_times, mean_of, require, versus
from tile_engine import SUM, Array, Axis, Definition, Kernel, Partitioning, fold

VOLUME, PICTURE = (256, 512, 512), (4096, 4096, 3)
# Each has the type, the shape, NumPy's function and the axes.
CASES = [
    ("float32", VOLUME, "sum", 0),
    ("float32", VOLUME, "sum", 2),
    ("float32", VOLUME, "max", 0),
    ("float32", VOLUME, "std", 0),
    ("float32", VOLUME, "nanmean", 0),
    ("float32", VOLUME, "argmax", 0),
    ("uint16", VOLUME, "max", 0),
    ("uint16", VOLUME, "mean", 0),
    ("float16", VOLUME, "sum", 0),
    ("uint8", PICTURE, "mean", (0, 1)),
    ("uint8", PICTURE, "max", 2),
]


def rows():
    compared = []
    for dtype, shape, function, axis in CASES:
        array = samples(dtype, shape, has_nan=function == "nanmean")
        case = f"{dtype} {'x'.join(map(str, shape))} {function}, axis {axis}"
        ours, theirs = sides(array, function, axis)
        # NumPy's float16 sum rounds at every step, so its own result is no reference.
        reference = array.sum(axis, np.float64) if dtype == "float16" else theirs()
        require(np.allclose(ours(), reference, rtol=1e-3 if dtype == "float16" else 1e-5, atol=0), case)
        compared.append(versus(case, "NumPy", *best_times(ours, theirs, rounds=3), 0.9))
        yield compared[-1]
        if function in ("sum", "max"):
            our_time, *readings = best_times(ours, *readers(array))
            peer = f"reading it, at {array.nbytes / min(readings) / 1e9:.1f} GB/s"
            yield versus(case, peer, our_time, min(readings), 0.8)
    yield mean_of(compared, 5)


def samples(dtype, shape, has_nan):
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "u":
        return rng.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    array = rng.random(shape, np.float32).astype(dtype, copy=False)
    if has_nan:
        array[array < 0.01] = np.nan
    return array


def sides(array, function, axis):
    op = function.removeprefix("nan")

    def ours():
        return tiletool.reduce(array, op, axis, skip_nan=op != function, device="cpu", jobs=1)

    return ours, lambda: getattr(np, function)(array, axis)


def readers(array):
    """Two ways to read every byte and do next to nothing with it. The faster one sets the bandwidth."""
    words = array.reshape(-1).view(np.uint32)
    return words.max, lambda: wrapping_sum().run({"words": words}, jobs=1)


@cache
def wrapping_sum():
    word = Axis("word")
    total = fold(SUM, word, Array("words", np.uint32, [word])[word])
    partitioning = Partitioning().leaf(word="1 vector").vector("word").walk_every("word").prefetch(words=2048)
    return Kernel(Definition("total", [], total), partitioning)
