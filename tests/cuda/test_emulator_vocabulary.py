"""CUDA's words mean the same emulated as on a GPU. These run on either."""

import numpy as np
import pytest

from tests.emulator.handwritten import C_TYPES, kernel, run
from tile_engine.cuda.gpu import open_gpu

pytestmark = pytest.mark.usefixtures("cuda")


@pytest.mark.parametrize("c_type", ["int", "unsigned", "long long", "unsigned long long", "float", "double"])
def test_a_shuffle_stays_inside_its_segment(c_type):
    probe = kernel(
        f"const {c_type}* a, {c_type}* out, int delta, int width",
        "out[i] = __shfl_down_sync(~0u, a[i], delta, width);",
    )
    dtype = np.dtype(C_TYPES[c_type])
    values = np.random.default_rng(0).integers(0, 2 ** (8 * dtype.itemsize - 1), 64).astype(dtype)
    lanes = np.arange(64)
    for delta, width in [(1, 2), (3, 4), (4, 8), (1, 16), (16, 32)]:
        expected = values[np.where(lanes % width + delta < width, lanes + delta, lanes)]
        np.testing.assert_array_equal(run(open_gpu(0), probe, values, values, delta, width), expected)


def test_halves_of_a_warp_shuffle_apart_under_their_own_masks():
    body = """
        if (t < 16) out[t] = __shfl_down_sync(0x0000ffff, a[t], 1, 16);
        else out[t] = __shfl_down_sync(0xffff0000, a[t], 2, 16);"""
    values = np.arange(32, dtype=np.int32)
    out = run(open_gpu(0), kernel("const int* a, int* out", body, threads=32), values, values)
    assert out.tolist() == [*range(1, 16), 15, *range(18, 32), 30, 31]


@pytest.mark.parametrize("threads", [1, 31, 33, 100, 1024])
def test_a_block_of_any_size_sums_by_shuffles_then_shared_memory(threads):
    body = f"""
        int* partial = SHARED_ARRAY(int, 0, 128);
        const int lanes = {threads} - t / 32 * 32;
        const unsigned mask = lanes >= 32 ? ~0u : (1u << lanes) - 1;
        int sum = a[i];
        #pragma unroll
        for (int delta = 16; delta; delta /= 2) {{
          const int other = __shfl_down_sync(mask, sum, delta, 32);
          if (t % 32 + delta < lanes) sum += other;
        }}
        if (t % 32 == 0) partial[t / 32] = sum;
        __syncthreads();
        if (t == 0) {{
          for (int warp = 1; warp * 32 < {threads}; ++warp) sum += partial[warp];
          out[blockIdx.x] = sum;
        }}"""
    values = np.random.default_rng(threads).integers(-1000, 1000, (3, threads), np.int32)
    expected = values.sum(axis=1, dtype=np.int32)
    probe = kernel("const int* a, int* out", body, threads)
    np.testing.assert_array_equal(run(open_gpu(0), probe, values, expected, blocks=3, shared_bytes=128), expected)


def test_stages_that_overlap_share_their_bytes():
    body = """
        int* whole = SHARED_ARRAY(int, 0, 256);
        int* second_half = SHARED_ARRAY(int, 128, 128);
        whole[t] = a[t];
        __syncthreads();
        out[t] = second_half[t % 32];"""
    values = np.arange(64, dtype=np.int32)
    out = run(open_gpu(0), kernel("const int* a, int* out", body), values, values, shared_bytes=256)
    np.testing.assert_array_equal(out, np.tile(values[32:], 2))


def test_a_constant_table_can_be_read_through_a_pointer():
    body = "static const int squares[4] = {0, 1, 4, 9}; out[t] = load(squares + a[t]);"
    values = np.arange(64, dtype=np.int32) % 4
    np.testing.assert_array_equal(run(open_gpu(0), kernel("const int* a, int* out", body), values, values), values**2)


def test_every_float16_widens_exactly():
    halves = np.arange(2**16, dtype=np.uint16)
    expected = halves.view(np.float16).astype(np.float32)
    probe = kernel("const unsigned short* a, float* out", "out[i] = half_to_float(a[i]);")
    out = run(open_gpu(0), probe, halves, expected, blocks=halves.size // 64)
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(out), ~is_number)
    assert out[is_number].tobytes() == expected[is_number].tobytes()


def test_narrowing_to_float16_rounds_to_even_around_every_tie():
    finite = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (finite + np.append(finite[1:], np.float32(65536))) / 2
    extremes = np.resize(np.float32([np.inf, 1e30, 1e-30, 1e-45]), 64)
    values = np.concatenate([finite, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), extremes])
    values = np.concatenate([values, -values])
    with np.errstate(over="ignore"):
        expected = values.astype(np.float16).view(np.uint16)
    probe = kernel("const float* a, unsigned short* out", "out[i] = float_to_half(a[i]);")
    np.testing.assert_array_equal(run(open_gpu(0), probe, values, expected, blocks=values.size // 64), expected)
    assert np.isnan(run(open_gpu(0), probe, np.full(64, np.nan, np.float32), expected[:64]).view(np.float16)).all()


@pytest.mark.parametrize(("c_type", "suffix", "tolerance"), [("float", "f", 1e-6), ("double", "", 1e-14)])
def test_maths_functions_match_numpy(c_type, suffix, tolerance):
    functions = {"sqrt": np.sqrt, "fabs": np.abs, "floor": np.floor, "rint": np.rint, "exp": np.exp, "log": np.log}
    body = "\n".join(f"out[{row} * 64 + t] = {name}{suffix}(a[t]);" for row, name in enumerate(functions))
    values = (np.arange(1, 65) / 4).astype(C_TYPES[c_type])
    expected = np.stack([function(values) for function in functions.values()])
    out = run(open_gpu(0), kernel(f"const {c_type}* a, {c_type}* out", body), values, expected)
    np.testing.assert_allclose(out, expected, rtol=tolerance)


def test_only_an_explicit_fma_fuses():
    body = "out[0] = a[0] * a[0] + a[1]; out[1] = fmaf(a[0], a[0], a[1]);"
    values = np.float32([1 + 2**-12, -1])
    out = run(open_gpu(0), kernel("const float* a, float* out", body, threads=1), values, values)
    assert out.tolist() == [2**-11, 2**-11 + 2**-24]


def test_subnormals_survive_arithmetic():
    values = np.float32([2**-140])
    probe = kernel("const float* a, float* out", "out[0] = a[0] * 0.5f;", threads=1)
    assert run(open_gpu(0), probe, values, values).tolist() == [2**-141]


def test_bit_casts_keep_the_bits():
    body = """
        out[0] = __int_as_float(__float_as_int((float)a[0]) + 1);
        out[1] = __longlong_as_double(__double_as_longlong(a[1]) + 1);"""
    out = run(open_gpu(0), kernel("const double* a, double* out", body, threads=1), np.ones(2), np.ones(2))
    assert out.tolist() == [1 + 2**-23, 1 + 2**-52]
