"""Lists a safetensors checkpoint's tensors, each quantized weight once, and hands those to their maker's convention."""

from collections.abc import Callable
from functools import lru_cache, partial

from tiletool.errors import InputError
from tiletool.formats.checkpoints import bitsandbytes, compressed_tensors, fp8, gpt_oss, gptq, mlx, modelopt
from tiletool.formats.checkpoints.entry_types import TYPES
from tiletool.formats.checkpoints.files import Entry, File
from tiletool.formats.checkpoints.grouping import weights_among
from tiletool.formats.checkpoints.settings import UNKNOWN, Quantization, Settings, quantization_of
from tiletool.formats.checkpoints.shards import Shards
from tiletool.formats.checkpoints.sources import Openers, refused, source_of
from tiletool.formats.checkpoints.weights import CODES, Recognised, UnsupportedError, Weight
from tiletool.ops.decode.plain import as_packed
from tiletool.tensor.tensor import Tensor

_BY_METHOD: dict[str, Callable[[Weight, Settings], Recognised]] = {
    "awq": gptq.recognise_awq,
    "compressed-tensors": compressed_tensors.recognise,
    "fbgemm_fp8": fp8.recognise,
    "fp8": fp8.recognise,
    "gptq": gptq.recognise_gptq,
    "mlx": mlx.recognise,
    "modelopt": modelopt.recognise,
}
_KNOWN_METHODS = {*_BY_METHOD, "bitsandbytes", "mxfp4"}


@lru_cache(maxsize=4)  # A model may be opened once for each of its tensors.
def readers_of(tensors: Shards, configs: tuple[File, ...]) -> Openers:
    quantization = quantization_of(configs)
    is_stated = bool(quantization.method or quantization.damage)
    weights = weights_among(tensors, is_stated, is_foreign=quantization.method not in (None, *_KNOWN_METHODS))
    claimed = {name for weight in weights.values() for role, name in weight.members.items() if role != CODES}
    readers: Openers = {}
    for name, entry in tensors.listed.items():
        if weight := weights.get(name):
            if weight.name != name and (weight.name in tensors.listed or weight.name in readers):
                raise _twice(weight.name, name, tensors)
            readers[weight.name] = partial(_quantized, weight, quantization)
        elif name not in claimed:
            readers[name] = partial(_plain, entry)
    return readers


def _twice(name: str, codes: str, tensors: Shards) -> InputError:
    """Most often a decoded copy has been saved in the model's folder."""
    cause, other = f"tensor {name} is there twice, once quantized as {codes}", tensors.listed.get(name)
    if other is None or other.file == tensors[codes].file:
        return InputError(f"{cause}.")
    return InputError(f"{cause} and once in {other.file.name}. Name one of the files, or move that one away.")


def _plain(entry: Entry) -> Tensor:
    if entry.type not in TYPES:
        return refused(entry.shape, entry.type, f"the type {entry.type} is not supported.")
    if not entry.type.startswith("F8_"):
        return source_of(entry)
    return source_of(as_packed(entry), entry.type.removeprefix("F8_").lower())


def _quantized(weight: Weight, quantization: Quantization) -> Tensor:
    try:
        scheme, packed, is_transposed, opened = _recognised(weight, quantization)
    except UnsupportedError as error:
        return refused(error.shape or weight.entry(CODES).shape, error.scheme, error.reason)
    return source_of(packed, scheme, is_transposed, opened)


def _recognised(weight: Weight, quantization: Quantization) -> Recognised:
    method, settings, damage = quantization
    if gpt_oss.is_used_by(weight):
        return gpt_oss.recognise(weight)
    if bitsandbytes.is_used_by(weight):
        return bitsandbytes.recognise(weight)
    if method is None:
        reason = damage or (
            "it is quantized, and no config.json says how. "
            "Name the file by its path, with the model's config.json beside it."
        )
        raise UnsupportedError(UNKNOWN, reason=reason)
    if method == UNKNOWN:
        raise UnsupportedError(UNKNOWN, reason="it is quantized, and config.json has no quant_method to say how.")
    if method in _BY_METHOD:
        return _BY_METHOD[method](weight, settings)
    if method in _KNOWN_METHODS:
        raise InputError(f"the config says {method}, and the tensors that hold its scales are missing.")
    raise UnsupportedError(method)
