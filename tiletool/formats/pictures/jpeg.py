"""JPEG, through libjpeg-turbo. Of several pictures in a file, only the first and its gain map are read."""

import contextlib
import io
import re
import warnings
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np
import simplejpeg

from tiletool.errors import InputError, MetadataLoss, truncated, warn
from tiletool.formats.encoding import Encoding
from tiletool.formats.pictures import gain_maps
from tiletool.formats.pictures.jpeg_metadata import metadata_in, with_metadata
from tiletool.formats.pictures.jpeg_segments import (
    FrameHeader,
    coefficient_bytes,
    read_header,
    through_last_scan,
    with_height_in_header,
)
from tiletool.formats.registry import JPEG
from tiletool.ops.convert.levels import at_depth
from tiletool.tensor.boxes import Runs, Samples
from tiletool.tensor.description import Color, Description, Storage
from tiletool.tensor.tensor import Tensor

_COLORS: dict[int, Color] = {1: "gray", 3: "rgb", 4: "cmyk"}
_STORAGE = Storage(compression="lossy")
_END_OF_IMAGE = b"\xff\xd9"
# Coded data that is not zeros, also after each restart marker that a decoder may be waiting for.
_FILLER = b"".join(b"\xfe\xa5\x5a\xc3" * 16 + bytes([0xFF, restart]) for restart in [*range(0xD0, 0xD8), 0xD0])
# The decoder also offers 3/8, 5/8 and so on, but without SIMD: each is slower than the next larger power of two.
_SHRINKS = (2, 4, 8)
# Complaints about files that are whole, and that every viewer shows.
_QUIRKS = ("extraneous bytes", "JFIF revision", "Invalid SOS", "Adobe color transform", "subsampling", "bad ICC")
# Complaints about valid files that the decoder does not implement.
_VARIANTS = {
    "Fractional sampling": "sampling factors that are not multiples of one another",
    "Unsupported color conversion": "lossless YCbCr",
}


def read(file: BinaryIO) -> Tensor:
    data = file.read()
    frame, segments = read_header(data)
    if not frame.height:
        data, frame = with_height_in_header(data, frame)
    if frame.bits not in (range(2, 17) if frame.is_lossless else (8, 12)) or frame.components not in _COLORS:
        raise InputError(
            f"this JPEG has {frame.components} components of {frame.bits} bits; "
            "grey, RGB and CMYK can be read, of 8 or 12 bits, or of 2 to 16 if lossless."
        )
    size, dtype = (frame.height, frame.width), np.uint8 if frame.bits <= 8 else np.uint16
    storage = Storage(compression="lossless", bits=frame.bits) if frame.is_lossless else _STORAGE
    metadata = metadata_in(segments, data)
    if data.endswith(b"SEFT") and b"MotionPhoto_Data" in data:  # Samsung's, of which the metadata says nothing
        warn("not kept: the motion photo's video.", MetadataLoss)
    description = Description.of_picture(size, dtype, _COLORS[frame.components], False, metadata, storage)
    if frame.bits not in (8, 16):
        description = description._replace(white=2**frame.bits - 1)
    held = len(data) + coefficient_bytes(data, frame)
    # libjpeg cannot shrink a lossless picture, and simplejpeg would have it overrun a buffer of the smaller size.
    if frame.is_lossless or frame.bits != 8:
        decode_any_depth = partial(_decode_any_depth, frame)
        picture = Tensor.whole(description, lambda _shrink: _decode_if_whole(decode_any_depth, data, frame), (), held)
    else:
        # The decoders are asked for a size, and below 8 pixels a size does not tell them which factor is meant.
        shrinks = _SHRINKS if min(size) >= max(_SHRINKS) else ()
        picture = Tensor.whole(description, partial(_decode, data, frame), shrinks, held)
    end = int.from_bytes(data[-4:], "little")  # of the picture, if GDAL has appended a deflated mask
    if len(data) // 2 <= end and data[end - 2 : end + 1] == _END_OF_IMAGE + b"x":
        mask = Tensor.whole(Description(size, np.dtype(np.bool_), "yx"), partial(_decode_mask, data[end:-4], size))
        return replace(picture, mask=lambda: mask)
    return picture


