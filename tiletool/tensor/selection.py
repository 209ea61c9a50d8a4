"""A view of some of a tensor's indices. Only those parts of a file are read."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np

from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.tensor import calibration
from tiletool.tensor.axes import Axis, Choice, axis_name, by_number
from tiletool.tensor.boxes import Box, Samples, box_within, halves, shape_of
from tiletool.tensor.description import COLOR_CHANNELS, Description
from tiletool.tensor.readers import ArrayReader, Reader, read_all, read_box
from tiletool.tensor.sampling import Sampling
from tiletool.tensor.tensor import Reading, Tensor

Pick: TypeAlias = int | range | tuple[int, ...]  # Indices within an axis. A single one removes the axis.

_MOST_SURPLUS = 1 << 16  # samples that are read only because they lie between wanted ones


@runtime_checkable
class Selectable(Protocol):
    """A reader that can sometimes select for itself, and so stay what it is."""

    def selected(self, picks: Sequence[Pick]) -> Reader | None: ...


def pick_of(choice: Choice, length: int, label: str, names: Sequence[str] = ()) -> Pick:
    """`label` is the axis's, and `names` are those of its indices."""
    if isinstance(choice, slice):
        if not (picked := range(length)[choice]):
            raise InputError(f"the selection takes none of the {length:,} indices of axis {label}.")
        return picked
    if isinstance(choice, int):
        if not -length <= choice < length:
            raise InputError(f"axis {label} has no index {choice}; it goes from 0 to {length - 1}.")
        return choice % length
    if names.count(choice) == 1:
        return names.index(choice)
    if "+" not in choice:
        known = f"the names are {', '.join(names)}" if any(names) else "its indices have no names"
        raise InputError(f"axis {label} has no single index called {choice!r}; {known}. Give a number.")
    parts = (int(part) if re.fullmatch("-?[0-9]{1,18}", part) else part for part in choice.split("+"))
    return tuple(index for part in parts for index in _indices(pick_of(part, length, label, names)))


def picks_of(description: Description, choices: Sequence[tuple[Axis, Choice]]) -> dict[int, Pick]:
    picks, axes = {}, description.axes
    for number, choice in by_number(choices, axes, "--select").items():
        names = calibration.channel_names(description) if axes[number] == "c" else ()
        picks[number] = pick_of(choice, description.shape[number], axis_name(number, axes), names)
    return picks


def select(tensor: Tensor, chosen: Mapping[int, Pick]) -> Tensor:
    """`chosen` is by the number of the axis."""
    stored, mask = tensor.description, tensor.mask
    picks = [chosen.get(axis, range(length)) for axis, length in enumerate(stored.shape)]
    if picks == list(map(range, stored.shape)):
        return tensor
    kept = [axis for axis, pick in zip(tensor.order, picks, strict=True) if not isinstance(pick, int)]

    def open(reading: Reading) -> Reader:
        reader, stored_picks = tensor.open(reading._replace(revisits=True)), tensor.in_stored_order(picks)
        own = reader.selected(stored_picks) if isinstance(reader, Selectable) else None
        return own or (
            ArrayReader(read_all(Selected(reader, stored_picks))) if tensor.is_whole else Selected(reader, stored_picks)
        )

    def open_mask() -> Tensor:
        assert mask is not None
        whole = mask()
        return select(whole, dict(enumerate(picks[: len(whole.description.shape)])))

    return replace(
        tensor,
        description=_described(stored, picks),
        open=open,
        order=tuple(map(sorted(kept).index, kept)),
        shrinks=(),
        mask=mask and open_mask,
    )


