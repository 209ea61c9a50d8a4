"""Writing a tiled TIFF. Its directories come first, and are written again once the tiles' places are known.

A map's levels follow its picture in the chain of directories, as a Cloud Optimized GeoTIFF. Any other's are SubIFDs.
"""

import io
import json
import struct
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from tifffile import COMPRESSION, DATATYPE, FILETYPE, PHOTOMETRIC, PREDICTOR, TIFF, TiffFormat, TiffWriter

from tiletool.formats.metadata.directories import Tree, Value
from tiletool.formats.tiff.coding import CODES
from tiletool.formats.tiff.directories import Tags, header_and_chain, numbers, offsets
from tiletool.formats.tiff.exif_tags import read_tree
from tiletool.formats.tiff.tiles import CodedTile, Tiling
from tiletool.runtime.execution import Execution
from tiletool.runtime.raw import read_at
from tiletool.runtime.temporary import blaming_temporary_folder, temporary_file
from tiletool.tensor.boxes import Runs

_STRIP_TAGS = ("StripOffsets", "RowsPerStrip", "StripByteCounts")
_RESOLUTION_TAGS = ("XResolution", "YResolution")
_SAMPLE_TAGS = (
    *("BitsPerSample", "PhotometricInterpretation", "Orientation", "SamplesPerPixel", "PlanarConfiguration"),
    *("ColorMap", "ExtraSamples", "SampleFormat", "GDAL_NODATA", "ResolutionUnit", *_RESOLUTION_TAGS),
)
_TAG = {entry: TIFF.TAGS[entry] for entry in (*_STRIP_TAGS, *_SAMPLE_TAGS)}
# What tells GDAL that it can fetch a tile without the tables of offsets.
_PROMISES = (
    "LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    "BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)


class TiledSeries(NamedTuple):
    tiling: Tiling
    options: dict[str, Any]  # tifffile's, for its first page
    exif: Tree
    runs: Runs
    mask: Runs | None


def write_tiled(
    file: BinaryIO, series: Sequence[TiledSeries], is_big: bool, is_cog: bool, execution: Execution
) -> None:
    tables = [_TileTable(each, is_big) for each in series]
    form, preface = tables[0].form, ""
    if is_cog:
        promises = _PROMISES + "MASK_INTERLEAVED_WITH_IMAGERY=YES\n" * series[0].tiling.has_mask
        preface = f"GDAL_STRUCTURAL_METADATA_SIZE={len(promises):06} bytes\n{promises}"

    def write_directories() -> int:
        chain = [tags for table in tables for tags in table.chain(is_cog)]
        file.seek(0)
        return file.write(header_and_chain(form, preface.encode(), chain))

    position = write_directories()
    for table, each in zip(tables, series, strict=True):
        tiles = each.tiling.coded(each.runs, each.mask, execution)
        for level, place, parts in _smallest_level_first(tiles) if is_cog else tiles:
            for number, data in enumerate(parts):
                leader, trailer = (struct.pack("<I", len(data)), data[-4:]) if is_cog else (b"", b"")
                table.places[level][:, number, *place] = position + len(leader), len(data)
                position += sum(map(file.write, (leader, data, trailer)))
    write_directories()


def _smallest_level_first(tiles: Iterable[CodedTile]) -> Iterator[CodedTile]:
    with temporary_file() as spool:
        waiting = []
        for level, place, parts in tiles:
            with blaming_temporary_folder():
                waiting.append((-level, place, spool.tell(), [spool.write(data) for data in parts]))
                spool.flush()
        for level, place, position, sizes in sorted(waiting):
            read_at(spool.fileno(), position, data := memoryview(bytearray(sum(sizes))))
            yield CodedTile(-level, place, (bytes(data[: sizes[0]]), bytes(data[sizes[0] :]))[: len(sizes)])


