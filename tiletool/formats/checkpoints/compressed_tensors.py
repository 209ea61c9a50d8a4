"""compressed-tensors, which llm-compressor writes and vLLM reads."""

import math
from functools import partial
from typing import NamedTuple

from tiletool.errors import InputError
from tiletool.formats.checkpoints.entry_types import FP8
from tiletool.formats.checkpoints.extents import MAX_RANK, checked_shape
from tiletool.formats.checkpoints.fp8 import scales_of
from tiletool.formats.checkpoints.groups import with_groups
from tiletool.formats.checkpoints.settings import Settings
from tiletool.formats.checkpoints.weights import CODES, Recognised, UnsupportedError, Weight, block_along, fitting
from tiletool.ops.decode import makers
from tiletool.ops.decode.packed import Packed
from tiletool.ops.decode.position import WHOLE
from tiletool.tensor.readers import read_flat

_MAKER = "compressed-tensors"
_FORMATS = (
    *("pack-quantized", "nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp8-quantized"),
    *("float-quantized", "int-quantized", "naive-quantized", "mixed-precision"),
)


class WeightLayout(NamedTuple):
    """What one of the config's groups says about weights."""

    format: str
    is_float: bool
    bits: int
    is_symmetric: bool
    strategy: str
    block: tuple[int, int] | None  # None for a strategy that is not known.


def recognise(weight: Weight, settings: Settings) -> Recognised:
    return fitting(_layouts, settings, partial(_recognise, weight))


def _layouts(settings: Settings) -> list[WeightLayout]:
    groups = [group for group in settings.table("config_groups").tables() if group.has("weights")]
    if not groups:
        raise settings.wrong("config_groups", "groups that describe weights")
    return [_layout(group, settings.text("format", "mixed-precision")) for group in groups]


def _layout(group: Settings, usual_format: str) -> WeightLayout:
    weights = group.table("weights")
    size = weights.integer("group_size", 0, least=-1)
    strategy = weights.text("strategy", "group" if size > 0 else "channel" if size else "tensor")
    block: tuple[int, int] | None = {"tensor": (WHOLE, WHOLE), "channel": (1, WHOLE)}.get(strategy)
    if strategy in ("group", "tensor_group"):
        block = 1, weights.integer("group_size")
    elif strategy == "block":
        block = weights.block("block_structure")
    is_float, bits = weights.text("type", "int") == "float", weights.integer("num_bits", most=32)
    return WeightLayout(
        group.text("format", usual_format), is_float, bits, weights.flag("symmetric", True), strategy, block
    )


def _recognise(weight: Weight, layout: WeightLayout) -> Recognised:
    shape = _shape(weight, layout)
    if layout.format not in _FORMATS:
        raise UnsupportedError(f"{_MAKER}-{layout.format}", shape)
    if layout.block is None:
        raise UnsupportedError(f"{_MAKER} by {layout.strategy}", shape)
    scheme = f"{_MAKER}-{'fp' if layout.is_float else 'int'}{layout.bits}"
    if layout.is_float and not layout.is_symmetric:
        raise UnsupportedError(f"{scheme} with zero points", shape)
    if layout.bits not in ((4, 8) if layout.is_float else range(1, 9)):
        raise UnsupportedError(scheme, shape)
    if layout.is_float and layout.bits == 4:
        return _fp4(weight, shape, layout.block[1])
    weight.allow_only(scheme, shape, "_scale", "_zero_point", "_shape", "_g_idx")
    block = tuple(map(block_along, layout.block, shape[-2:]))
    packed = _packed(weight, layout, shape, block)
    if "_g_idx" not in weight.members or block[1] == WHOLE:
        return Recognised(scheme, packed)
    groups = weight.part("_g_idx", ("I32", "I64"), shape=(*[1] * (len(shape) - 1), shape[-1]))
    return Recognised(scheme, packed, opened=partial(with_groups, packed, groups, -1, block[1], may_be_unset=True))


def _shape(weight: Weight, layout: WeightLayout) -> tuple[int, ...]:
    stored = weight.shape(ranks=range(2, 9))
    if weight.members[CODES] == weight.name:
        return stored
    if layout.is_float:
        return weight.unpacked_shape(2)
    if layout.format not in _FORMATS and "_shape" not in weight.members:
        return stored
    label, sizes = weight.part("_shape", ("I64", "I32"))
    if not 2 <= (rank := math.prod(sizes.shape)) <= MAX_RANK:
        raise InputError(f"{label} has {rank:,} entries, which is not the shape of a weight.")
    return checked_shape(read_flat(sizes, slice(0, rank)).tolist(), f"the weight in {label}")


def _fp4(weight: Weight, shape: tuple[int, ...], group: int) -> Recognised:
    parts = {"codes": weight.part(CODES, ["U8"])}
    if weight.entry("_scale").type == "F8_E4M3":
        weight.allow_only(scheme := f"{_MAKER}-nvfp4", shape, "_scale", "_global_scale", "_shape", "_zero_point")
        parts |= {"scales": weight.part("_scale", ["F8_E4M3"]), "overall": weight.part("_global_scale")}
        return Recognised(scheme, Packed.of(shape, parts, makers.fp4, group, "divides"))
    weight.allow_only(scheme := f"{_MAKER}-mxfp4", shape, "_scale", "_shape", "_zero_point")
    return Recognised(scheme, Packed.of(shape, parts | {"scales": weight.exponents("_scale")}, makers.fp4, group))


def _packed(weight: Weight, layout: WeightLayout, shape: tuple[int, ...], block: tuple[int, ...]) -> Packed:
    """Integers or FP8."""
    # One scale for a matrix is stored with the shape (1,).
    sharing = None if len(shape) == 2 and block == (WHOLE, WHOLE) and layout.strategy == "tensor" else block
    has_zeros = not layout.is_float and ("_zero_point" in weight.members or not layout.is_symmetric)
    parts = {"scales": scales_of(weight, "_scale") if layout.is_float else weight.part("_scale")}
    if layout.is_float or weight.members[CODES] == weight.name:
        parts = {"codes": weight.part(CODES, FP8 if layout.is_float else ["I8"]), **parts}
        parts |= {"zeros": weight.part("_zero_point", ["I8"])} if has_zeros else {}
        return Packed.of(shape, parts, makers.scaled, sharing, has_zeros)
    parts = {"codes": weight.part(CODES, ["I32"]), **parts}
    zeros = None
    if has_zeros:  # Older writers do not pack them, and none does unless each row has its own.
        parts["zeros"] = weight.part("_zero_point", ("I32", "I8") if block[0] == 1 else ["I8"])
        zeros = "packed" if weight.entry("_zero_point").type == "I32" else "signed"
    # Older writers start a new word rather than let a value straddle two. Only the length of a row shows it.
    words, bits = weight.shape()[-1], layout.bits
    is_padded = words != -(-shape[-1] * bits // 32) and words == -(-shape[-1] // (32 // bits))
    return Packed.of(shape, parts, makers.compressed_integers, bits, is_padded, sharing, zeros)
