"""YCbCr and old-style JPEG, through libtiff. tifffile converts and upsamples only what libjpeg does for it."""

import contextlib
import math
import mmap
import os

import numpy as np
from imagecodecs import TiffError, bitorder_decode, tiff_decode
from tifffile import COMPRESSION, FILLORDER, TIFF, TiffPage, TiffPageSeries

from tiletool.errors import InputError, truncated
from tiletool.formats.metadata.exif import ORIENTATION
from tiletool.formats.tiff.segments import JPEG_CODINGS, damaged_segment, decode_segment, segment_shape
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Description
from tiletool.tensor.tensor import Tensor

# The axes that libtiff reverses for each orientation. It never transposes.
_REVERSED = {2: (1,), 6: (1,), 3: (0, 1), 7: (0, 1), 4: (0,), 8: (0,)}


def source_of(description: Description, series: TiffPageSeries, descriptor: int) -> Tensor:
    is_chained = not (series.is_multifile or series.keyframe.is_subifd)  # libtiff finds a page by its number
    if description.dtype != np.uint8 or description.channels not in (1, 3) or not is_chained:
        raise InputError("YCbCr and old-style JPEG are read only as plain pages of 8 bits. Convert it to RGB first.")
    if series.keyframe.compression in JPEG_CODINGS:
        raise InputError("YCbCr in separate JPEG planes cannot be read. Convert it to RGB first.")
    pages, size = [page.aspage() for page in series if page is not None], os.fstat(descriptor).st_size
    if any(sum(part) > size for page in pages for part in zip(page.dataoffsets, page.databytecounts, strict=False)):
        raise truncated(size)

    plane_shape = (series.keyframe.imagelength, series.keyframe.imagewidth, description.channels)

    def decode(_shrink: int) -> Samples:
        samples = np.empty(description.shape, np.uint8)
        with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as data:
            for page, plane in zip(pages, samples.reshape(len(pages), *plane_shape), strict=True):
                _check_segments(page, data)
                try:
                    rgba = tiff_decode(data, page.index, asrgb=True)
                except (TiffError, ValueError, IndexError):
                    raise InputError(f"the TIFF is damaged or of an unknown kind (page {page.index:,}).") from None
                colors = np.atleast_3d(rgba)[..., : description.channels]
                plane[...] = np.flip(colors, _REVERSED.get(page.tags.valueof(ORIENTATION, 1), ()))
        return samples

    return Tensor.whole(description, decode)


def _check_segments(page: TiffPage, data: mmap.mmap) -> None:
    """libtiff's conversion to RGB reads on past a strip that it cannot decode."""
    if page.compression == COMPRESSION.OJPEG or (page.shaped[0] > 1 and page.is_subsampled):
        return  # nothing else decodes these
    across, down = page.subsampling or (2, 2)
    *_, height, width = segment_shape(page)
    for index, (start, size) in enumerate(zip(page.dataoffsets, page.databytecounts, strict=False)):
        coded, decoded = data[start : start + size], b""
        if page.shaped[0] > 1:
            decode_segment(coded, page, index, page.jpegtables)
            continue
        rows = height if page.is_tiled else min(height, page.imagelength - index * height)
        block_row = math.ceil(width / across) * (across * down + 2)  # each block's lumas, and its two chromas
        with contextlib.suppress(RuntimeError):  # the codecs' common type of error
            coded = bytes(bitorder_decode(coded)) if page.fillorder == FILLORDER.LSB2MSB else coded
            decoded = TIFF.DECOMPRESSORS[page.compression](coded, out=math.ceil(height / down) * block_row)
        if len(decoded) < math.ceil(rows / down) * block_row:
            raise damaged_segment(page, index)
