"""Corners of what a definition can say."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.engine.running import check, run
from tile_engine import (
    MAX,
    MIN,
    SUM,
    Array,
    Axis,
    Definition,
    Kernel,
    Monoid,
    Parameter,
    Partitioning,
    exp,
    fold,
    iterate,
    largest_finite,
    normalized,
    where,
)

i, m, k = Axis("i"), Axis("m"), Axis("k")
P = Partitioning()
BY_FOURS = P.leaf(i=4).vector("i").cubes("i")
DATA = np.random.default_rng(0).integers(0, 9, (5, 23)).astype(np.float32)


def along_i(*values):
    return [Definition(f"out{place}", (i,), value) for place, value in enumerate(values)]


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_division_floors_even_at_the_lowest_value(device, dtype):
    lowest = np.iinfo(dtype).min
    a, b = np.array([[lowest, lowest, 5, -5, lowest, 7, -7, 7], [-3, -1, lowest, lowest, lowest, -2, 2, 0]], dtype)
    x, y = (Array(name, dtype, (i,))[i] for name in "ab")
    with np.errstate(over="ignore"):
        expected = np.divmod(a, np.where(b == 0, 1, b))
    check(along_i(x // y, x % y), BY_FOURS, device, {"a": a, "b": b}, expected)


def test_a_shift_by_the_width_or_more_leaves_only_the_sign(device):
    a, b = np.int32([[5, -5, 5, -5, 5, -5], [31, 31, 32, 32, 33, -1]])
    x, y = (Array(name, np.int32, (i,))[i] for name in "ab")
    check(along_i(x << y, x >> y, x << 32), BY_FOURS, device, {"a": a, "b": b}, [a << b, a >> b, 0 * a])


def test_float64_rounds_once_to_float16(device):
    ties = 1 + np.arange(1, 9, 2) * 2.0**-11
    data = np.concatenate(
        [ties, ties + 2.0**-40, -ties + 2.0**-40, [65520 - 1e-9, 1e300, 2.0**-25 + 1e-20, 1e-300, np.nan]]
    )
    with np.errstate(over="ignore"):
        expected = data.astype(np.float16)
    check(along_i(Array("x", np.float64, (i,))[i].astype(np.float16)), BY_FOURS, device, {"x": data}, [expected])


def test_a_masked_float16_stays_a_float16(device):
    data = np.arange(1, 12, dtype=np.float16)
    check(along_i(Array("x", np.float16, (i,))[i.extent - 1 - i]), BY_FOURS, device, {"x": data}, [data[::-1]])


@pytest.mark.parametrize("dtype", [np.float16, np.bool_])
def test_a_zero_boundary_keeps_the_type_of_a_definition(device, dtype):
    ones = Definition("ones", (Axis("j", 3),), dtype(1))
    check(along_i(ones.read(i - 1, boundary="zero")), BY_FOURS, device, {}, [[0, 1, 1, 1, 0, 0]])


@pytest.mark.parametrize("flag", [True, np.False_])
def test_a_parameter_may_be_a_bool(device, flag):
    check(along_i(where(Parameter("flag", bool), i, -i)), P, device, {"flag": flag}, [[0, 1 if flag else -1]])


def test_an_argument_that_is_simplified_away_may_be_given_or_not(device):
    out = Definition("out", (i,), where(i < 0, Array("table", np.int64, (4,))[0] * Parameter("gain"), i))
    check(out, P.stage("table"), device, {"gain": 5, "table": np.arange(4)}, [0, 1, 2])
    check(out, P, device, {}, [0, 1, 2])


def test_a_monoid_may_fold_in_its_step(device):
    """Each step moves to the next larger value of a row, which takes a fold over the row."""
    x, turn = Array("x", np.float32, (m, k)), Axis("turn", 3)
    rising = Monoid(
        start=lambda: [np.float32(-1)],
        step=lambda state: [fold(MIN, k, x[m, k], where=x[m, k] > state[0])],
        merge=lambda left, right: left,
        finish=lambda state: state[0],
    )
    third_smallest = [np.unique(row)[2] for row in DATA]
    check(Definition("out", (m,), fold(rising, turn)), P.cubes("m"), device, {"x": DATA}, third_smallest)


@pytest.mark.parametrize("partitioning", [P, BY_FOURS], ids=["scalar", "vector"])
@pytest.mark.parametrize("at_most", [18, 1 << 60])
def test_an_iteration_stops_when_told_or_at_its_limit(device, partitioning, at_most):
    def collatz(number):
        return 0 if number == 1 else 1 + collatz(3 * number + 1 if number % 2 else number // 2)

    _, steps = iterate(
        (i + 1, 0),
        lambda n, steps: (where((n % 2).eq(0), n // 2, 3 * n + 1), steps + 1),
        until=lambda n, _: n.eq(1),
        at_most=at_most,
    )
    check(along_i(steps), partitioning, device, {}, [[min(collatz(n), at_most) for n in range(1, 31)]])


@pytest.mark.parametrize("partitioning", [P, P.leaf(k=4).vector("k").units(k=2).walk_every("k").cubes("m")])
def test_a_fold_may_reuse_an_axis_that_is_kept(device, partitioning):
    x = Array("x", np.float32, (m, k))[m, k]
    powers = np.exp(DATA - DATA.max(1, keepdims=True))
    softmax = Definition("out", (m, k), normalized(exp(x - fold(MAX, k, x)), k))
    check(softmax, partitioning, device, {"x": DATA}, powers / powers.sum(1, keepdims=True), rtol=1e-5)


def test_a_fold_may_choose_where_to_read(device):
    x = Array("x", np.float32, (m, k))
    last_zero = fold(MAX, k, k, where=x[m, k].eq(0))
    out = Definition("out", (m,), fold(SUM, k, x.read(m, last_zero + k, boundary="zero")))
    expected = [row[np.flatnonzero(row == 0)[-1] :].sum() if 0 in row else 0 for row in DATA]
    check(out, P.leaf(m=2).vector("m").cubes("m"), device, {"x": DATA}, expected)


@pytest.mark.parametrize("stages", [(), ("before",), ("before", "x")], ids=str)
def test_a_fold_resumed_in_pieces_rounds_as_a_whole_one(device, stages):
    data = np.random.default_rng(0).normal(size=(7, 50)).astype(np.float32)
    total = fold(SUM, k, Array("x", np.float32, (m, k))[m, k], resume=[Array("before", np.float32, (m,))[m]])
    partitioning = P.leaf(m=2, k=4).vector("m").units(m=2).walk_every("k")
    partitioning = (partitioning.stage("x", depth=2) if "x" in stages else partitioning).cubes("m")
    out, state = Definition("out", (m,), total), np.zeros(7, np.float32)
    for piece in np.split(data, [13, 14], axis=1):
        staged = partitioning.stage("before") if stages else partitioning
        (state,) = run(out, staged, device, {"x": piece, "before": state}, (7,))
    np.testing.assert_array_equal(state, np.add.accumulate(data, axis=1)[:, -1])


def test_a_stage_that_reads_a_stage_of_its_own_loop_is_not_filled_ahead(device):
    x = Array("x", np.float32, (i,))
    doubled = Definition("doubled", (i,), x[i] * 2)
    out, tiles = (
        Definition("out", (i,), doubled[i]),
        P.units(i=4).walk_every("i").stage("doubled", depth=2).stage("x", depth=3),
    )
    plan = str(Kernel(out, tiles, device).plan({"x": DATA[0]})[0])
    assert "doubled, depth 1" in plan and "x, depth 3" in plan
    check(out, tiles, device, {"x": DATA[0]}, DATA[0] * 2)


def test_lanes_down_a_stage_do_not_load_its_padding(device):
    x, data = Array("x", np.float32, (i, 2)), DATA[:2].T.copy()
    by_pairs = P.leaf(i=2).vector("i").cubes("i").stage("x", padding=1)
    check(Definition("out", (i,), x[i, 0] + x[i, 1]), by_pairs, device, {"x": data}, data.sum(1))


def test_numpy_arguments_give_numpy_results_and_fill_the_views_given(device):
    x = Array("x", np.float32, (m, k))[m, k]
    kernel = Kernel([Definition("low", (m,), fold(MIN, k, x)), Definition("total", (m,), fold(SUM, k, x))], P, device)
    memory = np.full(10, -1, np.float32)
    low, total = kernel.run({"x": DATA[::-1, ::2], "total": memory[::2]})
    assert low.tolist() == DATA[::-1, ::2].min(1).tolist() and total.base is memory
    assert memory.reshape(5, 2).T.tolist() == [DATA[::-1, ::2].sum(1).tolist(), [-1] * 5]


def test_threads_that_build_one_expression_get_one_node():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            built = list(pool.map(lambda _: [Parameter(f"p{number}") for number in range(30_000)], range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert all(len(set(nodes)) == 1 for nodes in zip(*built, strict=True))


def test_a_bound_on_finite_values_follows_the_types_that_they_come_from():
    scale, code = Parameter("scale", np.float16).astype(np.float32), Parameter("code", np.uint8)
    value = scale * (code & 15).astype(np.float32) - 3
    assert largest_finite(value) == 65504 * 15 + 3
    assert largest_finite(where(code > 1, value * -2, np.inf)) == 2 * (65504 * 15 + 3)
    for unknown in (1 / scale, value * Parameter("gain", np.float32)):
        assert largest_finite(unknown) == np.finfo(np.float32).max
