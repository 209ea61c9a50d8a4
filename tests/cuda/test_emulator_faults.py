"""Planted faults. Each must be reported, and the same kernel with its fault repaired must pass."""

import numpy as np
import pytest

from tests.emulator.handwritten import fetch, kernel, launch, run
from tile_engine.cuda.gpu import open_gpu
from tile_engine.errors import DeviceError

pytestmark = [pytest.mark.emulated, pytest.mark.usefixtures("cuda")]

VALUES = np.arange(128, dtype=np.float32)
PARAMETERS = "const float* a, float* out"
STAGES = "float* s = SHARED_ARRAY(float, 0, 256); float* next = SHARED_ARRAY(float, 256, 256);\n"
SYNC = "__syncthreads();"

# The body, then what fills its @ when it is right and when it is wrong, then the report.
FAULTS = {
    "no barrier after staging": (
        f"s[t] = 0; {SYNC} s[t] = a[i]; @ out[i] = s[t ? t - 1 : 0];",
        (SYNC, ""),
        r"race with another thread's store: 4-byte load at byte 0 of shared\+0",
    ),
    "no barrier before a refill": (
        f"s[t] = a[i]; {SYNC} out[i] = s[t < 63 ? t + 1 : t]; @ s[t] = 0;",
        (SYNC, ""),
        "race with another thread's load",
    ),
    "the last of many readers overwrites": (
        f"s[t] = a[i]; {SYNC} out[i] = s[0]; @ if (t == 63) s[0] = 0;",
        (SYNC, ""),
        "race with another thread's load",
    ),
    "a shuffle is no barrier": (
        "s[t] = a[i]; @ out[i] = s[t ^ 1];",
        (SYNC, "__shfl_down_sync(~0u, t, 1, 32);"),
        "race with another thread's store",
    ),
    "overlapping stages in use together": (
        "float* alias = SHARED_ARRAY(float, 4, 256); s[t] = 1; @ alias[t] = 2;",
        (SYNC, ""),
        "race with another thread's store",
    ),
    "no barrier between emptying bins and updating them": (
        "int* bins = (int*)s; bins[t] = 0; @ atomicAdd(bins + t / 2, 1);",
        (SYNC, ""),
        "race with another thread's store",
    ),
    "no barrier between updating bins and reading them": (
        f"int* bins = (int*)s; bins[t] = 0; {SYNC} atomicMax(bins + t / 2, 1); @ out[i] = bins[t];",
        (SYNC, ""),
        "race with another thread's",
    ),
    "a bin updated without an atomic": (
        f"int* bins = (int*)s; bins[t] = 0; {SYNC} @;",
        ("atomicAdd(bins + t / 2, 1)", "bins[t / 2] += 1"),
        "race with another thread's store",
    ),
    "a bin that was never emptied": (
        f"int* bins = (int*)s; if (t < @) bins[t] = 0; {SYNC} atomicAdd(bins + t, 1);",
        ("64", "63"),
        "uninitialised: 4-byte atomic",
    ),
    "two threads store one output": ("out[@] = a[i];", ("i", "i / 2"), "race with another thread's store"),
    "two blocks store one output": ("out[@] = a[i];", ("i", "t"), "race with another block's store"),
    "a block loads another's output": (
        "out[i] = 1; float seen = out[@];",
        ("i", "t"),
        "race with another block's store",
    ),
    "load past the end, value unused": (
        "float unused = a[@];",
        ("i", "i + 1"),
        "block 1, thread 63: out of bounds: 4-byte load at byte 512 of a",
    ),
    "load through a helper": ("out[i] = load(a + @);", ("i", "i + 1"), r"out of bounds.*out\[i\] = load"),
    "store before the start": ("out[@] = 0;", ("i", "i - 1"), "out of bounds: 4-byte store at byte -4 of out"),
    "wild address": ("out[i] = a[@];", ("i", "1LL << 40"), "out of bounds"),
    "one stage runs into the next": ("s[@] = 0;", ("t", "t + 1"), r"out of bounds: .* byte 256 of shared\+0"),
    "one stage runs back into the last": ("next[@] = 0;", ("t", "t - 1"), r"out of bounds: .* byte -4 of shared\+256"),
    "stage larger than the launch's": ("SHARED_ARRAY(float, 256, @);", ("256", "260"), "the launch has 512"),
    "thread's own array overrun": ("float own[4]; own[t % @] = 0;", ("4", "5"), "thread's own array"),
    "lane past its pack": ("Pack<float, 4> v; v.lane[t % @] = 0;", ("4", "5"), "thread's own array"),
    "misaligned wide load": (
        "const Pack<float, 4> v = *(const Pack<float, 4>*)(a + @);",
        ("4", "2"),
        "misaligned: 16-byte load at byte 8 of a",
    ),
    "misaligned wide shared store": (
        "Pack<float, 2> v = {}; if (t == 0) *(Pack<float, 2>*)(s + @) = v;",
        ("2", "1"),
        "misaligned: 8-byte store",
    ),
    "pack wider than an instruction": (
        "const auto v = *(const Pack<float, @>*)a;",
        ("4", "8"),
        "no GPU instruction has this width",
    ),
    "uninitialised shared load": (
        f"if (t < @) s[t] = 1; {SYNC} out[i] = s[t];",
        ("64", "63"),
        r"uninitialised: 4-byte load at byte 252 of shared\+0",
    ),
    "shared value left by the last block": (
        "if (blockIdx.x < @) s[t] = 1; out[i] = s[t];",
        ("2", "1"),
        "block 1, thread 0: uninitialised",
    ),
    "accumulating into an empty output": ("out[i] @ a[i];", ("=", "+="), "uninitialised: .* of out"),
    "store to an input": ("((float*)@)[i] = 0;", ("out", "a"), "read-only"),
    "barrier after a return": (
        f"if (t >= @) return; {SYNC}",
        ("64", "60"),
        "divergent barrier: thread 60 has returned",
    ),
    "barriers in two branches": (
        f"if (t < @) {{ {SYNC} }} else {{ {SYNC} }}",
        ("64", "32"),
        "divergent barrier: thread 32 waits at another",
    ),
    "shuffle with an absent lane": (
        "if (t < 31) __shfl_down_sync(@, t, 1, 32);",
        ("0x7fffffff", "~0u"),
        "names lane 31",
    ),
    "shuffles in two branches": (
        "if (t < @) __shfl_down_sync(~0u, t, 1, 32); else __shfl_down_sync(~0u, t, 2, 32);",
        ("32", "16"),
        "names lane 16",
    ),
    "shuffle mask without its caller": ("__shfl_down_sync(@, t, 1, 32);", ("~0u", "~1u"), "leaves out the caller"),
    "shuffle of an odd width": ("__shfl_down_sync(~0u, t, 1, @);", ("8", "6"), "not a power of two"),
    "division by zero": ("out[i] = 7 / (t + @);", ("1", "0"), "division by zero"),
}


