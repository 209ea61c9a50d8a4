"""The files of a checkpoint. Each is open only while it is read, since a model may have hundreds."""

import contextlib
import os
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from tiletool.errors import InputError
from tiletool.formats.checkpoints.entry_types import numpy_type
from tiletool.runtime.raw import RawReader, read_at
from tiletool.tensor.boxes import Box, Samples
from tiletool.tensor.sample_types import DType

MAX_HEADER = 100_000_000  # In bytes. The safetensors library has the same limit.
_CLOCK_TICK = 20_000_000  # In nanoseconds. Two writes this close together can leave the same modification time.


def _version_of(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class File:
    """Equal files have equal content, so one is a key for whatever was parsed from it."""

    place: Path | int  # A descriptor, for a file without a name.
    size: int
    version: tuple[int, ...]
    seen: int  # 0, unless the file is so new that it could change again within its version.

    @classmethod
    def behind(cls, file: BinaryIO) -> Self:
        """Links are not resolved: in a download cache, a model's files lie side by side only as links."""
        status, path = os.fstat(file.fileno()), Path(file.name).absolute()
        has_name = path.exists() and os.path.samestat(status, path.stat())
        return cls._with_status(path if has_name else file.fileno(), status)

    @classmethod
    def at(cls, path: Path) -> Self | None:
        """None if there is no such file."""
        try:
            status = path.stat()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"cannot read {path.name}: {error.strerror}.") from None
        return cls._with_status(path.absolute(), status) if stat.S_ISREG(status.st_mode) else None

    @classmethod
    def _with_status(cls, place: Path | int, status: os.stat_result) -> Self:
        now = time.time_ns()
        seen = now if abs(now - status.st_mtime_ns) < _CLOCK_TICK else 0
        return cls(place, status.st_size, _version_of(status), seen)

    @property
    def path(self) -> Path | None:
        return self.place if isinstance(self.place, Path) else None

    @property
    def name(self) -> str:
        return self.path.name if self.path else "the input"

    @contextlib.contextmanager
    def descriptor(self) -> Iterator[int]:
        try:
            descriptor = os.dup(self.place) if isinstance(self.place, int) else os.open(self.place, os.O_RDONLY)
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror}.") from None
        try:
            if _version_of(os.fstat(descriptor)) != self.version:
                raise InputError(f"{self.name} changed while it was being read. Try again once it is complete.")
            yield descriptor
        finally:
            os.close(descriptor)

    def read(self, start: int, size: int) -> bytearray:
        content = bytearray(size)
        with self.descriptor() as descriptor:
            read_at(descriptor, start, memoryview(content))
        return content


class Entry(NamedTuple):
    """A tensor as a header lists it. One of a plain type is a reader, of little-endian samples in C order."""

    file: File
    type: str  # As the format spells it.
    shape: tuple[int, ...]  # In NumPy's order.
    start: int
    size: int  # In bytes.

    @property
    def dtype(self) -> DType:
        return numpy_type(self.type)

    def read_into(self, box: Box, out: Samples) -> None:
        with self.file.descriptor() as descriptor:
            RawReader(descriptor, self.start, self.shape, self.dtype).read_into(box, out)
