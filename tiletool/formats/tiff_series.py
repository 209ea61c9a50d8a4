"""The arrays in a TIFF: its series, and its runs of pages that are alike. Overviews and thumbnails do not count."""

import html
import itertools
import re
from collections.abc import Hashable
from pathlib import Path
from typing import BinaryIO

from tifffile import TiffFile, TiffPage, TiffPageSeries

from tiletool.errors import InputError
from tiletool.formats.description import Warn

COMPANION = ".companion.ome"
_LOOK_TAGS = (274, 320, 34675)  # the orientation, the palette and the ICC profile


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
    return [_stacked(list(run)) for _, run in itertools.groupby(pages, _kind)]


def _kind(page: TiffPage) -> Hashable:
    looks = (page.tags.valueof(code) for code in _LOOK_TAGS)
    return page.hash, *(look.tobytes() if hasattr(look, "tobytes") else look for look in looks)


def _stacked(pages: list[TiffPage]) -> TiffPageSeries:
    first = pages[0]
    return TiffPageSeries(pages, (len(pages), *first.shape), first.dtype, "I" + first.axes, kind="generic")


def _check_one_palette(series: TiffPageSeries) -> None:
    if series.keyframe.colormap is not None:
        colormaps = (page.aspage().colormap for page in series.pages if page is not None)
        if len({colormap.tobytes() for colormap in colormaps if colormap is not None}) > 1:
            raise InputError("the planes of this stack have different palettes. Split it into one file for each.")
