"""How every command sees a file: with its axes named, upright, and selected."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple, TypeVar

from tiletool.batch.jobs import Job
from tiletool.errors import InputError
from tiletool.formats.metadata import exif
from tiletool.formats.opening import Opened, blaming_tensor, opened
from tiletool.formats.registry import Format
from tiletool.tensor import calibration
from tiletool.tensor.axes import Axis, Choice
from tiletool.tensor.description import color_of
from tiletool.tensor.orientation import ORIENTATIONS
from tiletool.tensor.tensor import Reading, Tensor
from tiletool.tensor.views import orient, read_once

T = TypeVar("T")


class InputOptions(NamedTuple):
    """How to see an input."""

    tensors: tuple[str, ...] = ()  # patterns of names
    axes: str | None = None
    nodata: float | Literal["tag"] | None = "tag"
    orients: bool = True
    max_pixels: int | None = 1_000_000_000  # None if no sample will be read
    stack: str | None = None  # the new axis
    selection: tuple[tuple[Axis, Choice], ...] = ()
    interpret: Callable[[Tensor], Tensor] | None = None  # says what the stored samples are, before all else


@contextlib.contextmanager
def opened_file(job: Job, options: InputOptions, memory: int = 0) -> Iterator[Opened]:
    """The jobs of a family share what is read, and hold it if it fits in `memory`."""

    def viewed(name: str | None, read: Callable[[], Tensor]) -> Callable[[], Tensor]:
        def view() -> Tensor:
            if name not in file.labels or not options.selection:
                return seen(read, file.format, options)
            from tiletool.commands.labels import selection_of_labels

            readers = read, file.tensors.get(file.labels[name], read)
            labels, image = (seen(each, file.format, options._replace(selection=())).description for each in readers)
            return seen(
                read, file.format, options._replace(selection=selection_of_labels(options.selection, labels, image))
            )

        return _once(lambda: read_once(view(), memory)) if job.family else view

    with opened(job.copy or job.input, options.tensors if job.tensor is None else [job.tensor], job.sidecars) as file:
        yield replace(file, tensors={name: viewed(name, read) for name, read in file.tensors.items()})


def can_be_read_again(path: str) -> bool:
    """As a file or a store can, and a pipe cannot."""
    return os.path.isfile(path) or os.path.isdir(path)


def for_each_tensor(file: Opened, plan: Callable[[str | None, Tensor], T], way_out: str = "") -> list[T]:
    """`way_out` is for one tensor that spoils a file of several."""
    if not file.tensors:
        raise InputError("the file holds no tensors.")
    plans = []
    for name, read in file.tensors.items():
        try:
            with blaming_tensor(name):
                plans.append(plan(name, read()))
        except InputError as error:
            if len(file.tensors) == 1:
                raise
            raise InputError(f"{error} Or choose other tensors with --tensor.{way_out}") from None
    return plans


def _once(read: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """A header is read from the start of its file, so a failure must not be tried again either."""
    results: list[Tensor | InputError] = []

    def remembered() -> Tensor:
        try:
            results[:] = results or [read()]
        except InputError as error:
            results.append(error)
        if isinstance(results[0], InputError):
            raise results[0]
        return results[0]

    return remembered


def seen(read: Callable[[], Tensor], origin: Format, options: InputOptions) -> Tensor:
    tensor = read() if options.interpret is None else options.interpret(read())
    if options.axes is not None:
        tensor = _renamed(tensor, options.axes, origin)
    if options.max_pixels is not None:
        _check_readable(tensor, options.max_pixels)
    stored = tensor.description
    # A map's orientation is not applied, since its georeferencing counts the stored rows.
    if options.orients and "y" in stored.axes and "x" in stored.axes and not stored.metadata.geo:
        tensor = orient(tensor, ORIENTATIONS[exif.orientation_of(stored.metadata.exif)])
    if not options.selection:
        return tensor
    from tiletool.tensor.selection import picks_of, select

    return select(tensor, picks_of(tensor.description, options.selection))


def _check_readable(tensor: Tensor, max_pixels: int) -> None:
    """Refuse, before any work, a scheme that is not supported and what is too large to decode whole."""
    if tensor.scheme:
        tensor.open(Reading())  # which reads no sample
    description, is_whole = tensor.description, tensor.is_whole
    height, width = map(description.length, "yx") if is_whole else tensor.segment
    if is_whole and not height * width:
        raise InputError(f"the header gives a size of {width}x{height}.")
    frames = math.prod(description.shape) // (description.channels * height * width) if is_whole else 1
    if (pixels := frames * width * height) > max_pixels:
        what = f"{'' if is_whole else 'a strip or tile of '}{width}x{height}"
        raise InputError(
            f"{what}{f' in {frames:,} frames' if frames > 1 else ''} is {pixels:,} pixels, "
            f"over the limit of {max_pixels:,}. Raise --max-pixels."
        )


def _renamed(source: Tensor, axes: str, origin: Format) -> Tensor:
    stored = source.description
    if len(axes) != len(stored.shape):
        raise InputError(f"--axes {axes} names {len(axes)} axes, and the shape is {stored.shape}. Name each one.")
    color = stored.color
    if origin.holds_bare_arrays:
        color = color_of(stored.shape, axes)
    elif source.is_whole and axes != stored.axes:
        raise InputError(f"a picture's axes are {stored.axes}, and cannot be renamed. Leave --axes out.")
    elif stored.axes.endswith("c") != axes.endswith("c"):
        if stored.alpha != "none" or color not in ("gray", "rgb"):
            raise InputError(f"the axes are {stored.axes}, and this file's colour needs c as it is. Keep that name.")
        color = "gray"
    metadata = calibration.renamed(stored.metadata, dict(zip(stored.axes, axes, strict=True)))
    return replace(source, description=stored._replace(axes=axes, color=color, metadata=metadata))
