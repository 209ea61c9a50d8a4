"""Apple's MLX: integers with a scale and a bias, MXFP4 and NVFP4."""

from tiletool.formats.checkpoints.settings import Settings
from tiletool.formats.checkpoints.weights import CODES, Recognised, UnsupportedError, Weight
from tiletool.ops.decode import makers
from tiletool.ops.decode.packed import Packed

_BITS = {"affine": (1, 2, 3, 4, 5, 6, 8), "mxfp4": (4,), "nvfp4": (4,)}
_SCALE_TYPES = {"mxfp4": "F8_E8M0", "nvfp4": "F8_E4M3"}


def recognise(weight: Weight, settings: Settings) -> Recognised:
    layer = weight.name.removesuffix(".weight")
    # A layer's own entry replaces the model's, so one without a mode is affine in a model of any mode.
    own = settings.table(layer) if isinstance(settings.values.get(layer), dict) else settings
    mode = own.text("mode", "affine")
    bits = own.integer("bits", settings.integer("bits"), most=32)
    group = own.integer("group_size", settings.integer("group_size"))
    scheme, shape = f"mlx-int{bits}" if mode == "affine" else f"mlx-{mode}", weight.unpacked_shape(32, bits)
    if bits not in _BITS.get(mode, ()):
        raise UnsupportedError(scheme, shape)
    parts = {"codes": weight.part(CODES, ["U32"])}
    if mode == "affine":
        weight.allow_only(scheme, shape, "scales", "biases")
        parts |= {"scales": weight.part("scales"), "biases": weight.part("biases")}
        return Recognised(scheme, Packed.of(shape, parts, makers.mlx_affine, bits, group))
    weight.allow_only(scheme, shape, "scales")
    parts["scales"] = weight.part("scales", ("U8", _SCALE_TYPES[mode]), _SCALE_TYPES[mode])
    return Recognised(scheme, Packed.of(shape, parts, makers.fp4, group))
