"""What the default partitionings promise on a GPU, and how its memory is used."""

import re

import numpy as np
import pytest

import tiletool
from tests import emulator
from tests.pulling import explain_reduction
from tests.reduce.expected import OPS, assert_reduced, samples
from tile_engine.cuda.nvrtc import compile_cubin
from tiletool.ops.reduce.launches import launches_of
from tiletool.ops.reduce.plan import plan_reduction
from tiletool.ops.reduce.reduction import Reduction
from tiletool.tuning.choice import choose_execution

# The middle axis is reduced. Rows are whole multiples of 16 bytes.
ALIGNED = {
    "short": ((4096, 3, 1), np.uint8),
    "small": ((64, 64, 1), np.float32),
    "inner": ((8, 1024, 1), np.float32),
    "channels": ((8, 1024, 3), np.uint8),
    "narrow": ((8, 16, 64), np.float32),
    "outer": ((1, 16, 2048), np.float16),
}


@pytest.mark.emulated
@pytest.mark.parametrize("layout", ALIGNED)
def test_loads_are_wide_and_coalesced_and_threads_merge_by_shuffles(cuda, layout):
    array = samples(np.random.default_rng(0), *ALIGNED[layout])
    with emulator.recording() as launches:
        results = tiletool.reduce(array, ["sum"], 1, device=cuda)
    assert_reduced(results, array, (1,))
    (launch,) = launches
    loads = launch.traffic(block=0, is_shared=False, is_store=False)
    assert loads.widest_access == 16
    assert loads.efficiency >= 0.8
    assert (launch.shuffles > 0) == (layout in ("small", "inner", "channels"))
    if layout in ("short", "channels"):
        assert launch.traffic(is_shared=True).worst_conflict <= 2
    else:
        assert launch.shared_bytes == 0


@pytest.mark.emulated
@pytest.mark.parametrize("shape", [(8, 1001, 1), (1, 16, 1001)], ids=["inner", "outer"])
def test_rows_that_are_not_aligned_are_coalesced_too(cuda, shape):
    with emulator.recording() as launches:
        tiletool.reduce(np.ones(shape, np.float32), "sum", 1, device=cuda)
    assert launches[0].traffic(block=0, is_store=False).efficiency >= 0.8


@pytest.mark.parametrize("shape", [(99, 4, 4), (9, 999, 3), (9, 999, 4)], ids=str)
def test_the_largest_state_fits_a_blocks_shared_memory(shape):
    reduction, execution = Reduction(OPS, (1,), skip_nan=True), choose_execution("cuda", needs_device=False)
    (size,) = re.findall(r"source, depth 1, ([\d,]+) bytes", explain_reduction(shape, np.float64, reduction, execution))
    assert int(size.replace(",", "")) <= 48 << 10


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90", "sm_120"])
@pytest.mark.parametrize(
    ("layout", "ops"),
    [*((layout, ("mean", "std", "argmax")) for layout in ALIGNED), ("channels", ("sum",)), ("inner", OPS)],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_kernels_compile_without_spills(layout, ops, architecture):
    emulator.skip_or_fail(emulator.missing_nvrtc())
    shape, dtype = ALIGNED[layout]
    job = plan_reduction(shape, np.dtype(dtype), Reduction(ops, (1,)), (0, 1, 2), choose_execution().preset, "cuda")
    (launch,) = launches_of(job)
    (source,) = launch.kernel.source(launch.placeholders)
    log = compile_cubin(source, architecture).log
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", log)) == {"0"}, log


def test_a_cupy_view_gives_cupy_results(cuda):
    import cupy

    array = samples(np.random.default_rng(0), (16, 8, 64), np.float32)
    for view in (lambda whole: whole.transpose(2, 1, 0), lambda whole: whole[::2]):
        result = tiletool.reduce(view(cupy.asarray(array)), "sum", 1)
        assert isinstance(result, cupy.ndarray)
        assert_reduced({"sum": result.get()}, view(array), (1,))
    with pytest.raises(ValueError, match="the array is on cuda:0"):
        tiletool.reduce(cupy.asarray(array), "sum", device="cpu")


@pytest.mark.emulated
def test_a_lack_of_device_memory_makes_the_pieces_smaller(cuda):
    array = samples(np.random.default_rng(0), (128, 1024), np.float32)
    with emulator.memory_limit(array.nbytes // 2), emulator.recording() as launches:
        results = tiletool.reduce(array, ["sum"], 1, device=cuda)
    assert len(launches) > 2
    assert_reduced(results, array, (1,))
    with emulator.memory_limit(1024), pytest.raises(ValueError, match="too little free memory"):
        tiletool.reduce(array, "sum", 1, device=cuda)


@pytest.mark.emulated
def test_auto_leaves_host_data_on_the_host(cuda):
    with emulator.recording() as launches:
        assert tiletool.reduce(np.ones(1 << 24, np.uint8), "sum") == 1 << 24
    assert not launches
