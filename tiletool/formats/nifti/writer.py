"""Writing a NIfTI file front to back. Its gzip is one stream, whose parts are compressed on every core."""

import itertools
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from tiletool.formats.encoding import Encoding
from tiletool.formats.nifti.headers import header_of
from tiletool.runtime.temporary import CHUNK
from tiletool.runtime.threads import in_turns
from tiletool.tensor.boxes import Runs, recut
from tiletool.tensor.description import Description

_GZIP_START = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # with no name, time or system
_LAST_DEFLATE_BLOCK = b"\x03\0"
_LEVEL = 1  # as nibabel's


def write(file: BinaryIO, runs: Runs, description: Description, encoding: Encoding) -> None:
    header, size = header_of(description), description.dtype.itemsize
    lengths = (min(CHUNK, description.nbytes - done) // size for done in range(0, description.nbytes, CHUNK))
    parts = itertools.chain([header.binaryblock + bytes(4)], (run.tobytes() for run in recut(runs, lengths)))
    is_gzipped = encoding.extension == "nii.gz" if encoding.extension else description.storage.compression != "none"
    file.writelines(_gzipped(parts, encoding.jobs) if is_gzipped else parts)


def _gzipped(parts: Iterable[bytes], jobs: int) -> Iterator[bytes]:
    checksum = size = 0
    yield _GZIP_START
    for part, deflated in in_turns(_deflated, parts, jobs + 1):
        checksum, size = zlib.crc32(part, checksum), size + len(part)
        yield deflated
    yield _LAST_DEFLATE_BLOCK + struct.pack("<II", checksum, size % 2**32)


def _deflated(part: bytes) -> tuple[bytes, bytes]:
    """A flush ends on a whole byte, so such parts can be laid end to end."""
    coder = zlib.compressobj(_LEVEL, wbits=-zlib.MAX_WBITS)
    return part, coder.compress(part) + coder.flush(zlib.Z_SYNC_FLUSH)
