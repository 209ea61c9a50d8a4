"""Mistakes around the kernels, which only the real CuPy shows."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest

import tiletool
from tests import emulator
from tests.emulator.handwritten import kernel, launch
from tile_engine import DeviceError, open_gpu, why_no_gpu
from tiletool.ops.resample import checking
from tiletool.tuning import self_check

VALUES = np.arange(48 * 64, dtype=np.float32).reshape(48, 64)
WORDS = np.arange(256, dtype=np.uint8)

# Each function, with its input and the right result.
CALLS = {
    "resample": (lambda a: tiletool.resample(a, (24, 64), "area"), VALUES, VALUES.reshape(24, 2, 64).mean(1)),
    "reduce": (lambda a: tiletool.reduce(a, "sum", 0), VALUES, VALUES.sum(0)),
    "decode": (lambda a: tiletool.decode(a, scheme="u8", scales=2), WORDS, WORDS * 2.0),
}


def printed_by(program):
    result = subprocess.run([sys.executable, "-c", program], env=emulator.environment(), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.parametrize("name", CALLS)
def test_a_stream_that_the_caller_uses_is_followed_and_stays_current(cupy, name):
    function, source, expected = CALLS[name]
    stream = cupy.cuda.Stream(non_blocking=True).use()
    try:
        result = function(cupy.asarray(source))
        assert cupy.cuda.get_current_stream() == stream
        np.testing.assert_array_equal(result.get(), expected)
    finally:
        cupy.cuda.Stream.null.use()


def test_work_for_the_host_leaves_the_callers_stream_current(cupy):
    stream = cupy.cuda.Stream(non_blocking=True).use()
    try:
        assert tiletool.reduce(VALUES, "max", device="cuda") == VALUES.max()
        assert cupy.cuda.get_current_stream() == stream
    finally:
        cupy.cuda.Stream.null.use()


@pytest.mark.emulated
@pytest.mark.parametrize("has_passed_before", [False, True])
def test_auto_uses_the_cpu_while_the_gpu_is_full(cuda, monkeypatch, tmp_path, has_passed_before):
    monkeypatch.setattr(checking, "_MULTIPLY_ADDS_FOR_A_GPU", 0)
    monkeypatch.setattr(self_check, "FAMILIES", {"reduce.outer": self_check.FAMILIES["reduce.outer"]})
    monkeypatch.setenv("TILETOOL_CACHE_DIR", str(tmp_path))
    function, source, expected = CALLS["resample"]
    self_check.trusted_gpu.cache_clear()
    if has_passed_before:
        assert self_check.trusted_gpu() == "cuda"
    with emulator.memory_limit(0), emulator.recording() as launches:
        np.testing.assert_array_equal(function(source), expected)
    assert not launches
    with emulator.recording() as launches:
        function(source)
    assert launches
    self_check.trusted_gpu.cache_clear()


@pytest.mark.emulated
def test_a_gpu_too_full_for_a_context_is_passed_over_and_fails_its_check(cuda):
    program = """
import numpy as np, tiletool
from tests.emulator.driver.devices import DEVICES
from tiletool.ops.resample import checking
from tiletool.tuning import diagnosis
DEVICES[0].spare_bytes = checking._MULTIPLY_ADDS_FOR_A_GPU = 0
diagnosis.FAMILIES = ["reduce.outer"]
print(tiletool.resample(np.float32([1, 3]), (1,), "area"))
print(*(f"{each.subject}: {each.detail}" for each in diagnosis.diagnose() if not each.ok), sep="\\n")"""
    resampled, failed = printed_by(program).splitlines()
    assert resampled == "[2.]"
    assert failed.startswith("cuda:0") and "too little free memory" in failed


@pytest.mark.emulated
def test_the_second_gpu_is_used_without_opening_the_first(cuda):
    program = """
import cupy, numpy as np, tiletool
from tests.emulator.driver.devices import DEVICES
from tile_engine import open_gpu
values = np.ones((8, 8), np.uint8)
for source in (values, open_gpu(1).upload(values), open_gpu(1).upload(values)[::2]):
    tiletool.resample(source, (3, 8), device="cuda:1")
    tiletool.reduce(source, "sum", 0, device="cuda:1")
    tiletool.decode(source, scheme="u8", scales=2, device="cuda:1")
print([device.is_open for device in DEVICES], cupy.cuda.runtime.getDevice())"""
    assert printed_by(program) == "[False, True] 0"


@pytest.mark.emulated
@pytest.mark.parametrize("has_cupy", [False, True])
def test_a_v100_under_a_cuda_13_driver_is_told_of_cuda12(cuda, monkeypatch, has_cupy):
    monkeypatch.setattr(emulator.driver_variable("first_capability"), "value", 70)
    if not has_cupy:
        monkeypatch.setitem(sys.modules, "cupy", None)
    assert "pip install '.[cuda12]'" in (why_no_gpu() or "")


class Exported:
    """An array of some other library."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("name", CALLS)
def test_a_dlpack_array_on_a_gpu_is_taken(cupy, name):
    function, source, expected = CALLS[name]
    np.testing.assert_array_equal(function(Exported(cupy.asarray(source))).get(), expected)


@pytest.mark.emulated
def test_buffers_are_freed_after_a_fault_that_ruins_the_context(cupy, monkeypatch):
    gpu, allocate, buffers = open_gpu(0), cupy.cuda.alloc_pinned_memory, []

    def watched(size):
        buffers.append(weakref.ref(buffer := np.frombuffer(allocate(size), np.uint8)))
        return buffer

    monkeypatch.setattr(cupy.cuda, "alloc_pinned_memory", watched)
    launch(gpu, kernel("float* out", "out[i + 1] = 0;"), 1, 0, [gpu.empty((64,), np.float32)])
    gpu.upload(VALUES)
    with pytest.raises(DeviceError, match="out of bounds"):
        gpu.synchronize()
    gc.collect()
    assert [buffer() is None for buffer in buffers] == [True]