class _TileTable:
    """Where a series' tiles lie, and the directories that say so."""

    def __init__(self, series: TiledSeries, is_big: bool) -> None:
        self._tiling = tiling = series.tiling
        self._notes: str | bytes | None = series.options.get("description")  # OME's XML comes as bytes
        self._levels = range(len(tiling.pyramid.shapes))
        # By level: the offsets and the sizes, of the samples and of any mask.
        self.places = [np.zeros((2, 1 + tiling.has_mask, *tiling.grid(level)), np.int64) for level in self._levels]
        # tifffile spells the tags, for a page of one pixel.
        samples = tiling.pyramid.chunk[-1:] if tiling.pyramid.chunk[-1] > 1 else ()
        with TiffWriter(model := io.BytesIO(), bigtiff=is_big, byteorder=tiling.coding.byte_order, ome=False) as writer:
            writer.write(np.zeros((1, 1, *samples), tiling.dtype), **series.options)
        self.form: TiffFormat = writer.tiff
        [first] = struct.unpack_from(self.form.offsetformat, model.getvalue(), self.form.offsetsize)
        self._first = series.exif | read_tree(model, self.form, first, None)
        for name in _STRIP_TAGS:
            self._first.pop(_TAG[name], None)

    def chain(self, is_cog: bool) -> Iterator[Tags]:
        if is_cog or self._tiling.has_mask:  # in GDAL's order
            pages = [(level, part) for level in self._levels for part in range(1 + self._tiling.has_mask)]
            return (self._tags(0, *each) for each in sorted(pages, key=lambda page: (page[0] > 0, page[1])))
        return map(self._with_levels, range(self._tiling.grid(0)[0]))

    def _with_levels(self, page: int) -> Tags:
        full, *reduced = (self._tags(page, level, 0) for level in self._levels)
        return {**full, TIFF.TAGS["SubIFDs"]: reduced} if reduced else full

    def _tags(self, page: int, level: int, is_mask: int) -> Tags:
        pyramid, coding, form = self._tiling.pyramid, self._tiling.coding, self.form
        shared = () if is_mask else [_TAG[name] for name in _SAMPLE_TAGS]
        tags = {tag: value for tag, value in self._first.items() if tag in shared or not (page or level or is_mask)}
        _, height, width, samples = pyramid.shapes[level]
        longs = {
            "ImageWidth": width,
            "ImageLength": height,
            "TileLength": pyramid.chunk[1],
            "TileWidth": pyramid.chunk[2],
        }
        if kind := FILETYPE.REDUCEDIMAGE * bool(level) | FILETYPE.MASK * is_mask:
            longs["NewSubfileType"] = kind
        shorts: dict[str, Any] = {"Compression": CODES[coding.compression]}
        if is_mask:
            shorts = {"Compression": COMPRESSION.ADOBE_DEFLATE, "PhotometricInterpretation": PHOTOMETRIC.MASK}
            shorts |= {"BitsPerSample": 1, "SamplesPerPixel": 1}
        elif coding.has_predictor:
            shorts["Predictor"] = PREDICTOR.HORIZONTAL
        elif coding.compression == "jpeg" and samples > 1:
            shorts["PhotometricInterpretation"] = PHOTOMETRIC.YCBCR
            shorts["YCbCrSubSampling"] = [2 if coding.chroma == "420" else 1] * 2
            tags[TIFF.TAGS["ReferenceBlackWhite"]] = numbers(
                form, DATATYPE.RATIONAL, [0, 1, 255, 1, *[128, 1, 255, 1] * 2]
            )
        for kind, values in ((DATATYPE.LONG, longs), (DATATYPE.SHORT, shorts)):
            tags |= {TIFF.TAGS[name]: numbers(form, kind, value) for name, value in values.items()}
        for name, length, full in zip(_RESOLUTION_TAGS, (width, height), pyramid.shapes[0][2:0:-1], strict=True):
            if level and isinstance(value := tags.get(_TAG[name]), Value):
                tags[_TAG[name]] = self._times(value, Fraction(length, full))
        if level and not (page or is_mask) and isinstance(self._notes, str) and self._notes.startswith('{"shape"'):
            tags[TIFF.TAGS["ImageDescription"]] = _level_notes(self._notes, height, width)
        starts, sizes = self.places[level][:, is_mask, page]
        return tags | {
            TIFF.TAGS["TileOffsets"]: offsets(form, starts),
            TIFF.TAGS["TileByteCounts"]: offsets(form, sizes),
        }

    def _times(self, rational: Value, factor: Fraction) -> Value:
        exact = Fraction(*struct.unpack(self.form.byteorder + "II", rational.content)) * factor
        near = exact.limit_denominator(max(1, int((2**32 - 1) / (exact + 1))))
        return numbers(self.form, DATATYPE.RATIONAL, near.as_integer_ratio())


def _level_notes(description: str, height: int, width: int) -> Value:
    """tifffile takes a plain stack for damaged unless each level states its own shape."""
    notes = json.loads(description)
    shape = [
        {"Y": height, "X": width}.get(axis, length) for axis, length in zip(notes["axes"], notes["shape"], strict=True)
    ]
    text = json.dumps({"shape": shape, "axes": notes["axes"]}).encode() + b"\0"
    return Value(DATATYPE.ASCII, len(text), text)
