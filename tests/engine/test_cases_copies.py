"""Conformance cases Q1 to Q6: copies and quantized decodes."""

import numpy as np
import pytest

from tests.engine.running import check, run
from tile_engine import Array, Axis, Definition, Field, Kernel, Parameter, Partitioning, Scheme


def copy_of(rows, columns):
    r, c = Axis("r", rows), Axis("c", columns)
    data = np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)
    return Definition("out", (r, c), Array("x", np.float32, (r, c))[r, c]), data


def test_plain_copy_case_Q1(device):
    out, data = copy_of(8, 8)
    check(out, Partitioning(), device, {"x": data}, data)


def test_copy_over_blocks_and_warps_case_Q2(device):
    out, data = copy_of(4, 512)
    partitioning = Partitioning().leaf(r=1, c=32).planes(c=4).cubes("c", "r")
    assert Kernel(out, partitioning, device).plan({"x": data})[0].blocks == 16
    check(out, partitioning, device, {"x": data}, data)


@pytest.mark.parametrize(
    ("shape", "block", "tensor_scale", "total"),
    [
        pytest.param((8, 8), (4, 4), None, -709.6, id="block_scaled_decode_case_Q3-8x8-4x4"),
        pytest.param((8, 8), (8, 4), None, -455.2, id="block_scaled_decode_case_Q3-8x8-8x4"),
        pytest.param((8, 8), (4, 8), None, -432.8, id="block_scaled_decode_case_Q3-8x8-4x8"),
        pytest.param((16, 8), (4, 4), None, -1310.4, id="block_scaled_decode_case_Q3-16x8-4x4"),
        pytest.param((8, 8), (4, 4), 0.5, -354.8, id="two_level_decode_case_Q4-8x8"),
        pytest.param((16, 8), (4, 4), 0.25, -327.6, id="two_level_decode_case_Q4-16x8"),
        pytest.param((4, 4), (4, 4), 0.5, -47.8, id="two_level_decode_case_Q4-4x4"),
        pytest.param((8, 8), (4, 4), 0.0, 0, id="zero_tensor_scale_case_Q5"),
    ],
)
def test_block_scales_decode_a_tensor(device, shape, block, tensor_scale, total):
    r, c = Axis("r", shape[0]), Axis("c", shape[1])
    grid = (shape[0] // block[0], shape[1] // block[1])
    code = Field(Array("words", np.uint32, (r, shape[1] // 4)), (r, ...), 8, c, reading="signed")
    scales = [Array("scales", np.float32, grid)[r // block[0], c // block[1]]]
    arguments = {"scales": (0.05 * (np.arange(np.prod(grid)) + 1)).astype(np.float32).reshape(grid)}
    if tensor_scale is not None:
        scales.append(Parameter("tensor_scale", np.float32))
        arguments["tensor_scale"] = tensor_scale
    out, one_thread = Definition("out", (r, c), Scheme(code, scales=scales).value), Partitioning().vector("c", width=4)
    spread = np.kron(arguments["scales"], np.ones(block)) * (1 if tensor_scale is None else tensor_scale)

    ramp = (np.arange(np.prod(shape)) % 255 - 127).astype(np.int8).reshape(shape)
    (result,) = run(out, one_thread, device, arguments | {"words": ramp.view(np.uint32)}, shape)
    np.testing.assert_allclose(result, ramp * spread, rtol=1e-6)
    assert result.sum(dtype=np.float64) == pytest.approx(total, rel=1e-6)
    # The ramp never rises above 0.
    mixed = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
    check(out, one_thread, device, arguments | {"words": mixed.view(np.uint32)}, mixed * spread, rtol=1e-6)


def test_batched_decode_through_stage_case_Q6(device):
    b, m, k = Axis("b"), Axis("m", 4), Axis("k", 16)
    code = Field(Array("words", np.uint32, (b, m, 4)), (b, m, ...), 8, k, reading="signed")
    decoded = Definition("decoded", (b, m, k), Scheme(code, scales=[Array("scales", np.float32, (b, m))[b, m]]).value)
    partitioning = Partitioning().vector("k", width=4).cubes("b").stage("decoded")
    codes = (7 * np.arange(192) % 255).astype(np.uint8).view(np.int8).reshape(3, 4, 16)
    scales = (np.arange(1, 13, dtype=np.float32) / 8).reshape(3, 4)
    arguments, out = {"words": codes.view(np.uint32), "scales": scales}, Definition("out", (b, m, k), decoded[b, m, k])

    (plan,) = Kernel(out, partitioning, device).plan(arguments)
    assert (plan.blocks, plan.stage_bytes) == (3, 4 * 16 * 4)
    (result,) = run(out, partitioning, device, arguments, codes.shape)
    np.testing.assert_allclose(result, codes * scales[..., None], atol=1e-5)
    assert (result.sum(), result.flat[164] / scales.flat[164 // 16]) == (-248.75, -128)
