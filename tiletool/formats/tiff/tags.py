"""The tags in which a TIFF keeps its metadata."""

import json
import math
import struct
from fractions import Fraction
from typing import Any, BinaryIO

from tifffile import RESUNIT, TiffFile, TiffPage, TiffPageSeries

from tiletool.errors import MetadataLoss, warn
from tiletool.formats.metadata import exif
from tiletool.formats.tiff import exif_tags, geotiff, imagej, ome, vendors
from tiletool.tensor.description import Description, Metadata
from tiletool.tensor.units import Spacing

XMP_TAG, IPTC_TAG, ICC_TAG, NODATA_TAG = 700, 33723, 34675, 42113
_DESCRIPTION_TAG, _RESOLUTION_TAG, _GEO_TEXT_TAG = 270, 282, 34737
_DPI_PER_UNIT: dict[int, float] = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 2.54}
_SPACING_NOTE, _CHANNELS_NOTE = "tiletool_spacing", "tiletool_channels"


def metadata_in(tiff: TiffFile, series: TiffPageSeries, number: int, file: BinaryIO, axes: str) -> Metadata:
    """`number` counts the file's series. The first stands for the file, whose tags are on its first page."""
    page = series.keyframe if number and series.keyframe.parent is tiff else tiff.pages.first
    metadata = Metadata(
        icc=_content(page, ICC_TAG, file),
        exif=_exif(tiff, page, file),
        xmp=_content(page, XMP_TAG, file),
        iptc=_content(page, IPTC_TAG, file),
        dpi=_dpi(page),
        nodata=geotiff.nodata_in(_content(page, NODATA_TAG, file).decode("latin-1")),
        geo=geotiff.georeference_in(page, _content(page, _GEO_TEXT_TAG, file)),
        gdal=geotiff.gdal_items(page),
    )
    if xml := tiff.ome_metadata:
        return ome.described(metadata, xml, number, series.keyframe)
    if tiff.is_imagej:
        return imagej.described(metadata, tiff, page, axes)
    if vendors.is_vendors(tiff):
        return vendors.described(metadata, series)
    notes = page.shaped_description or ""
    return _with_notes(metadata, json.loads(notes), series) if notes.startswith("{") else metadata


def notes_on(description: Description, axes: str) -> str:
    """tifffile's description of a plain TIFF, with entries of our own for what it has no place for."""
    metadata = description.metadata
    notes: dict[str, Any] = {"shape": description.shape, "axes": axes}
    if metadata.spacing:
        notes[_SPACING_NOTE] = {axis: (float(size), unit) for axis, (size, unit) in metadata.spacing.items()}
    if metadata.channels:
        notes[_CHANNELS_NOTE] = metadata.channels
    return json.dumps(notes)


def _with_notes(metadata: Metadata, notes: dict[str, Any], series: TiffPageSeries) -> Metadata:
    if others := notes.keys() - {"shape", "axes", "truncated", _SPACING_NOTE, _CHANNELS_NOTE}:
        warn(f"not kept: the description's entries ({', '.join(sorted(others))}).", MetadataLoss)
    if math.prod(notes["shape"]) != series.size:  # another program has changed the pages and copied the notes
        return metadata
    spacing = {axis: Spacing(Fraction(repr(size)), unit) for axis, (size, unit) in notes.get(_SPACING_NOTE, {}).items()}
    dpi = None if "x" in spacing else metadata.dpi  # the same tags hold either
    return metadata._replace(dpi=dpi, spacing=spacing, channels=tuple(notes.get(_CHANNELS_NOTE, ())))


def _content(page: TiffPage, code: int, file: BinaryIO) -> bytes:
    """A tag's bytes as stored. Writers disagree on the type of these tags, and tifffile converts by type."""
    tag = page.tags.get(code)
    if tag is None:
        return b""
    file.seek(tag.valueoffset)
    return file.read(tag.valuebytecount)


def _exif_tags(tiff: TiffFile) -> frozenset[int]:
    describes_layout = tiff.is_ome or tiff.is_imagej or tiff.is_shaped or vendors.is_vendors(tiff)
    return exif.DESCRIPTIVE_TAGS - {_DESCRIPTION_TAG} if describes_layout else exif.DESCRIPTIVE_TAGS


def _exif(tiff: TiffFile, page: TiffPage, file: BinaryIO) -> bytes:
    """A page's descriptive tags as an EXIF block, or nothing if all they say is that it is upright."""
    tags = page.tags
    orientation = int(tags.valueof(exif.ORIENTATION, 1))
    if any(tag in tags for tag in _exif_tags(tiff) - {exif.ORIENTATION}):
        try:
            return exif.block_of(exif_tags.read_tree(file, tiff.tiff, page.offset, _exif_tags(tiff)), tiff.byteorder)
        except struct.error:
            warn("not kept: EXIF, which is damaged.", MetadataLoss)
    return exif.orientation_block(orientation) if 2 <= orientation <= 8 else b""


def _dpi(page: TiffPage) -> tuple[float, float] | None:
    if _RESOLUTION_TAG not in page.tags or page.resolutionunit not in _DPI_PER_UNIT:
        return None
    x, y = (dots * _DPI_PER_UNIT[page.resolutionunit] for dots in page.resolution)
    return (x, y) if x > 0 and y > 0 else None
