"""Random kernels with their NumPy results. Values are small integers, so that every order of summing is exact."""

from dataclasses import dataclass, field

import numpy as np

from tests.engine.monoids import ARGMAX
from tile_engine import MAX, MIN, PRODUCT, SUM, Array, Axis, Definition, Parameter, fold, normalized, phase, where


@dataclass
class Problem:
    definitions: list
    arguments: dict
    expected: list
    kept: dict  # The extent of each axis, by name.
    reduced: dict = field(default_factory=dict)
    stageable: dict = field(default_factory=dict)  # The axes of each source, a reader before what it reads.
    readers: dict = field(default_factory=dict)  # For a source that only a stageable definition reads, that one.
    resumes: bool = False
    tolerance: float = 0


def _axes(random, names, longest):
    """Static or dynamic axes, and their extents."""
    sizes = {name: random.choice([1, 2, 3, 4, 8, 16, *[random.randint(1, longest)] * 9]) for name in names}
    return [Axis(name, size if random.random() < 0.35 else None) for name, size in sizes.items()], sizes


def _dynamic(axes, sizes):
    return {axis.name: sizes[axis.name] for axis in axes if isinstance(axis.extent, Parameter)}


def _values(random, shape, dtype=np.float32, lowest=-9, highest=9):
    return np.random.default_rng(random.getrandbits(32)).integers(lowest, highest + 1, tuple(shape)).astype(dtype)


def _positions(rank):
    return [str(dimension) for dimension in range(rank)]


def copy(random):
    """With any type, transposed, reversed, or from every other element."""
    rank = random.randint(1, 3)
    axes, sizes = _axes(random, "abc"[:rank], [200, 40, 14][rank - 1])
    dtype = random.choice(["bool", "uint8", "int16", "float16", "float32", "float32", "float64"])
    order, steps = random.sample(range(rank), rank), [random.choice([1, 1, 1, -1, 2]) for _ in axes]
    source = Array("source", dtype, [axes[at].extent * abs(steps[at]) for at in order])
    indices = [axis.extent - 1 - axis if step < 0 else axis * step for axis, step in zip(axes, steps, strict=True)]
    shape = [sizes[axes[at].name] * abs(steps[at]) for at in order]
    data = _values(random, shape, dtype, 0, 1 if dtype == "bool" else 120)
    expected = data.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    out = Definition("out", axes, source.read(*(indices[at] for at in order)))
    arguments = {"source": data, **_dynamic(axes, sizes)}
    return Problem([out], arguments, [expected], sizes, stageable={"source": _positions(rank)})


