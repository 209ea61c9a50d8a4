"""A stored tensor, resampled in pieces, gives the bytes of one whole run."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tiletool
from tests import emulator
from tests.pulling import resample_pieces, resampling_in_pieces
from tests.resample.checks import noise
from tiletool.errors import InputError
from tiletool.ops.resample.arrays import resample_grid
from tiletool.runtime.executor import Executor
from tiletool.tensor.description import bare_array
from tiletool.tensor.sampling import Method, Sampling
from tiletool.tuning.choice import choose_execution


class InMemory:
    def __init__(self, array):
        self.array, self.shape, self.dtype, self.reads = array, array.shape, array.dtype, []

    def read_into(self, box, out):
        self.reads.append(out.nbytes)
        out[...] = self.array[box]


def grid_of(before, after):
    return [Sampling.spanning(*sizes) for sizes in zip(before, after, strict=True)]


def check_pieces(array, grid, method, memory, device="cpu"):
    execution, source = replace(choose_execution(device), memory=memory), InMemory(array)
    whole = resample_grid(array, grid, method, execution)
    resampling = resampling_in_pieces(source, grid, method, execution)
    assembled, times_written = np.zeros_like(whole), np.zeros(whole.shape, int)
    for box, [samples] in resampling.pieces(Executor()):
        assembled[box] = samples
        times_written[box] += 1
    assert (times_written == 1).all()
    assert (assembled.dtype, assembled.tobytes()) == (whole.dtype, whole.tobytes())
    reads, [result] = list(source.reads), resampling.results([bare_array(whole.shape, whole.dtype)])
    assert b"".join(run.tobytes() for run in Executor().runs(result, execution)) == whole.tobytes()
    return reads


@settings(max_examples=40)
@given(
    sides=st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), min_size=1, max_size=3),
    filter=st.sampled_from(["lanczos", "area", "nearest", "mode"]),
    edge=st.sampled_from(["renormalize", "reflect", "clamp"]),
    memory=st.sampled_from([20_000, 200_000]),
)
def test_random_tensors(sides, filter, edge, memory):
    before, after = zip(*sides, strict=True)
    check_pieces(noise(before, "f4").round(-3), grid_of(before, after), Method(filter, edge), memory)


@pytest.mark.parametrize(
    ("dtype", "before", "after", "method"),
    [
        ("f4", (2000, 300), (37, 9), Method()),
        ("f8", (9000,), (501,), Method(edge="reflect")),
        ("u1", (200, 150, 4), (90, 210, 4), Method(alpha="straight")),
        ("u1", (200, 150, 4), (200, 150, 4), Method(alpha="straight", background=(1.0, 2.0, 3.0))),
        ("u1", (30, 40, 50), (11, 20, 21), Method(nodata=7)),
        ("u2", (200, 150), (90, 150), Method(dtype="i1")),
        ("f4", (200, 150), (31, 47), Method("bilinear", antialias=False)),
    ],
)
@pytest.mark.filterwarnings("ignore:some values are beyond what int8 holds")
def test_long_windows_alpha_nodata_and_types(dtype, before, after, method):
    reads = check_pieces(noise(before, dtype), grid_of(before, after), method, 100_000)
    assert len(reads) > 3


def test_a_crop_and_a_plain_copy():
    grid = [Sampling(90, Fraction(1), Fraction(7)), Sampling(40, Fraction(1), Fraction(60))]
    assert len(check_pieces(noise((100, 100), "f4"), grid, Method(), 10_000)) > 3


def test_pieces_keep_to_the_budget_and_read_little_twice():
    source = noise((96, 200, 200), "f4")
    reads = check_pieces(source, grid_of(source.shape, (48, 100, 100)), Method("bilinear"), 8 << 20)
    assert max(reads) <= 1 << 20
    assert sum(reads) < 1.6 * source.nbytes


def test_pieces_on_a_gpu(cuda):
    source = noise((20, 30, 40), "f4")
    assert len(check_pieces(source, grid_of(source.shape, (9, 17, 22)), Method(), 300_000, cuda)) > 1


def test_a_window_that_cannot_fit_is_refused_before_any_read():
    source = InMemory(np.broadcast_to(np.float32(1), (1 << 31,)))
    with pytest.raises(InputError, match=r"Raise --memory to \d+M"):
        resample_pieces(source, grid_of(source.shape, (2,)), Method(), choose_execution("cpu"))
    assert not source.reads


@pytest.mark.emulated
def test_a_gpu_that_is_short_of_memory_takes_smaller_pieces(cuda):
    source = noise((300, 400), "f4")
    whole = tiletool.resample(source, (140, 190), device=cuda)
    with emulator.memory_limit(source.nbytes // 2):
        assert np.array_equal(tiletool.resample(source, (140, 190), device=cuda), whole)
    with emulator.memory_limit(0), pytest.raises(InputError, match="too little free memory"):
        tiletool.resample(source[:40, :40], (15, 19), device=cuda)
