"""Conformance cases S1 to S12: separable weights and rational gathers."""

import numpy as np
import pytest

from tests.engine.running import check
from tile_engine import SUM, Array, Axis, Definition, Field, Partitioning, Scheme, fold, normalized, where

ONE_TILE = Partitioning()
r, a, b, d = Axis("r", 2), Axis("a", 2), Axis("b", 3), Axis("d", 2)
A_SUMS = [[766, 596, 27], [1604, 1324, 183]]
B_SUMS = [[0, 3, 6], [19, -2, 5], [18, 29, -2], [13, 28, -6]]
B_MEANS = [[0, 1, 2], [19 / 7, -2 / 7, 5 / 7], [18 / 11, 29 / 11, -2 / 11], [13 / 15, 28 / 15, -2 / 5]]
B_MEANS_AT_EDGE = [*B_MEANS[:3], [3, 4, -2]]


def data(*shape):
    return (np.arange(np.prod(shape)) % 7 - 2).astype(np.float32).reshape(shape)


def real(integer):
    return integer.astype(np.float32)


def factored(source, c):
    """Problem A, with each factor applied in a fold of its own."""
    along_d = fold(SUM, d, real(3 + 5 * d) * source[a, b, d, c])
    return Definition("out", (r, c), fold(SUM, a, real(1 + a + 2 * r) * fold(SUM, b, real(2 + 3 * b) * along_d)))


def test_three_factor_weights_case_S1(device):
    out = factored(Array("x", np.float32, (2, 3, 2, 3)), Axis("c", 3))
    check(out, ONE_TILE, device, {"x": data(2, 3, 2, 3)}, A_SUMS, atol=1e-4)


def test_unfactored_weights_case_S2(device):
    c, x = Axis("c", 3), Array("x", np.float32, (2, 3, 2, 3))
    weight = real((1 + a + 2 * r) * (2 + 3 * b) * (3 + 5 * d))
    out = Definition("out", (r, c), fold(SUM, (a, b, d), weight * x[a, b, d, c]))
    check(out, ONE_TILE, device, {"x": data(2, 3, 2, 3)}, A_SUMS, atol=1e-4)


def test_stage_padded_to_vector_width_case_S3(device):
    out = factored(Array("x", np.float32, (2, 3, 2, 3)), Axis("c", 3))
    padded = ONE_TILE.vector("c", width=4).stage("x", vector=["3"], width=4)
    check(out, padded, device, {"x": data(2, 3, 2, 3)}, A_SUMS, atol=1e-4)


@pytest.mark.parametrize(
    ("rows", "support", "spans_columns", "is_staged", "expected"),
    [
        pytest.param(6, None, False, False, B_SUMS, id="rational_gather_case_S4"),
        pytest.param(6, "all", False, False, B_MEANS, id="rational_gather_normalised_case_S5"),
        pytest.param(5, "inside", False, False, B_MEANS_AT_EDGE, id="edge_renormalised_case_S7"),
        pytest.param(5, "inside", False, True, B_MEANS_AT_EDGE, id="edge_renormalised_staged_case_S8"),
        pytest.param(6, "all", True, False, B_MEANS, id="weights_span_columns_case_S9"),
        pytest.param(5, "inside", True, False, B_MEANS_AT_EDGE, id="weights_span_columns_at_edge_case_S10"),
    ],
)
def test_a_weighted_gather(device, rows, support, spans_columns, is_staged, expected):
    row, c, t = Axis("row", 4), Axis("c", 3), Axis("t", 2)
    x, index = Array("x", np.float32, (rows, 3)), (3 * row + 2 * t) // 2
    weight = real(1 + t + 2 * row)
    if spans_columns:
        weight = Definition("weights", (row, t, c), weight)[row, t, c]
    if support:
        weight = normalized(weight, t, support=x.contains(index, c) if support == "inside" else None)
    value = fold(SUM, t, weight * x.read(index, c, boundary="zero" if support == "inside" else None))
    partitioning = ONE_TILE.stage("x") if is_staged else ONE_TILE
    check(Definition("out", (row, c), value), partitioning, device, {"x": data(rows, 3)}, expected, atol=1e-4)
    if is_staged:
        outside = Definition("outside", (row, t), ~x.contains(index, 0))
        check(outside, ONE_TILE, device, {}, [[0, 0], [0, 0], [0, 0], [0, 1]])


def test_normalise_each_chunk_case_S6(device):
    y, x, chunk, tap = Axis("y", 1), Axis("x", 1), Axis("chunk", 2), Axis("tap", 2)
    t = 2 * chunk + tap
    weight = normalized(where(t < 3, np.float32(1), np.float32(0)), tap)
    out = Definition("out", (y, x), fold(SUM, (chunk, tap), weight * real(1 + t)))
    check(out, Partitioning().leaf(chunk=1).walk_every("chunk"), device, {}, [[4.5]], atol=1e-6)


def test_zero_sum_uses_fallback_case_S11(device):
    guard, x = {"epsilon": 1e-7, "fallback": 3}, Array("x", np.float32, (a, d))
    first, second = normalized(real(1 - 2 * a), a, **guard), normalized(real(2 + 0 * d), d, **guard)
    factors = [Definition("first", (a, d), first), Definition("second", (a, d), second)]
    check(factors, ONE_TILE, device, {}, [[[3, 3], [-3, -3]], [[0.5, 0.5]] * 2], atol=1e-6)
    out = Definition("out", (), fold(SUM, (a, d), first * second * x[a, d]))
    check(out, ONE_TILE, device, {"x": np.float32([[1, 1], [2, 2]])}, -3, atol=1e-6)


@pytest.mark.parametrize("first", [-127, -20], ids=["as_given", "of_both_signs"])
def test_packed_source_decoded_into_stage_case_S12(device, first):
    c, words = Axis("c", 4), Array("words", np.uint32, (2, 3, 2, 1))
    code = Field(words, (a, b, d, ...), 8, c, reading="signed")
    out = factored(Definition("x", (a, b, d, c), Scheme(code, scales=[0.05]).value), c)
    packed = (np.arange(48) + first).astype(np.int8).view(np.uint32).reshape(2, 3, 2, 1)
    given = np.array([[-2398.05, -2373.3, -2348.55, -2323.8], [-5727.45, -5669.7, -5611.95, -5554.2]])
    expected = given + (first + 127) * 0.05 * np.array([[3], [7]]) * 15 * 11  # Each factor's sum.
    check(out, ONE_TILE.vector("c", width=4).stage("x"), device, {"words": packed}, expected, rtol=2e-6)
