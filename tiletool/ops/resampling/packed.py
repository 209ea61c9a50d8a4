"""Lets the first pass read a quantized tensor as it is stored."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tiletool.ops.decoding.fusion import decoding
from tiletool.ops.decoding.packed import Packed
from tiletool.ops.decoding.views import View, sketched, view_of_box
from tiletool.ops.resampling.launches import Launch
from tiletool.ops.stored import Box, shape_of


class PackedBox(NamedTuple):
    """Stands for the samples of a box until a launch needs them."""

    packed: Packed
    box: Box

    def read_by(self, launch: Launch) -> tuple[Launch, Any]:
        """The launch to make, and its source. The box is decoded first only if no strides describe it to the launch."""
        if view := view_of_box(self.packed, self.box).regrouped(launch.source_shape):
            return _decoding(launch, view), None
        self.packed.read_into(self.box, samples := np.empty(shape_of(self.box), self.packed.dtype))
        return launch, samples


def sketched_on(packed: Packed, launch: Launch) -> Launch:
    return _decoding(launch, sketched(packed, launch.source_shape))


def _decoding(launch: Launch, view: View) -> Launch:
    kernel, arguments = decoding(launch.kernel, launch.arguments, view)
    saturation = launch.saturation and _decoding(launch.saturation, view)
    return replace(launch, kernel=kernel, arguments=arguments, saturation=saturation)
