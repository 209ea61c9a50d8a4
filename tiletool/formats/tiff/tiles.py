"""Cutting a series and its reduced levels into a TIFF's tiles, and coding them."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tiletool.errors import InputError
from tiletool.formats.chunking import check_chunk_size, method_of_levels, shapes_of_levels
from tiletool.formats.encoding import Encoding
from tiletool.formats.registry import JPEG
from tiletool.formats.tiff.coding import SegmentCoding
from tiletool.formats.tiff.strips import Strips
from tiletool.ops.convert import masking
from tiletool.ops.pyramid.levels import LevelBlock, Pyramid
from tiletool.ops.pyramid.streaming import map_blocks
from tiletool.runtime.execution import Execution
from tiletool.runtime.raw import RawReader, bytes_of
from tiletool.runtime.temporary import CHUNK, blaming_temporary_folder, temporary_file
from tiletool.tensor.boxes import Runs, Samples
from tiletool.tensor.description import Description
from tiletool.tensor.readers import read_flat
from tiletool.tensor.sample_types import DType

_SIDE, _GRAIN = 512, 16


class CodedTile(NamedTuple):
    level: int
    place: tuple[int, int, int]  # its page, row and column
    parts: tuple[bytes, ...]  # the samples, and then any mask


@dataclass(frozen=True)
class Tiling:
    pyramid: Pyramid  # whose axes are pages, y, x and samples; with a mask, of floats in which NaN is missing
    dtype: DType
    coding: SegmentCoding
    has_mask: bool

    @classmethod
    def of(cls, result: Description, encoding: Encoding, byte_order: str, has_mask: bool) -> Self:
        asked, compression = dict(encoding.chunking.tile), encoding.chunking.compress or "deflate"
        height, width = tile = asked.pop("y", _SIDE), asked.pop("x", _SIDE)
        if set(asked.values()) - {1} or height % _GRAIN or width % _GRAIN:
            raise InputError(
                f"a TIFF's tiles lie on y and x, in multiples of {_GRAIN}. Give another --tile, or use Zarr."
            )
        if encoding.chunking.pyramid is not None and not result.axes.endswith(("yx", "yxc")):
            raise InputError(f"a TIFF's levels need y and x as the last axes, and they are {result.axes or 'none'}.")
        pages, *plane, samples = Strips.of(result, byte_order).pages
        check_chunk_size(height * width * samples * result.dtype.itemsize)
        planes = shapes_of_levels(Description((plane[0], plane[1]), result.dtype, "yx"), encoding, tile, halves_z=False)
        method, dtype = method_of_levels(result, encoding), result.dtype
        if compression == "jpeg":
            _check_may_be_jpeg(result, method.keeps_labels, has_mask or method.nodata is not None, max(tile))
        if has_mask:
            method, dtype = method._replace(nodata=math.nan, is_linear=False), np.result_type(dtype, np.float32)
        has_predictor = compression not in ("none", "jpeg") and result.dtype.kind in "iu" and not method.keeps_labels
        quality = encoding.quality or JPEG.usual_quality
        chroma = "420" if quality < JPEG.usual_quality else "444"
        pyramid = Pyramid(tuple((pages, *each, samples) for each in planes), (1, *tile, samples), dtype, method)
        return cls(
            pyramid, result.dtype, SegmentCoding(compression, byte_order, has_predictor, quality, chroma), has_mask
        )

    def grid(self, level: int) -> tuple[int, ...]:
        """Its pages, and the rows and columns of each one's tiles."""
        return tuple(
            -(-length // side) for length, side in zip(self.pyramid.shapes[level], self.pyramid.chunk[:3], strict=False)
        )

    @property
    def most_bytes(self) -> int:
        """LZW and JPEG can make noise larger."""
        tiles = sum(math.prod(self.grid(level)) for level in range(len(self.pyramid.shapes)))
        size = math.prod(self.pyramid.chunk) * (self.dtype.itemsize + self.has_mask / 8)
        return int(tiles * (size * (2 if self.coding.compression in ("lzw", "jpeg") else 1) + 1024))

    def coded(self, runs: Runs, mask: Runs | None, execution: Execution) -> Iterator[CodedTile]:
        runs = runs if mask is None else self._with_nan(runs, mask)
        return itertools.chain.from_iterable(map_blocks(self._tiles_of, self.pyramid, runs, execution))

    def _tiles_of(self, block: LevelBlock) -> list[CodedTile]:
        (_, height, width, _), (page, rows, columns, _), [samples] = self.pyramid.chunk, block.box, block.samples
        tiles = []
        for top, left in itertools.product(range(0, len(samples), height), range(0, samples.shape[1], width)):
            tile = samples[top : top + height, left : left + width]
            if tile.shape[:2] != (height, width):  # In JPEG, any other padding would bleed into the picture.
                tile = np.pad(tile, ((0, height - len(tile)), (0, width - tile.shape[1]), (0, 0)), "edge")
            place = page.start, (rows.start + top) // height, (columns.start + left) // width
            tiles.append(CodedTile(block.level, place, self._parts_of(np.ascontiguousarray(tile))))
        return tiles

    def _parts_of(self, tile: Samples) -> tuple[bytes, ...]:
        if not self.has_mask:
            return (self.coding.coded(tile),)
        samples, is_valid = masking.split([tile], self.dtype, self.dtype)
        return self.coding.coded(samples), SegmentCoding("deflate", "<").coded(is_valid[..., :1])

    def _with_nan(self, runs: Runs, mask: Runs) -> Iterator[Samples]:
        """The mask comes only after all the samples, so they wait for it."""
        shape, done = self.pyramid.shapes[0], 0
        with temporary_file() as file:
            for run in runs:
                with blaming_temporary_folder():
                    file.write(bytes_of(run))
                    file.flush()
            waiting = RawReader(file.fileno(), 0, (math.prod(shape),), self.dtype)
            for part in (run.reshape(-1, 1)[at : at + CHUNK] for run in mask for at in range(0, run.size, CHUNK)):
                pixels = read_flat(waiting, slice(done, done := done + len(part) * shape[-1])).reshape(len(part), -1)
                yield masking.fill(pixels, part, math.nan, self.pyramid.dtype)


def _check_may_be_jpeg(result: Description, has_labels: bool, has_gaps: bool, side: int) -> None:
    if has_labels or has_gaps:
        what = "labels" if has_labels else "marks of missing samples"
        raise InputError(f"JPEG's lossy coding would change the {what}. Use --compress deflate or zstd.")
    if result.dtype != "uint8" or result.extra_bands or result.alpha != "none" or result.color == "cmyk":
        raise InputError(
            "JPEG holds grey or RGB of uint8, without alpha. See --dtype and --color, or use another --compress."
        )
    if side > JPEG.max_side:
        raise InputError(f"JPEG holds at most {JPEG.max_side:,} pixels a side. Give a smaller --tile.")
