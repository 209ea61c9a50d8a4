"""Reading a NIfTI file, of which the samples may come only front to back."""

import contextlib
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

from tiletool.errors import InputError, MetadataLoss, truncated, warn
from tiletool.formats.arrays.npy import NpyHeader
from tiletool.formats.nifti import headers
from tiletool.runtime.temporary import CHUNK
from tiletool.tensor.tensor import Tensor


@contextlib.contextmanager
def _checked() -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"the file is damaged or cut short ({error}).") from None


class _Payload(io.RawIOBase):
    """So many bytes of a stream. With the last, the rest is read too, since gzip's checksum is at its end."""

    def __init__(self, stream: Any, size: int) -> None:
        self._stream, self._left = stream, size

    def readinto(self, buffer: Any) -> int:
        with _checked():
            self._left -= (count := int(self._stream.readinto(buffer)))
            while self._left <= 0 and self._stream.read(CHUNK):
                pass
        return count


def read(file: BinaryIO) -> Tensor:
    stream: Any = io.BufferedReader(cast(io.RawIOBase, file)) if file.seekable() else file
    if is_gzipped := stream.peek(1).startswith(b"\x1f"):
        stream = gzip.GzipFile(fileobj=stream)
    with _checked():
        header, start = _header_in(stream)
    with headers.checked():
        description, stored_type = headers.described(header, is_gzipped)
    layout = NpyHeader(description, stored_type, is_fortran=False, size=start)
    if is_gzipped or not file.seekable():
        return layout.in_pipe(lambda: cast(BinaryIO, _Payload(stream, description.nbytes)))
    stream.detach()
    layout.check_within(os.fstat(file.fileno()).st_size)
    return layout.in_file(file.fileno(), 0)


def _header_in(stream: Any) -> tuple[Any, int]:
    """With the position of the samples, at which the stream is left."""
    block = stream.read(4)
    if (size := min(int.from_bytes(block, "little"), int.from_bytes(block, "big"))) not in headers.HEADERS:
        raise InputError("this gzip file holds no NIfTI, and no other format is read compressed. Unpack it first.")
    if len(block := block + stream.read(size - 4)) < size:
        raise truncated(len(block), "the header")
    header = headers.HEADERS[size](block, check=False)
    if not header["magic"].item().startswith(b"n+"):
        raise InputError(
            "this header's samples are in a separate .img, which cannot be read. Save the two as one .nii."
        )
    if not 0 <= header["vox_offset"] < 1 << 32:
        raise InputError(f"the NIfTI header is damaged (its samples start at {header['vox_offset']}).")
    start = max(size + 4, int(header["vox_offset"]))  # as the reference library takes an offset that was left at 0
    if stream.read(4)[:1] > b"\0":
        warn("not kept: NIfTI's header extensions.", MetadataLoss)
    for done in range(size + 4, start, CHUNK):
        stream.read(min(CHUNK, start - done))
    return header, start
