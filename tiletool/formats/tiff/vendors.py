"""What scanners, microscopes and cameras put in a TIFF of their own kind."""

import re
from fractions import Fraction

from tifffile import PHOTOMETRIC, RESUNIT, TiffFile, TiffPage, TiffPageSeries

from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.tensor.description import Metadata
from tiletool.tensor.units import Spacing

# tifffile's flags that name no vendor, or one whose description we write anew.
_GENERAL_FLAGS = frozenset(
    {"geotiff", "gdal", "multipage", "subifd", "uniform", "volumetric", "tiffep", "dng", "ome", "imagej", "shaped"}
)
_SIDE_PICTURES = frozenset({"Thumbnail", "Label", "Macro", "Map", "Overview", "Probability"})  # by tifffile's names
_CALIBRATED_BY_RESOLUTION = frozenset({"ndpi", "qpi", "scn"})  # Hamamatsu, PerkinElmer and Leica
_SENSOR_DATA = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_CANON_RAW_MARK = b"CR\2"  # straight after the header
_MICROMETRES_PER_CENTIMETRE = 10_000


def check_is_not_camera_raw(tiff: TiffFile) -> None:
    """Such a file's first page is usually a preview, which would pass for the photograph."""
    first = tiff.pages.first
    tiff.filehandle.seek(8)
    is_canon = tiff.filehandle.read(len(_CANON_RAW_MARK)) == _CANON_RAW_MARK
    pages = [first, *(page.aspage() for page in first.pages or ())]
    if is_canon or (first.is_dng and first.is_reduced) or any(page.photometric in _SENSOR_DATA for page in pages):
        raise InputError(
            "this is a camera's raw data (such as DNG, NEF, CR2 or ARW), which cannot be read. "
            "Develop it into a TIFF or a JPEG first."
        )


def is_vendors(tiff: TiffFile) -> bool:
    """Whether its description is an instrument's, which states the input's sizes, scales and layout."""
    return bool(tiff.flags - _GENERAL_FLAGS) or tiff.pages.first.is_svs  # the latter also in a copy with strips


def scans_among(arrays: list[TiffPageSeries]) -> list[TiffPageSeries]:
    """Without the pictures that a scanner takes of a slide's label and of the glass as a whole."""
    scans = [array for array in arrays if array.name not in _SIDE_PICTURES] or arrays
    if lost := {array.name.lower() for array in arrays} - {array.name.lower() for array in scans} - {"thumbnail"}:
        warn(f"not kept: the slide's further pictures ({', '.join(sorted(lost))}).", MetadataLoss)
    return scans


def described(metadata: Metadata, series: TiffPageSeries) -> Metadata:
    """`metadata` with a slide's calibration."""
    page = series.keyframe
    if page.description:
        warn("not kept: the instrument's description, which is true only of the input.", MetadataLoss)
    if series.kind == "bif":  # whose XMP is the scanner's list of tiles and sizes
        metadata = metadata._replace(xmp=b"")
    sizes = _aperio_sizes(page)
    if series.kind in _CALIBRATED_BY_RESOLUTION and page.resolutionunit == RESUNIT.CENTIMETER and metadata.dpi:
        sizes = [_MICROMETRES_PER_CENTIMETRE / Fraction(repr(dots)) for dots in page.resolution]
    spacing = {axis: Spacing(size, "µm") for axis, size in zip("xy", sizes, strict=False) if size}
    return metadata._replace(spacing=spacing, dpi=None) if spacing else metadata


def _aperio_sizes(page: TiffPage) -> list[Fraction]:
    found = re.search(r"\|\s*MPP\s*=\s*([0-9]*\.?[0-9]+)", page.description)
    # Programs that shrink a slide copy its description, and write strips.
    is_scan = page.is_tiled or f"{page.imagewidth}x{page.imagelength}" in page.description
    return [Fraction(found[1])] * 2 if found and is_scan else []
