"""Finding a GPU, or saying what is missing."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import emulator
from tile_engine.cuda import driver
from tile_engine.cuda.driver import gpu_count, why_no_gpu
from tile_engine.cuda.gpu import open_gpu
from tile_engine.errors import DeviceError


def python(program, environment=None):
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.fixture
def set_driver(cuda, monkeypatch):
    return lambda name, value: monkeypatch.setattr(emulator.driver_variable(name), "value", value)


def test_without_a_driver_there_is_no_gpu(monkeypatch, tmp_path):
    monkeypatch.setattr("tile_engine.cuda.gpu._opened", {})
    monkeypatch.setattr(driver, "_LIBRARY", str(tmp_path / "libcuda.so.1"))
    assert gpu_count() == 0
    with pytest.raises(DeviceError, match="cannot use cuda:0: there is no NVIDIA driver"):
        open_gpu(0)


def test_looking_for_a_gpu_does_not_import_cupy(tmp_path):
    (tmp_path / "cupy.py").touch()
    program = f"""
import sys
sys.path.insert(0, {str(tmp_path)!r})
from tile_engine.cuda import driver, gpu, launch
driver.gpu_count(), driver.why_no_gpu(), gpu.is_device_array([])
print("cupy" in sys.modules)"""
    assert python(program) == "False"


def test_a_gpu_is_opened_once_and_names_its_software(cuda):
    assert why_no_gpu() is None
    with ThreadPoolExecutor(4) as pool:
        (gpu,) = set(pool.map(open_gpu, [0] * 4))
    assert all(part in gpu.identity for part in (gpu.name, "driver for CUDA 1", "NVRTC 1", "CuPy 1"))


@pytest.mark.parametrize("index", [-1, 99])
def test_a_wrong_index_lists_the_gpus(cuda, index):
    with pytest.raises(DeviceError, match=f"cannot use cuda:{index}: this machine has only cuda:0"):
        open_gpu(index)


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("variable", "value", "count", "reason"),
    [
        ("gpu_count", 0, 0, "sees no GPU"),
        ("start_status", 803, 0, "does not start (CUDA error 803)"),
        ("cuda_version", 11080, 2, "runs CUDA 11, and CUDA 12 or later is needed"),
        ("cuda_version", 12040, 2, "NVRTC 13 is too new for a driver that runs CUDA 12"),
    ],
)
def test_a_driver_that_cannot_serve_says_why(set_driver, variable, value, count, reason):
    set_driver(variable, value)
    assert gpu_count() == count
    assert reason in why_no_gpu()


@pytest.mark.emulated
@pytest.mark.parametrize(("version", "extra"), [(12080, "cuda12"), (13000, "cuda13"), (14000, "cuda13")])
def test_missing_cupy_names_the_extra_for_this_driver(set_driver, monkeypatch, version, extra):
    set_driver("cuda_version", version)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert why_no_gpu().startswith(f"CuPy is not installed: run `pip install '.[{extra}]'`")


@pytest.mark.emulated
def test_missing_nvrtc_is_named(cuda):
    program = """
import sys
sys.modules["cuda.pathfinder"] = None
from tile_engine.cuda.driver import why_no_gpu
print(why_no_gpu())"""
    assert python(program, emulator.environment()).startswith("NVRTC, the CUDA compiler library, is not installed: run")


@pytest.mark.emulated
def test_a_cupy_that_fails_to_import_is_a_device_error(cuda, tmp_path):
    (tmp_path / "cupy.py").write_text("raise NotADirectoryError('no cache folder')")
    program = f"""
import sys
del sys.modules["cupy"]
sys.path.insert(0, {str(tmp_path)!r})
from tile_engine.cuda.gpu import DeviceError, open_gpu
try:
    open_gpu(0)
except DeviceError as error:
    print(error)"""
    assert python(program, emulator.environment()) == "CuPy is installed but does not load: no cache folder"


@pytest.mark.emulated
def test_a_child_process_runs_kernels_on_the_emulated_gpu(cuda):
    program = """
import numpy as np
from tests.emulator.handwritten import kernel, run
from tile_engine.cuda.gpu import open_gpu
values = np.int32([1, 2, 3])
print(run(open_gpu(1), kernel("const int* a, int* out", "out[t] = 2 * a[t];", threads=3), values, values))"""
    assert python(program, emulator.environment()) == "[2 4 6]"
