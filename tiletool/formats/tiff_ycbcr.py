"""A YCbCr TIFF without JPEG coding, through libtiff. tifffile neither converts its colour nor undoes subsampling."""

import mmap
import os

import numpy as np
from imagecodecs import TiffError, tiff_decode
from tifffile import TiffPageSeries

from tiletool.errors import InputError
from tiletool.formats.description import Description, Samples, Source, truncated
from tiletool.formats.exif import ORIENTATION

# The axes that libtiff reverses for each orientation. It never transposes.
_REVERSED = {2: (1,), 6: (1,), 3: (0, 1), 7: (0, 1), 4: (0,), 8: (0,)}


def source_of(description: Description, series: TiffPageSeries, descriptor: int) -> Source:
    if description.dtype != np.uint8 or description.channels != 3 or series.is_multifile:
        raise InputError("YCbCr without JPEG coding is read only as three 8-bit samples. Convert it to RGB first.")
    pages, size = [page.aspage() for page in series if page is not None], os.fstat(descriptor).st_size
    if any(sum(part) > size for page in pages for part in zip(page.dataoffsets, page.databytecounts, strict=False)):
        raise truncated(size)

    def decode(_shrink: int) -> Samples:
        samples = np.empty(description.shape, np.uint8)
        with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as data:
            for page, plane in zip(pages, samples.reshape(len(pages), *samples.shape[-3:]), strict=True):
                try:
                    rgba = tiff_decode(data, page.index, asrgb=True)
                except (TiffError, ValueError, IndexError) as error:
                    raise InputError(f"the TIFF is damaged or of an unknown kind ({error}).") from None
                plane[...] = np.flip(rgba[..., :3], _REVERSED.get(page.tags.valueof(ORIENTATION, 1), ()))
        return samples

    return Source(description, decode)
