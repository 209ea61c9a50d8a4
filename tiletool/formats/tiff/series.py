"""The arrays in a TIFF: its series, and its runs of pages that are alike. Overviews and thumbnails do not count."""

import contextlib
import html
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, TypeVar

from tifffile import TiffFile, TiffFrame, TiffPage, TiffPageSeries

from tiletool.errors import InputError, warn
from tiletool.formats.metadata.exif import ORIENTATION
from tiletool.formats.tiff import ome, vendors

PageOrSeries = TypeVar("PageOrSeries", TiffPage, TiffPageSeries)

COMPANION = ".companion.ome"
SOFTWARE = "tiletool"  # in the files that we write, whose series are meant to be apart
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
    vendors.check_is_not_camera_raw(tiff)
    if arrays := _described_arrays(tiff):
        for array in arrays:
            _check_one_palette(array)
        return arrays
    runs = _runs(_contents(_behind_preview(page.aspage()) for page in tiff.pages if page.shape))
    # When an ImageJ stack ends early, tifffile falls back on the pages that it can find.
    if (planes := sum(map(len, runs))) < (promised := _promised_planes(tiff)):
        raise InputError(f"the TIFF is damaged or cut short (it promises {promised:,} planes, and has {planes:,}).")
    return runs


def _described_arrays(tiff: TiffFile) -> list[TiffPageSeries]:
    """The arrays that a description makes of the pages. Empty if there is none, or it does not fit them."""
    if tiff.is_ome:
        # tifffile adds its own description to XML that it is given, and then prefers that.
        tiff.is_shaped = False  # type: ignore[attr-defined]
    # tifffile's own grouping of plain pages takes quadratic time.
    if tiff.flags <= _PLAIN_FLAGS or _is_written_page_by_page(tiff):
        return []
    images = ome.count_stored_images(tiff.ome_metadata) if tiff.ome_metadata else 0
    arrays = list(tiff.series)
    match arrays[0].kind if arrays else "generic":
        case "generic":
            if images:
                warn("the OME-XML does not lead to these pages, so they are read as plain pages along z.")
            return []
        case "ome":
            return _with_unplaced_pages(tiff, arrays, images)
        case "imagej":
            # ImageJ shows a plain stack if the channels, slices and frames do not make up all the planes.
            page = arrays[0].keyframe
            return [] if page.samplesperpixel == 1 and arrays[0].size < _promised_planes(tiff) * page.size else arrays
        case "shaped":
            # tifffile takes any smaller page of the right proportions for an overview, marked as one or not.
            return list(_contents(level for each in arrays for level in each.levels if not level.keyframe.is_subifd))
    return list(_contents(vendors.scans_among(arrays)))


def _is_written_page_by_page(tiff: TiffFile) -> bool:
    """Whether tifffile describes each page as an array of its own, as it does when a loop writes a stack."""

    def stands_alone(page: TiffPage) -> bool:
        text = page.shaped_description or ""
        notes = json.loads(text) if text.startswith("{") else {"shape": page.shape}
        return math.prod(notes["shape"]) == page.size and "name" not in notes and not text.startswith("shape=")

    is_candidate = tiff.is_shaped and tiff.pages.is_multipage and tiff.pages.first.software != SOFTWARE
    return is_candidate and all(stands_alone(page.aspage()) for page in tiff.pages)


def _promised_planes(tiff: TiffFile) -> int:
    stored = {key: value for key, value in (tiff.imagej_metadata or {}).items() if isinstance(value, int)}
    return max(stored.get("images", 0), stored.get("slices", 1) * stored.get("frames", 1))


def _with_unplaced_pages(tiff: TiffFile, arrays: list[TiffPageSeries], images: int) -> list[TiffPageSeries]:
    """OME's images, followed by the pages that belong to none."""
    planes = [[(page.parent, page.index) for page in array.pages if page is not None] for array in arrays]
    if len(arrays) < images or any(len(found) < len(array) for found, array in zip(planes, arrays, strict=True)):
        raise InputError("the TIFF lacks planes that its OME-XML lists.")
    if any(len(set(found)) < len(found) for found in planes):
        raise InputError("the OME-XML gives one page for several planes of an image. Correct it, or export it again.")
    placed = {plane for found in planes for plane in found}
    for other in sorted({file for file, _ in placed} - {tiff}, key=lambda file: file.filename):
        if any((other, index) not in placed for index in range(len(other.pages))):
            warn(f"{other.filename} has pages that the OME-XML does not place, which are left out.")
    rest = (tiff.pages[index].aspage() for index in range(len(tiff.pages)) if (tiff, index) not in placed)
    if unplaced := [page for page in rest if page.shape and not (page.is_reduced or page.is_mask)]:
        warn(f"the OME-XML has no place for {len(unplaced):,} of the pages, which are read as further series.")
    return arrays + _runs(unplaced)


def _behind_preview(page: TiffPage) -> TiffPage:
    """TIFF/EP puts a preview in the chain of pages, and the picture itself under it."""
    under = (other.aspage() for other in (page.pages or () if page.is_reduced else ()))
    return next((other for other in under if not (other.is_reduced or other.is_mask)), page)


def _runs(pages: Iterable[TiffPage]) -> list[TiffPageSeries]:
    runs: list[list[TiffPage | TiffFrame]] = []
    for page in pages:
        if runs and _continues(first := runs[-1][0].aspage(), page):
            runs[-1].append(_without_tags(page, first))
        else:
            runs.append([page])
    return list(map(stacked, runs))


def _without_tags(page: TiffPage, first: TiffPage) -> TiffFrame:
    """Only where its samples lie. Tags take kilobytes a page, and a stack may have a million."""
    frame = TiffFrame(
        page.parent,
        page.treeindex,
        offset=page.offset,
        keyframe=first,
        dataoffsets=page.dataoffsets,
        databytecounts=page.databytecounts,
    )
    frame.subifds, frame.jpegtables = page.subifds, page.jpegtables
    return frame


def _contents(parts: Iterable[PageOrSeries]) -> Iterator[PageOrSeries]:
    """Without overviews and masks."""
    if (first := next(rest := iter(parts), None)) is None:
        raise InputError("the TIFF is damaged (no page has a size).")
    full = (part for part in itertools.chain([first], rest) if not part.keyframe.is_reduced)
    yield next(full, first)
    yield from (part for part in full if not part.keyframe.is_mask)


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


def stacked(pages: Sequence[TiffPage | TiffFrame]) -> TiffPageSeries:
    first = pages[0]
    shape, axes = ((len(pages), *first.shape), "I" + first.axes) if len(pages) > 1 else (first.shape, first.axes)
    return TiffPageSeries(pages, shape, first.dtype, axes, kind="generic")


def _check_one_palette(series: TiffPageSeries) -> None:
    if series.keyframe.colormap is None:
        return
    palettes = set()
    for page in filter(None, series.pages):
        with contextlib.ExitStack() as stack:
            if (file := page.parent.filehandle).closed:  # another file of a set
                file.open()
                stack.callback(file.close)
            palettes.add(_palette_of(page.aspage()))
    if len(palettes - {None}) > 1:
        raise InputError("the planes of this stack have different palettes. Split it into one file for each.")
