"""Lets the first pass read a quantized tensor as it is stored."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from tiletool.ops.decode.fusion import decoding
from tiletool.ops.decode.packed import Packed, values_around, view_of_box
from tiletool.ops.decode.pieces import View
from tiletool.ops.decode.position import LONGEST_TILE
from tiletool.ops.decode.views import TOLERABLE_SURPLUS, sketched
from tiletool.runtime.launch import Launch
from tiletool.tensor.boxes import Box, shape_of
from tiletool.tensor.readers import Reader, read_box


class PackedBox(NamedTuple):
    """Stands for the samples of a box until a launch needs them."""

    packed: Packed
    box: Box

    def read_by(self, launch: Launch) -> tuple[Launch, Any]:
        """The launch to make, and its source, which is None if the launch decodes for itself."""
        if self._suits(launch) and (view := view_of_box(self.packed, self.box).regrouped(launch.source_shape)):
            return _decoding(launch, view), None
        return launch, read_box(self.packed, self.box)

    def _suits(self, launch: Launch) -> bool:
        if launch.runner:
            return False
        # Where rows are cut inside a tile, a CPU has to gather every field: ten times as slow as decoding first.
        if launch.kernel.device == "cpu" and self.box[-1].start % LONGEST_TILE:
            return False
        return values_around(self.packed, self.box) <= math.prod(shape_of(self.box)) + TOLERABLE_SURPLUS


def sketched_on(reader: Reader, launch: Launch) -> Launch:
    return (
        _decoding(launch, sketched(reader, launch.source_shape))
        if isinstance(reader, Packed) and not launch.runner
        else launch
    )


def _decoding(launch: Launch, view: View) -> Launch:
    kernel, arguments = decoding(launch.kernel, launch.arguments, view)
    saturation = launch.saturation and _decoding(launch.saturation, view)
    return replace(launch, kernel=kernel, arguments=arguments, saturation=saturation)
