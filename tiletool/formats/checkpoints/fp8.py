"""FP8 weights with a scale for each block, row or tensor, as DeepSeek, transformers and FBGEMM write them."""

import math

from tiletool.formats.checkpoints.entry_types import FLOATS, FP8
from tiletool.formats.checkpoints.settings import Settings
from tiletool.formats.checkpoints.weights import CODES, Recognised, UnsupportedError, Weight, block_along
from tiletool.ops.decode import makers
from tiletool.ops.decode.packed import Packed, Part
from tiletool.ops.decode.position import WHOLE

_SCALE_ROLES = ("_scale_inv", "_scale", "scale")  # All of them multiply.


def recognise(weight: Weight, settings: Settings) -> Recognised:
    if (code := weight.entry(CODES).type) not in FP8:
        raise UnsupportedError(f"fp8 with {code} weights")
    role = next((role for role in _SCALE_ROLES if role in weight.members), _SCALE_ROLES[0])
    if not settings.has("weight_block_size"):
        return broadcast("fp8", weight, role)
    shape = weight.shape(ranks=range(2, 9))
    weight.allow_only("fp8-block", shape, role)
    # The ratio of the shapes would not do, since the last block of an axis may be short.
    block = tuple(map(block_along, settings.block("weight_block_size"), shape[-2:]))
    parts = {"codes": weight.part(CODES, FP8), "scales": scales_of(weight, role)}
    return Recognised("fp8-block", Packed.of(shape, parts, makers.scaled, block))


def broadcast(scheme: str, weight: Weight, role: str) -> Recognised:
    """The scales follow the leading axes, and are shared along those that they lack or have 1 for."""
    shape, found = weight.shape(), weight.entry(role).shape
    weight.allow_only(scheme, shape, role)
    spread = (*found, *[1] * (len(shape) - len(found)))
    block = None if math.prod(found) == 1 else tuple(WHOLE if size == 1 else 1 for size in spread[: len(shape)])
    parts = {"codes": weight.part(CODES, FP8), "scales": scales_of(weight, role, spread)}
    return Recognised(scheme, Packed.of(shape, parts, makers.scaled, block))


def scales_of(weight: Weight, role: str, shape: tuple[int, ...] | None = None) -> Part:
    """Floats, or E8M0 exponents."""
    read_as = "F8_E8M0" if weight.entry(role).type == "U8" else None
    return weight.part(role, (*FLOATS, "F8_E8M0", "U8"), read_as, shape)