@dataclass
class _Pass:
    """One axis of a resampling: tap `t` of output `o` reads `(scale * o + offset) // divisor + t`."""

    name: str
    scale: int
    offset: int
    divisor: int
    taps: int
    boundary: str
    support: str | None
    is_dynamic: bool

    @classmethod
    def drawn(cls, random, name):
        ratio = random.randint(1, 7), random.randint(-9, 3), random.randint(1, 5)
        edges = random.choice(["zero", "clamp"]), random.choice([None, "all", "inside"])
        return cls(name, *ratio, random.randint(1, 6), *edges, random.random() < 0.5)

    @property
    def numbers(self):
        names = ("scale", "offset", "divisor", "taps") if self.is_dynamic else ()
        return {f"{self.name}_{name}": getattr(self, name) for name in names}

    def filtered(self, source, output, at):
        scale, offset, divisor, taps = (
            Parameter(f"{self.name}_{name}", minimum=least) if self.is_dynamic else getattr(self, name)
            for name, least in (("scale", 1), ("offset", None), ("divisor", 1), ("taps", 1))
        )
        tap, numerator = Axis(self.name, taps), scale * output + offset
        indices = at(numerator // divisor + tap)
        weight = (tap + 1).astype(np.float32) + phase(numerator, divisor)
        if self.support:
            weight = normalized(weight, tap, support=source.contains(*indices) if self.support == "inside" else None)
        return fold(SUM, tap, weight * source.read(*indices, boundary=self.boundary))

    def matrix(self, outputs, inputs):
        numerators = self.scale * np.arange(outputs)[:, None] + self.offset
        indices = numerators // self.divisor + np.arange(self.taps)
        weights = np.arange(self.taps) + 1 + numerators % self.divisor / self.divisor
        inside = (indices >= 0) & (indices < inputs)
        if self.support:
            totals = (weights * (inside | (self.support == "all"))).sum(1, keepdims=True)
            weights = np.divide(weights, totals, np.zeros_like(weights), where=totals != 0)
        matrix = np.zeros((outputs, inputs))
        counted = weights * (inside | (self.boundary == "clamp"))
        np.add.at(matrix, (np.arange(outputs)[:, None], indices.clip(0, inputs - 1)), counted)
        return matrix


def resample(random):
    """Down the columns into a producer, then along its rows."""
    (y, x, row, column), sizes = _axes(random, ["y", "x", "row", "column"], 24)
    c = Axis("c", channels := random.randint(1, 4))
    dtype = random.choice(["uint8", "float32"])
    source, down, along = Array("source", dtype, (row, column, c)), _Pass.drawn(random, "u"), _Pass.drawn(random, "t")
    columns = Definition("columns", (y, column, c), down.filtered(source, y, lambda index: (index, column, c)))
    out = Definition("out", (y, x, c), along.filtered(columns, x, lambda index: (y, index, c)))
    data = _values(random, (sizes["row"], sizes["column"], channels), dtype, 1, 99)
    matrices = down.matrix(sizes["y"], sizes["row"]), along.matrix(sizes["x"], sizes["column"])
    return Problem(
        [out],
        {"source": data, **down.numbers, **along.numbers},
        [np.einsum("yr,xk,rkc->yxc", *matrices, data, optimize=True)],
        {"y": sizes["y"], "x": sizes["x"], "c": channels},
        {"t": along.taps},
        {"columns": ["y", "column", "c"], "source": _positions(3)},
        {"source": "columns"},
        tolerance=1e-5,
    )


def reduce(random):
    rank = random.randint(1, 3)
    axes, sizes = _axes(random, "abc"[:rank], [400, 50, 14][rank - 1])
    places = tuple(sorted(random.sample(range(rank), random.randint(1, rank))))
    reduced, kept = [axes[at] for at in places], [axis for at, axis in enumerate(axes) if at not in places]
    kind = random.choice(["sum", "product", "min", "max", "argmax", "masked", "resumed", "range"])
    dtype = "float32" if kind == "argmax" else random.choice(["uint8", "int32", "int64", "float32", "float64"])
    if kind in ("sum", "product", "masked", "resumed") and random.random() < 0.1:
        sizes |= dict.fromkeys(list(_dynamic(axes, sizes))[:1], 0)
    data, value = _values(random, sizes.values(), dtype, -99, 99), Array("source", dtype, axes)[tuple(axes)]
    arguments, stageable = {"source": data}, {"source": _positions(rank)}
    if kind == "product":  # Odd integers never wrap round to 0, and signs are exact.
        data[...] = np.where(data < 0, -1, 1) if data.dtype.kind == "f" else data | 1
        results, expected = [fold(PRODUCT, reduced, value)], [data.prod(places, dtype)]
    elif kind == "argmax":
        flat = sum(axis * int(np.prod([data.shape[at] for at in places[n + 1 :]])) for n, axis in enumerate(reduced))
        rows = np.moveaxis(data, places, range(-len(places), 0)).reshape(*(sizes[axis.name] for axis in kept), -1)
        results, expected = fold(ARGMAX, reduced, value, flat), [rows.max(-1), rows.argmax(-1)]
    elif kind == "masked":
        results = [fold(SUM, reduced, value + 1, where=value > 5)]
        expected = [(data + 1).sum(places, dtype, where=data > 5)]
    elif kind == "resumed":
        arguments["before"] = before = np.array(_values(random, [sizes[axis.name] for axis in kept], dtype))
        results = [fold(SUM, reduced, value, resume=[Array("before", dtype, kept).read(*kept)])]
        expected = [np.add(before, data.sum(places, dtype))]
    elif kind == "range":
        results, expected = [fold(MAX, reduced, value) - fold(MIN, reduced, value)], [np.ptp(data, places)]
    else:
        monoid, reference = {"sum": (SUM, np.add), "min": (MIN, np.minimum), "max": (MAX, np.maximum)}[kind]
        results, expected = [fold(monoid, reduced, value)], [reference.reduce(data, places, dtype)]
    definitions = [Definition(f"out{place}", kept, result) for place, result in enumerate(results)]
    kept, reduced = ({axis.name: sizes[axis.name] for axis in part} for part in (kept, reduced))
    return Problem(definitions, arguments, expected, kept, reduced, stageable, resumes=kind == "resumed")


def matrix_product(random):
    """Perhaps batched, accumulating, or with a bias and a threshold."""
    (m, n, k), sizes = _axes(random, "mnk", 30)
    batch = [Axis("batch")] * (random.random() < 0.4)
    sizes |= {axis.name: random.randint(1, 3) for axis in batch}
    shapes = {"a": (*batch, m, k), "b": (*batch[: random.randint(0, 1)], k, n), "out": (*batch, m, n), "bias": (n,)}
    reads = {name: Array(name, np.float32, axes)[axes] for name, axes in shapes.items()}
    data = {name: _values(random, [sizes[axis.name] for axis in axes]) for name, axes in shapes.items()}
    value, expected = fold(SUM, k, reads["a"] * reads["b"]), data["a"] @ data["b"]
    used = ["a", "b", *random.choice([[], [], ["out"], ["bias"]])]
    if "out" in used:
        value, expected = value + reads["out"], expected + data["out"]
    if "bias" in used:
        value, expected = where(value > 0, value, reads["bias"]), np.where(expected > 0, expected, data["bias"])
    return Problem(
        [Definition("out", shapes["out"], value)],
        {name: data[name] for name in used},
        [expected],
        {axis.name: sizes[axis.name] for axis in shapes["out"]},
        {"k": sizes["k"]},
        {name: _positions(len(shapes[name])) for name in "ab"},
    )


def stencil(random):
    """Several reads of one producer, at any slopes, both inside a fold over two axes and after it."""
    (y, x, row, column), sizes = _axes(random, ["y", "x", "row", "column"], 20)
    (u, v), taps = _axes(random, "uv", 4)
    taps = {name: min(size, 4) if name in _dynamic((u, v), taps) else size for name, size in taps.items()}
    data = _values(random, (sizes["row"], sizes["column"]), np.int32)
    scaled = Definition("scaled", (row, column), Array("source", np.int32, (row, column))[row, column] * 3 + 1)
    grid = np.indices((sizes["y"], sizes["x"], taps["u"], taps["v"]))
    slopes = [[random.choice([0, 0, 1, 1, -1, 2]) for _ in range(4)] for _ in range(2)]
    slopes[0][0] = slopes[1][1] = random.choice([1, 1, 2, -1])
    divisors = [random.choice([1, 1, 2, 3]) for _ in range(2)]

    def read(count):
        offsets, boundary = [random.randint(-3, 9) for _ in range(2)], random.choice(["zero", "clamp"])
        indices, (rows, columns) = (
            [
                (sum(slope * each for slope, each in zip(along, coordinates[:count], strict=False)) + offset) // divisor
                for along, offset, divisor in zip(slopes, offsets, divisors, strict=True)
            ]
            for coordinates in ((y, x, u, v), grid)
        )
        near = rows.clip(0, sizes["row"] - 1), columns.clip(0, sizes["column"] - 1)
        counts = (boundary == "clamp") | ((near[0] == rows) & (near[1] == columns))
        return scaled.read(*indices, boundary=boundary), (data * 3 + 1)[near] * counts

    (first, second, after), (firsts, seconds, afters) = zip(read(4), read(4), read(2), strict=True)
    return Problem(
        [Definition("out", (y, x), fold(SUM, (u, v), first * 2 - second) + after)],
        {"source": data, **_dynamic((u, v), taps)},
        [(firsts * 2 - seconds).sum((2, 3)) + afters[..., 0, 0]],
        {"y": sizes["y"], "x": sizes["x"]},
        taps,
        {"scaled": ["row", "column"], "source": _positions(2)},
        {"source": "scaled"},
    )


FAMILIES = [copy, resample, reduce, matrix_product, stencil]
