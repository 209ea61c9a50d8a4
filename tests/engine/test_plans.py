"""Plans and source, which need neither data nor a device."""

import tomllib

import numpy as np

from tile_engine import SUM, Array, Axis, Definition, Kernel, Partitioning, Placeholder, fold
from tile_engine.tables import partitioning_from

m, k = Axis("m"), Axis("k")
SUMS = Definition("sums", (m,), fold(SUM, k, Array("x", np.float32, (m, k))[m, k]))
WARPS = Partitioning().leaf(k=4).vector("k").units(k=32).planes(m=8).walk_every("k")


def plans(definition, partitioning, *shape):
    return Kernel(definition, partitioning, "cuda").plan({"x": Placeholder(shape, np.float32)})


def test_a_plan_prints_its_numbers():
    (plan,) = plans(SUMS, WARPS.stage("x", depth=2, vector=["1"], padding=4).cubes("m"), 1000, 3001)
    assert (plan.blocks, plan.threads, plan.stage_bytes) == (125, 256, 2 * 8 * (128 + 4) * 4)
    assert str(plan).splitlines() == [
        "sums on cuda: 125 blocks of 256 threads, 32-bit indices",
        "  axes      m 1,000, k 3,001 (reduced)",
        "  cubes     m 125 x 8",
        "  walk      k 24 x 128",
        "  planes    m 8 x 1",
        "  units     k 32 x 4",
        "  registers k 4; 4 lanes along k",
        "  ragged    k",
        "  stage     0 8, 1 128; x, depth 2, 8,448 bytes",
        "  filled by 1 4; 4 lanes along 1",
        "  state     5,120 bytes a block",
    ]


def test_an_axis_is_ragged_when_any_level_passes_its_end():
    assert "ragged    m, k" in str(plans(SUMS, WARPS.cubes("m"), 9, 132)[0])
    assert "ragged    none" in str(plans(SUMS, WARPS.cubes("m"), 16, 256)[0])


def test_blocks_that_share_a_fold_need_a_second_launch():
    first, second = plans(SUMS, WARPS.cubes("m", across={"k": 5}), 1000, 3001)
    assert (first.blocks, second.blocks) == (125 * 5, 8)


def test_nothing_is_launched_for_an_empty_output():
    assert plans(SUMS, WARPS.cubes("m"), 0, 7)[0].blocks == 0


def test_the_window_of_a_rational_gather_is_as_small_as_it_can_be():
    o, tap = Axis("o"), Axis("tap", 3)
    out = Definition(
        "out", (o,), fold(SUM, tap, Array("x", np.float32, (k,)).read((2 * o + 3 * tap) // 3, boundary="zero"))
    )
    (plan,) = Kernel(out, Partitioning().leaf(o=8).cubes("o").stage("x")).plan({"x": Placeholder((99,), "f4"), "o": 64})
    assert "stage     0 8;" in str(plan)  # 1 + ceil((7 * 2 + 2 * 3) / 3)


def test_a_register_budget_bounds_what_is_unrolled():
    out = Definition("out", (k,), Array("x", np.float32, (k,))[k])
    tiles = Partitioning().leaf(k=256).vector("k", width=4).cubes("k")
    assert "registers k 256;" in str(plans(out, tiles.budget(registers=16), 999)[0])
    assert "registers k 8;" in str(plans(out, tiles.budget(registers=2), 999)[0])


def test_cuda_loads_are_wide_only_where_the_rows_are_aligned():
    kernel = Kernel(SUMS, WARPS.cubes("m"), "cuda")
    aligned, odd = (kernel.source({"x": Placeholder((9, columns), "f4")})[0] for columns in (400, 401))
    assert "Pack<float, 4>" in aligned and "Pack<float" not in odd


def test_a_table_is_the_partitioning_written_down():
    table = """
        leaf = { k = "2 vectors" }
        vector = ["k"]
        width = 4
        levels = [
            { walk = { k = 2 } },
            { units = { k = 32 }, interleaved = ["k"] },
            { walk_every = ["k"] },
            { planes = { m = 8 } },
            { cubes = ["m"], across = { k = 3 } },
        ]
        registers = 6
        stage_bytes = 9000
        prefetch = { x = 128 }

        [stages]
        x = { level = 2, depth = 2, order = ["1", "0"], padding = 1, align = 4, leaf = { 0 = 2 }, vector = ["1"] }
    """
    chained = (
        Partitioning()
        .leaf(k="2 vectors")
        .vector("k", width=4)
        .walk(k=2)
        .units(k=32)
        .interleaved("k")
        .walk_every("k")
        .stage("x", depth=2, order=["1", "0"], padding=1, align=4, leaf={"0": 2}, vector=["1"])
        .planes(m=8)
        .cubes("m", across={"k": 3})
        .budget(registers=6, stage_bytes=9000)
        .prefetch(x=128)
    )
    assert partitioning_from(tomllib.loads(table)) == chained
