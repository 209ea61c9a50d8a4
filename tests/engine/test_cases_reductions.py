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
        pytest.param(1, 8, 3, 3, [63, 74, 50, 51, 72, 63, 74, 50], 4487, id="matmul_two_inner_axes_case_R1"),
        pytest.param(1, 8, 3, 1, [63, 74, 50, 51, 72, 63, 74, 50], 4487, id="matmul_outer_inner_axis_walked_case_R2"),
        pytest.param(3, 4, 2, 2, [43, 49, 35, 36, 47, 43, 49, 35], 4515, id="batched_matmul_two_inner_axes_case_R3"),
    ],
)
def test_a_matrix_product_over_two_axes(device, batches, rows, outer, outer_tile, first_row, total):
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
    "row_sum_case_R4": Case(SUM, WIDE, "k", walked(m=4, k=16), ROWS),
    "row_sum_in_steps_case_R5": Case(SUM, WIDE, "k", walked(m=4, k=4), ROWS),
    "row_max_case_R6": Case(MAX, WIDE, "k", walked(m=4, k=16), [6] * 8),
    "row_min_case_R7": Case(MIN, WIDE, "k", walked(m=4, k=16), [0] * 8),
    "sum_over_two_axes_case_R8": Case(SUM, ramp((3, 4, 8)), "mk", walked(b=1, m=2, k=4), [90, 99, 94]),
    "row_sum_staged_case_R9": Case(SUM, WIDE, "k", walked(m=4, k=8, depth=1), ROWS),
    "row_sum_two_slots_case_R10": Case(SUM, WIDE, "k", walked(m=4, k=4, depth=2), ROWS),
    "row_max_staged_case_R11": Case(MAX, WIDE, "k", walked(m=4, k=8, depth=1), [6] * 8),
    "row_min_staged_case_R12": Case(MIN, WIDE, "k", walked(m=4, k=8, depth=1), [0] * 8),
    "row_max_two_slots_case_R13": Case(MAX, WIDE, "k", walked(m=4, k=4, depth=2), [6] * 8),
    "row_min_two_slots_case_R14": Case(MIN, WIDE, "k", walked(m=4, k=4, depth=2), [0] * 8),
    "column_sum_case_R15": Case(SUM, WIDE, "m", walked(m=4, k=16, width=1), COLS),
    "column_sum_vector_case_R16": Case(SUM, WIDE, "m", walked(m=4, k=16, width=4), COLS),
    "row_max_vector_case_R17": Case(MAX, WIDE, "k", walked(m=4, k=16, width=4), [6] * 8),
    "ragged_sum_case_R18": Case(SUM, RAGGED, "k", walked(m=4, k=4), [15, 16, 17, 18], "zero"),
    "ragged_sum_staged_case_R19": Case(SUM, RAGGED, "k", walked(m=4, k=4, depth=1), [15, 16, 17, 18], "zero"),
    "ragged_sum_two_slots_case_R20": Case(SUM, ramp((4, 10)), "k", walked(m=4, k=4, depth=2), [24, 33, 28, 30], "zero"),
    "ragged_max_case_R21": Case(MAX, RAGGED, "k", walked(m=4, k=4), [5, 6, 6, 6], "zero"),
    "ragged_max_all_negative_case_R24": Case(MAX, -1 - FLAT, "k", walked(m=4, k=4), [-1, -7, -13, -19], "zero"),
    "ragged_min_all_positive_case_R25": Case(MIN, 1 + FLAT, "k", walked(m=4, k=4), [1, 7, 13, 19], "zero"),
    "column_max_vector_case_R26": Case(MAX, WIDE, "m", walked(m=4, k=16, width=4), [6] * 16),
    "column_min_vector_case_R27": Case(MIN, WIDE, "m", walked(m=4, k=16, width=4), [0] * 16),
    "row_sum_vector_case_R28": Case(SUM, WIDE, "k", walked(m=4, k=16, width=4), ROWS),
    "middle_axis_sum_vector_case_R29": Case(SUM, ramp((3, 4, 16)), "m", walked(b=1, m=2, k=8, width=4), MIDDLE_SUMS),
    "warp_sum_case_R30": Case(SUM, ramp((4, 128)), "k", WARP, [379, 383, 387, 384]),
    "warp_max_case_R31": Case(MAX, ramp((4, 128)), "k", WARP, [6] * 4),
    "warp_min_case_R32": Case(MIN, ramp((4, 128)), "k", WARP, [0] * 4),
    "warp_max_from_registers_case_R33": Case(
        MAX, -1 - ramp((4, 4, 64), 13), "k", Partitioning().leaf(k=2).units(k=32), np.full((4, 4), -1)
    ),
    "segmented_warp_max_case_R34": Case(
        MAX,
        -1 - ramp((4, 2, 16), 13),
        "k",
        Partitioning().leaf(b=1, k=2).units(b=4, k=8).interleaved("k"),
        np.full((4, 2), -1),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_fold_under_each_partitioning(device, name):
    monoid, data, reduced, partitioning, expected, boundary = CASES[name]
    axes = [Axis(*each) for each in zip("bmk"[-data.ndim :], data.shape, strict=True)]
    places = tuple(place for place, axis in enumerate(axes) if axis.name in reduced)
    value = fold(monoid, [axes[at] for at in places], Array("x", np.float32, axes).read(*axes, boundary=boundary))
    out = Definition("out", [axis for axis in axes if axis.name not in reduced], value)
    prefilled = {"out": 1 + ramp(np.shape(expected)) / 7} if name.endswith(("R33", "R34")) else {}
    check(out, partitioning, device, {"x": data, **prefilled}, expected)
    # Many of the cases expect one constant, which rows that were mixed up would give too.
    distinct = np.random.default_rng(0).permutation(data.size).astype(np.float32).reshape(data.shape) - 99
    check(out, partitioning, device, {"x": distinct}, REFERENCES[monoid](distinct, places))


@pytest.mark.parametrize(
    "depth", [None, 1], ids=["ragged_max_of_coordinate_case_R22", "ragged_max_of_coordinate_staged_case_R23"]
)
def test_tail_does_not_leak(device, depth):
    m, k = Axis("m", 4), Axis("k", 6)
    out = Definition("out", (m,), fold(MAX, k, Definition("x", (m, k), k.astype(np.float32))[m, k]))
    check(out, walked(m=4, k=4, depth=depth), device, {}, [5] * 4)
