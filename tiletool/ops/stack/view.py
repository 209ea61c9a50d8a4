"""A view of many tensors as one. Each is open only while it is read, so there may be any number."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np

from tiletool.errors import InputError, MetadataLoss, about_member, warn
from tiletool.ops.convert.masking import is_unmasked
from tiletool.runtime.execution import Execution
from tiletool.runtime.executor import copied_to
from tiletool.runtime.temporary import temporary_file
from tiletool.tensor import calibration
from tiletool.tensor.boxes import Box, Samples
from tiletool.tensor.description import Description
from tiletool.tensor.meaning import Meaning, aspects_of, aspects_of_layout
from tiletool.tensor.pointwise import converted
from tiletool.tensor.readers import Reader, read_box
from tiletool.tensor.sample_types import BOOL
from tiletool.tensor.tensor import Reading, Tensor

_MOST_OPEN = 16


class Member(NamedTuple):
    name: str
    opened: Callable[[], AbstractContextManager[Tensor]]


def stack(members: Sequence[Member], axis: str, visit: Callable[[Tensor], None] = lambda _: None) -> Tensor:
    """Along a new first axis, or a last one if that is `c`. `visit` sees each member as its header is checked."""
    meaning, profiles, are_placed, bands, codec_bytes = Meaning(), set(), set(), [], 0
    first = mask = None
    for member in members:
        with about_member(member.name), member.opened() as tensor:
            own = tensor.description
            if axis in own.axes:
                raise InputError(
                    f"it has an axis {axis} already. Stack along another, or rename its {own.axes} with --axes."
                )
            meaning.agree(aspects_of_layout(own) | aspects_of(own, own.axes))
            visit(tensor)
            first = first or own
            if tensor.mask and (mask is None or mask.axes != own.axes):  # one for each band outranks a shared one
                mask = tensor.mask().description
            profiles.add(hash(own.metadata.icc))
            are_placed.add(own.metadata.geo is not None)
            bands += [own.metadata] if axis == "c" else []
            codec_bytes = max(codec_bytes, tensor.codec_bytes + 2 * own.nbytes * tensor.is_whole)
    assert first is not None
    if len(profiles) > 1:
        warn("not kept: the ICC profiles, which differ. --color rgb converts through each.", MetadataLoss)
        first = first.with_metadata(icc=b"")
    if len(are_placed) > 1:
        warn("only some of the inputs are georeferenced, and the stack is as the first.", MetadataLoss)
    if bands:
        first = first._replace(metadata=calibration.with_channels_joined(first.metadata, bands))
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
    stacked = first._replace(shape=shape, axes=axes)
    if axis != "c":
        return stacked
    if first.palette is not None:
        warn("not kept: the palette, which is for a single band.", MetadataLoss)
        stacked = stacked._replace(palette=None, storage=first.storage._replace(has_labels=True))
    return stacked.with_metadata(icc=b"")._replace(
        color="rgb" if count == 3 and not stacked.storage.has_labels else "gray"
    )


@contextlib.contextmanager
def _mask_of(member: Member, like: Description) -> Iterator[Tensor]:
    """Members' masks may be missing, or differ in type, or be shared by the bands of only some."""
    with member.opened() as tensor:
        mask = tensor.mask() if tensor.mask else Tensor.of(np.broadcast_to(True, like.shape))
        yield converted(mask, Description(like.shape, BOOL, like.axes), partial(is_unmasked, channels=like.channels))


class _Stacked:
    """The latest members stay open. One that has to be decoded a second time is kept in a temporary file."""

    def __init__(self, members: Sequence[Member], place: int, description: Description, reading: Reading) -> None:
        self.shape, self.dtype = description.shape, description.dtype
        self._members, self._place, self._lock = members, place, threading.Lock()
        self._most = min(_MOST_OPEN, max(1, reading.memory * len(members) // max(1, description.nbytes)))
        self._reading = reading._replace(memory=reading.memory // self._most, revisits=True)
        self._open: dict[int, tuple[contextlib.ExitStack, Reader]] = {}
        self._closed: dict[int, Reader | None] = {}  # with the reader of its copy
        self._copies: BinaryIO | None = None

    def read_into(self, box: Box, out: Samples) -> None:
        within, numbers = box[: self._place] + box[self._place + 1 :], box[self._place]
        with self._lock:
            for place, number in enumerate(range(numbers.start, numbers.stop)):
                with about_member(self._members[number].name):
                    np.moveaxis(out, self._place, 0)[place] = read_box(self._reader(number), within)

    def _reader(self, number: int) -> Reader:
        if copy := self._closed.get(number):
            return copy
        if number not in self._open:
            if len(self._open) == self._most:
                self._open.pop(oldest := next(iter(self._open)))[0].close()
                self._closed[oldest] = None
            tensor = (held := contextlib.ExitStack()).enter_context(self._members[number].opened())
            if number in self._closed and (tensor.is_whole or any(tensor.segment)):
                with held:
                    self._closed[number] = copy = self._copied(tensor)
                return copy
            self._open[number] = held, tensor.open_as_described(self._reading)
        return self._open[number][1]

    def _copied(self, tensor: Tensor) -> Reader:
        if self._copies is None:
            self._copies = temporary_file(self)
        return copied_to(self._copies, tensor, Execution(memory=4 * self._reading.memory))
