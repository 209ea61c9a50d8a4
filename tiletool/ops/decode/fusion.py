"""Turns another operation's kernel, which reads an array named "source", into one that decodes as it reads."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from tile_engine import Array, Axis, Definition, Kernel, Parameter, Stage, fused, sources_of
from tiletool.ops.decode.kernels import unravelled
from tiletool.ops.decode.packing import Packing
from tiletool.ops.decode.pieces import View
from tiletool.ops.decode.position import LONGEST_TILE

_WIDEST_VECTOR = 16  # In float32s.


def decoding(kernel: Kernel, arguments: Mapping[str, Any], view: View) -> tuple[Kernel, dict[str, Any]]:
    """`view` has the shape of the source, and takes its place among the arguments."""
    piece, source = view.piece, _source_of(kernel)
    strides = [stride if size > 1 else 0 for size, stride in zip(view.shape[:-1], view.strides, strict=False)]
    unit = _multiple(piece.shape[-1]) if len(piece.shape) > 1 else 0
    # Offsets that fall anywhere meet each of the multiples now and then, which is not worth a kernel for each.
    alignment = 1 if view.offset % (usual := _multiple(unit, *strides)) else usual
    numbers = {"offset": view.offset // alignment}
    numbers |= {f"stride.{axis}": stride // alignment for axis, stride in enumerate(strides)}
    numbers |= {f"size.{axis}": size for axis, size in enumerate(piece.shape[:-1]) if axis}
    numbers |= {"units": piece.shape[-1] // unit} if unit else {}
    extents = zip(source.shape, view.shape, strict=True)
    numbers |= {extent.name: size for extent, size in extents if isinstance(extent, Parameter)}
    others = {name: value for name, value in arguments.items() if name != source.name}
    fused_kernel = _kernel(kernel, piece.packing, len(piece.shape), alignment, unit)
    return fused_kernel, {**others, **numbers, **piece.arrays, **piece.phases}


def _multiple(*numbers: int) -> int:
    """A divisor of them all, from a short list, since each is a kernel to compile."""
    return next(each for each in (LONGEST_TILE, 32, _WIDEST_VECTOR, 1) if math.gcd(*numbers) % each == 0)


@lru_cache(maxsize=512)
def _source_of(kernel: Kernel) -> Array:
    return next(each for each in sources_of(kernel.definitions) if isinstance(each, Array) and each.name == "source")


@lru_cache(maxsize=256)
def _kernel(kernel: Kernel, packing: Packing, rank: int, alignment: int, unit: int) -> Kernel:
    """`alignment` divides the view's offset and strides, and `unit` the length of the piece's rows.

    With these two compiled in, a vector's fields are at known places in one block.
    """
    # Named as an array's are, so that a preset can stage the one like the other.
    axes = [Axis(str(number), extent) for number, extent in enumerate(_source_of(kernel).shape)]
    steps = (axis * Parameter(f"stride.{axis.name}", minimum=0) for axis in axes[:-1])
    flat = sum(steps, start=Parameter("offset", minimum=0) + 0) * alignment + axes[-1]
    indices = [flat]
    if unit:
        units = Parameter("units", minimum=1)
        indices = [*unravelled(flat // unit // units, rank), flat // unit % units * unit + flat % unit]
    producer = Definition("source", axes, packing.value(indices).astype(np.float32))
    definitions = fused(kernel.definitions, producer)
    partitioning = replace(kernel.partitioning, prefetched=())
    if kernel.device == "cpu":  # A vector that began inside a block would have to gather its fields.
        readers = {each.name for each in sources_of(definitions) if isinstance(each, Definition)}
        stages = (_aligned(stage) if stage.source in readers else stage for stage in partitioning.stages)
        partitioning = replace(partitioning, stages=tuple(stages))
    return Kernel(definitions if len(definitions) > 1 else definitions[0], partitioning, kernel.device)


def _aligned(stage: Stage) -> Stage:
    return replace(stage, align=math.lcm(stage.align, _WIDEST_VECTOR)) if stage.tile.vector else stage