@pytest.mark.parametrize(("body", "fillings", "report"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_reported(body, fillings, report):
    right, wrong = (kernel(PARAMETERS, STAGES + body.replace("@", filling)) for filling in fillings)
    run(open_gpu(0), right, VALUES, VALUES, blocks=2, shared_bytes=512)
    with pytest.raises(DeviceError, match=report):
        run(open_gpu(0), wrong, VALUES, VALUES, blocks=2, shared_bytes=512)


def test_a_store_races_with_an_earlier_blocks_load_even_after_its_own():
    gpu = open_gpu(0)
    probe = kernel("float* x", "float seen = x[t]; if (blockIdx.x == 1) x[t] = seen;")
    launch(gpu, probe, 2, 0, [gpu.upload(VALUES)])
    with pytest.raises(DeviceError, match="race with another block's load"):
        gpu.synchronize()


def test_two_arguments_that_overlap_can_race():
    gpu = open_gpu(0)
    values = gpu.upload(VALUES)
    launch(gpu, kernel(PARAMETERS, "out[i] = a[i];"), 1, 0, [values[:64], values[1:65]])
    with pytest.raises(DeviceError, match="race with another thread's store"):
        gpu.synchronize()


@pytest.mark.parametrize("view", [np.s_[:63], np.s_[::2]], ids=["past a slice", "between strided elements"])
def test_the_rest_of_an_allocation_is_outside_a_view(view):
    gpu = open_gpu(0)
    launch(gpu, kernel("float* out", "out[i] = 0;"), 1, 0, [gpu.upload(VALUES)[view]])
    with pytest.raises(DeviceError, match="out of bounds"):
        gpu.synchronize()


def test_a_wide_load_may_not_straddle_the_end():
    probe = kernel(PARAMETERS, "const Pack<float, 4> v = *(const Pack<float, 4>*)(a + 4);")
    with pytest.raises(DeviceError, match="out of bounds: 16-byte load at byte 16 of a"):
        run(open_gpu(0), probe, VALUES[:7], VALUES)


def test_what_no_kernel_stored_comes_back_poisoned():
    out = run(open_gpu(0), kernel(PARAMETERS, "out[i] = a[i];"), VALUES, VALUES)
    assert np.array_equal(out[:64], VALUES[:64])
    assert np.isnan(out[64:]).all()


def test_a_shuffle_from_past_the_block_gives_poison():
    gpu = open_gpu(0)
    out = gpu.empty((5,), np.float32)
    launch(gpu, kernel("float* out", "out[t] = __shfl_down_sync(~0u, (float)t, 1, 32);", threads=5), 1, 0, [out])
    np.testing.assert_array_equal(fetch(gpu, out), [1, 2, 3, 4, np.nan])
