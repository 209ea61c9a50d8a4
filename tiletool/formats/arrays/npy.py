"""NumPy's `.npy`, in either byte order and either storage order. Pickles are never loaded."""

import io
import os
import tokenize
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from tiletool.errors import InputError, truncated
from tiletool.formats.encoding import Encoding
from tiletool.runtime.raw import PipeReader, RawReader, bytes_of
from tiletool.runtime.temporary import CHUNK
from tiletool.tensor.boxes import Runs
from tiletool.tensor.description import Description, bare_array
from tiletool.tensor.readers import Reader
from tiletool.tensor.sample_types import is_float, named_type
from tiletool.tensor.tensor import Reading, Tensor

_MAX_HEADER = 10_000  # NumPy's own limit
# NumPy saves ml_dtypes' bfloat16 as two raw bytes with a byte order. Really raw bytes have none: '|V2'.
_BFLOAT16 = "<V2"


@dataclass(frozen=True)
class NpyHeader:
    description: Description
    stored_type: np.dtype[Any]
    is_fortran: bool
    size: int

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return self.description.shape[::-1] if self.is_fortran else self.description.shape

    def check_within(self, size: int) -> None:
        if size < self.size + self.description.nbytes:
            raise truncated(size, f"an array of shape {self.description.shape}")

    def in_file(self, descriptor: int, start: int) -> Tensor:
        """The array whose header is at this position."""
        reader = RawReader(descriptor, start + self.size, self.stored_shape, self.stored_type)
        return replace(self._source(lambda reading: reader._replace(jobs=reading.jobs)), is_raw=True)

    def in_pipe(self, samples: Callable[[], IO[bytes]]) -> Tensor:
        """The array whose samples can be read only front to back."""

        def opened(reading: Reading) -> Reader:
            tensor = PipeReader(samples(), self.stored_shape, self.stored_type, self.size)
            if reading.revisits:
                tensor.spool()
            return tensor

        return self._source(opened)

    def _source(self, opened: Callable[[Reading], Reader]) -> Tensor:
        order = tuple(range(len(self.description.shape)))
        return Tensor(self.description, opened, order[::-1] if self.is_fortran else order)


def read(file: BinaryIO) -> Tensor:
    header = read_header(file)
    if not file.seekable():
        return header.in_pipe(lambda: file)
    header.check_within(os.fstat(file.fileno()).st_size)
    return header.in_file(file.fileno(), 0)


def read_header(file: IO[bytes]) -> NpyHeader:
    try:
        major, _ = npy_format.read_magic(file)
    except ValueError as error:
        raise _damaged(error) from None
    length = file.read(2 if major == 1 else 4)
    return _parsed(major, length, file.read(min(int.from_bytes(length, "little"), _MAX_HEADER)))


def _damaged(error: Exception) -> InputError:
    return InputError(f"the .npy header is damaged or cut short ({str(error).splitlines()[0]}).")


@lru_cache(maxsize=16)  # The files of a folder mostly have one header, and NumPy parses it as Python.
def _parsed(major: int, length: bytes, text: bytes) -> NpyHeader:
    parse = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
    try:
        shape, is_fortran, dtype = parse(io.BytesIO(length + text))
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise _damaged(error) from None
    if dtype == np.dtype("V2") and repr(_BFLOAT16).encode() in text:
        dtype = named_type("bfloat16")
    if dtype.hasobject:
        raise InputError("the array holds pickled Python objects, which are never loaded. Save it as numbers.")
    if not (dtype.kind in "biu" or is_float(dtype)) or dtype.itemsize > 8:
        raise InputError(f"the array's type is {dtype}; integers, booleans and floats up to 64 bits can be read.")
    if min(shape, default=0) < 0:
        raise InputError(f"the .npy header is damaged (it gives the shape {shape}).")
    description = bare_array(shape, named_type(dtype))
    return NpyHeader(description, dtype, is_fortran, npy_format.MAGIC_LEN + len(length) + len(text))


def write(file: IO[bytes], runs: Runs, description: Description, encoding: Encoding) -> None:
    write_array(file, runs, description)


def write_array(file: IO[bytes], runs: Runs, description: Description) -> None:
    remaining = iter(runs)
    run = next(remaining, None)  # before the header, so that an early failure sends nothing down a pipe
    code = _BFLOAT16 if description.dtype.name == "bfloat16" else description.dtype.str
    npy_format.write_array_header_1_0(file, {"descr": code, "fortran_order": False, "shape": description.shape})
    while run is not None:
        memory = bytes_of(run)
        # Not `tofile`, which would hide the reason for a failed write. In chunks, because a compressor makes a copy.
        for start in range(0, len(memory), 4 * CHUNK):
            file.write(memory[start : start + 4 * CHUNK])
        del memory, run  # or two runs would be alive at once
        run = next(remaining, None)
