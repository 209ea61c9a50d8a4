"""A view of many tensors as one. Each is open only while it is read, so there may be any number."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tiletool.errors import InputError, MetadataLoss, blaming, warn
from tiletool.tensor.boxes import Box, Samples
from tiletool.tensor.description import Description
from tiletool.tensor.meaning import Meaning, aspects_of, aspects_of_layout
from tiletool.tensor.pointwise import converted
from tiletool.tensor.readers import ArrayReader, Reader, read_box
from tiletool.tensor.tensor import Reading, Tensor

_MOST_OPEN = 16


class Member(NamedTuple):
    name: str
    opened: Callable[[], AbstractContextManager[Tensor]]


def stack(members: Sequence[Member], axis: str, visit: Callable[[Tensor], None] = lambda _: None) -> Tensor:
    """Along a new first axis, or a last one if that is `c`. `visit` sees each member as its header is checked."""
    meaning, profiles, codec_bytes = Meaning(), set(), 0
    first = mask = None
    for member in members:
        with blaming(member.name), member.opened() as tensor:
            own = tensor.description
            if axis in own.axes:
                raise InputError(
                    f"it has an axis {axis} already. Stack along another, or rename its {own.axes} with --axes."
                )
            meaning.agree(aspects_of_layout(own) | aspects_of(own, own.axes))
            visit(tensor)
            first, mask = first or own, mask or (tensor.mask().description if tensor.mask else None)
            profiles.add(hash(own.metadata.icc))
            codec_bytes = max(codec_bytes, tensor.codec_bytes + 2 * own.nbytes * tensor.is_whole)
    assert first is not None
    if len(profiles) > 1:
        warn("not kept: the ICC profiles, which differ. --color rgb converts through each.", MetadataLoss)
        first = first.with_metadata(icc=b"")
    place = len(first.shape) if axis == "c" else 0
    description = _described(first, axis, place, len(members))
    masks = [Member(member.name, partial(_mask_of, member, mask)) for member in members if mask]
    return Tensor(
        description,
        lambda reading: _Stacked(members, place, description, reading),
        codec_bytes=codec_bytes,
        mask=(lambda: stack(masks, axis)) if masks else None,
    )


def _described(first: Description, axis: str, place: int, count: int) -> Description:
    shape, axes = (*first.shape[:place], count, *first.shape[place:]), first.axes[:place] + axis + first.axes[place:]
    settings = {key: value for key, value in first.metadata.imagej.items() if key not in ("Labels", "Info")}
    stacked = replace(first.with_metadata(imagej=settings), shape=shape, axes=axes)
    if axis != "c":
        return stacked
    return replace(stacked.with_metadata(icc=b"", channels=()), color="rgb" if count == 3 else "gray", palette=None)


@contextlib.contextmanager
def _mask_of(member: Member, like: Description) -> Iterator[Tensor]:
    with member.opened() as tensor:
        mask = tensor.mask() if tensor.mask else None
        described = Description(mask.description.shape if mask else like.shape, np.dtype(np.bool_), like.axes)
        valid = Tensor(described, lambda _: ArrayReader(np.broadcast_to(True, like.shape)))
        yield converted(mask, described, lambda samples: samples.astype(np.bool_)) if mask else valid


class _Stacked:
    """The latest members stay open, since the next box usually starts in them."""

    def __init__(self, members: Sequence[Member], place: int, description: Description, reading: Reading) -> None:
        self.shape, self.dtype = description.shape, description.dtype
        self._members, self._place, self._lock = members, place, threading.Lock()
        self._most = min(_MOST_OPEN, max(1, reading.memory * len(members) // max(1, description.nbytes)))
        self._reading = reading._replace(memory=reading.memory // self._most, revisits=True)
        self._open: dict[int, tuple[contextlib.ExitStack, Reader]] = {}

    def read_into(self, box: Box, out: Samples) -> None:
        within, numbers = box[: self._place] + box[self._place + 1 :], box[self._place]
        with self._lock:
            for place, number in enumerate(range(numbers.start, numbers.stop)):
                with blaming(self._members[number].name):
                    np.moveaxis(out, self._place, 0)[place] = read_box(self._reader(number), within)

    def _reader(self, number: int) -> Reader:
        if number not in self._open:
            if len(self._open) == self._most:
                self._open.pop(next(iter(self._open)))[0].close()
            tensor = (held := contextlib.ExitStack()).enter_context(self._members[number].opened())
            self._open[number] = held, tensor.open_as_described(self._reading)
        return self._open[number][1]
