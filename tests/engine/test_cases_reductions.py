"""Conformance cases R1 to R34: contractions and reductions."""

from typing import NamedTuple

import numpy as np
import pytest

from tests.engine.running import check, run
from tile_engine import MAX, MIN, SUM, Array, Axis, Definition, Partitioning, fold

ROWS = [43, 47, 51, 48, 45, 49, 53, 43]
COLS = [21 + j % 7 for j in range(16)]
REFERENCES = {SUM: np.sum, MAX: np.max, MIN: np.min}


def walked(width=None, depth=None, **tile):
    """Tiles in sequence, perhaps with vectors along the last axis, perhaps staged."""
    partitioning = Partitioning().leaf(**tile).walk_every(*tile)
    partitioning = partitioning.vector(list(tile)[-1], width=width) if width else partitioning
    return partitioning.stage("x", depth=depth) if depth else partitioning


def ramp(shape, period=7):
    return (np.arange(np.prod(shape)) % period).astype(np.float32).reshape(shape)


@pytest.mark.parametrize(
    ("batches", "rows", "outer", "outer_tile", "first_row", "total"),
    [
        pytest.param(1, 8, 3, 3, [63, 74, 50, 51, 72, 63, 74, 50], 4487, id="R1_matmul_two_inner_axes"),
        pytest.param(1, 8, 3, 1, [63, 74, 50, 51, 72, 63, 74, 50], 4487, id="R2_matmul_outer_inner_axis_walked"),
        pytest.param(3, 4, 2, 2, [43, 49, 35, 36, 47, 43, 49, 35], 4515, id="R3_batched_matmul_two_inner_axes"),
    ],
)
def test_contraction(device, batches, rows, outer, outer_tile, first_row, total):
    z, m, n, j, k = Axis("z", batches), Axis("m", rows), Axis("n", 8), Axis("j", outer), Axis("k", 4)
    left, right = Array("left", np.float32, (z, m, j, k)), Array("right", np.float32, (z, j, k, n))
    out = Definition("out", (z, m, n), fold(SUM, (j, k), left[z, m, j, k] * right[z, j, k, n]))
    arguments = {"left": ramp((batches, rows, outer, 4)), "right": ramp((batches, outer, 4, 8), 5)}
    (result,) = run(out, walked(z=1, m=4, n=4, j=outer_tile, k=4), device, arguments, (batches, rows, 8))
    assert (result[0, 0].tolist(), result.sum()) == (first_row, total)
    expected = arguments["left"].reshape(batches, rows, -1) @ arguments["right"].reshape(batches, -1, 8)
    np.testing.assert_array_equal(result, expected)


class Case(NamedTuple):
    monoid: object
    data: np.ndarray  # Its axes are m and k, or b, m and k.
    reduced: str
    partitioning: Partitioning
    expected: object
    boundary: str | None = None


