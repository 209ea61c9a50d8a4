"""A pyramid's full level, read by beams."""

import numpy as np
import pytest

import tiletool
from tiletool.ops.pyramid import beams
from tiletool.ops.pyramid.levels import Pyramid
from tiletool.runtime.execution import Execution
from tiletool.tensor.readers import ArrayReader
from tiletool.tensor.sampling import Method


@pytest.mark.parametrize("seed", range(40))
def test_beams_write_each_sample_once_and_give_the_halves_of_the_whole(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(beams, "_SHORTEST_READ", int(rng.choice([1, 64, 1000])))
    monkeypatch.setattr(beams, "_LEAST_BEAM", int(rng.choice([1, 4000])))
    shape, filter = (2, *rng.integers(1, 24, 3).tolist()), ("area", "mode", "nearest")[seed % 3]
    half = (2, -(-shape[1] // int(rng.integers(1, 3))), *(-(-length // 2) for length in shape[2:]))
    chunk = (1, *(int(rng.integers(1 + (length > 8) * 2, length + 1)) for length in shape[1:]))
    samples, written = rng.integers(1, 6, shape, np.uint16) * 1000, np.zeros(shape, np.uint16)

    def write(box, block):
        assert all(part.start % side == 0 for part, side in zip(box, chunk, strict=True))
        written[box] += block

    pyramid = Pyramid((shape, half), chunk, samples.dtype, Method(filter))
    runs = list(beams.Beams(pyramid, Execution(jobs=2)).halves(ArrayReader(samples), write, lambda _: None))
    np.testing.assert_array_equal(written, samples)
    np.testing.assert_array_equal(
        np.concatenate(runs, axis=None).reshape(half), tiletool.resample(samples, half, filter=filter)
    )
