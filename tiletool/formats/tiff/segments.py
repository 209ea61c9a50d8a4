"""Decoding one strip or tile of a TIFF, and noticing when it does not hold all its samples."""

import logging
import math
import struct
from functools import partial

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, DATATYPE, FILLORDER, PHOTOMETRIC, PREDICTOR, TIFF, TiffPage

from tiletool.errors import InputError
from tiletool.formats.tiff.complaints import logged
from tiletool.tensor.boxes import Samples

JPEG_CODINGS = (COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_FAX_CODINGS = (COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4)
_JPEG_SPACES = {1: "GRAYSCALE", 3: "RGB", 4: "CMYK"}
_JPEG_END = b"\xff\xd9"
_END_OF_LINE = bytes(11) + b"\1"  # a byte for each bit; Group 4 ends with two
# Noise to a JPEG decoder. To a fax decoder, short runs of black and white, in Group 4's codes and then in Group 3's.
_FILLER = bytes.fromhex("6db6db55" + "2f97cbe5f2f97cbe5f" * 2 + "00017df7df" * 4) * 4


def segment_shape(page: TiffPage) -> tuple[int, int, int, int]:
    if page.is_tiled:
        return 1, page.tiledepth, page.tilelength, page.tilewidth
    return 1, 1, min(page.rowsperstrip, page.imagelength), page.imagewidth


def check_is_decodable(page: TiffPage) -> None:
    if page.dtype is None:
        raise InputError(f"this TIFF's kind of {page.bitspersample}-bit samples cannot be read. Convert it first.")
    if page.compression not in (*_FAX_CODINGS, COMPRESSION.NONE) and page.compression not in TIFF.DECOMPRESSORS:
        raise InputError(f"this TIFF's compression ({_coding(page)}) cannot be read. Save it with Deflate or LZW.")
    if page.predictor not in TIFF.UNPREDICTORS and page.compression not in TIFF.IMAGE_COMPRESSIONS:
        raise InputError(f"this TIFF's predictor ({page.predictor}) cannot be read. Save it without one.")


def decode_segment(data: bytes, page: TiffPage, index: int, jpeg_tables: bytes | None) -> Samples:
    """Its axes are depth, y, x and interleaved samples. `page` need only be coded in the same way as its own."""
    decode = partial(_whole, page=page, jpeg_tables=jpeg_tables)
    segment = decode(data, index)
    if segment is None and not page.is_tiled:
        segment = decode(data, 0)  # Some writers make the last strip as tall as the first.
    if segment is None or _lacks_rows(data, page, segment.shape[1]):
        raise damaged_segment(page, index)
    if _may_be_cut_short(data, page):
        # Bytes after a complete segment change nothing. A cut within a code can spoil one filler, so there are several.
        for start in range(16 if page.compression == COMPRESSION.CCITTFAX4 else 4):  # whole Group 3 comes here too
            if (filled := decode(data + _FILLER[start:], index)) is None or not np.array_equal(filled, segment):
                raise damaged_segment(page, index)
    return segment


def damaged_segment(page: TiffPage, index: int) -> InputError:
    part = "tile" if page.is_tiled else "strip"
    return InputError(f"the TIFF is damaged or cut short ({part} {index:,}, compression {_coding(page)}).")


def _lacks_rows(data: bytes, page: TiffPage, rows: int) -> bool:
    """Group 3 puts a code before each row. Data that starts with a zero byte follows that rule, which not all does."""
    is_marked = page.compression == COMPRESSION.CCITTFAX3 and data.startswith(b"\0")
    return is_marked and _bits(data, page).count(_END_OF_LINE) < rows


def _bits(data: bytes, page: TiffPage) -> bytes:
    is_reversed = page.fillorder == FILLORDER.LSB2MSB
    return np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little" if is_reversed else "big").tobytes()


def _may_be_cut_short(data: bytes, page: TiffPage) -> bool:
    """Whether it lacks an end marker, in a coding whose decoder makes up what is missing without a word."""
    if page.compression == COMPRESSION.CCITTFAX4:
        return _END_OF_LINE * 2 not in _bits(data[-4:], page)
    return page.compression in _FAX_CODINGS or (page.compression in JPEG_CODINGS and _JPEG_END not in data)


def _coding(page: TiffPage) -> str:
    return str(getattr(page.compression, "name", page.compression)).removeprefix("ADOBE_")


def _whole(data: bytes, index: int, page: TiffPage, jpeg_tables: bytes | None) -> Samples | None:
    """None if a library raises or logs an error."""
    with logged() as records:
        try:
            segment = _decoded(data, index, page, jpeg_tables)
        except MemoryError:
            raise
        except Exception:  # tifffile and its codecs have no common type of error
            return None
    return None if any(record.levelno >= logging.ERROR for record in records) else segment


def _decoded(data: bytes, index: int, page: TiffPage, jpeg_tables: bytes | None) -> Samples | None:
    if page.compression == COMPRESSION.LERC and np.dtype(page.dtype).kind == "f":
        segment = _as_segment(_decoded_lerc(data), page, index)
        return segment.byteswap() if page.parent.byteorder == ">" else segment
    if page.compression in JPEG_CODINGS and (page.shaped[0] > 1 or page.photometric <= PHOTOMETRIC.MINISBLACK):
        # These are bands. Left to itself, libjpeg takes any three for YCbCr.
        space = _JPEG_SPACES.get(page.shaped[-1])
        options = {"tables": jpeg_tables, "header": page.jpegheader, "colorspace": space, "outcolorspace": space}
        return _as_segment(imagecodecs.jpeg_decode(data, bitspersample=page.bitspersample, **options), page, index)  # type: ignore[arg-type]
    if page.bitspersample == 24 and page.dtype == "uint32" and page.predictor == PREDICTOR.NONE:
        return _decoded_triples(data, page, index)
    if page.compression == COMPRESSION.LZW and _has_plain_words(page):
        return _decoded_lzw(data, page, index)
    return page.decode(data, index, jpegtables=jpeg_tables, jpegheader=page.jpegheader)[0]


def _has_plain_words(page: TiffPage) -> bool:
    is_plain = page.fillorder == FILLORDER.MSB2LSB and page.predictor in (PREDICTOR.NONE, PREDICTOR.HORIZONTAL)
    dtype = np.dtype(page.dtype)
    return is_plain and dtype.kind in "iu" and page.bitspersample == 8 * dtype.itemsize and not page.is_subsampled


def _decoded_lzw(data: bytes, page: TiffPage, index: int) -> Samples:
    """libtiff's decoder is much faster than tifffile's. It is shown the segment as a file of one row of bytes."""
    shape, dtype = page.decode(None, index)[2], np.dtype(page.dtype)
    width, height, bits, coding, photometric, offset, size = 256, 257, 258, 259, 262, 273, 279
    tags = {width: math.prod(shape) * dtype.itemsize, height: 1, bits: 8, coding: COMPRESSION.LZW, photometric: 1}
    tags |= {offset: 14 + 12 * (len(tags) + 2), size: len(data)}
    entries = b"".join(struct.pack("<HHII", code, DATATYPE.LONG, 1, value) for code, value in tags.items())
    row = imagecodecs.tiff_decode(b"".join([b"II*\0", struct.pack("<IH", 8, len(tags)), entries, bytes(4), data]))
    words = row.view(dtype.newbyteorder(page.parent.byteorder)).reshape(shape).astype(dtype, copy=False)
    segment: Samples = TIFF.UNPREDICTORS[page.predictor](words, axis=-2, out=words)
    return segment


def _decoded_triples(data: bytes, page: TiffPage, index: int) -> Samples:
    """24-bit integers, which tifffile scrambles in a big-endian file. There GDAL alone puts the low byte first."""
    shape = page.decode(None, index)[2]
    size = 3 * math.prod(shape)
    triples = np.frombuffer(TIFF.DECOMPRESSORS[page.compression](data, out=size), np.uint8, size).reshape(*shape, 3)
    is_low_first = page.parent.byteorder == ">" and (page.is_geotiff or page.is_gdal)
    samples: Samples = triples @ np.array([1 << 16, 1 << 8, 1], np.uint32)[:: -1 if is_low_first else 1]
    return samples


def _decoded_lerc(data: bytes) -> Samples:
    """LERC keeps NaN as a mask, which tifffile ignores. Bands whose masks differ are stored one after the other."""
    samples: Samples
    samples, is_valid = imagecodecs.lerc_decode(data, masks=True)
    if is_valid is not None:
        samples[~is_valid] = np.nan
        samples = np.moveaxis(samples, 0, -1) if is_valid.ndim == 3 else samples
    return samples


def _as_segment(picture: Samples, page: TiffPage, index: int) -> Samples:
    """A codec states its own size, which must cover the segment's part of the page."""
    segment = picture.reshape(1, *picture.shape[:2], page.shaped[-1])
    _, (*_, top, left, _), (_, height, width, _) = page.decode(None, index)
    covered = min(height, page.imagelength - top), min(width, page.imagewidth - left)
    if segment[0, : covered[0], : covered[1], 0].size < math.prod(covered):
        raise ValueError("the segment is too small")
    return segment[:, :height, :width]
