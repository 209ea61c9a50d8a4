"""Kernels that are no resampling, written on the engine's public API. They keep its core general."""

from functools import cache

import numpy as np

from tile_engine import SUM, Array, Axis, Definition, Field, Kernel, Monoid, Partitioning, Scheme, fold, where

outer, reduced, inner = Axis("outer"), Axis("reduced"), Axis("inner")


def _variance_step(state, value):
    # Sums of the differences from the first value do not cancel, as sums of the values' squares would.
    count, shift, total, squares = state
    shift = where(count.eq(0), value, shift)
    difference = value - shift
    return count + 1, shift, total + difference, squares + difference * difference


def _variance_merge(left, right):
    shift = where(left[0].eq(0), right[1], left[1])
    count, gap = right[0], where(right[0].eq(0), 0, right[1] - shift)
    return (
        left[0] + count,
        shift,
        left[2] + right[2] + count * gap,
        left[3] + right[3] + gap * (2 * right[2] + count * gap),
    )


VARIANCE = Monoid(
    start=lambda dtype: [np.float64(0)] * 4,
    step=_variance_step,
    merge=_variance_merge,
    finish=lambda state: (state[3] - state[2] * state[2] / state[0]) / state[0],
)


def _argmax_merge(left, right):
    """NaN beats every number, and a tie goes to the lower index, as in NumPy."""
    (best, at), (value, index) = left, right
    is_tie = value.eq(best) | (value.ne(value) & best.ne(best))
    wins = where(is_tie, index < at, (value > best) | value.ne(value))
    return where(wins, value, best), where(wins, index, at)


ARGMAX = Monoid(
    start=lambda dtype, index: [dtype.type(-np.inf), np.int64(np.iinfo(np.int64).max)],
    step=lambda state, *candidate: _argmax_merge(state, candidate),
    merge=_argmax_merge,
    finish=lambda state: state[1],
)

# By target, and by whether the innermost axis is the reduced one.
_P = Partitioning()
REDUCTIONS = {
    ("cpu", False): _P.leaf(inner=2048, reduced=8)
    .vector("inner")
    .walk_every("reduced")
    .cubes("inner", "outer")
    .budget(registers=2),
    ("cpu", True): _P.leaf(reduced="1 vector").vector("reduced").walk_every("reduced").walk(outer=64).cubes("outer"),
    ("cuda", False): _P.leaf(inner=4).vector("inner").units(inner=32).planes(inner=4).cubes("inner", "outer"),
    ("cuda", True): _P.leaf(reduced=4)
    .vector("reduced")
    .units(reduced=32)
    .walk_every("reduced")
    .planes(outer=8)
    .cubes("outer"),
}


@cache
def reduction(op, is_innermost, device):
    axes = (outer, reduced) if is_innermost else (outer, reduced, inner)
    value = Array("source", np.float32, axes)[axes]
    if op == "var":
        result = fold(VARIANCE, reduced, value.astype(np.float64)).astype(np.float32)
    else:
        result = fold(ARGMAX, reduced, value, reduced)
    kept = [axis for axis in axes if axis is not reduced]
    return Kernel(Definition(op, kept, result), REDUCTIONS[device, is_innermost], device)


def along_axis(op, array, axis, device="cpu", jobs=None):
    """The "var" or "argmax" of a float32 array."""
    before, after = array.shape[:axis], array.shape[axis + 1 :]
    view = array.reshape(int(np.prod(before)), array.shape[axis], *([-1] if after else []))
    return reduction(op, not after, device).run({"source": view}, jobs=jobs).reshape(before + after)


@cache
def rgb_mean(device):
    """Lanes run along pixels and channels together, and are folded by channel at the end."""
    y, x, c = Axis("y"), Axis("x"), Axis("c", 3)
    picture = Array("picture", np.uint8, (y, x, c))
    total = fold(SUM, (y, x), picture[y, x, c].astype(np.uint64))
    leaf = _P.leaf(x="3 vectors").vector("x", "c")
    partitioning = leaf if device == "cpu" else leaf.units(x=32).planes(x=4)
    return Kernel(
        Definition("mean", (c,), total / (y.extent * x.extent)),
        partitioning.walk_every("y", "x").cubes(across={"y": 16}),
        device,
    )


@cache
def q4_k(device):
    """ggml's Q4_K: 144 bytes hold 256 four-bit values, in eight groups that each have a 6-bit scale and minimum."""
    block, i = Axis("block"), Axis("i", 256)
    blocks = Array("blocks", np.uint8, (block, 144))

    def field(width, start, digits=(), **options):
        return Field(blocks, (block, ...), width, i if digits else 0, start=start, digits=digits, **options)

    groups = [(4, 8), (32, 0)]
    scale = field(4, 32, [(2, 64), *groups], high=field(2, 36, [(2, 2), *groups]))
    least = field(4, 64, [(2, 36), *groups], high=field(2, 68, [(2, 2), *groups]))
    weight = Scheme(
        field(4, 128, [(4, 256), (2, 4), (32, 8)]),
        scales=[field(16, 0, reading="float16"), scale],
        offset=Scheme(least, scales=[field(16, 16, reading="float16"), -1]),
    )
    on_cpu = _P.vector("i").walk(block=256).cubes("block")
    on_gpu = _P.leaf(i=4).vector("i").units(i=32).planes(i=2, block=4).cubes("block")
    return Kernel(Definition("weights", (block, i), weight.value), on_cpu if device == "cpu" else on_gpu, device)


@cache
def matrix_product(device):
    m, n, k = Axis("m"), Axis("n"), Axis("k")
    a, b = Array("a", np.float32, (m, k)), Array("b", np.float32, (k, n))
    # On the CPU a panel of b is packed once, and stays in cache while the rows of a pass by.
    on_cpu = (
        _P.leaf(m=6, n="4 vectors")
        .vector("n")
        .walk_every("m")
        .cubes("n")
        .stage("b", leaf={"1": "4 vectors"}, vector=["1"])
    )
    on_gpu = (
        _P.leaf(m=4, n=4, k=16).vector("n").units(m=2, n=16).planes(m=8).walk_every("k")
        .stage("a", depth=2, vector=["1"], padding=4).stage("b", depth=2, vector=["1"]).cubes("n", "m")
    )  # fmt: skip
    product = Definition("product", (m, n), fold(SUM, k, a[m, k] * b[k, n]))
    return Kernel(product, on_cpu if device == "cpu" else on_gpu, device)
