"""The simplifier, the bounds and both printers, against NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.expressions import check_values, index
from tests.engine.running import check
from tile_engine import Array, Axis, Definition, Parameter, Partitioning
from tile_engine.bounds import interval
from tile_engine.expr import constant, walk
from tile_engine.ranges import value_range
from tile_engine.simplify import simplify, static, substitute

RANDOMS = st.randoms(use_true_random=True)


def index_leaves(random):
    """Two axes and three parameters, with their values on a grid."""
    sizes = {"a": random.randint(1, 20), "b": random.randint(1, 20)}
    axes = [Axis(name, random.choice([size, None])) for name, size in sizes.items()]
    numbers = {"any": random.randint(-9, 9), "natural": random.randint(0, 9), "positive": random.randint(1, 9)}
    parameters = [Parameter(name, minimum=least) for name, least in zip(numbers, (None, 0, 1), strict=True)]
    grid = np.indices(tuple(sizes.values()))
    leaves = [*zip(axes, grid, strict=True)] * 3 + [
        (each, np.full_like(grid[0], numbers[each.name])) for each in parameters
    ]
    known = {each: numbers[each.name] for each in parameters}
    known |= {axis.extent: sizes[axis.name] for axis in axes if isinstance(axis.extent, Parameter)}
    return axes, leaves, known


def check_bounds(random):
    (a, b), leaves, known = index_leaves(random)
    expr, values = index(random, leaves, random.randint(1, 5))
    simple, row, column = simplify(expr), *(random.randrange(extent) for extent in values.shape)

    def number(node):
        return static(substitute(node, {key: constant(value) for key, value in {**known, a: row, b: column}.items()}))

    assert number(simple) == values[row, column]
    lowest, highest = value_range(simple)
    assert lowest <= values.min() and values.max() <= highest
    for fixed, reached in (((), values), ((a,), values[row])):
        if reach := interval(simple, fixed):
            lowest, highest, span = map(number, reach)
            assert lowest <= reached.min() and reached.max() <= highest
            assert highest - lowest <= span and not reach.span.free


def check_indices(random, device):
    """Random indices as values, and as the addresses of gathers, perhaps through a stage."""
    axes, leaves, known = index_leaves(random)
    table = np.arange(100, 100 + random.randint(1, 60), dtype=np.int32)
    source, definitions, expected = Array("table", np.int32, (Axis("entries"),)), [], []
    shared = random.random() < 0.5
    for place in range(6):
        expr, values = index(random, leaves, random.randint(1, 4))
        if place < (1 if shared else 3):
            boundary = random.choice(["zero", "clamp"])
            counts = (boundary == "clamp") | ((values >= 0) & (values < table.size))
            expr, values = source.read(expr, boundary=boundary), table.take(values, mode="clip") * counts
        definitions.append(Definition(f"out{place}", axes, expr))
        expected.append(values)
    used = set(walk([*(each.value for each in definitions), *(axis.extent for axis in axes)]))
    arguments = {"table": table} | {key.name: value for key, value in known.items() if key in used}
    tiles = Partitioning().leaf(a=random.randint(1, 2), b=random.choice([1, 3, 4, 8]))
    tiles = tiles.vector(*random.choice(["b", "ab"])).units(b=random.choice([1, 2])).walk_every("b")
    tiles = tiles.stage("table", depth=random.randint(1, 2), vector=random.choice([[], ["0"]])) if shared else tiles
    check(definitions, tiles.cubes("a"), device, arguments, expected)


@settings(max_examples=6)
@given(RANDOMS)
def test_random_values_of_every_type_are_numpy_s(device, random):
    check_values(random, device)


@settings(max_examples=8)
@given(RANDOMS)
def test_random_indices_are_numpy_s(device, random):
    check_indices(random, device)


@settings(max_examples=600)
@given(RANDOMS)
def test_simplifying_keeps_an_index_and_its_bounds_hold_it(random):
    check_bounds(random)
