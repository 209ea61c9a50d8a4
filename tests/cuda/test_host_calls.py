"""What the host asks of the driver: few launches, no queries, and no waits that it can do without."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tiletool
from tests import emulator
from tests.resample.checks import noise

pytestmark = pytest.mark.emulated


def test_a_repeated_call_is_one_launch_and_nothing_else(cupy):
    source, out = cupy.asarray(noise((30, 40, 3), "u1")), cupy.empty((12, 16, 3), np.uint8)
    tiletool.resample(source, out.shape, out=out)
    with emulator.counting() as calls:
        tiletool.resample(source, out.shape, out=out, device="cuda")
    # The other two are CuPy's way to the thread's current device, and do not reach the driver.
    assert set(calls) == {"launchKernel", "getDevice", "_ensure_context"} and calls["launchKernel"] == 1


def test_opening_a_gpu_is_counted_as_queries(cuda):
    with emulator.counting() as calls:
        emulator.finding.why_no_gpu()
    assert calls["queries"] > 0


def test_a_new_size_waits_for_no_table_of_weights_on_any_stream(cupy):
    host = noise((31, 43, 3), "u1")

    def on_a_new_stream(_):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            return tiletool.resample(cupy.asarray(host), (13, 17, 3)), stream

    with emulator.counting() as calls, ThreadPoolExecutor(2) as pool:
        results = [on_a_new_stream(0), on_a_new_stream(1), *pool.map(on_a_new_stream, range(2))]
    assert calls["waits"] == 0
    for result, stream in reversed(results):  # so the first stream's tables have yet to be made
        assert np.abs(result.get(stream).astype(int) - tiletool.resample(host, result.shape)).max() <= 1


@pytest.mark.parametrize(("longest", "launches"), [(700, 3), (4000, 4)], ids=["mild shrinks", "some strong"])
@pytest.mark.parametrize("is_resident", [False, True])
def test_90_pictures_of_mixed_sizes_take_four_launches_and_one_wait(cupy, longest, launches, is_resident):
    heights = np.random.default_rng(0).integers(230, longest // 2, 90)
    pictures = [
        np.zeros((height, height * 4 // 3 + place, 3), np.uint8) for place, height in enumerate(heights.tolist())
    ]
    pictures = [cupy.empty(each.shape, each.dtype) for each in pictures] if is_resident else pictures
    with emulator.dropping_launches(), emulator.counting() as calls:
        assert tiletool.resample_batch(pictures, 224, fit="cover", device="cuda").shape == (90, 224, 224, 3)
    assert (calls["launchKernel"], calls["waits"]) == (launches, 0 if is_resident else 1)
