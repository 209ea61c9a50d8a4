"""The tags in which a TIFF keeps its metadata."""

import json
import mmap
import struct
from dataclasses import replace
from fractions import Fraction
from typing import Any, BinaryIO

from tifffile import RESUNIT, TiffFile, TiffPage, TiffPageSeries

from tiletool.formats import exif, geotiff, imagej, ome
from tiletool.formats.description import Description, Metadata, Spacing, Warn
from tiletool.formats.directories import Directories

XMP_TAG, IPTC_TAG, ICC_TAG, NODATA_TAG = 700, 33723, 34675, 42113
_DESCRIPTION_TAG, _RESOLUTION_TAG, _GEO_TEXT_TAG = 270, 282, 34737
_DPI_PER_UNIT: dict[int, float] = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 2.54}
_SPACING_NOTE, _CHANNELS_NOTE = "tiletool_spacing", "tiletool_channels"


def metadata_in(tiff: TiffFile, series: TiffPageSeries, number: int, file: BinaryIO, axes: str, warn: Warn) -> Metadata:
    """`number` counts the file's series. The first stands for the file, whose tags are on its first page."""
    page = series.keyframe if number and series.keyframe.parent is tiff else tiff.pages.first
    if tiff.is_bigtiff and any(tag in page.tags for tag in _exif_tags(tiff) - {exif.ORIENTATION}):
        warn("not kept: the EXIF tags of a BigTIFF.")
    metadata = Metadata(
        icc=_content(page, ICC_TAG, file),
        exif=_exif(tiff, page, file, warn),
        xmp=_content(page, XMP_TAG, file),
        iptc=_content(page, IPTC_TAG, file),
        dpi=_dpi(page),
        nodata=geotiff.nodata_in(_content(page, NODATA_TAG, file).decode("latin-1")),
        geo=geotiff.Georeference.of(page, _content(page, _GEO_TEXT_TAG, file)),
        gdal=geotiff.gdal_items(page),
    )
    if xml := tiff.ome_metadata:
        return ome.described(metadata, xml, number, warn)
    if tiff.is_imagej:
        return imagej.described(metadata, tiff.imagej_metadata or {}, page, axes, warn)
    notes = page.shaped_description or ""
    return _with_notes(metadata, json.loads(notes), warn) if notes.startswith("{") else metadata


def notes_on(description: Description, axes: str) -> str:
    """tifffile's description of a plain TIFF, with entries of our own for what it has no place for."""
    metadata = description.metadata
    notes: dict[str, Any] = {"shape": description.shape, "axes": axes}
    if metadata.spacing:
        notes[_SPACING_NOTE] = {axis: (float(size), unit) for axis, (size, unit) in metadata.spacing.items()}
    if metadata.channels:
        notes[_CHANNELS_NOTE] = metadata.channels
    return json.dumps(notes)


def _with_notes(metadata: Metadata, notes: dict[str, Any], warn: Warn) -> Metadata:
    if others := notes.keys() - {"shape", "axes", "truncated", _SPACING_NOTE, _CHANNELS_NOTE}:
        warn(f"not kept: the description's entries ({', '.join(sorted(others))}).")
    spacing = {axis: Spacing(Fraction(repr(size)), unit) for axis, (size, unit) in notes.get(_SPACING_NOTE, {}).items()}
    return replace(metadata, spacing=spacing, channels=tuple(notes.get(_CHANNELS_NOTE, ())))


def _content(page: TiffPage, code: int, file: BinaryIO) -> bytes:
    """A tag's bytes as stored. Writers disagree on the type of these tags, and tifffile converts by type."""
    tag = page.tags.get(code)
    if tag is None:
        return b""
    file.seek(tag.valueoffset)
    return file.read(tag.valuebytecount)


def _exif_tags(tiff: TiffFile) -> frozenset[int]:
    describes_layout = tiff.is_ome or tiff.is_imagej or tiff.is_shaped
    return exif.DESCRIPTIVE_TAGS - {_DESCRIPTION_TAG} if describes_layout else exif.DESCRIPTIVE_TAGS


def _exif(tiff: TiffFile, page: TiffPage, file: BinaryIO, warn: Warn) -> bytes:
    """A page's descriptive tags as an EXIF block, or nothing if all they say is that it is upright."""
    tags = page.tags
    orientation = int(tags.valueof(exif.ORIENTATION, 1))
    if not tiff.is_bigtiff and any(tag in tags for tag in _exif_tags(tiff) - {exif.ORIENTATION}):
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            directories = Directories(data)
            try:
                return exif.block_of(directories.tree(page.offset, _exif_tags(tiff)), directories.order)
            except struct.error:
                warn("the EXIF data is damaged and is left out.")
    return exif.orientation_block(orientation) if 2 <= orientation <= 8 else b""


def _dpi(page: TiffPage) -> tuple[float, float] | None:
    if _RESOLUTION_TAG not in page.tags or page.resolutionunit not in _DPI_PER_UNIT:
        return None
    x, y = (dots * _DPI_PER_UNIT[page.resolutionunit] for dots in page.resolution)
    return (x, y) if x > 0 and y > 0 else None
