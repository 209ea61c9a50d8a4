"""What the compiler and the emulator can show of the speed of the decoding kernels."""

import numpy as np
import pytest

from tests import emulator
from tests.cuda.compiled import assert_compiles_without_spills, kernels_in
from tests.decode.arrays import random_blocks, random_packed
from tests.pulling import decode_runs, emit_decoding, emit_reduction
from tiletool.ops.reduce.reduction import Reduction
from tiletool.tuning.choice import choose_execution

FLOAT16, FLOAT32 = np.dtype(np.float16), np.dtype(np.float32)
JOBS = {
    "Q4_K": lambda: (random_blocks("Q4_K", (16, 2048))[0], False),
    "Q6_K": lambda: (random_blocks("Q6_K", (16, 2048))[0], False),
    "IQ4_NL": lambda: (random_blocks("IQ4_NL", (16, 2048))[0], False),
    "transposed": lambda: (random_packed((128, 1024), (128, 1))[0], True),
}


@pytest.mark.parametrize("job", ["Q4_K", "IQ4_NL", "transposed"])
def test_decoding_compiles_without_spills(job):
    dtype = FLOAT16 if job == "Q4_K" else FLOAT32
    kernels = kernels_in(emit_decoding(*JOBS[job](), dtype, choose_execution(), "cuda"))
    assert len(kernels) == (3 if dtype == FLOAT16 else 1)  # Counting overflows takes two.
    for source in kernels:
        assert_compiles_without_spills(source)


def test_a_fused_reduction_compiles_without_spills():
    packed, reduction = JOBS["Q4_K"]()[0], Reduction(("absmax", "std"), (1,))
    (source,) = kernels_in(emit_reduction(packed.shape, FLOAT32, reduction, choose_execution(), "cuda", packed))
    assert_compiles_without_spills(source)


@pytest.mark.emulated
@pytest.mark.parametrize("job", JOBS)
def test_codes_are_staged_and_values_stored_in_whole_sectors(cuda, job):
    with emulator.recording() as launches:
        list(decode_runs(*JOBS[job](), FLOAT32, choose_execution(cuda)))
    (launch,) = launches
    interior = launch.blocks // 2 + 1
    assert launch.traffic(block=interior, array="codes_1").efficiency >= 0.8
    assert launch.traffic(block=interior, is_shared=False).efficiency >= 0.8
    assert launch.traffic(block=interior, is_shared=False, is_store=True).widest_access == 16
    assert launch.traffic(block=interior, is_shared=True).worst_conflict <= 2