WIDE, RAGGED, FLAT = ramp((8, 16)), ramp((4, 6)), np.arange(24, dtype=np.float32).reshape(4, 6)
WARP = Partitioning().leaf(k=4).units(k=32)
MIDDLE_SUMS = [[sum((64 * b + 16 * m + k) % 7 for m in range(4)) for k in range(16)] for b in range(3)]
CASES = {
    "R4_row_sum": Case(SUM, WIDE, "k", walked(m=4, k=16), ROWS),
    "R5_row_sum_in_steps": Case(SUM, WIDE, "k", walked(m=4, k=4), ROWS),
    "R6_row_max": Case(MAX, WIDE, "k", walked(m=4, k=16), [6] * 8),
    "R7_row_min": Case(MIN, WIDE, "k", walked(m=4, k=16), [0] * 8),
    "R8_sum_over_two_axes": Case(SUM, ramp((3, 4, 8)), "mk", walked(b=1, m=2, k=4), [90, 99, 94]),
    "R9_row_sum_staged": Case(SUM, WIDE, "k", walked(m=4, k=8, depth=1), ROWS),
    "R10_row_sum_two_slots": Case(SUM, WIDE, "k", walked(m=4, k=4, depth=2), ROWS),
    "R11_row_max_staged": Case(MAX, WIDE, "k", walked(m=4, k=8, depth=1), [6] * 8),
    "R12_row_min_staged": Case(MIN, WIDE, "k", walked(m=4, k=8, depth=1), [0] * 8),
    "R13_row_max_two_slots": Case(MAX, WIDE, "k", walked(m=4, k=4, depth=2), [6] * 8),
    "R14_row_min_two_slots": Case(MIN, WIDE, "k", walked(m=4, k=4, depth=2), [0] * 8),
    "R15_column_sum": Case(SUM, WIDE, "m", walked(m=4, k=16, width=1), COLS),
    "R16_column_sum_vector": Case(SUM, WIDE, "m", walked(m=4, k=16, width=4), COLS),
    "R17_row_max_vector": Case(MAX, WIDE, "k", walked(m=4, k=16, width=4), [6] * 8),
    "R18_ragged_sum": Case(SUM, RAGGED, "k", walked(m=4, k=4), [15, 16, 17, 18], "zero"),
    "R19_ragged_sum_staged": Case(SUM, RAGGED, "k", walked(m=4, k=4, depth=1), [15, 16, 17, 18], "zero"),
    "R20_ragged_sum_two_slots": Case(SUM, ramp((4, 10)), "k", walked(m=4, k=4, depth=2), [24, 33, 28, 30], "zero"),
    "R21_ragged_max": Case(MAX, RAGGED, "k", walked(m=4, k=4), [5, 6, 6, 6], "zero"),
    "R24_ragged_max_all_negative": Case(MAX, -1 - FLAT, "k", walked(m=4, k=4), [-1, -7, -13, -19], "zero"),
    "R25_ragged_min_all_positive": Case(MIN, 1 + FLAT, "k", walked(m=4, k=4), [1, 7, 13, 19], "zero"),
    "R26_column_max_vector": Case(MAX, WIDE, "m", walked(m=4, k=16, width=4), [6] * 16),
    "R27_column_min_vector": Case(MIN, WIDE, "m", walked(m=4, k=16, width=4), [0] * 16),
    "R28_row_sum_vector": Case(SUM, WIDE, "k", walked(m=4, k=16, width=4), ROWS),
    "R29_middle_axis_sum_vector": Case(SUM, ramp((3, 4, 16)), "m", walked(b=1, m=2, k=8, width=4), MIDDLE_SUMS),
    "R30_warp_sum": Case(SUM, ramp((4, 128)), "k", WARP, [379, 383, 387, 384]),
    "R31_warp_max": Case(MAX, ramp((4, 128)), "k", WARP, [6] * 4),
    "R32_warp_min": Case(MIN, ramp((4, 128)), "k", WARP, [0] * 4),
    "R33_warp_max_from_registers": Case(
        MAX, -1 - ramp((4, 4, 64), 13), "k", Partitioning().leaf(k=2).units(k=32), np.full((4, 4), -1)
    ),
    "R34_segmented_warp_max": Case(
        MAX,
        -1 - ramp((4, 2, 16), 13),
        "k",
        Partitioning().leaf(b=1, k=2).units(b=4, k=8).interleaved("k"),
        np.full((4, 2), -1),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_reduction(device, name):
    monoid, data, reduced, partitioning, expected, boundary = CASES[name]
    axes = [Axis(*each) for each in zip("bmk"[-data.ndim :], data.shape, strict=True)]
    places = tuple(place for place, axis in enumerate(axes) if axis.name in reduced)
    value = fold(monoid, [axes[at] for at in places], Array("x", np.float32, axes).read(*axes, boundary=boundary))
    out = Definition("out", [axis for axis in axes if axis.name not in reduced], value)
    prefilled = {"out": 1 + ramp(np.shape(expected)) / 7} if name.startswith(("R33", "R34")) else {}
    check(out, partitioning, device, {"x": data, **prefilled}, expected)
    # Many of the cases expect one constant, which rows that were mixed up would give too.
    distinct = np.random.default_rng(0).permutation(data.size).astype(np.float32).reshape(data.shape) - 99
    check(out, partitioning, device, {"x": distinct}, REFERENCES[monoid](distinct, places))


@pytest.mark.parametrize(
    "depth", [None, 1], ids=["R22_ragged_max_of_coordinate", "R23_ragged_max_of_coordinate_staged"]
)
def test_tail_does_not_leak(device, depth):
    m, k = Axis("m", 4), Axis("k", 6)
    out = Definition("out", (m,), fold(MAX, k, Definition("x", (m, k), k.astype(np.float32))[m, k]))
    check(out, walked(m=4, k=4, depth=depth), device, {}, [5] * 4)
