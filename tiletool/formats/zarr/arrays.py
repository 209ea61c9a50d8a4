"""One array of a store, through tensorstore. That starts threads, so it is imported only when samples are wanted."""

import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tiletool.errors import InputError
from tiletool.tensor.boxes import Box, Samples


@functools.cache
def _context(jobs: int) -> Any:
    import tensorstore

    # A store is written under a hidden name, so its chunks need no locks, and no flush each.
    files = {"file_io_sync": False, "file_io_locking": {"mode": "non_atomic"}}
    return tensorstore.Context(files | {"data_copy_concurrency": {"limit": jobs}})


@contextlib.contextmanager
def _checked(message: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        cause = re.sub(
            r"^[A-Z_]+: ", "", re.split(r" \[(?:source locations|tensorstore_spec|os_error_code)", str(error))[0]
        )
        raise InputError(message.format(cause.rstrip("."))) from None


class ZarrArray:
    def __init__(self, folder: Path, jobs: int) -> None:
        """All the arrays of a process that have the same `jobs` share so many threads for their codecs."""
        import tensorstore

        driver = "zarr3" if (folder / "zarr.json").is_file() else "zarr"
        spec = {"driver": driver, "kvstore": {"driver": "file", "path": f"{folder.resolve()}/"}}
        with _checked("the array's codec or layout cannot be read ({}). Save it with blosc, gzip or plain zstd."):
            self._array = tensorstore.open(spec, context=_context(jobs)).result()

    def read(self, box: Box) -> Samples:
        with _checked("a chunk is damaged or cut short ({})."):
            return np.asarray(self._array[box].read().result())

    def write(self, box: Box, samples: Samples) -> None:
        """`box` is of whole chunks."""
        with _checked("cannot write the store ({})."):
            self._array[box].write(samples, can_reference_source_data_indefinitely=True).result()
