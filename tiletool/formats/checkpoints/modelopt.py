"""NVIDIA's Model Optimizer: NVFP4 and FP8."""

from tiletool.formats.checkpoints import fp8
from tiletool.formats.checkpoints.entry_types import FP8
from tiletool.formats.checkpoints.settings import Settings
from tiletool.formats.checkpoints.weights import CODES, Recognised, UnsupportedError, Weight
from tiletool.ops.decode import makers
from tiletool.ops.decode.packed import Packed

_ALGORITHMS = ("NVFP4", "W4A16_NVFP4", "FP8", "FP8_PER_CHANNEL_PER_TOKEN", "MIXED_PRECISION")
_GROUP = 16


def recognise(weight: Weight, settings: Settings) -> Recognised:
    if not (algorithm := settings.text("quant_algo").upper()):
        raise settings.wrong("quant_algo", "a name")
    if algorithm not in _ALGORITHMS:
        raise UnsupportedError(f"modelopt-{algorithm.lower()}", weight.unpacked_shape(2 if "FP4" in algorithm else 1))
    if weight.entry(CODES).type in FP8:
        return fp8.broadcast("modelopt-fp8", weight, "_scale")
    shape = weight.unpacked_shape(2)
    weight.allow_only("modelopt-nvfp4", shape, "_scale", "_scale_2")
    parts = {
        "codes": weight.part(CODES, ["U8"]),
        "scales": weight.part("_scale", ["F8_E4M3"]),
        "overall": weight.part("_scale_2"),
    }
    group = settings.integer("group_size", _GROUP)
    return Recognised("modelopt-nvfp4", Packed.of(shape, parts, makers.fp4, group, "multiplies"))