class Selected:
    def __init__(self, reader: Reader, picks: Sequence[Pick]) -> None:
        self.shape, self.dtype = tuple(len(pick) for pick in picks if not isinstance(pick, int)), reader.dtype
        self._reader, self._picks = reader, picks

    def read_into(self, box: Box, out: Samples) -> None:
        parts = iter(box)
        full = tuple(slice(0, 1) if isinstance(pick, int) else next(parts) for pick in self._picks)
        if out.size:
            self._read(full, out.reshape(shape_of(full)))

    def _read(self, box: Box, out: Samples) -> None:
        wanted = [_indices(pick)[part] for pick, part in zip(self._picks, box, strict=True)]
        around = tuple(
            slice(each[0], each[-1] + 1) if isinstance(each, range) else slice(min(each), max(each) + 1)
            for each in wanted
        )
        scattered = [axis for axis, each in enumerate(wanted) if not _is_run(each)]
        if not scattered and out.flags.c_contiguous:
            self._reader.read_into(around, out)
        elif math.prod(shape_of(around)) > out.size + _MOST_SURPLUS:
            for half in halves(box, next(axis for axis, length in enumerate(out.shape) if length > 1)):
                self._read(half, out[box_within(half, box)])
        else:
            samples = read_box(self._reader, around)
            for axis in scattered:
                samples = samples.take(np.subtract(wanted[axis], around[axis].start), axis)
            out[...] = samples


def _indices(pick: Pick) -> range | tuple[int, ...]:
    return range(pick, pick + 1) if isinstance(pick, int) else pick


def _is_run(indices: range | tuple[int, ...]) -> bool:
    return len(indices) == 1 or (isinstance(indices, range) and indices.step == 1)


def _described(stored: Description, picks: Sequence[Pick]) -> Description:
    """Each sample keeps its place: a step widens the cells about the centres that are left."""
    changes: dict[str, Sampling | None] = {}
    for name, length, pick in zip(stored.axes, stored.shape, picks, strict=True):
        if name == "c" and pick != range(length) and (channels := _indices(pick)):
            stored = _with_channels(stored, channels)
        elif isinstance(pick, range) and pick != range(length):
            changes[name] = Sampling(len(pick), Fraction(pick.step), pick.start + Fraction(1 - pick.step, 2))
        elif not isinstance(pick, range):
            changes[name] = None
            if isinstance(pick, int):
                placed = calibration.recentred(stored.metadata, {name: Sampling(1, Fraction(1), Fraction(pick))})
                stored = stored._replace(metadata=placed)
            if isinstance(pick, tuple) and name in stored.metadata.spacing:
                warn(f"not kept: the spacing on {name}, whose indices are a list.", MetadataLoss)
    kept = [(name, len(pick)) for name, pick in zip(stored.axes, picks, strict=True) if not isinstance(pick, int)]
    metadata = calibration.regridded(stored.metadata, changes, stored.channels)
    if (timing := stored.metadata.timing) and isinstance(
        frames := dict(zip(stored.axes, picks, strict=True)).get("t"), tuple
    ):
        metadata = metadata._replace(timing=timing._replace(durations=tuple(timing.durations[each] for each in frames)))
    return stored._replace(
        axes="".join(name for name, _ in kept), shape=tuple(size for _, size in kept), metadata=metadata
    )


def _with_channels(stored: Description, picked: Sequence[int]) -> Description:
    """Three bands of a picture or a map are shown as RGB. A colour that is picked whole stays what it is."""
    stored = stored._replace(metadata=calibration.with_channels_picked(stored.metadata, picked))
    if not stored.axes.endswith("c"):
        return stored
    keeps_alpha = stored.alpha != "none" and len(picked) > 1 and picked[-1] == stored.channels + stored.alpha_band
    bands, own = list(picked)[: -1 if keeps_alpha else None], list(range(COLOR_CHANNELS[stored.color]))
    stored = stored._replace(alpha=stored.alpha if keeps_alpha else "none", alpha_band=-1)
    if bands == own or (stored.color == "gray" and (len(bands) != 3 or stored.storage.flavor != "plain")):
        return stored
    return stored.with_metadata(icc=b"")._replace(color="rgb" if len(bands) == 3 else "gray", is_inverted=False)
