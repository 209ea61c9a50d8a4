"""`tiletool.open`."""

import contextlib
import operator
import os
import weakref
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from tiletool.batch.jobs import Job
from tiletool.commands.inputs import InputOptions, opened_file
from tiletool.errors import InputError, blaming
from tiletool.formats.opening import blaming_tensor
from tiletool.formats.sidecars import sidecars_of
from tiletool.runtime.executor import Executor
from tiletool.tensor.boxes import Samples
from tiletool.tensor.selection import Pick, select
from tiletool.tensor.tensor import Tensor
from tiletool.tuning.choice import choose_execution


def open(path: str | os.PathLike[str], tensor: str | None = None) -> "LazyArray":
    """A file's tensor, upright, of which nothing is read until it is used. A bad file raises ValueError."""
    held = contextlib.ExitStack()
    with blaming(os.fspath(path)):
        _, found = held.enter_context(one_tensor(os.fspath(path), tensor, InputOptions()))
    # Every slice refers to this function, so the file stays open as long as one of them lasts.
    weakref.finalize(opener := partial(found.open), held.close)
    return LazyArray(replace(found, open=opener), os.fspath(path))


@contextlib.contextmanager
def one_tensor(path: str, name: str | None, options: InputOptions) -> Iterator[tuple[str | None, Tensor]]:
    job = Job(path, "", None, sidecars=sidecars_of(path))
    with opened_file(job, options._replace(tensors=() if name is None else (name,))) as file:
        if len(file.tensors) != 1:
            raise InputError(f"there are {len(file.tensors):,} tensors to choose among. Name one.")
        [(name, read)] = file.tensors.items()
        with blaming_tensor(name):
            tensor = read()
        yield name, tensor


class LazyArray:
    """Slicing reads nothing. `np.asarray` reads the samples, and `resample` and `reduce` stream them."""

    def __init__(self, tensor: Tensor, path: str) -> None:
        self.tensor, self.path, description = tensor, path, tensor.description
        self.shape, self.dtype, self.axes = description.shape, description.dtype, description.axes
        self.ndim, self.nodata = len(self.shape), description.metadata.nodata

    def __repr__(self) -> str:
        return f"<{self.path}: {self.axes} {self.shape} {self.dtype}>"

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Samples:
        if copy is False:
            raise ValueError("a file's samples cannot be had without a copy.")
        with blaming(self.path):
            return np.asarray(Executor().array(self.tensor, choose_execution("cpu")), dtype)

    def __getitem__(self, key: Any) -> Self:
        keys = list(key) if isinstance(key, tuple) else [key]
        for place in [place for place, each in enumerate(keys) if each is ...][:1]:
            keys[place : place + 1] = [slice(None)] * (self.ndim + 1 - len(keys))
        if len(keys) > self.ndim:
            raise IndexError(f"there are {len(keys)} indices for {self.ndim} axes.")
        return type(self)(select(self.tensor, dict(enumerate(map(_pick, keys, self.shape)))), self.path)


def _pick(key: Any, length: int) -> Pick:
    if isinstance(key, bool) or (isinstance(key, slice) and key.step is not None and key.step < 0):
        raise IndexError(f"a lazy array takes integers, `...` and slices with a positive step, not {key!r}.")
    return range(length)[key if isinstance(key, slice) else operator.index(key)]
