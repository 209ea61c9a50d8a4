"""The tags in which a TIFF keeps its metadata."""

import mmap
import re
import struct
from typing import BinaryIO

from tifffile import RESUNIT, TiffFile, TiffPage

from tiletool.formats import exif
from tiletool.formats.description import Metadata, Warn
from tiletool.formats.directories import Directories

XMP_TAG, IPTC_TAG, ICC_TAG, NODATA_TAG = 700, 33723, 34675, 42113
_DESCRIPTION_TAG, _RESOLUTION_TAG, _GDAL_METADATA_TAG = 270, 282, 42112
_GEO_TAGS = (33550, 33922, 34264, 34735, 50844)
_DPI_PER_UNIT: dict[int, float] = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 2.54}
_IMAGEJ_LAYOUT_KEYS = frozenset({"ImageJ", "images", "channels", "slices", "frames", "hyperstack", "mode", "loop"})


def metadata_in(tiff: TiffFile, file: BinaryIO, warn: Warn) -> Metadata:
    page = tiff.pages.first
    if lost := _not_kept(tiff):
        warn(f"not kept: {', '.join(lost)}.")
    nodata = page.tags.valueof(NODATA_TAG)
    return Metadata(
        icc=_content(page, ICC_TAG, file),
        exif=_exif(tiff, file, warn),
        xmp=_content(page, XMP_TAG, file),
        iptc=_content(page, IPTC_TAG, file),
        dpi=_dpi(page),
        nodata=None if nodata is None else float(nodata.replace(",", ".")),
    )


def _not_kept(tiff: TiffFile) -> list[str]:
    page = tiff.pages.first
    imagej = (tiff.imagej_metadata or {}).keys() - _IMAGEJ_LAYOUT_KEYS
    shaped = (tiff.shaped_metadata or [{}])[0].keys() - {"shape", "axes"}
    ome = re.search(r"PhysicalSize|TimeIncrement|<Channel[^>]* Name=|<Plane |Annotation", tiff.ome_metadata or "")
    exif_tags = _exif_tags(tiff) - {exif.ORIENTATION}
    present = {
        "georeferencing": any(tag in page.tags for tag in _GEO_TAGS),
        "GDAL's band metadata": _GDAL_METADATA_TAG in page.tags,
        f"ImageJ's calibration and settings ({', '.join(sorted(imagej))})": imagej,
        "OME calibration, channel names and annotations": ome,
        f"the description's entries ({', '.join(sorted(shaped))})": shaped,
        "the EXIF tags of a BigTIFF": tiff.is_bigtiff and any(tag in page.tags for tag in exif_tags),
    }
    return [name for name, is_present in present.items() if is_present]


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


def _exif(tiff: TiffFile, file: BinaryIO, warn: Warn) -> bytes:
    """The first page's descriptive tags as an EXIF block, or nothing if all they say is that it is upright."""
    tags = tiff.pages.first.tags
    orientation = int(tags.valueof(exif.ORIENTATION, 1))
    if not tiff.is_bigtiff and any(tag in tags for tag in _exif_tags(tiff) - {exif.ORIENTATION}):
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            directories = Directories(data)
            try:
                return exif.block_of(directories.tree(directories.first, _exif_tags(tiff)), directories.order)
            except struct.error:
                warn("the EXIF data is damaged and is left out.")
    return exif.orientation_block(orientation) if 2 <= orientation <= 8 else b""


def _dpi(page: TiffPage) -> tuple[float, float] | None:
    if _RESOLUTION_TAG not in page.tags or page.resolutionunit not in _DPI_PER_UNIT:
        return None
    x, y = (dots * _DPI_PER_UNIT[page.resolutionunit] for dots in page.resolution)
    return (x, y) if x > 0 and y > 0 else None
