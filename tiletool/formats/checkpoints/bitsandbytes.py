"""bitsandbytes' NF4 and FP4. Each weight carries its own settings, so no config is needed."""

import math

import numpy as np

from tiletool.errors import InputError
from tiletool.formats.checkpoints.entry_types import TYPES
from tiletool.formats.checkpoints.extents import checked_shape
from tiletool.formats.checkpoints.grouping import BITSANDBYTES_STATES
from tiletool.formats.checkpoints.json_text import read_object
from tiletool.formats.checkpoints.settings import Settings
from tiletool.formats.checkpoints.weights import CODES, Recognised, UnsupportedError, Weight
from tiletool.ops.decode import makers
from tiletool.ops.decode.packed import Packed, Part
from tiletool.tensor.readers import ArrayReader

_MAX_STATE = 1 << 16  # In bytes. A real one has under 200.
_MAX_BLOCK = 4096  # The maker's own limit.
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_NESTED_ROLES = (".nested_absmax", ".nested_quant_map")


def is_used_by(weight: Weight) -> bool:
    return not weight.members.keys().isdisjoint([*BITSANDBYTES_STATES, ".absmax", ".quant_map", *_NESTED_ROLES, "SCB"])


def recognise(weight: Weight) -> Recognised:
    if "SCB" in weight.members:
        raise UnsupportedError("bitsandbytes-int8")
    role = next((role for role in BITSANDBYTES_STATES if role in weight.members), BITSANDBYTES_STATES[0])
    scheme, state = role.rpartition("_")[2], _state(weight, role)
    shape = checked_shape(state.values.get("shape"), f"the weight in {state.origin}")
    is_nested = state.has("nested_blocksize")
    weight.allow_only(scheme, shape, role, ".absmax", ".quant_map", *(_NESTED_ROLES if is_nested else ()))
    parts = {
        # The bytes may be labelled with any type, so that they can be sharded among floats.
        "codes": weight.part(CODES, TYPES, "U8", [weight.entry(CODES).size]),
        "table": weight.part(".quant_map"),
        "scales": weight.part(".absmax", ["U8"]) if is_nested else weight.part(".absmax"),
    }
    if is_nested:
        parts["nested_table"] = weight.part(".nested_quant_map")
        parts["nested_scales"] = weight.part(".nested_absmax")
        parts["nested_offset"] = _nested_offset(state)
    block = state.integer("blocksize", most=_MAX_BLOCK)
    nested_block = state.integer("nested_blocksize", most=_MAX_BLOCK) if is_nested else None
    return Recognised(scheme, Packed.of(shape, parts, makers.bitsandbytes, block, nested_block, is_flat=True))


def _state(weight: Weight, role: str) -> Settings:
    entry, name = weight.entry(role), weight.members[role]
    if entry.size > _MAX_STATE:
        raise InputError(f"{name} has {entry.size:,} bytes, over the limit of {_MAX_STATE:,}.")
    return Settings(read_object(entry.file, entry.start, entry.size, name), name)


def _nested_offset(state: Settings) -> Part:
    offset = state.values.get("nested_offset", math.nan)
    if type(offset) not in (int, float) or not abs(offset) <= _LARGEST_FLOAT32:
        raise state.wrong("nested_offset", "a number")
    return Part("nested_offset", ArrayReader(np.array([offset], np.float32)))
