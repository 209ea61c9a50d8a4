"""The pages of a TIFF that belong to another page: its mask, and its reduced levels."""

from collections.abc import Iterator

from tifffile import TiffFile, TiffPage, TiffPageSeries


def mask_pages(tiff: TiffFile, series: TiffPageSeries) -> list[TiffPage]:
    """The mask of each of the series' pages that has one. As in GDAL, a mask of another size is none."""
    if series.kind != "generic" and len(series) > 1:  # ImageJ and OME have no masks, and may have a million pages
        return []
    if len(series) == len(tiff.pages) and not any(page and page.subifds for page in series):  # no page is left over
        return []
    masks = []
    for page in (each.aspage() for each in series.pages if each is not None and each.parent is tiff):
        fitting = (other for other in _companions(tiff, page) if other.is_mask and _fits(other, page))
        if (mask := next(fitting, None)) is not None:
            masks.append(mask)
    return masks


def reduced_sides(tiff: TiffFile, series: TiffPageSeries) -> list[dict[str, int]]:
    """The lengths on `y` and `x` of each reduced level. A picture that is not tiled has only previews."""
    first = series.keyframe
    if not first.is_tiled or first.is_reduced or first.is_mask:
        return []
    pages = [level.keyframe for level in series.levels[1:]]
    if not pages and first.parent is tiff:
        pages = [page for page in _companions(tiff, first) if page.is_reduced and not page.is_mask]
    return [{"y": page.imagelength, "x": page.imagewidth} for page in pages]


def _companions(tiff: TiffFile, page: TiffPage) -> Iterator[TiffPage]:
    """The overviews and masks under a page, and between it and the next picture."""
    yield from (other.aspage() for other in page.pages or ())
    for number in range(page.index + 1, len(tiff.pages)):
        other = tiff.pages[number].aspage()
        if not (other.is_mask or other.is_reduced):
            return
        yield other


def _fits(mask: TiffPage, page: TiffPage) -> bool:
    has_size = (mask.imagelength, mask.imagewidth) == (page.imagelength, page.imagewidth)
    return has_size and mask.samplesperpixel in (1, page.samplesperpixel) and not mask.is_reduced
