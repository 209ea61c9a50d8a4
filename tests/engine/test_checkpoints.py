"""Hard quantized formats, each declared in a few lines, against the values that their makers decode.

Together they need all that a scheme offers: digits with zero and negative strides, fields of two pieces or that
straddle words a row apart, several fields in one buffer, tables, packed zero points, offsets, scales that are
decoded themselves or that divide, short and gathered groups, transposes, expert axes, and a word-level add.
"""

import json

import numpy as np
import pytest

from tests.engine.decoding import arrays_like, check_decode
from tile_engine import Array, Axis, Definition, Field, Scheme, maximum, minimum

NON_LINEAR = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]
DTYPES = {"U8": "u1", "F8_E4M3": "u1", "F16": "f2", "F32": "f4", "I32": "i4"}
n, k = Axis("n"), Axis("k")


def q3_k(field):
    code = field(2, 32, (2, 256), (4, 2), (32, 8), high=field(1, 0, (8, 1), (32, 8)))
    scale = field(4, 96, (2, 4), (8, 8), (16, 0), high=field(2, 104, (4, 2), (4, 8), (16, 0)))
    return Scheme(code, zero_point=4, scales=[field(16, 108, reading="float16"), Scheme(scale, zero_point=32)])


def q6_k(field):
    code = field(4, 0, (2, 512), (2, 4), (64, 8), high=field(2, 128, (2, 256), (4, 2), (32, 8)))
    scale = field(8, 192, (16, 8), (16, 0), reading="signed")
    return Scheme(code, zero_point=32, scales=[field(16, 208, reading="float16"), scale])


def iq4_xs(field):
    code = field(4, 8, (8, 128), (2, 4), (16, 8), reading=NON_LINEAR)
    scale = field(4, 4, (8, 4), (32, 0), high=field(2, 2, (8, 2), (32, 0)))
    return Scheme(code, scales=[field(16, 0, reading="float16"), Scheme(scale, zero_point=32)])


def q4_k(field):
    groups = (4, 8), (32, 0)
    scale = field(4, 4, (2, 64), *groups, high=field(2, 4.5, (2, 2), *groups))
    least = field(4, 8, (2, 36), *groups, high=field(2, 8.5, (2, 2), *groups))
    offset = Scheme(least, scales=[field(16, 2, reading="float16"), -1])
    code = field(4, 16, (4, 256), (2, 4), (32, 8))
    return Scheme(code, scales=[field(16, 0, reading="float16"), scale], offset=offset)


