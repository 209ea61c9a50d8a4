"""Writing GIF. A frame holds only the pixels that change, and Pillow chooses their colours and codes them.

Its writer of whole files is not used, since that merges frames which have become the same.
"""

from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageStat

from tile_engine import Expr
from tiletool.errors import InputError, warn
from tiletool.formats.encoding import Encoding
from tiletool.formats.pictures import animation, gif_blocks
from tiletool.formats.pictures.gif_blocks import CLEAR, GRAY_RAMP, KEEP, Control, Gif, GifFrame
from tiletool.ops.convert.color import spread_to_rgb
from tiletool.ops.convert.masking import mask_by_color
from tiletool.ops.convert.pixelwise import Pixel, map_pixels
from tiletool.tensor.boxes import Samples, whole_box
from tiletool.tensor.description import Description

_LEAST_OPAQUE = 128
_METHODS = Image.Quantize.MEDIANCUT, Image.Quantize.FASTOCTREE


class _Indexed(NamedTuple):
    indices: Samples
    palette: bytes
    transparent: int | None
    is_exact: bool = True


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding) -> None:
    pictures, timing = animation.frames_of(samples, description), animation.timing_of(description)
    is_still = len(pictures) == 1
    delays = [0] if is_still else animation.in_ticks(timing, 100, 0xFFFF, "GIF")
    plays = 1 if is_still else animation.plays_up_to(0x10000, timing, "GIF")
    colored, metadata = spread_to_rgb(pictures, description, "GIF")
    colored = pictures if description.channels == 1 else colored
    frames, is_exact, is_blank = [], True, True
    is_opaque = _is_opaque(colored, description)
    has_holes = description.alpha != "none" and not is_opaque.all()
    for number, (picture, delay) in enumerate(zip(colored, delays, strict=True)):
        is_drawn = is_shown = is_opaque[number]
        if not is_blank:
            is_drawn = is_shown & animation.changes_between(colored[number - 1], picture)
        # A frame cannot make a pixel transparent. Only the clearing of the one before does.
        clears = bool((is_shown & ~is_opaque[(number + 1) % len(colored)]).any())
        box = whole_box(is_drawn.shape) if is_blank or clears else animation.box_around(is_drawn)
        indexed, is_blank = _indexed(picture[box], is_drawn[box], description, has_holes), clears
        is_exact &= indexed.is_exact
        control = Control(delay, CLEAR if clears else KEEP, indexed.transparent)
        frames.append(_coded(indexed, box[1].start, box[0].start, control, encoding.is_progressive))
    if not is_exact and encoding.has_labels:
        raise InputError("GIF holds 256 colours a frame, and there are more labels. Use --format png or tif.")
    if not is_exact and encoding.lossless:
        warn("GIF holds 256 colours a frame, so mixtures of those stand in for the others.")
    may_be_partial = description.alpha != "none" and not description.storage.has_binary_alpha
    if may_be_partial and map_pixels(_is_partly_covered, [pictures], 1).any():
        warn("GIF has no partial transparency, so alpha is rounded to none or all.")
    (height, width), background = pictures.shape[1:3], frames[0].control.transparent or 0
    file.write(gif_blocks.serialized(Gif(width, height, frames[0].palette, background, plays, metadata, frames)))


def _coded(indexed: _Indexed, left: int, top: int, control: Control, is_interlaced: bool) -> GifFrame:
    (height, width), code_size = indexed.indices.shape, 8
    coded = Image.fromarray(indexed.indices).tobytes("gif", "L", code_size, is_interlaced) + b"\0"
    return GifFrame(left, top, width, height, indexed.palette, control, code_size, coded, is_interlaced)


def _is_opaque(pictures: Samples, description: Description) -> Samples:
    if description.alpha != "none":
        return map_pixels(_is_half_covered, [pictures], 1)[..., 0]
    if (clear := description.clear_index) is None:
        return np.broadcast_to(True, pictures.shape[:-1])
    return mask_by_color(pictures, [clear])[..., 0]


def _is_half_covered(_channel: Expr, pixel: Pixel) -> Expr:
    return pixel[pixel.channels - 1] >= _LEAST_OPAQUE


def _is_partly_covered(_channel: Expr, pixel: Pixel) -> Expr:
    alpha = pixel[pixel.channels - 1]
    return (alpha > 0) & (alpha < 255)


def _indexed(picture: Samples, is_drawn: Samples, description: Description, has_holes: bool) -> _Indexed:
    """Pixels that are not drawn are transparent, if an index can be spared for that."""
    if (palette := description.palette) is not None:
        entries = (palette[:, :3] >> 8).astype(np.uint8).tobytes().ljust(3 * (int(picture.max()) + 1), b"\0")
        indices, clear = picture[..., 0], description.clear_index
        return _Indexed(
            np.where(is_drawn, indices, clear).astype(np.uint8) if clear is not None else indices, entries, clear
        )
    if description.channels == 1:
        return _Indexed(picture[..., 0], GRAY_RAMP, None)
    colors = picture[..., :3]
    if not has_holes and is_drawn.all():
        return _quantized(colors, is_drawn, 256)
    indexed = _quantized(colors, is_drawn, 255)
    if not (indexed.is_exact or has_holes) and _row_of(colors).getcolors(256):
        return _quantized(colors, np.ones_like(is_drawn), 256)
    indexed.indices[~is_drawn] = transparent = len(indexed.palette) // 3
    return indexed._replace(palette=indexed.palette + bytes(3), transparent=transparent)


def _quantized(colors: Samples, is_drawn: Samples, most: int) -> _Indexed:
    """The palette is for the pixels that are drawn. If it cannot hold them all, they are dithered."""
    drawn = colors[is_drawn]
    if len(drawn) and (row := _row_of(drawn)).getcolors(most) is None:
        # The median cut suits a narrow range of colours, such as a sky, and the octree a wide one.
        chosen = min((row.quantize(most, method) for method in _METHODS), key=partial(_error_of, row))
        # Pillow would spread the error of the other pixels too, and these have none.
        known = np.where(is_drawn[..., None], colors, np.array((chosen.getpalette() or ())[:3], np.uint8))
        dithered = Image.fromarray(known).quantize(palette=chosen, dither=Image.Dither.FLOYDSTEINBERG)
        return _Indexed(np.array(dithered), bytes(chosen.getpalette() or ()), None, is_exact=False)
    entries, places = np.unique(np.ascontiguousarray(drawn).view("V3")[:, 0], return_inverse=True)
    indices = np.zeros(is_drawn.shape, np.uint8)
    indices[is_drawn] = places
    return _Indexed(indices, entries.tobytes(), None)


def _error_of(row: Image.Image, reduced: Image.Image) -> float:
    return sum(ImageStat.Stat(ImageChops.difference(row, reduced.convert("RGB"))).sum2)


def _row_of(colors: Samples) -> Image.Image:
    return Image.frombytes("RGB", (colors.size // 3, 1), colors.tobytes())
