"""gpt-oss's MXFP4 experts, under the names that transformers or OpenAI gives them."""

from tiletool.errors import InputError
from tiletool.formats.checkpoints.weights import CODES, Recognised, Weight
from tiletool.ops.decode import makers
from tiletool.ops.decode.packed import Packed

_GROUP = 32


def is_used_by(weight: Weight) -> bool:
    return weight.members[CODES] in (f"{weight.name}_blocks", f"{weight.name}.blocks")


def recognise(weight: Weight) -> Recognised:
    codes = weight.members[CODES]
    *outer, groups, size = found = weight.shape(ranks=range(2, 9))
    if size != _GROUP // 2:
        raise InputError(f"{codes} has the shape {found}, and its last axis must be a block's {_GROUP // 2} bytes.")
    parts = {
        "codes": weight.part(CODES, ["U8"], shape=(*outer, groups * size)),
        "scales": weight.exponents(codes.removeprefix(weight.name).replace("blocks", "scales")),
    }
    return Recognised("mxfp4", Packed.of((*outer, groups * _GROUP), parts, makers.fp4, _GROUP))
