"""Reading GIF, still or animated. Pillow decodes each frame."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from typing import BinaryIO

import numpy as np
from PIL import Image

from tiletool.errors import InputError
from tiletool.formats.pictures import animation, gif_blocks
from tiletool.formats.pictures.gif_blocks import CLEAR, UNDO, Gif, GifFrame
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Description, Storage
from tiletool.tensor.tensor import Tensor

_STORAGE = Storage(compression="lossless", has_binary_alpha=True)
_MOST_PIXELS_PER_BYTE = 4096  # LZW's longest string, whose code takes more than a byte


def read(file: BinaryIO) -> Tensor:
    gif = gif_blocks.parsed(file.read())
    first, frames = gif.frames[0], gif.frames
    # Viewers enlarge a canvas that is too small for the first frame, and clip the others to it.
    height, width = max(gif.height, first.top + first.height), max(gif.width, first.left + first.width)
    # The canvas starts transparent, and frames are drawn on it in that state until one is not undone.
    opening = frames[: 1 + sum(1 for _ in itertools.takewhile(lambda frame: frame.control.disposal == UNDO, frames))]
    cleared = [frame for frame in frames[:-1] if frame.control.disposal == CLEAR]
    has_gaps = any(frame.top or frame.left or frame.height < height or frame.width < width for frame in opening)
    # Any other frame's transparent index only lets the frames before it through.
    has_alpha = has_gaps or any(frame.control.transparent is not None for frame in opening + cleared)
    tables = {(frame.palette, frame.control.transparent if has_alpha else None) for frame in frames}
    tables |= {(gif.palette, None) for frame in cleared if gif.palette and frame.control.transparent is None}
    if len(tables) == 1 and has_alpha == (first.control.transparent is not None):
        entries = max(len(first.palette) // 3, (first.control.transparent or 0) + 1)
        palette = _colors(first.palette, first.control.transparent)[:entries, : 3 + has_alpha] * np.uint16(257)
        still = Description.of_picture((height, width), np.uint8, "palette", False, gif.metadata, _STORAGE, palette)
    else:
        still = Description.of_picture((height, width), np.uint8, "rgb", has_alpha, gif.metadata, _STORAGE)
    description = animation.animated(still, [Fraction(frame.control.hundredths, 100) for frame in frames], gif.plays)

    def decode(_shrink: int) -> Samples:
        blank = _pixels(
            np.array(transparent := first.control.transparent or 0), first.palette, transparent, description
        )
        return animation.composited(description, blank, _patches(gif, description))

    return Tensor.whole(description, decode, codec_bytes=animation.canvas_bytes(description))


def _colors(palette: bytes, transparent: int | None) -> Samples:
    """RGBA for every index. Those past the palette's end are black."""
    colors = np.full((256, 4), 255, np.uint8)
    colors[:, :3] = np.frombuffer(palette.ljust(768, b"\0"), np.uint8).reshape(256, 3)
    if transparent is not None:
        colors[transparent, 3] = 0
    return colors


def _pixels(indices: Samples, palette: bytes, transparent: int | None, description: Description) -> Samples:
    if description.palette is not None:
        return indices[..., None]
    return _colors(palette, transparent)[:, : description.channels].take(indices, axis=0)


def _cleared(gif: Gif, frame: GifFrame, description: Description) -> Samples:
    """What this frame is cleared to, as in libvips: nothing if it has transparency, or else the background colour."""
    if (transparent := frame.control.transparent) is not None:
        return _pixels(np.array(transparent), frame.palette, transparent, description)
    background = gif.background if 3 * gif.background < len(gif.palette) else 0
    return _pixels(np.array(background), gif.palette or frame.palette, None, description)


def _patches(gif: Gif, description: Description) -> Iterator[animation.Patch]:
    for frame in gif.frames:
        _, disposal, transparent = frame.control
        rows, columns = max(description.length("y") - frame.top, 0), max(description.length("x") - frame.left, 0)
        indices = _decoded(frame)[:rows, :columns]
        yield animation.Patch(
            top=frame.top,
            left=frame.left,
            samples=_pixels(indices, frame.palette, transparent, description),
            blend=None if transparent is None else partial(_through, indices == transparent),
            is_undone=disposal == UNDO,
            cleared_to=_cleared(gif, frame, description) if disposal == CLEAR else None,
        )


def _through(is_transparent: Samples, under: Samples, over: Samples) -> Samples:
    return np.where(is_transparent[..., None], under, over)


def _decoded(frame: GifFrame) -> Samples:
    size = (frame.width, frame.height)
    if 0 in size:  # a frame that only waits
        return np.empty(size[::-1], np.uint8)
    # A frame is decoded before it is clipped, so --max-pixels has not seen its size.
    if frame.width * frame.height > _MOST_PIXELS_PER_BYTE * len(frame.coded):
        raise InputError("the GIF is damaged: a frame claims more pixels than its data can hold.")
    try:
        return np.asarray(Image.frombytes("L", size, frame.coded, "gif", frame.code_size, frame.is_interlaced, -1))
    except (ValueError, OSError) as error:
        raise InputError(f"the GIF is damaged ({error}).") from None
