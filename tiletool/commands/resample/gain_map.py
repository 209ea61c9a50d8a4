"""An HDR photo's gain map, which is turned, cropped and resampled as the photo is."""

import io
from fractions import Fraction

import numpy as np

from tiletool.commands.resample.geometry import Geometry
from tiletool.errors import ignoring
from tiletool.formats.pictures import gain_maps
from tiletool.formats.registry import JPEG
from tiletool.ops.resample.operation import Resampling
from tiletool.runtime.execution import Execution
from tiletool.tensor.orientation import Orientation
from tiletool.tensor.sampling import Method, Sampling
from tiletool.tensor.tensor import Tensor
from tiletool.tensor.views import orient


def resampled_gain_map(coded: bytes, photo: Tensor, geometry: Geometry, execution: Execution) -> Tensor:
    """It stays as much coarser than the photo as it was. Padding has the least gain."""
    orientation = photo.orientation or Orientation()
    with ignoring():
        gains = orient(JPEG.read(io.BytesIO(coded))[None](), orientation)
    stored, own = photo.description, gains.description
    grid, window, shape = [], [], []
    placed = geometry.on_input(stored.shape, stored.axes, orientation.reversed_axes)
    for axis, (whole, length, own_length) in enumerate(zip(placed, stored.shape[:2], own.shape, strict=False)):
        ratio, filled = (
            Fraction(own_length, length),
            geometry.window[axis] if geometry.window else slice(0, whole.count),
        )
        shape.append(count := max(1, round(whole.count * min(ratio, Fraction(1)))))
        first = min(count - 1, round(Fraction(filled.start * count, whole.count)))
        window.append(slice(first, last := max(first + 1, round(Fraction(filled.stop * count, whole.count)))))
        step = whole.step * whole.count / count * ratio
        grid.append(Sampling(last - first, step, whole.start * ratio + first * step))
    grid += [Sampling.spanning(length, length) for length in own.shape[2:]]
    result = own._replace(shape=(*shape, *own.shape[2:]), metadata=gain_maps.metadata_of(coded))
    frame, padding = (result.shape, (*window,)), np.zeros(1, own.dtype)
    # An overshoot would show as a glowing rim.
    return Resampling(gains, grid, Method("bilinear", "clamp"), execution, 1, frame, padding).results([result])[0]