def _decode_mask(deflated: bytes, size: tuple[int, int], _shrink: int) -> Samples:
    """A bit for each pixel, the lowest first, with no padding between rows. What rows would need follows the last."""
    count, inflater = size[0] * size[1], zlib.decompressobj()
    with contextlib.suppress(zlib.error):
        packed = np.frombuffer(inflater.decompress(deflated, count // 8 + size[0] + 2), np.uint8)
        if inflater.eof and 8 * len(packed) >= count:
            return np.unpackbits(packed, count=count, bitorder="little").view(np.bool_).reshape(size)
    raise InputError("GDAL's mask at the end of the JPEG is damaged. Restore the file, or give --nodata none.")


def _decode(data: bytes, frame: FrameHeader, shrink: int) -> Samples:
    try:
        return _decode_strictly(data, frame, shrink)
    except ValueError as error:
        complaint = str(error)
    if "Premature end of JPEG file" in complaint:
        try:
            return _decode_strictly(through_last_scan(data, frame) + _END_OF_IMAGE, frame, shrink)
        except ValueError as error:
            complaint = str(error)
        if not any(quirk in complaint for quirk in _QUIRKS):
            raise truncated(len(data))
    if not any(quirk in complaint for quirk in _QUIRKS):
        raise _refusal(complaint)
    samples = _decode_if_whole(partial(_decode_leniently, frame, shrink), data, frame)
    if re.search("before marker 0xd[0-79]", complaint):  # a restart marker, or the end
        # Some cameras pad their files like this, but a changed byte in the coded data can end the same way.
        warn("there are stray bytes in the coded picture; check the result.")
    return samples


def _refusal(complaint: str) -> InputError:
    for words, variant in _VARIANTS.items():
        if words in complaint:
            return InputError(f"this JPEG has {variant}, which cannot be read. Convert it first.")
    return InputError(f"the JPEG is damaged ({complaint}).")


def _decode_strictly(data: bytes, frame: FrameHeader, shrink: int) -> Samples:
    color = _COLORS[frame.components]
    samples: Samples = simplejpeg.decode_jpeg(
        data, color, min_height=-(-frame.height // shrink), min_width=-(-frame.width // shrink)
    )
    if color == "cmyk":
        np.invert(samples, out=samples)  # JPEG stores inks inverted
    return samples[..., 0] if color == "gray" else samples


def _decode_if_whole(decode: Callable[[bytes], Samples], data: bytes, frame: FrameHeader) -> Samples:
    """For a decoder that silently takes missing data to be zeros. A whole picture does not depend on what follows."""
    coded = through_last_scan(data, frame)
    samples = decode(coded + _END_OF_IMAGE)
    # An arithmetic coder leaves its last zeros out.
    if not frame.is_arithmetic and not np.array_equal(samples, decode(coded + _FILLER + _END_OF_IMAGE)):
        raise InputError("the JPEG is damaged or cut short: its coded data ends before the picture does.")
    return samples


def _decode_any_depth(frame: FrameHeader, data: bytes) -> Samples:
    from imagecodecs import Jpeg8Error, jpeg8_decode

    is_cmyk = _COLORS[frame.components] == "cmyk"
    try:
        samples: Samples = jpeg8_decode(data, outcolorspace="cmyk" if is_cmyk else None)
    except (Jpeg8Error, ValueError) as error:
        raise _refusal(str(error)) from None
    if samples.max() >= 2**frame.bits:
        raise InputError(f"the JPEG is damaged: a sample has more than its {frame.bits} bits.")
    return samples ^ (2**frame.bits - 1) if is_cmyk else samples


def _decode_leniently(frame: FrameHeader, shrink: int, data: bytes) -> Samples:
    """Decode with Pillow, which passes over quirks."""
    from PIL.JpegImagePlugin import JpegImageFile

    # Pillow parses the EXIF too, and would print what it dislikes there.
    warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")
    try:
        picture = JpegImageFile(io.BytesIO(data))
        picture.draft(None, (frame.width // shrink, frame.height // shrink))
        picture.load()
    except (OSError, SyntaxError) as error:
        _decode_any_depth(frame, data)  # which gives libjpeg's reason, where Pillow does not
        raise _refusal(str(error)) from None
    return np.asarray(picture)


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding) -> None:
    file.write(_coded(samples, description, encoding))


def write_series(file: BinaryIO, series: Sequence[tuple[Description, Runs]], encoding: Encoding) -> None:
    """A photo and its gain map."""
    (photo, samples), (gains, factors) = ((each, np.concatenate(list(runs), axis=None)) for each, runs in series)
    coded_gains = _coded(factors, gains, encoding._replace(stays_lossless=False))
    listed = photo.with_metadata(xmp=gain_maps.listed_in(photo.metadata.xmp, len(coded_gains)))
    file.write(gain_maps.joined(_coded(samples, listed, encoding), coded_gains))


def _coded(samples: Samples, description: Description, encoding: Encoding) -> bytes:
    samples = samples.reshape(description.length("y"), description.length("x"), description.channels)
    stored = ~samples if description.color == "cmyk" else samples
    encode = _encode_losslessly if encoding.stays_lossless else _encode
    return with_metadata(encode(stored, description, encoding), description.metadata)


def _encode(samples: Samples, description: Description, encoding: Encoding) -> bytes:
    if samples.dtype != np.uint8:
        raise InputError(f"lossy JPEG cannot hold {samples.dtype} samples. Use --format png or tif, or --dtype uint8.")
    subsampling = {"gray": "Gray", "cmyk": "444"}.get(description.color, encoding.chroma)
    quality = encoding.quality or JPEG.usual_quality
    if not encoding.is_progressive:
        return bytes(simplejpeg.encode_jpeg(samples, quality, description.color, subsampling, fastdct=False))
    from PIL import Image, ImageFile

    # The whole file has to fit Pillow's buffer, which it sizes for smooth pictures.
    ImageFile.MAXBLOCK = max(ImageFile.MAXBLOCK, 2 * samples.nbytes + (1 << 16))
    mode = {"gray": "L", "rgb": "RGB", "cmyk": "CMYK"}[description.color]
    picture = Image.frombytes(mode, samples.shape[1::-1], samples.tobytes(), "raw", mode.replace("CMYK", "CMYK;I"))
    picture.save(
        coded := io.BytesIO(), "JPEG", quality=quality, subsampling=2 * (subsampling == "420"), progressive=True
    )
    return coded.getvalue()


def _encode_losslessly(samples: Samples, description: Description, _encoding: Encoding) -> bytes:
    from imagecodecs import jpeg8_encode

    bits = min(description.storage.bits, 8 * samples.itemsize)
    levels, color = at_depth(samples, description, bits), description.color
    return bytes(jpeg8_encode(levels, lossless=True, bitspersample=bits, colorspace=color, outcolorspace=color))
