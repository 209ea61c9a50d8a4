"""GPTQ and AWQ. They use the same names, and both store the transpose, [in, out]."""

from functools import partial

from tiletool.errors import InputError
from tiletool.formats.checkpoints.groups import with_groups
from tiletool.formats.checkpoints.settings import Settings
from tiletool.formats.checkpoints.weights import CODES, Recognised, UnsupportedError, Weight, block_along, fitting
from tiletool.ops.decode import makers
from tiletool.ops.decode.packed import Packed, Part
from tiletool.ops.decode.position import WHOLE

_WORDS = ("I32", "U32")
_GPTQ_BITS = (2, 3, 4, 8)
_ONE_GROUP = -1


def recognise_gptq(weight: Weight, settings: Settings) -> Recognised:
    layout = settings.text("checkpoint_format", settings.text("format", "gptq")).lower()
    if settings.flag("is_marlin_format", False):
        layout = "marlin"
    if layout not in ("gptq", "gptq_v2"):
        raise UnsupportedError(f"gptq-{layout}")
    if (words := settings.text("pack_dtype", "int32")) != "int32":
        raise UnsupportedError(f"gptq packed in {words}")
    return fitting(_widths_and_groups, settings, partial(_gptq, weight, layout == "gptq"))


def _widths_and_groups(settings: Settings) -> list[tuple[int, int]]:
    """GPTQModel's `dynamic` gives some layers their own."""
    bits, group = usual = settings.integer("bits"), _group_size(settings)
    others = ((layer.integer("bits", bits), _group_size(layer, group)) for layer in settings.table("dynamic").tables())
    return [usual, *others]


def _gptq(weight: Weight, is_v1: bool, width_and_group: tuple[int, int]) -> Recognised:
    bits, group = width_and_group
    scheme = f"gptq-int{bits}" if is_v1 else f"gptq-v2-int{bits}"
    if bits not in _GPTQ_BITS:
        raise UnsupportedError(scheme)
    words, outputs = weight.shape(ranks=[2])
    has_groups = "g_idx" in weight.members
    inputs = weight.shape("g_idx", ranks=[1])[0] if has_groups else words * 32 // bits
    if -(-inputs * bits // 32) != words:
        counted = f"the {inputs:,} inputs of {weight.members['g_idx']}" if has_groups else "whole inputs"
        raise InputError(f"{weight.members[CODES]} has {words:,} rows, which is not {counted} at {bits} bits.")
    weight.allow_only(scheme, (outputs, inputs), "qzeros", "scales", "g_idx")
    length = _group_along(group, inputs)
    packed = Packed.of((inputs, outputs), _parts(weight), makers.gptq, bits, length, is_v1)
    if not has_groups:
        return Recognised(scheme, packed, is_transposed=True)
    groups = weight.part("g_idx", ("I32", "I64", "I16"), shape=(inputs, 1))
    return Recognised(scheme, packed, True, partial(with_groups, packed, groups, 0, length, may_be_unset=False))


def recognise_awq(weight: Weight, settings: Settings) -> Recognised:
    layout = settings.text("version", settings.text("checkpoint_format", settings.text("format", "gemm"))).lower()
    if layout != "gemm":
        raise UnsupportedError(f"awq-{layout}", weight.unpacked_shape(8) if layout == "gemv" else None)
    if (bits := settings.integer("bits", 4)) != 4:
        raise UnsupportedError(f"awq-int{bits}")
    inputs, words = weight.shape(ranks=[2])
    weight.allow_only("awq-int4", (8 * words, inputs), "qzeros", "scales")
    length = _group_along(_group_size(settings), inputs)
    return Recognised("awq-int4", Packed.of((inputs, 8 * words), _parts(weight), makers.awq, length), True)


def _parts(weight: Weight) -> dict[str, Part]:
    return {
        "codes": weight.part(CODES, _WORDS, "U32"),
        "zeros": weight.part("qzeros", _WORDS, "U32"),
        "scales": weight.part("scales"),
    }


def _group_size(settings: Settings, default: int | None = None) -> int:
    if not (size := settings.integer("group_size", default, least=_ONE_GROUP)):
        raise settings.wrong("group_size", f"a size, or {_ONE_GROUP} for a single group")
    return size


def _group_along(size: int, inputs: int) -> int:
    return WHOLE if size == _ONE_GROUP else block_along(size, inputs)
