"""Checkpoints from each format's own library, against the values that it decodes from them."""

import json

import numpy as np
import pytest

import tiletool
from tests.checkpoints.building import decoded, listing
from tests.engine.running import check
from tile_engine import Axis, Definition, Partitioning
from tiletool.formats.opening import opened
from tiletool.tensor.boxes import whole_box
from tiletool.tensor.tensor import Reading

GGML_TYPES = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4 NVFP4 TQ2_0 Q1_0"
GGML_TYPES += " IQ1_M IQ1_S IQ2_S IQ2_XS IQ2_XXS IQ3_S IQ3_XXS TQ1_0"
SCHEMES = {
    **{f"gguf_{name.lower()}": name for name in GGML_TYPES.split()},
    "gguf_f16": None,
    "gguf_bf16": None,
    "awq_gemm": "awq-int4",
    **dict.fromkeys(["bnb_fp4", "bnb_fp4_double_ragged"], "fp4"),
    **dict.fromkeys(["bnb_nf4", "bnb_nf4_bf16_storage", "bnb_nf4_double"], "nf4"),
    **{
        f"ct_{case}": f"compressed-tensors-{case.partition('_')[0]}"
        for case in ("fp8_channel", "int3_group", "int4_asym", "int4_channel_ragged", "int4_group", "int8_group")
    },
    **{f"ct_{kind}": f"compressed-tensors-{kind}" for kind in ("mxfp4", "nvfp4")},
    **dict.fromkeys(["fp8_block", "fp8_block_ragged"], "fp8-block"),
    "gptoss_mxfp4": "mxfp4",
    **{f"gptq_v1_int{bits}": f"gptq-int{bits}" for bits in (2, 3, 8)},
    **{f"gptq_v1_int4_{case}": "gptq-int4" for case in ("actorder_ragged", "sym", "zero_wrap")},
    "gptq_v2_int4": "gptq-v2-int4",
    **{f"mlx_affine{bits}": f"mlx-int{bits}" for bits in (2, 3, 4, 5, 6, 8)},
    **{f"mlx_{kind}": f"mlx-{kind}" for kind in ("mxfp4", "nvfp4")},
    "modelopt_nvfp4": "modelopt-nvfp4",
}
# Between them: fields of two pieces or that straddle words a row apart, negative strides, tables, packed zero
# points, offsets, scales that are decoded or that divide, short and gathered groups, experts, and a word-level add.
HARDEST = [
    *("gguf_q3_k", "gguf_q4_k", "gguf_q6_k", "gguf_iq4_xs", "awq_gemm", "bnb_fp4_double_ragged", "ct_nvfp4"),
    *("gptq_v1_int3", "gptq_v1_int4_actorder_ragged", "gptq_v1_int4_zero_wrap", "fp8_block_ragged", "gptoss_mxfp4"),
    *("gguf_iq1_m", "gguf_iq3_xxs", "gguf_tq1_0"),
]


def case_of(shared, case):
    """The file, the tensor's name and its values."""
    folder = shared / "data" / "quantized" / case
    (path,) = folder.glob("model.*")
    return path, json.loads((folder / "case.json").read_text())["tensor"], np.load(folder / "expected.npy")


def test_every_case_is_decoded(shared):
    cases = {path.parent.name for path in (shared / "data" / "quantized").glob("*/case.json")}
    assert cases == set(SCHEMES)


@pytest.mark.parametrize("case", SCHEMES)
def test_values_equal_the_makers(shared, device, case):
    path, name, expected = case_of(shared, case)
    np.testing.assert_array_equal(tiletool.decode(path, name, device=device), expected, strict=True)


@pytest.mark.parametrize("case", SCHEMES)
def test_a_weight_is_listed_once_without_its_scales(shared, case):
    path, name, expected = case_of(shared, case)
    listed = listing(path)
    assert listed.pop(name) == (expected.shape, SCHEMES[case])
    assert all(other.endswith(".weight") for other in listed)


@pytest.mark.parametrize("case", HARDEST)
def test_small_pieces_taken_a_value_at_a_time_give_the_same(shared, case):
    path, name, expected = case_of(shared, case)
    np.testing.assert_array_equal(decoded(path, name, memory=20_000, preset="scalar"), expected)


@pytest.mark.parametrize("case", HARDEST)
def test_values_can_be_staged(shared, device, case):
    path, name, expected = case_of(shared, case)
    with opened(str(path), [name]) as file:
        tensor = file.tensors[name]()
        packed = tensor.open(Reading())
        piece = packed.piece(whole_box(packed.grid))
    *outer, last = names = "enk"[-len(piece.shape) :]
    axes = tuple(map(Axis, names, piece.shape))
    out = Definition("out", axes, Definition("decoded", axes, piece.packing.value(axes))[axes])
    by_vectors = Partitioning().leaf(k="2 vectors").vector(last).units(k=4).walk_every(last)
    staged = by_vectors.stage("decoded", depth=2, vector=[last]).cubes(*outer)
    check(out, staged, device, {**piece.arrays, **piece.phases}, expected.transpose(tensor.order).reshape(piece.shape))
