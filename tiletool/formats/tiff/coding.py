"""Coding one strip or tile."""

from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from tifffile import COMPRESSION

from tiletool.formats.encoding import Compression
from tiletool.tensor.boxes import Samples

CODES = {
    "none": COMPRESSION.NONE,
    "deflate": COMPRESSION.ADOBE_DEFLATE,
    "zstd": COMPRESSION.ZSTD,
    "lzw": COMPRESSION.LZW,
    "jpeg": COMPRESSION.JPEG,
}
_DEFLATE_LEVEL, _ZSTD_LEVEL = 3, 1


class SegmentCoding(NamedTuple):
    compression: Compression
    byte_order: Any
    has_predictor: bool = False  # whether each sample is stored as its difference from the one to its left
    quality: int = 0  # with the next, of JPEG
    chroma: str = "444"

    def coded(self, rows: Samples) -> bytes:
        """Their axes are y, x and samples."""
        if self.compression == "jpeg":
            color = (
                {"colorspace": "RGB", "outcolorspace": "YCBCR", "subsampling": self.chroma} if rows.shape[2] > 1 else {}
            )
            return bytes(imagecodecs.jpeg8_encode(rows, self.quality, **color))  # type: ignore[arg-type]
        if rows.dtype.kind == "b":
            rows = np.packbits(rows.reshape(len(rows), -1), axis=1)
        elif self.has_predictor:
            rows = imagecodecs.delta_encode(rows, axis=1)
        data = rows.astype(rows.dtype.newbyteorder(self.byte_order), copy=False).tobytes()
        match self.compression:
            case "deflate":  # Differences leave few long matches, so a search for them gains little.
                return bytes(imagecodecs.deflate_encode(data, 1 if self.has_predictor else _DEFLATE_LEVEL))
            case "zstd":
                return bytes(imagecodecs.zstd_encode(data, _ZSTD_LEVEL))
            case "lzw":
                return bytes(imagecodecs.lzw_encode(data))
        return data
