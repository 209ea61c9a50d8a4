"""What the plans and the sm_90 machine code show of speed, without a GPU."""

import itertools
import math
import re

import numpy as np
import pytest

from tests.cuda.compiled import access_bits, count, is_float64, kernels_in, machine_code
from tests.decode.arrays import random_blocks
from tests.pulling import (
    emit_decoding,
    emit_grid,
    emit_reduction,
    explain_grid,
    explain_reduction,
    resampling_in_pieces,
)
from tiletool.ops.reduce.reduction import Reduction
from tiletool.tensor.readers import ArrayReader
from tiletool.tensor.sampling import Method, Sampling
from tiletool.tuning.choice import choose_execution

ON_CUDA = choose_execution("cuda", needs_device=False)
MULTIPROCESSORS = 132  # An H100's.


def grid_of(before, after):
    return list(map(Sampling.spanning, before, after))


def resampling(dtype, before, after, filter="bicubic"):
    return emit_grid(before, dtype, grid_of(before, after), Method(filter), ON_CUDA, "cuda")


def reduction(op, axis):
    return emit_reduction((256, 1024, 1024), "f4", Reduction((op,), (axis,)), choose_execution(), "cuda")


def decoding(name):
    return emit_decoding(random_blocks(name, (16, 2048))[0], False, np.dtype("f4"), choose_execution(), "cuda")


# Each has its source, the widest global load and store that it must make, in bits, and the most registers.
KERNELS = {
    "sum of axis 0": (lambda: reduction("sum", 0), 128, 128, 64),
    "sum of axis 2": (lambda: reduction("sum", 2), 128, 32, 64),
    "std of axis 0": (lambda: reduction("std", 0), 128, 128, 80),
    "Q4_K": (lambda: decoding("Q4_K"), 128, 128, 64),
    "float32 rows": (lambda: resampling("f4", (999, 1024), (333, 1024)), 128, 128, 96),
    "float32 RGBA": (lambda: resampling("f4", (999, 1024, 4), (333, 340, 4)), 128, 128, 96),
}


@pytest.mark.parametrize("kernel", KERNELS)
def test_accesses_are_wide_and_registers_modest(kernel):
    emit, load_bits, store_bits, most_registers = KERNELS[kernel]
    code = machine_code(kernels_in(emit())[-1])
    assert (max(access_bits(code.instructions, "LDG")), max(access_bits(code.instructions, "STG"))) == (
        load_bits,
        store_bits,
    )
    assert code.registers <= most_registers


SHRINKS = [
    ((1080, 1920, 3), (224, 224, 3)),
    ((750, 1000, 3), (99, 132, 3)),
    ((3024, 4032, 3), (60, 80, 3)),
    ((3000, 4000, 4), (5, 7, 4)),
    ((3000, 4000), (100, 133)),
]


@pytest.mark.parametrize(("before", "after"), [*SHRINKS, ((375, 500, 3), (192, 256, 3)), ((90_000,), (20,))], ids=str)
def test_bytes_are_resampled_without_float64(before, after):
    """The tables of weights too."""
    kernels = kernels_in(resampling("u1", before, after, "lanczos"))
    assert kernels and not [
        each for source in kernels for each in machine_code(source).instructions if is_float64(each)
    ]


@pytest.mark.parametrize(("before", "after"), SHRINKS, ids=str)
def test_a_strong_shrink_has_blocks_of_several_warps_and_threads_with_several_outputs(before, after):
    launches = resampling_in_pieces(
        ArrayReader(np.broadcast_to(np.uint8(), before)), grid_of(before, after), Method(), ON_CUDA
    )
    for launch in launches.launches():
        (plan,) = launch.kernel.plan(launch.placeholders)
        assert plan.threads == 128
        assert math.prod(map(int, re.findall(r"[xyc] (\d+)", re.search("registers (.*)", str(plan))[1]))) >= 4


def test_1080p_to_224_fills_a_gpu_with_a_hundredth_of_the_blocks():
    text = explain_grid((1080, 1920, 3), "u1", grid_of(*SHRINKS[0]), Method(), ON_CUDA)
    blocks = [int(count.replace(",", "")) for count in re.findall(r"out on cuda: ([\d,]+) blocks", text)]
    assert min(blocks) >= 4 * MULTIPROCESSORS and sum(blocks) <= 2419


@pytest.mark.parametrize(("before", "after"), [((375, 500, 3), (192, 256, 3)), SHRINKS[0]], ids=["fused", "split"])
def test_the_inner_loop_over_bytes_is_half_multiply_adds_on_loads_of_words(before, after):
    codes = map(machine_code, kernels_in(resampling("u1", before, after, "lanczos")))
    loop = max((loop for code in codes for loop in code.innermost_loops), key=lambda loop: count(loop, "IDP"))
    assert count(loop, "IDP") >= len(loop) / 2
    assert min(access_bits(loop, "LDG")) >= 32


def test_a_sum_down_the_columns_fills_a_gpu_and_keeps_four_loads_in_flight():
    job = (4096, 4096), "f4", Reduction(("sum",), (0,)), ON_CUDA
    assert int(re.search(r"([\d,]+) blocks", explain_reduction(*job))[1].replace(",", "")) >= 4 * MULTIPROCESSORS
    loop = max(machine_code(kernels_in(emit_reduction(*job, "cuda"))[0]).innermost_loops, key=len)
    before_any_use = list(itertools.takewhile(lambda instruction: not is_float64(instruction), loop))
    assert access_bits(before_any_use, "LDG") == [128] * 4


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", ["f4", "f2", "u2", "u1"])
def test_std_takes_four_float64_instructions_a_sample_and_no_division(dtype, axis):
    source = kernels_in(emit_reduction((4096, 4096), dtype, Reduction(("std",), (axis,)), ON_CUDA, "cuda"))[0]
    loops = [loop for loop in machine_code(source).innermost_loops if count(loop, "LDG")]
    assert loops
    for loop in loops:
        samples = sum(access_bits(loop, "LDG")) // 8 // np.dtype(dtype).itemsize
        assert 0 < sum(map(is_float64, loop)) <= 4 * samples
        assert not count(loop, "MUFU") and not count(loop, "CALL")
