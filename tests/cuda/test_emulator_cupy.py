"""Planted host-side faults: the emulated driver must punish each mistake that the runner is trusted not to make."""

import numpy as np
import pytest

from tests import emulator
from tests.emulator.handwritten import kernel
from tile_engine.cuda import nvrtc

pytestmark = [pytest.mark.emulated, pytest.mark.usefixtures("cuda")]

ONE = np.float32(1)


@pytest.fixture
def fill(cupy):
    module = cupy.cuda.Module()
    module.load(nvrtc.cached_cubin(kernel("float* out, float value", "out[i] = value;").source, "sm_90"))
    return module.get_function("probe")


def pinned_sevens(cupy):
    pinned = np.ndarray(4, np.uint8, buffer=cupy.cuda.alloc_pinned_memory(4))
    pinned[:] = 7
    return pinned


@pytest.mark.parametrize("scalars", [(), (1.0,), (np.int32(1),), (ONE, ONE)], ids=str)
def test_arguments_must_match_the_declaration(cupy, fill, scalars):
    with pytest.raises(TypeError, match="probe declares"):
        fill((1,), (64,), (cupy.empty(64, np.float32), *scalars))


def test_an_empty_grid_runs_one_block(cupy, fill):
    out = cupy.empty(64, np.float32)
    fill((0,), (64,), (out, ONE))
    assert (out.get() == 1).all()


@pytest.mark.parametrize(("threads", "shared_bytes"), [(65, 0), (64, 48 * 1024 + 1)])
def test_launch_bounds_and_the_shared_memory_opt_in_are_enforced(cupy, fill, threads, shared_bytes):
    with pytest.raises(cupy.cuda.driver.CUDADriverError, match="INVALID_VALUE"):
        fill((1,), (threads,), (cupy.empty(65, np.float32), ONE), shared_mem=shared_bytes)


def test_kernel_and_arrays_must_be_on_the_current_device(cupy, fill):
    with cupy.cuda.Device(1):
        elsewhere = cupy.empty(64, np.float32)
        with pytest.raises(RuntimeError, match="kernel was loaded on device 0"):
            fill((1,), (64,), (elsewhere, ONE))
    with pytest.raises(RuntimeError, match="array is on device 1"):
        fill((1,), (64,), (elsewhere, ONE))


def test_a_pinned_buffer_reused_too_early_spoils_the_copy(cupy):
    array, pinned = cupy.empty(4, np.uint8), pinned_sevens(cupy)
    array.data.copy_from_host_async(pinned.ctypes.data, 4)
    pinned[:] = 9
    assert array.get().tolist() == [9] * 4


def test_a_pinned_buffer_freed_too_early_spoils_the_copy(cupy):
    array, pinned = cupy.empty(4, np.uint8), pinned_sevens(cupy)
    array.data.copy_from_host_async(pinned.ctypes.data, 4)
    del pinned
    np.frombuffer(cupy.cuda.alloc_pinned_memory(4), np.uint8)[:] = 9
    assert 7 not in array.get()


def test_a_copy_into_ordinary_memory_counts_as_a_wait(cupy):
    array, ordinary = cupy.asarray(np.ones(4, np.uint8)), np.zeros(4, np.uint8)
    with emulator.counting() as calls:
        array.data.copy_to_host_async(ordinary.ctypes.data, 4)
    assert calls["waits"] == 1 and ordinary.all()


@pytest.mark.parametrize("non_blocking", [False, True])
def test_only_a_blocking_stream_waits_for_the_default_one(cupy, non_blocking):
    with emulator.memory_limit(1 << 20):  # for memory that nothing has written before
        array = cupy.asarray(np.ones(1, np.float32))
    with cupy.cuda.Stream(non_blocking=non_blocking):
        assert np.isnan(array.get()[0]) == non_blocking


def test_an_array_freed_under_another_streams_kernel_is_spoilt_by_its_next_owner(cupy, fill):
    stream, array = cupy.cuda.Stream(non_blocking=True), cupy.empty(64, np.float32)
    fill((1,), (64,), (array, ONE), stream=stream)
    del array
    next_owner = cupy.asarray(np.zeros(64, np.float32))
    assert not next_owner.get().any()
    stream.synchronize()
    assert next_owner.get().all()


def test_a_fault_ruins_every_later_call(cupy, fill):
    fill((1,), (64,), (cupy.empty(63, np.float32), ONE))
    (event := cupy.cuda.Event()).record()
    for call in (event.synchronize, event.synchronize, event.record):
        with pytest.raises(RuntimeError, match="out of bounds"):
            call()
    assert not event.done


@pytest.mark.parametrize(
    "view",
    [
        lambda array: array[::-1, None, 1::2],
        lambda array: array[1, 2, 3],
        lambda array: array[..., 2:2],
        lambda array: array.transpose(2, 0, 1),
        lambda array: array.T.reshape(-1),
        lambda array: array.reshape(6, 4).view(np.uint8),
        lambda array: array[:, ::-2].copy(),
    ],
)
def test_cupys_own_copies_are_emulated(cupy, view):
    host = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    result = view(cupy.asarray(host))
    np.testing.assert_array_equal(cupy.asnumpy(result), view(host), strict=True)
