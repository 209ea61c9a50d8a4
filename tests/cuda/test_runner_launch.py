"""The launch function's conversions and refusals."""

import dataclasses
import importlib

import numpy as np
import pytest

from tests.emulator.handwritten import C_TYPES, fetch, kernel, launch, run
from tile_engine import Array, Axis, Definition, Kernel
from tile_engine.cuda.gpu import open_gpu
from tile_engine.errors import CapacityError, DeviceError, EngineError

VALUES = np.arange(64, dtype=np.float32)
SHIFT = kernel("const float* a, float* out, int shift", "out[i] = a[i] + shift;")
DOUBLING = Kernel(Definition("out", [i := Axis("i")], 2 * Array("a", np.float32, [i])[i]), device="cuda")


@pytest.fixture
def gpu(cuda):
    return open_gpu(0)


def test_python_numbers_take_their_parameters_types(gpu):
    scalars = [True, -128, 255, -32768, 65535, -(2**31), 2**32 - 1, -(2**62), 2**63, 3, 0.1]
    parameters = ", ".join(f"{c_type} p{n}" for n, c_type in enumerate(C_TYPES))
    body = "".join(f"out[{n}] = p{n};" for n in range(len(C_TYPES)))
    out = gpu.empty((len(scalars),), np.float64)
    launch(gpu, kernel(f"double* out, {parameters}", body, threads=1), 1, 0, [out, *scalars])
    assert fetch(gpu, out).tolist() == scalars


def test_a_strided_view_goes_as_the_address_of_its_first_element(gpu):
    probe = kernel("const float* a, float* out, long long stride", "out[i] = a[i * stride];", threads=21)
    out = gpu.empty((21,), np.float32)
    launch(gpu, probe, 1, 0, [gpu.upload(VALUES)[62::-3], out, -3])
    np.testing.assert_array_equal(fetch(gpu, out), VALUES[62::-3])


def test_an_empty_grid_runs_nothing(gpu):
    values = gpu.upload(VALUES)
    launch(gpu, SHIFT, 0, 0, [values, values, 1])
    np.testing.assert_array_equal(fetch(gpu, values), VALUES)


def test_a_kernel_may_use_all_of_the_shared_memory(gpu):
    body = f"""
        float* top = SHARED_ARRAY(float, {gpu.shared_limit - 256}, 256);
        top[t] = a[t];
        __syncthreads();
        out[t] = top[63 - t];"""
    out = run(gpu, kernel("const float* a, float* out", body), VALUES, VALUES, shared_bytes=gpu.shared_limit)
    np.testing.assert_array_equal(out, VALUES[::-1])


def test_more_shared_memory_than_the_gpu_has_is_a_capacity_error(gpu):
    with pytest.raises(CapacityError, match=f"{gpu.shared_limit + 1:,} bytes per block.* has {gpu.shared_limit:,}"):
        run(gpu, SHIFT, VALUES, VALUES, 1, shared_bytes=gpu.shared_limit + 1)


@pytest.mark.parametrize(
    ("threads", "blocks", "shared_bytes", "message"),
    [
        (0, 1, 0, "0 threads"),
        (1025, 1, 0, "1,025 threads"),
        (64, -1, 0, "-1 blocks"),
        (64, 2**31, 0, "2,147,483,648 blocks"),
        (64, 1, -4, "-4 bytes"),
    ],
)
def test_sizes_outside_cudas_limits_are_refused(gpu, threads, blocks, shared_bytes, message):
    with pytest.raises(EngineError, match=message):
        run(
            gpu,
            dataclasses.replace(SHIFT, threads=threads),
            VALUES,
            VALUES,
            1,
            blocks=blocks,
            shared_bytes=shared_bytes,
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda x: [x, x, 1.5], "shift of probe must be an integer, not float"),
        (lambda x: [x, x, x], "must be an integer"),
        (lambda x: [x, x, 2**31], "2,147,483,648, which does not fit int32"),
        (lambda x: [x, x, np.int64(-(2**31) - 1)], "does not fit int32"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(gpu, arguments, message):
    with pytest.raises(EngineError, match=message):
        launch(gpu, SHIFT, 1, 0, arguments(gpu.upload(VALUES)))


@pytest.mark.parametrize(
    ("spoilt", "message"),
    [
        (lambda x: VALUES.tolist(), "a must be a CuPy or NumPy array to run on a GPU, not list"),
        (lambda x: x.view(np.int32), "a must be 1-dimensional float32, not 1-dimensional int32"),
        (lambda x: x.view(np.uint8)[1:-3].view(np.float32), "a is not aligned to its 4-byte elements"),
    ],
)
def test_a_wrong_array_is_refused_by_name(gpu, spoilt, message):
    with pytest.raises(EngineError, match=message):
        DOUBLING.run({"a": spoilt(gpu.upload(VALUES))})


def test_a_float_parameter_takes_only_numbers(gpu):
    with pytest.raises(EngineError, match="must be a real number, not str"):
        launch(gpu, kernel("float scale", ""), 1, 0, ["2"])


def test_a_missing_kernel_is_a_device_error(gpu):
    with pytest.raises(DeviceError, match=r"cuda:0 failed: .*NOT_FOUND"):
        run(gpu, dataclasses.replace(SHIFT, name="absent"), VALUES, VALUES, 1)


@pytest.mark.emulated
def test_each_gpu_runs_its_own_kernels_and_the_current_device_is_left_alone(gpu):
    second = open_gpu(1)
    assert (gpu.architecture, second.architecture, second.shared_limit) == ("sm_90", "sm_75", 65_536)
    for each in (gpu, second):
        np.testing.assert_array_equal(run(each, SHIFT, VALUES, VALUES, 2), VALUES + 2)
    assert importlib.import_module("cupy").cuda.runtime.getDevice() == 0


@pytest.mark.emulated
def test_an_array_on_another_gpu_is_refused(gpu):
    elsewhere = open_gpu(1).upload(VALUES)
    with pytest.raises(EngineError, match="a is on cuda:1, and the kernel runs on cuda:0"):
        DOUBLING.run({"a": elsewhere})
    with pytest.raises(EngineError, match="is on cuda:1"):
        fetch(gpu, elsewhere)
