"""Transfers, streams and the lifetimes of buffers."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests import emulator
from tests.emulator.handwritten import fetch, kernel, launch, run
from tile_engine.cuda import transfers
from tile_engine.cuda.gpu import is_device_array, open_gpu
from tile_engine.errors import EngineError
from tiletool.runtime.threads import in_turns

VALUES = np.arange(64, dtype=np.float32)
SHIFT = kernel("const float* a, float* out, int shift", "out[i] = a[i] + shift;")

VIEWS = {
    "whole": lambda array: array,
    "reversed and strided": lambda array: array[::-1, 1::2, ::-3],
    "transposed": lambda array: array.transpose(2, 0, 1),
    "one long row": lambda array: array.reshape(1, -1),
    "no axes": lambda array: array[1, 2, 3, ...],
    "empty": lambda array: array[:, :0],
    "swapped bytes": lambda array: array.view(array.dtype.newbyteorder()),
}


@pytest.fixture
def gpu(cuda):
    return open_gpu(0)


def in_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.mark.parametrize("chunk_bytes", [10, 100, 1000, transfers.CHUNK_BYTES])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_view_goes_up_and_comes_back(gpu, monkeypatch, view, chunk_bytes):
    monkeypatch.setattr(transfers, "CHUNK_BYTES", chunk_bytes)
    source = np.arange(1, 1 + 5 * 7 * 11, dtype=np.int32).reshape(5, 7, 11)
    array = gpu.upload(view(source))
    assert array.flags.c_contiguous
    np.testing.assert_array_equal(fetch(gpu, array), view(source))

    target, expected = np.zeros_like(source), np.zeros_like(source)
    view(expected)[...] = view(source)
    gpu.download(array, view(target))
    np.testing.assert_array_equal(target, expected)


def test_a_broadcast_is_uploaded_in_full(gpu):
    source = np.broadcast_to(VALUES, (3, 64))
    np.testing.assert_array_equal(fetch(gpu, gpu.upload(source)), source)


def test_a_strided_device_array_can_be_downloaded(gpu):
    source = VALUES.reshape(8, 8)
    np.testing.assert_array_equal(fetch(gpu, gpu.upload(source).T[::-2]), source.T[::-2])


@pytest.mark.parametrize("out", [np.empty(63, np.float32), np.empty(64, np.int32)], ids=["shape", "type"])
def test_a_download_must_match_its_target(gpu, out):
    with pytest.raises(EngineError, match=r"cannot download float32 \(64,\) into"):
        gpu.download(gpu.upload(VALUES), out)


def test_the_source_may_change_as_soon_as_upload_returns(gpu):
    source = VALUES.copy()
    array = gpu.upload(source)
    source[:] = -1
    np.testing.assert_array_equal(fetch(gpu, array), VALUES)


@pytest.mark.emulated
def test_an_upload_leaves_two_chunks_in_flight_and_no_more(gpu, monkeypatch):
    monkeypatch.setattr(transfers, "CHUNK_BYTES", 16)
    with emulator.counting() as calls:
        gpu.upload(VALUES)
    assert (calls["memcpyAsync"], calls["waits"], len(gpu._transfers._held)) == (16, 14, 2)
    gpu.synchronize()
    assert not gpu._transfers._held


def test_threads_work_side_by_side_and_share_a_synchronized_array(gpu):
    table = gpu.upload(VALUES)
    gpu.synchronize()
    all_have_launched = threading.Barrier(4, timeout=120)

    def work(shift):
        with gpu.active(gpu.own_stream()):
            launch(gpu, SHIFT, 1, 0, [table, out := gpu.empty((64,), np.float32), shift])
            all_have_launched.wait()
            return fetch(gpu, out)

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(work, range(4))), VALUES + np.arange(4)[:, None])


@pytest.mark.emulated
def test_a_thread_waits_neither_for_another_nor_for_the_default_stream(gpu, cupy):
    with emulator.memory_limit(1 << 20):  # for memory that nothing has written before
        with gpu.active(gpu.own_stream()):
            ours = gpu.upload(VALUES)
        callers = cupy.asarray(VALUES)

    def fetch_both():
        with gpu.active(gpu.own_stream()):
            return [fetch(gpu, ours), fetch(gpu, callers)]

    assert np.isnan(in_another_thread(fetch_both)).all()


def test_work_keeps_order_with_the_callers_stream(gpu, cupy):
    with cupy.cuda.Stream(non_blocking=True):
        launch(gpu, SHIFT, 1, 0, [cupy.asarray(VALUES), out := gpu.empty((64,), np.float32), 1])
        np.testing.assert_array_equal(out.get(), VALUES + 1)


def test_timing_gives_a_time_for_each_launch_of_this_work_on_any_of_its_threads(gpu):
    with gpu.timing() as seconds:
        list(in_turns(lambda shift: run(gpu, SHIFT, VALUES, VALUES, shift), (1, 2), ahead=2))
        in_another_thread(lambda: run(gpu, SHIFT, VALUES, VALUES, 3))
    assert len(seconds) == 2 and min(seconds) > 0


def test_running_out_of_memory_is_a_memory_error_and_smaller_work_still_runs(gpu, cupy):
    (pool := cupy.cuda.MemoryPool()).set_limit(size=64 << 20)
    with cupy.cuda.using_allocator(pool.malloc):
        with pytest.raises(MemoryError):
            gpu.empty((1 << 30,), np.uint8)
        np.testing.assert_array_equal(run(gpu, SHIFT, VALUES, VALUES, 1), VALUES + 1)


@pytest.mark.emulated
def test_an_array_that_is_dropped_makes_room_at_once(gpu):
    with emulator.memory_limit(1024):
        first = gpu.upload(np.zeros(1024, np.uint8))
        with pytest.raises(MemoryError):
            gpu.empty((1024,), np.uint8)
        del first
        assert gpu.empty((1024,), np.uint8).nbytes == 1024


@pytest.mark.emulated
def test_running_out_of_pinned_memory_is_a_memory_error(gpu, cupy, monkeypatch):
    def refuse(size):
        raise cupy.cuda.runtime.CUDARuntimeError(2)

    monkeypatch.setattr(cupy.cuda, "alloc_pinned_memory", refuse)
    with pytest.raises(MemoryError, match="cuda:0 is out of memory"):
        gpu.upload(VALUES)


def test_only_cupy_arrays_are_device_arrays(gpu):
    assert [is_device_array(value) for value in (gpu.upload(VALUES), VALUES, 1)] == [True, False, False]
