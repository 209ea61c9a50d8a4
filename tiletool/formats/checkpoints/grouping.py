"""Which tensors of a safetensors checkpoint make up quantized weights, whatever the scheme turns out to be."""

from collections.abc import Iterator

from tiletool.errors import InputError
from tiletool.formats.checkpoints.entry_types import FLOATS, FP8
from tiletool.formats.checkpoints.shards import Shards
from tiletool.formats.checkpoints.weights import ACTIVATION_ROLES, CODES, Weight, name_of_role

BITSANDBYTES_STATES = (".quant_state.bitsandbytes__nf4", ".quant_state.bitsandbytes__fp4")
_BITSANDBYTES_ROLES = (*BITSANDBYTES_STATES, ".absmax", ".quant_map", ".nested_absmax", ".nested_quant_map")
_ROLES = (
    *_BITSANDBYTES_ROLES,
    *("_scale", "_scale_inv", "_scale_2", "_global_scale", "_zero_point", "_shape", "_g_idx"),
    *("_weight_scale", "_weight_scale_2", "_format"),
    *("scales", "biases", "qzeros", "g_idx", "scale", "scale_weight", "global_scale", "pre_quant_scale", "SCB"),
    *ACTIVATION_ROLES,
)
_EXTENDING_ROLES = tuple(role for role in _ROLES if role[0] in "_.")
# What the makers whose schemes are not read call their codes: HQQ, ExLlama 2 and 3, Quanto, torchao, sparse layers.
_FOREIGN_CODES = ("W_q", "q_weight", "trellis", "weight._data", "weight._data._data", "_weight_qdata", "bitmask")
_MARLIN_CODES = ".B"


def weights_among(tensors: Shards, is_stated: bool, is_foreign: bool) -> dict[str, Weight]:
    """By the names of their codes. `is_foreign` says that the config states a method that is not read."""
    weights = {weight.members[CODES]: weight for weight in _with_companions(tensors, is_stated)}
    claimed = {name for weight in weights.values() for name in weight.members.values()}
    is_quantized = is_stated or bool(weights)
    scaled_layers = {layer for layer, _, last in (name.rpartition(".") for name in tensors.names) if "scale" in last}
    for name, entry in tensors.listed.items():
        if name in claimed or entry.type in (*FLOATS, "I64", "BOOL"):
            continue
        # Codes whose scales are lost, or go by unknown names, are still not plain numbers.
        has_scale = _is_weight(name) and name.rpartition(".")[0] in scaled_layers
        may_be_codes = entry.type in FP8 or _is_weight(name) or name.endswith(_MARLIN_CODES)
        if has_scale or name.endswith(_FOREIGN_CODES) or (is_quantized and may_be_codes) or is_foreign:
            weights[name] = Weight(name, {CODES: name}, tensors)
    return weights


def _with_companions(tensors: Shards, is_stated: bool) -> Iterator[Weight]:
    for codes in tensors.names:
        name, roles = _weight_behind(codes)
        entry = tensors.listed.get(codes)
        if name == codes and entry and entry.type in FLOATS:
            roles = _BITSANDBYTES_ROLES  # The only maker that may label its codes as floats.
        members = {role: member for role in roles if (member := name_of_role(name, role)) in tensors.names}
        if entry is None and not any(member in tensors.listed for member in members.values()):
            continue
        weight = Weight(name, {CODES: codes, **members}, tensors)
        if _is_packed(weight, is_stated):
            yield weight


def _weight_behind(codes: str) -> tuple[str, tuple[str, ...]]:
    """If this tensor holds codes, the name of their weight, and the roles that may go with them."""
    if codes.rpartition(".")[2] in ("qweight", "weight_packed"):
        return codes.removesuffix("_packed").removesuffix("weight").removesuffix("q") + "weight", _ROLES
    if codes.endswith(("_blocks", ".blocks")):
        name, joint = codes[: -len(".blocks")], codes[-len(".blocks")]
        return name, (f"{joint}scales",)
    return codes, _ROLES if _is_weight(codes) else _EXTENDING_ROLES


def _is_packed(weight: Weight, is_stated: bool) -> bool:
    codes = weight.members[CODES]
    if codes == weight.name and len(weight.members) == 1:
        return False
    if codes.endswith(("qweight", "weight_packed")) or not weight.members.keys().isdisjoint(_BITSANDBYTES_ROLES):
        return True
    try:
        entry = weight.entry(CODES)
    except InputError:  # The codes are in a shard that cannot be read, and only their companions are here.
        return True
    if codes != weight.name:
        return entry.type == "U8" and (len(weight.members) > 1 or entry.shape[-1:] == (16,))
    return entry.type not in FLOATS and (is_stated or entry.type in FP8 or _is_weight(codes))


def _is_weight(name: str) -> bool:
    return name == "weight" or name.endswith(".weight")
