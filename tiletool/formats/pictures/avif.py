"""AVIF, still or animated, through libavif: Pillow's for 8 bits, and imagecodecs' for more and for lossless coding."""

import io
import struct
import warnings
from typing import Any, BinaryIO

import numpy as np
from PIL import Image
from PIL.AvifImagePlugin import AvifImageFile

from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.formats.encoding import Encoding
from tiletool.formats.metadata import exif
from tiletool.formats.pictures import animation
from tiletool.formats.pictures.avif_editing import completed
from tiletool.formats.pictures.heif_boxes import Boxes
from tiletool.formats.pictures.pillow_frames import frames_in
from tiletool.formats.registry import AVIF
from tiletool.ops.convert.color import spread_to_rgb
from tiletool.ops.convert.levels import at_depth
from tiletool.tensor import color_spaces
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Description, Metadata, Storage
from tiletool.tensor.tensor import Tensor

# Pillow parses the EXIF too, and would print what it dislikes there.
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")

_SPEED, _FASTEST = 6, 10
_GAIN_MAP_BRAND = b"tmap"
_BEST_QUALITY = 100  # which imagecodecs takes to mean lossless


def read(file: BinaryIO) -> Tensor:
    data = file.read()
    try:
        boxes = Boxes(data)
        if boxes.has(b"hvcC") and not boxes.has(b"av1C"):
            raise InputError("this HEIF holds HEVC, and does not say so at its start. Convert it first.")
        data = boxes.without_damaged_exif()
        picture, (bits, is_gray) = AvifImageFile(io.BytesIO(data)), boxes.coding()
        # A grey animation does not say whether it is lossless, so it is taken to be.
        is_lossless = boxes.is_lossless() or (is_gray and picture.n_frames > 1)
        still = Description.of_picture(
            (picture.height, picture.width),
            np.uint8 if bits == 8 else np.uint16,
            "gray" if is_gray else "rgb",
            picture.mode.endswith("A"),
            _metadata(picture, boxes.color_space(), is_gray),
            Storage(compression="lossless" if is_lossless else "lossy", bits=bits),
        )
        rows, columns = boxes.crop(picture.height, picture.width)
        count = picture.n_frames
        if count == 1 and (pictures := boxes.pictures()) > 1:
            raise InputError(f"this AVIF holds {pictures:,} separate pictures. Split it into one file for each.")
        description = still if count == 1 else animation.animated(still, boxes.durations(count), boxes.plays())
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, RuntimeError, IndexError, struct.error) as error:
        raise InputError(f"the AVIF is damaged or of an unknown kind ({error}).") from None
    if _GAIN_MAP_BRAND in data[: int.from_bytes(data[:4])]:
        warn("not kept: the HDR gain map.", MetadataLoss)
    frames = description.shape[: description.axes.index("y")]
    shape = (*frames, rows.stop - rows.start, columns.stop - columns.start, *still.shape[2:])

    def decode(_shrink: int) -> Samples:
        samples = frames_in(picture, description, "AVIF") if bits == 8 else _decode_deep(data, description)
        return np.ascontiguousarray(samples[:, rows, columns] if frames else samples[rows, columns])

    cropped = description._replace(shape=shape, white=None if bits == 8 else 2**bits - 1)
    return Tensor.whole(cropped, decode, codec_bytes=animation.canvas_bytes(description))


def _metadata(picture: Image.Image, color_space: tuple[int, ...], is_gray: bool) -> Metadata:
    metadata = Metadata(
        icc=picture.info.get("icc_profile", b""),
        exif=picture.info.get("exif", b"").removeprefix(exif.PREFIX),  # with the file's rotation as its orientation
        xmp=picture.info.get("xmp", b""),
    )
    return color_spaces.with_video_codes(metadata, "AVIF", color_space, is_gray)


def _decode_deep(data: bytes, description: Description) -> Samples:
    from imagecodecs import AvifError, avif_decode

    try:
        samples: Samples = avif_decode(data, numthreads=1)
    except (AvifError, ValueError) as error:
        raise InputError(f"the AVIF is damaged ({' '.join(str(error).split())}).") from None
    if (samples.dtype, samples.shape) != (description.dtype, description.shape):
        raise InputError("the AVIF's pictures differ in depth or size. Convert it first.")
    return samples


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding) -> None:
    frames, timing = animation.frames_of(samples, description), animation.timing_of(description)
    if codes := color_spaces.codes_in(description.metadata):
        description = description.with_metadata(icc=b"")
    durations = animation.in_ticks(timing, 1000, 2**32 - 1, "AVIF") if len(frames) > 1 else []
    if 0 in durations:
        warn("not kept in AVIF: durations of 0, which become 1 ms.", MetadataLoss)
    quality = _BEST_QUALITY if encoding.stays_lossless else encoding.quality or AVIF.usual_quality
    encode = _encode_deep_or_lossless if description.dtype != np.uint8 or encoding.stays_lossless else _encode
    speed = _SPEED if encoding.effort is None else _FASTEST - encoding.effort
    encoded, metadata = encode(frames, description, quality, encoding.chroma, speed)
    durations = [max(duration, 1) for duration in durations]
    file.write(completed(encoded, metadata, codes.content[:2] if codes else b"", durations, timing.plays))


def _encode(frames: Samples, description: Description, quality: int, chroma: str, speed: int) -> tuple[bytes, Metadata]:
    """The file, and the metadata that it still lacks."""
    metadata = description.metadata
    if description.channels == 1:
        frames, chroma = frames[..., 0], "400"
    else:
        frames, metadata = spread_to_rgb(frames, description, "AVIF with alpha")
    first, *others = map(Image.fromarray, frames)
    # One thread, since the bytes depend on whether there are more.
    options: dict[str, Any] = {"quality": quality, "subsampling": ":".join(chroma), "speed": speed, "max_threads": 1}
    options["advanced"] = {"alpha:lossless": "1"}  # or what is clear would show faintly
    if others:  # Pillow crashes on an animation that has an orientation.
        options |= {"save_all": True, "append_images": others}
    else:
        options |= {"icc_profile": metadata.icc, "exif": metadata.exif, "xmp": metadata.xmp}
    try:
        first.save(encoded := io.BytesIO(), "AVIF", **options)
    except (ValueError, RuntimeError, SyntaxError) as error:
        raise InputError(f"AVIF cannot hold the result ({error}). Use --strip, or --format png.") from None
    return encoded.getvalue(), metadata if others else Metadata()


def _encode_deep_or_lossless(
    frames: Samples, description: Description, quality: int, chroma: str, speed: int
) -> tuple[bytes, Metadata]:
    from imagecodecs import avif_encode

    bits = min(description.storage.bits, 8 * frames.itemsize)
    layout = f"yuv{chroma}" if description.color == "rgb" else None
    levels = at_depth(frames, description, bits)
    encoded = avif_encode(levels, quality, speed=speed, bitspersample=bits, pixelformat=layout, numthreads=1)
    return bytes(encoded), description.metadata
