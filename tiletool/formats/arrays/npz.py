"""NumPy's `.npz`: a ZIP archive of `.npy` files, stored or compressed."""

import contextlib
import functools
import io
import lzma
import os
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

from tiletool.errors import InputError, truncated
from tiletool.formats.arrays import npy
from tiletool.runtime.raw import read_at
from tiletool.runtime.temporary import CHUNK
from tiletool.tensor.boxes import Runs
from tiletool.tensor.description import Description, Storage
from tiletool.tensor.readers import Reader
from tiletool.tensor.tensor import Reading, Tensor

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and of the extra field
# A fixed date, since the same input must give the same bytes.
_DATE = (1980, 1, 1, 0, 0, 0)


@contextlib.contextmanager
def _checked() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeError, OSError) as error:
        raise InputError(f"the .npz is damaged or cut short ({error}).") from None
    except RuntimeError as error:  # a password, or an unknown compression
        raise InputError(f"the .npz cannot be unpacked ({error}).") from None


class _Unpacked(io.RawIOBase):
    """A compressed member, from the end of its header on. Its checksum is tested at its last byte."""

    def __init__(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo, header_size: int) -> None:
        with _checked():
            self._member = archive.open(entry)
            self._member.read(header_size)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _checked():
            data = self._member.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def read_named(file: BinaryIO) -> Iterator[tuple[str, Callable[[], Tensor]]]:
    with _checked():
        archive = zipfile.ZipFile(file)
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    if not any(entry.filename.endswith(".npy") for entry in entries):
        raise InputError("this ZIP archive holds no .npy arrays.")
    for entry in entries:
        yield entry.filename.removesuffix(".npy"), partial(_read_member, file, archive, entry)


def _read_member(file: BinaryIO, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Tensor:
    with _checked(), archive.open(entry) as member:
        header = npy.read_header(member)
    header.check_within(entry.file_size)
    if entry.compress_type != zipfile.ZIP_STORED:
        header = replace(header, description=header.description._replace(storage=Storage(compression="lossless")))
        return header.in_pipe(lambda: io.BufferedReader(_Unpacked(archive, entry, header.size)))
    lengths = _LOCAL_HEADER.unpack(os.pread(file.fileno(), _LOCAL_HEADER.size, entry.header_offset))
    start = entry.header_offset + _LOCAL_HEADER.size + sum(lengths)
    if (size := os.fstat(file.fileno()).st_size) < start + entry.file_size:
        raise truncated(size, f"an array of shape {header.description.shape}")
    source = header.in_file(file.fileno(), start)
    check = functools.cache(partial(_check_sum, file.fileno(), start, entry))

    def opened(reading: Reading) -> Reader:
        check()
        return source.open(reading)

    return replace(source, open=opened)


def _check_sum(descriptor: int, start: int, entry: zipfile.ZipInfo) -> None:
    """A pass of its own, since the samples are then read in any order."""
    total, chunk = 0, memoryview(bytearray(CHUNK))
    for done in range(0, entry.file_size, CHUNK):
        read_at(descriptor, start + done, part := chunk[: entry.file_size - done])
        total = zlib.crc32(part, total)
    if total != entry.CRC:
        raise InputError("the .npz is damaged: the array does not match its checksum.")


def write_named(file: BinaryIO, tensors: Iterable[tuple[str, Description, Runs]]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, description, runs in tensors:
            entry = zipfile.ZipInfo(f"{name}.npy", _DATE)
            entry.external_attr = 0o644 << 16
            if description.storage.compression == "lossless":
                entry.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(entry, "w", force_zip64=True) as member:
                npy.write_array(member, runs, description)
