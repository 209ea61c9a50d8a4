"""GIF, still or animated. Pillow codes each frame and chooses its colours.

Its writer of whole files is not used, since that merges frames which have become the same.
"""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from typing import BinaryIO

import numpy as np
from PIL import Image

from tiletool.errors import InputError, warn
from tiletool.formats.encoding import Encoding
from tiletool.formats.pictures import animation, gif_blocks
from tiletool.formats.pictures.gif_blocks import CLEAR, GRAY_RAMP, KEEP, UNDO, Control, Gif, GifFrame
from tiletool.ops.convert.color import spread_to_rgb
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Description, Storage
from tiletool.tensor.tensor import Tensor

_STORAGE = Storage(compression="lossless", has_binary_alpha=True)
_CODE_SIZE = 8
_LEAST_OPAQUE = 128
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


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding) -> None:
    pictures, timing = animation.frames_of(samples, description), animation.timing_of(description)
    height, width = pictures.shape[1:3]
    is_still = len(pictures) == 1
    delays = [0] if is_still else animation.in_ticks(timing, 100, 0xFFFF, "GIF")
    plays = 1 if is_still else animation.plays_up_to(0x10000, timing, "GIF")
    colored, metadata = spread_to_rgb(pictures, description, "GIF")
    frames, is_exact = [], True
    for picture, delay in zip(colored, delays, strict=True):
        indices, palette, transparent, fits = _indexed(picture, description)
        is_exact &= fits
        control = Control(delay, KEEP if transparent is None else CLEAR, transparent)
        coded = Image.fromarray(indices).tobytes("gif", "L", _CODE_SIZE, False) + b"\0"
        frames.append(GifFrame(0, 0, width, height, palette, control, _CODE_SIZE, coded))
    if not is_exact and encoding.has_labels:
        raise InputError("GIF holds 256 colours a frame, and there are more labels. Use --format png or tif.")
    if not is_exact and encoding.lossless:
        warn("GIF holds 256 colours a frame, so the nearest of those stand in for the others.")
    if description.alpha != "none" and not description.storage.has_binary_alpha and (pictures[..., -1] % 255).any():
        warn("GIF has no partial transparency, so alpha is rounded to none or all.")
    background = frames[0].control.transparent or 0
    file.write(gif_blocks.serialized(Gif(width, height, frames[0].palette, background, plays, metadata, frames)))


def _indexed(picture: Samples, description: Description) -> tuple[Samples, bytes, int | None, bool]:
    """Indices, their palette, the transparent one, and whether every colour has its own."""
    if (palette := description.palette) is not None:
        clear = np.flatnonzero(palette[:, 3:] == 0)
        entries = (palette[:, :3] >> 8).astype(np.uint8).tobytes().ljust(3 * (int(picture.max()) + 1), b"\0")
        return picture[..., 0], entries, int(clear[0]) if len(clear) else None, True
    if description.channels == 1:
        return picture[..., 0], GRAY_RAMP, None, True
    if description.alpha == "none":
        indices, entries, fits = _quantized(picture.reshape(-1, 3), 256)
        return indices.reshape(picture.shape[:2]), entries, None, fits
    is_opaque = picture[..., 3] >= _LEAST_OPAQUE
    shown, entries, fits = _quantized(picture[is_opaque, :3], 255)
    indices = np.full(is_opaque.shape, transparent := len(entries) // 3, np.uint8)
    indices[is_opaque] = shown
    return indices, entries + bytes(3), transparent, fits


def _quantized(pixels: Samples, most: int) -> tuple[Samples, bytes, bool]:
    row = Image.frombytes("RGB", (len(pixels), 1), pixels.tobytes())
    if len(pixels) and row.getcolors(most) is None:
        reduced = row.quantize(most)
        return np.asarray(reduced)[0], bytes(reduced.getpalette() or ()), False
    colors, indices = np.unique(np.ascontiguousarray(pixels).view("V3")[:, 0], return_inverse=True)
    return indices.astype(np.uint8), colors.tobytes(), True
