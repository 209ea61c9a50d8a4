"""The arrays in a TIFF: its series, and its runs of pages that are alike. Overviews and thumbnails do not count."""

import html
import re
from pathlib import Path
from typing import BinaryIO, TypeVar

from tifffile import TiffFile, TiffPage, TiffPageSeries

from tiletool.errors import InputError
from tiletool.formats.exif import ORIENTATION

Part = TypeVar("Part", TiffPage, TiffPageSeries)

COMPANION = ".companion.ome"
_PLAIN_FLAGS = frozenset({"geotiff", "gdal"})  # tifffile's kinds of file that say nothing of how pages belong together


def described_in(xml: str) -> str | None:
    """The name of the file that has the metadata, if this is only a part of a multi-file OME set."""
    found = re.search(r'<(?:\w+:)?BinaryOnly[^>]*\bMetadataFile="([^"]*)"', xml)
    return html.unescape(found[1]) if found else None


def with_companion(tiff: TiffFile, file: BinaryIO) -> TiffFile:
    """A part of a set that a file of XML describes, opened as the whole set."""
    name = described_in(tiff.ome_metadata or "") if tiff.pages else None
    if name is None:
        return tiff
    companion = Path(tiff.filehandle.dirname, name)
    if not name.endswith(COMPANION) or not companion.is_file():
        raise InputError(
            f"this is one part of a multi-file OME set, and no {name} beside it describes the set. "
            "Restore the missing file, or export the set as one file."
        )
    file.seek(0)
    return TiffFile(file, omexml=companion.read_text("utf-8"))


def series_in(tiff: TiffFile) -> list[TiffPageSeries]:
    if not tiff.pages:
        raise InputError("the TIFF is damaged or cut short (it has no pages).")
    # tifffile's own grouping of plain pages takes quadratic time.
    arrays = [] if tiff.flags <= _PLAIN_FLAGS else tiff.series
    if arrays and arrays[0].kind != "generic":
        # tifffile takes any smaller page of the right proportions for an overview, marked as one or not.
        arrays = _contents([level for series in arrays for level in series.levels])
        for array in arrays:
            _check_one_palette(array)
        return arrays
    pages = _contents([page.aspage() for page in tiff.pages if page.shape])
    # When an ImageJ stack ends early, tifffile falls back on the pages that it can find.
    planes, promised = len(pages), (tiff.imagej_metadata or {}).get("images", 0)
    if isinstance(promised, int) and planes < promised:
        raise InputError(f"the TIFF is damaged or cut short (it promises {promised:,} planes, and has {planes:,}).")
    runs: list[list[TiffPage]] = []
    for page in pages:
        if runs and _continues(runs[-1][0], page):
            runs[-1].append(page)
        else:
            runs.append([page])
    return list(map(stacked, runs))


def _contents(parts: list[Part]) -> list[Part]:
    """Without overviews and masks."""
    if not parts:
        raise InputError("the TIFF is damaged (no page has a size).")
    first, *others = [part for part in parts if not (part.keyframe.is_reduced or part.keyframe.is_subifd)] or parts[:1]
    return [first, *(part for part in others if not part.keyframe.is_mask)]


def _continues(first: TiffPage, page: TiffPage) -> bool:
    """Whether it is stored, and is to be shown, as the first page of a run is."""
    return (
        page.hash == first.hash
        and page.tags.valueof(ORIENTATION, 1) == first.tags.valueof(ORIENTATION, 1)
        and page.iccprofile in (None, first.iccprofile)  # Many writers give a stack's profile only once.
        and _palette_of(page) == _palette_of(first)
    )


def _palette_of(page: TiffPage) -> bytes | None:
    return None if page.colormap is None else page.colormap.tobytes()


def stacked(pages: list[TiffPage]) -> TiffPageSeries:
    first = pages[0]
    shape, axes = ((len(pages), *first.shape), "I" + first.axes) if len(pages) > 1 else (first.shape, first.axes)
    return TiffPageSeries(pages, shape, first.dtype, axes, kind="generic")


def _check_one_palette(series: TiffPageSeries) -> None:
    if series.keyframe.colormap is None:
        return
    if len({_palette_of(page.aspage()) for page in series.pages if page is not None} - {None}) > 1:
        raise InputError("the planes of this stack have different palettes. Split it into one file for each.")
