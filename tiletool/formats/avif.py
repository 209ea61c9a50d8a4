"""AVIF, still or animated, through libavif: Pillow's for 8 bits and metadata, and imagecodecs' for 10 and 12 bits."""

import io
import struct
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from PIL import Image
from PIL.AvifImagePlugin import AvifImageFile

from tiletool.errors import InputError
from tiletool.formats import animation, exif
from tiletool.formats.avif_boxes import Boxes
from tiletool.formats.color import spread_to_rgb
from tiletool.formats.description import Description, Extra, Metadata, Samples, Source, Storage, Warn
from tiletool.formats.encoding import Encoding
from tiletool.formats.pillow_frames import frames_in

# Pillow parses the EXIF too, and would print what it dislikes there.
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")

_SPEED = 6
_GAIN_MAP_BRAND = b"tmap"
_SRGB_CODES = {struct.pack(">HH", primaries, curve) for primaries in (1, 2) for curve in (2, 13)}  # 2 is "not stated"


def read(file: BinaryIO, warn: Warn) -> Source:
    data = file.read()
    try:
        boxes = Boxes(data)
        picture, (bits, is_gray) = AvifImageFile(io.BytesIO(data)), boxes.coding()
        still = Description.of_picture(
            (picture.height, picture.width),
            np.uint8 if bits == 8 else np.uint16,
            "gray" if is_gray else "rgb",
            picture.mode.endswith("A"),
            _metadata(picture, boxes.color_space()),
            Storage(compression="lossy", bits=bits),
        )
        count = picture.n_frames
        if count == 1 and (pictures := boxes.pictures()) > 1:
            raise InputError(f"this AVIF holds {pictures:,} separate pictures. Split it into one file for each.")
        description = still if count == 1 else animation.animated(still, boxes.durations(count), boxes.plays())
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, RuntimeError, IndexError, struct.error) as error:
        raise InputError(f"the AVIF is damaged or of an unknown kind, such as HEIC ({error}).") from None
    if _GAIN_MAP_BRAND in data[: int.from_bytes(data[:4])]:
        warn("not kept: the HDR gain map.")
    if bits == 8:
        return Source(description, lambda _shrink: frames_in(picture, description, "AVIF"))
    return Source(replace(description, white=2**bits - 1), partial(_decode_deep, data, description))


def _metadata(picture: Image.Image, color_space: bytes) -> Metadata:
    is_srgb = not color_space or color_space in _SRGB_CODES
    return Metadata(
        icc=picture.info.get("icc_profile", b""),
        exif=picture.info.get("exif", b"").removeprefix(exif.PREFIX),  # with the file's rotation as its orientation
        xmp=picture.info.get("xmp", b""),
        extras=() if is_srgb else (Extra("AVIF", b"nclx", color_space, "the nclx colour space"),),
    )


def _decode_deep(data: bytes, description: Description, _shrink: int) -> Samples:
    from imagecodecs import AvifError, avif_decode

    try:
        samples: Samples = avif_decode(data, numthreads=1)
    except (AvifError, ValueError) as error:
        raise InputError(f"the AVIF is damaged ({' '.join(str(error).split())}).") from None
    if samples.dtype != description.dtype:
        raise InputError("the AVIF's pictures differ in depth. Convert it first.")
    return samples


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding, warn: Warn) -> None:
    frames, timing = animation.frames_of(samples, description), animation.timing_of(description)
    encode = _encoded if description.dtype == np.uint8 else _encoded_deep
    boxes = Boxes(bytearray(encode(frames, description, encoding.quality, encoding.chroma, warn)))
    for extra in description.metadata.extras:
        boxes.set_color_space(extra.content)
    if len(frames) > 1:
        boxes.set_plays(timing.plays)
    file.write(boxes.data)


def _encoded(frames: Samples, description: Description, quality: int, chroma: str, warn: Warn) -> bytes:
    metadata = description.metadata
    if description.channels == 1:
        frames, chroma = frames[..., 0], "400"
    else:
        frames, metadata = spread_to_rgb(frames, description, "AVIF with alpha", warn)
    first, *others = map(Image.fromarray, frames)
    options: dict[str, Any] = {"icc_profile": metadata.icc, "exif": metadata.exif, "xmp": metadata.xmp}
    if others:
        durations = animation.in_ticks(animation.timing_of(description), 1000, 2**32 - 1, "AVIF", warn)
        if 0 in durations:
            warn("not kept in AVIF: durations of 0, which become 1 ms.")
        options |= {"save_all": True, "append_images": others, "duration": durations}
    # One thread, since the bytes depend on whether there are more.
    options |= {"quality": quality, "subsampling": ":".join(chroma), "speed": _SPEED, "max_threads": 1}
    try:
        first.save(encoded := io.BytesIO(), "AVIF", **options)
    except (ValueError, RuntimeError, SyntaxError) as error:
        raise InputError(f"AVIF cannot hold the result ({error}). Use --strip, or --format png.") from None
    return encoded.getvalue()


def _encoded_deep(frames: Samples, description: Description, quality: int, chroma: str, warn: Warn) -> bytes:
    from imagecodecs import avif_encode

    metadata, bits = description.metadata, description.storage.bits
    kinds = {"the ICC profile": metadata.icc, "EXIF": metadata.exif, "XMP": metadata.xmp}
    if lost := [name for name, content in kinds.items() if content]:
        warn(f"not kept in AVIF of {bits} bits: {', '.join(lost)}. --dtype uint8 or --format png keeps it.")
    levels = np.linspace(0, 2**bits - 1, (description.white or 0xFFFF) + 1).round().astype(np.uint16).take(frames[0])
    layout = f"yuv{chroma}" if description.color == "rgb" else None
    return bytes(avif_encode(levels, quality, speed=_SPEED, bitspersample=bits, pixelformat=layout, numthreads=1))
