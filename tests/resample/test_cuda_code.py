"""The generated CUDA is built to be fast: what the compiler and the emulator can show of that."""

import numpy as np
import pytest

import tiletool
from tests import emulator
from tests.command.running import resample, save
from tests.cuda.compiled import assert_compiles_without_spills, kernels_in
from tests.pulling import emit_grid
from tests.resample.checks import noise
from tiletool.runtime.presets import DEFAULT, load_preset, shipped_presets
from tiletool.tensor.sampling import Method, Sampling
from tiletool.tuning.choice import choose_execution

# A job for each table, and more where the kernel differs much.
JOBS = {
    "plane": [
        ("u1", (200, 401, 3), (100, 200, 3), {}),
        ("u1", (260, 513), (65, 128), {}),
        ("f4", (100, 151), (170, 200), {}),
        ("u2", (900, 900), (100, 100), {}),
        ("u1", (150, 300, 2), (100, 130, 2), {"alpha": "straight"}),
    ],
    "plane4": [
        ("u1", (150, 300, 4), (100, 130, 4), {"alpha": "straight"}),
        ("f4", (200, 400, 4), (100, 200, 4), {}),
    ],
    "outer": [("u1", (100, 1000), (50, 1000), {}), ("f8", (100, 1000), (150, 1000), {})],
    "wide": [
        ("u1", (300, 900, 3), (20, 30, 3), {}),
        ("f4", (40, 900, 4), (40, 30, 4), {"nodata": 0}),
        ("f4", (40, 900, 3), (40, 30, 3), {}),
        ("u2", (40, 9000), (40, 30), {}),
    ],
    "inner": [("u1", (2, 9000, 3), (2, 20, 3), {}), ("f4", (9000,), (20,), {})],
    "weights": [("u1", (9, 9), (5, 9), {"filter": "gaussian", "edge": edge}) for edge in ("clamp", "reflect")],
    "nearest": [("u1", (9, 9, 3), (5, 5, 3), {"filter": "nearest"})],
    "mode": [("i4", (9, 9, 9), (5, 5, 5), {"filter": "mode", "nodata": 0})],
    "votes": [("u1", (90, 90), (5, 5), {"filter": "mode"}), ("i4", (90, 90), (5, 5), {"filter": "mode", "nodata": 0})],
    "saturation": [("f4", (9, 9), (5, 5), {"dtype": "u1", "nodata": 0})],
}


def own_cuda_tables(name):
    tables, defaults = load_preset(name).tables, load_preset(DEFAULT).tables
    own = [key for key in tables if name == DEFAULT or tables[key] is not defaults[key]]
    return [layout for kernel, layout, target in own if (kernel, target) == ("resample", "cuda")]


def cases(layouts=JOBS):
    return [
        pytest.param(name, *job, id=f"{name}-{layout}-{number}")
        for name in shipped_presets()
        for layout in own_cuda_tables(name)
        for number, job in enumerate(JOBS[layout])
        if layout in layouts
    ]


def sources(preset, dtype, before, after, options):
    grid = [Sampling.spanning(*sizes) for sizes in zip(before, after, strict=True)]
    text = emit_grid(before, dtype, grid, Method(**options), choose_execution(preset=preset), "cuda")
    return kernels_in(text)


@pytest.mark.parametrize(("preset", "dtype", "before", "after", "options"), cases())
def test_every_shipped_table_compiles_without_spills(preset, dtype, before, after, options):
    kernels = sources(preset, dtype, before, after, options)
    assert kernels
    for source in kernels:
        assert_compiles_without_spills(source)


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("preset", "dtype", "before", "after", "options"), cases(["plane", "plane4", "outer", "inner"])
)
def test_filters_stage_use_what_they_fetch_and_spread_over_banks(cuda, preset, dtype, before, after, options):
    with emulator.recording() as launches:
        tiletool.resample(noise(before, dtype), after, device=cuda, preset=preset, alpha="alpha" in options)
    passes = [launch for launch in launches if "out" in launch.kernel]
    assert passes
    for launch in passes:
        interior = launch.blocks // 2 + 1
        assert launch.traffic(block=interior, is_shared=False, is_store=False).efficiency >= 0.8
        assert launch.traffic(block=interior, is_shared=True).worst_conflict <= 2


@pytest.mark.emulated
def test_aligned_rows_are_read_sixteen_bytes_at_a_time(cuda):
    with emulator.recording() as launches:
        tiletool.resample(np.ones((100, 1000), np.float32), (50, 1000), device=cuda)
    loads = launches[-1].traffic(block=9, is_shared=False, is_store=False)
    assert loads.bytes_used / loads.requests > 0.9 * 32 * 16


def test_bytes_are_multiplied_two_at_a_time(tmp_path):
    source = save(tmp_path / "in.png", np.zeros((300, 400, 3), np.uint8))
    assert resample(source, tmp_path / "out.png", "--size 100 --emit cuda").stdout.count(b"= halves_times_bytes<") >= 8
