"""NumPy's `.npy`, in either byte order and either storage order. Pickles are never loaded."""

import io
import math
import tokenize
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from tiletool.errors import InputError
from tiletool.formats.description import UNNAMED_AXIS, Color, Description, Encoding, Samples, Source, Warn, truncated

_MAX_CHANNELS = 4


def read(file: BinaryIO, warn: Warn) -> Source:
    shape, is_fortran, dtype = _header(file)
    if dtype.hasobject:
        raise InputError("the array holds pickled Python objects, which are never loaded. Save it as numbers.")
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise InputError(f"the array's type is {dtype}; integers, booleans and floats up to 64 bits can be read.")
    if not shape or min(shape) < 1:
        raise InputError(f"the array's shape is {shape}, so there is nothing to resample.")
    start = file.tell()
    if (size := file.seek(0, io.SEEK_END)) < start + math.prod(shape) * dtype.itemsize:
        raise truncated(size, f"an array of shape {shape}")

    native = dtype.newbyteorder("=")

    def decode(_shrink: int) -> Samples:
        mapped = np.memmap(file, dtype, "r", start, shape, "F" if is_fortran else "C")
        return np.require(mapped, native, ["ALIGNED", "ENSUREARRAY"])

    axes = default_axes(shape)
    color: Color = "rgb" if axes.endswith("c") and shape[-1] >= 3 else "gray"
    return Source(Description(shape, native, axes, color), decode, is_mapped=dtype.isnative)


def _header(file: BinaryIO) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    try:
        major, _ = npy_format.read_magic(file)
        return npy_format.read_array_header_1_0(file) if major == 1 else npy_format.read_array_header_2_0(file)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise InputError(f"the .npy header is damaged or cut short ({str(error).splitlines()[0]}).") from None


def default_axes(shape: tuple[int, ...]) -> str:
    """Names for the axes of an array that has none."""
    names = "zyxc" if len(shape) >= 3 and shape[-1] <= _MAX_CHANNELS else "zyx"
    return names[-len(shape) :].rjust(len(shape), UNNAMED_AXIS)


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding, warn: Warn) -> None:
    npy_format.write_array_header_1_0(file, npy_format.header_data_from_array_1_0(samples))
    file.write(samples.data)  # `tofile` would hide the reason for a failed write