@pytest.mark.parametrize(("scheme", "block_bytes"), [(q3_k, 110), (q6_k, 210), (iq4_xs, 136), (q4_k, 144)])
def test_gguf_blocks(shared, device, scheme, block_bytes):
    folder = shared / "data" / "quantized" / f"gguf_{scheme.__name__}"
    expected = np.load(folder / "expected.npy").reshape(-1, 256)
    # The tensor is the file's last, and is padded to 32 bytes.
    size = len(expected) * block_bytes
    data = np.fromfile(folder / "model.gguf", np.uint8)[-size // 32 * 32 :][:size].reshape(-1, block_bytes)
    i, blocks = Axis("i", 256), Array("blocks", np.uint8, (n, block_bytes))

    def field(width, byte, *digits, **options):
        return Field(blocks, (n, ...), width, i if digits else 0, start=int(8 * byte), digits=digits, **options)

    check_decode(scheme(field).value, (n, i), device, {"blocks": data}, expected)


def load(shared, case, **suffixes):
    """The tensors whose names have these endings, and the expected values."""
    folder = shared / "data" / "quantized" / case
    content = (folder / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header, tensors = json.loads(content[8:start]), {}
    for name, suffix in suffixes.items():
        (entry,) = (entry for key, entry in header.items() if key.endswith(suffix))
        stored = content[start:][slice(*entry["data_offsets"])]
        tensors[name] = np.frombuffer(stored, DTYPES[entry["dtype"]]).reshape(entry["shape"])
    return tensors, np.load(folder / "expected.npy")


def axes_of(expected):
    return tuple(map(Axis, "enk"[-expected.ndim :], expected.shape))


@pytest.mark.parametrize(("case", "bits"), [("int3", 3), ("int4_actorder_ragged", 4), ("int4_zero_wrap", 4)])
def test_gptq(shared, device, case, bits):
    tensors, expected = load(
        shared, f"gptq_v1_{case}", codes="qweight", zeros="qzeros", scales="scales", groups="g_idx"
    )
    (codes, zeros, scales, groups), (n, k) = arrays_like(tensors).values(), axes_of(expected)
    group = minimum(maximum(groups[k], 0), len(tensors["scales"]) - 1)
    if bits == 3:
        zero = (Field(zeros, (group, ...), 3, n).value + 1) & 7
    else:  # One was subtracted from all of a word's fields at once, and the borrow runs between them.
        row, word = Axis("row", zeros.shape[0]), Axis("word", zeros.shape[1])
        zero = Field(Definition("raised", (row, word), zeros[row, word] + 0x11111111), (group, ...), 4, n)
    scheme = Scheme(Field(codes, (..., n), bits, k), zero_point=zero, scales=[scales[group, n]])
    check_decode(scheme.value, (n, k), device, tensors, expected)


def test_awq(shared, device):
    tensors, expected = load(shared, "awq_gemm", codes="qweight", zeros="qzeros", scales="scales")
    (codes, zeros, scales), (n, k) = arrays_like(tensors).values(), axes_of(expected)
    order = [(None, 32), (4, 4), (2, 16)]
    code, zero = Field(codes, (k, ...), 4, n, digits=order), Field(zeros, (k // 128, ...), 4, n, digits=order)
    check_decode(Scheme(code, zero_point=zero, scales=[scales[k // 128, n]]).value, (n, k), device, tensors, expected)


@pytest.mark.parametrize("case", ["nf4_double", "fp4_double_ragged"])
def test_bitsandbytes_double_quantization(shared, device, case):
    names = {"codes": ".weight", "table": ".quant_map", "absmax": ".absmax", "state": f"__{case[:3]}"}
    tensors, expected = load(shared, f"bnb_{case}", **names, inner_table="nested_quant_map", outer="nested_absmax")
    state = json.loads(tensors.pop("state").tobytes())
    (codes, table, absmax, inner_table, outer), (n, k) = arrays_like(tensors).values(), axes_of(expected)
    flat = n * k.extent + k
    block = flat // state["blocksize"]
    scale = Scheme(
        Field(absmax, [...], 8, block, reading=inner_table),
        scales=[outer[block // state["nested_blocksize"]]],
        offset=state["nested_offset"],
    )
    code = Field(codes, (..., 0), 4, flat, start=4, digits=[(None, 8), (2, -4)], reading=table)
    check_decode(Scheme(code, scales=[scale]).value, (n, k), device, tensors, expected)


def test_nvfp4(shared, device):
    tensors, expected = load(shared, "ct_nvfp4", codes="packed", scales="weight_scale", overall="global_scale")
    (codes, scales, overall), (n, k) = arrays_like(tensors).values(), axes_of(expected)
    code, scale = Field(codes, (n, ...), 4, k, reading="e2m1"), Field(scales, (n, ...), 8, k // 16, reading="e4m3")
    check_decode(Scheme(code, scales=[scale], divisors=[overall[0]]).value, (n, k), device, tensors, expected)


def test_ragged_fp8_blocks(shared, device):
    tensors, expected = load(shared, "fp8_block_ragged", codes=".weight", scales="scale_inv")
    codes = Array("codes", np.uint8, (n, k))
    scales = Array("scales", np.float32, [(axis.extent + 127) // 128 for axis in (n, k)])
    scheme = Scheme(Field(codes, (n, ...), 8, k, reading="e4m3"), scales=[scales[n // 128, k // 128]])
    check_decode(scheme.value, (n, k), device, tensors, expected)


def test_mxfp4_experts(shared, device):
    tensors, expected = load(shared, "gptoss_mxfp4", codes="_blocks", scales="_scales")
    (codes, scales), (e, n, k) = arrays_like(tensors).values(), axes_of(expected)
    code = Field(codes, (e, n, k // 32, ...), 4, k % 32, reading="e2m1")
    scale = Field(scales, (e, n, ...), 8, k // 32, reading="e8m0")
    check_decode(Scheme(code, scales=[scale]).value, (e, n, k), device, tensors, expected)
