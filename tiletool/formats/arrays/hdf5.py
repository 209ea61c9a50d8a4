"""The numeric datasets of an HDF5 file, through h5py. No link or reference is followed to another file."""

import contextlib
import os
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import h5py
import numpy as np

from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.formats.chunks import chunked
from tiletool.tensor.boxes import Box, Samples, shape_of
from tiletool.tensor.description import Storage, bare_array
from tiletool.tensor.sample_types import DType
from tiletool.tensor.tensor import Tensor


@contextlib.contextmanager
def _checked() -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, RuntimeError, OverflowError) as error:
        raise InputError(f"the HDF5 file is damaged or cut short ({error}).") from None


class _DatasetReader(NamedTuple):
    file: Any
    name: str | bytes
    shape: tuple[int, ...]
    dtype: DType

    def read_into(self, box: Box, out: Samples) -> None:
        with _checked():
            if out.size:
                self.file[self.name].read_direct(out, box)

    def read(self, box: Box) -> Samples:
        self.read_into(box, out := np.empty(shape_of(box), self.dtype))
        return out


def read_named(file: BinaryIO) -> Iterator[tuple[str, Callable[[], Tensor]]]:
    numeric, others = list[str | bytes](), list[str | bytes]()

    def visit(name: str | bytes, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            is_numeric = item.shape is not None and item.dtype.kind in "biuf" and item.dtype.itemsize <= 8
            (numeric if is_numeric else others).append(name)
        elif isinstance(item, h5py.Group):
            if item.attrs:
                warn("not kept: HDF5's attributes.", MetadataLoss)
            if any(isinstance(item.get(key, getlink=True), h5py.ExternalLink) for key in item):
                warn("its links to other files are not followed.")

    with _checked():
        opened = h5py.File(file, "r")
        # Left to itself, the library would close it through a Python that has already ended.
        weakref.finalize(opened, opened.id.close)
        visit("/", opened)
        opened.visititems(visit)  # which follows hard links alone
    if not numeric:
        raise InputError(
            "this HDF5 file holds no datasets of integers or floats. Links to other files are not followed."
        )
    if others:
        warn(f"not kept: datasets that are not integers or floats ({len(others):,}).", MetadataLoss)
    return ((os.fsdecode(name), partial(_read, opened, name)) for name in numeric)


def _read(file: Any, name: str | bytes) -> Tensor:
    with _checked():
        dataset = file[name]
        if dataset.external or dataset.is_virtual:
            raise InputError("its samples lie in other files, which are not followed. Copy them in with h5repack.")
        coding = dataset.id.get_create_plist()
        filters = [coding.get_filter(number)[0] for number in range(coding.get_nfilters())]
        if lacking := [number for number in filters if not h5py.h5z.filter_avail(number)]:
            raise InputError(f"its codec (HDF5 filter {lacking[0]}) cannot be read. Repack it with gzip.")
        if dataset.attrs:
            warn("not kept: HDF5's attributes.", MetadataLoss)
        reader = _DatasetReader(file, name, dataset.shape, np.dtype(dataset.dtype.name))
        storage = Storage(compression="lossless" if dataset.compression else "none", chunk=dataset.chunks or ())
    description = bare_array(reader.shape, reader.dtype)._replace(storage=storage)
    return chunked(description, lambda _: reader.read) if storage.chunk else Tensor(description, lambda _: reader)
