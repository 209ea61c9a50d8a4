"""`tiletool.open`."""

import contextlib
import operator
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from tiletool.api.keywords import public
from tiletool.batch.discovery import Discovery, Sources
from tiletool.batch.jobs import Job
from tiletool.batch.records import stamp_of
from tiletool.commands.inputs import InputOptions, opened_file
from tiletool.errors import InputError, UsageError, blaming
from tiletool.runtime.executor import Executor
from tiletool.tensor.boxes import Samples
from tiletool.tensor.selection import Pick, select
from tiletool.tensor.tensor import Tensor
from tiletool.tuning.choice import choose_execution


@public
def open(path: str | os.PathLike[str], tensor: str | None = None) -> "LazyArray":
    """A file's tensor, upright, of which nothing is read until it is used. A bad file raises ValueError."""
    file = _OpenFile(os.fspath(path))
    with file.being_read():
        return LazyArray(file.held.enter_context(one_tensor(file.path, tensor, InputOptions()))[1], file)


class _OpenFile:
    """It is closed with the last array that refers to it."""

    def __init__(self, path: str) -> None:
        self.path, self.held, self._absolute = path, contextlib.ExitStack(), os.path.abspath(path)  # noqa: PTH100
        # A store's stamp would take a look at every chunk, for each slice that is read.
        self._stamp = None if Path(path).is_dir() else stamp_of(self._absolute, path)
        weakref.finalize(self, self.held.close)

    @contextlib.contextmanager
    def being_read(self) -> Iterator[None]:
        with blaming(self.path):
            yield
            if self._stamp and stamp_of(self._absolute, self.path) not in (self._stamp, None):
                raise InputError("it has changed since it was opened. Open it again.")


@contextlib.contextmanager
def one_tensor(path: str, name: str | None, options: InputOptions) -> Iterator[tuple[str | None, Tensor]]:
    if not isinstance(name, str | None):
        raise UsageError(f"tensor must be one name, not {name!r}.")
    [job] = [Job(path)] if Path(path).is_dir() else Discovery(Sources((path,)), None).jobs
    with opened_file(job, options._replace(tensors=() if name is None else (name,))) as file:
        yield file.sole_tensor("Name one.")


class LazyArray:
    """Slicing reads nothing. `np.asarray` reads the samples, and `resample` and `reduce` stream them."""

    def __init__(self, tensor: Tensor, file: _OpenFile) -> None:
        self.tensor, self.file, description = tensor, file, tensor.description
        self.shape, self.dtype, self.axes = description.shape, description.dtype, description.axes
        self.ndim, self.nodata = len(self.shape), description.metadata.nodata

    @property
    def mask(self) -> Self | None:
        """0 where samples are missing. It has no `c` axis if all the bands share it."""
        return None if self.tensor.mask is None else type(self)(self.tensor.mask(), self.file)

    def __repr__(self) -> str:
        return f"<{self.file.path}: {self.axes} {self.shape} {self.dtype}>"

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Samples:
        if copy is False:
            raise ValueError("a file's samples cannot be had without a copy.")
        with self.file.being_read():
            return np.asarray(Executor().array(self.tensor, choose_execution("cpu")), dtype)

    def __getitem__(self, key: Any) -> Self:
        keys = list(key) if isinstance(key, tuple) else [key]
        for place in [place for place, each in enumerate(keys) if each is ...][:1]:
            keys[place : place + 1] = [slice(None)] * (self.ndim + 1 - len(keys))
        if len(keys) > self.ndim:
            raise IndexError(f"there are {len(keys)} indices for {self.ndim} axes.")
        return type(self)(select(self.tensor, dict(enumerate(map(_pick, keys, self.shape)))), self.file)


def _pick(key: Any, length: int) -> Pick:
    if isinstance(key, bool) or (isinstance(key, slice) and key.step is not None and key.step < 0):
        raise IndexError(f"a lazy array takes integers, `...` and slices with a positive step, not {key!r}.")
    if not isinstance(key, slice) and not -length <= operator.index(key) < length:
        raise IndexError(f"there is no index {key} on an axis of {length}.")
    picked: Pick = range(length)[key]
    return picked
