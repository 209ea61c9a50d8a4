"""The arrays in a TIFF: its series, and its runs of pages that are alike. Overviews and thumbnails do not count."""

import html
import re
from pathlib import Path
from typing import BinaryIO

from tifffile import TiffFile, TiffPage, TiffPageSeries

from tiletool.errors import InputError
from tiletool.formats.description import Warn
from tiletool.formats.exif import ORIENTATION

COMPANION = ".companion.ome"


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


def series_in(tiff: TiffFile, warn: Warn) -> list[TiffPageSeries]:
    if not tiff.pages:
        raise InputError("the TIFF is damaged or cut short (it has no pages).")
    # tifffile takes any smaller page of the right proportions for an overview, marked as one or not.
    levels = [level for series in tiff.series for level in series.levels]
    arrays = [level for level in levels if not level.keyframe.is_reduced and not level.keyframe.is_subifd] or levels[:1]
    if any(array.keyframe.is_mask for array in arrays[1:]):
        warn("the mask of valid pixels is left out, so every pixel counts as valid.")
        arrays[1:] = [array for array in arrays[1:] if not array.keyframe.is_mask]
    if arrays[0].kind != "generic":
        for array in arrays:
            _check_one_palette(array)
        return arrays
    # When an ImageJ stack ends early, tifffile falls back on the pages that it can find.
    planes, promised = len(arrays[0]), (tiff.imagej_metadata or {}).get("images", 0)
    if isinstance(promised, int) and planes < promised:
        raise InputError(f"the TIFF is damaged or cut short (it promises {promised:,} planes, and has {planes:,}).")
    # tifffile gathers pages of one size from all over the file, which would put a document's pages out of order.
    pages = sorted((page.aspage() for array in arrays for page in array if page), key=lambda page: page.treeindex)
    runs: list[list[TiffPage]] = []
    for page in pages:
        if runs and _continues(runs[-1][0], page):
            runs[-1].append(page)
        else:
            runs.append([page])
    return list(map(_stacked, runs))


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


def _stacked(pages: list[TiffPage]) -> TiffPageSeries:
    first = pages[0]
    return TiffPageSeries(pages, (len(pages), *first.shape), first.dtype, "I" + first.axes, kind="generic")


def _check_one_palette(series: TiffPageSeries) -> None:
    if series.keyframe.colormap is None:
        return
    if len({_palette_of(page.aspage()) for page in series.pages if page is not None} - {None}) > 1:
        raise InputError("the planes of this stack have different palettes. Split it into one file for each.")
