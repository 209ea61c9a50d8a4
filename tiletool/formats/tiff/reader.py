"""What a TIFF picture or stack holds, through tifffile."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import BinaryIO, cast

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from tiletool.errors import InputError, MetadataLoss, ignoring, warn
from tiletool.formats.tiff import imagej_values
from tiletool.formats.tiff.complaints import raising_complaints
from tiletool.formats.tiff.masks import mask_pages, reduced_sides
from tiletool.formats.tiff.samples import PageLayout, TiffReader
from tiletool.formats.tiff.segments import JPEG_CODINGS, check_is_decodable
from tiletool.formats.tiff.series import series_in, stacked, with_companion
from tiletool.formats.tiff.tags import metadata_in
from tiletool.tensor.description import COLOR_CHANNELS, UNNAMED_AXIS, Color, Description, Storage
from tiletool.tensor.sample_types import can_hold
from tiletool.tensor.sampling import Alpha
from tiletool.tensor.tensor import Tensor

_COLORS: dict[int, Color] = {
    PHOTOMETRIC.MINISWHITE: "gray",
    PHOTOMETRIC.MINISBLACK: "gray",
    PHOTOMETRIC.MASK: "gray",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.SEPARATED: "cmyk",
    PHOTOMETRIC.CIELAB: "lab",
}
_ALPHAS: dict[int, Alpha] = {EXTRASAMPLE.ASSOCALPHA: "premultiplied", EXTRASAMPLE.UNASSALPHA: "straight"}
_PHOTOMETRIC_TAG = 262


def read_series(file: BinaryIO) -> Iterator[tuple[str | None, Callable[[], Tensor]]]:
    """A reader for each series. If there are several, their names are their numbers."""
    # tifffile makes many small reads, and large ones that an unbuffered file would cut off at 2 GB.
    file = io.BufferedReader(cast(io.RawIOBase, file))
    with raising_complaints():
        # Left to itself, it takes a few pages' word for all the others.
        tiff = with_companion(TiffFile(file, is_uniform=False), file)
        found = series_in(tiff)
    for number, series in enumerate(found):
        yield str(number) if len(found) > 1 else None, partial(_read_masked, file, tiff, series, number)


def _read_masked(file: BinaryIO, tiff: TiffFile, series: TiffPageSeries, number: int) -> Tensor:
    with raising_complaints():
        masks = mask_pages(tiff, series)

    def read_mask() -> Tensor:
        if len(masks) < len(series):
            raise InputError("only some pages of this stack have a mask. Split it, or give --nodata none.")
        return _read(file, tiff, stacked(masks), number)

    def read_level(level: TiffPageSeries) -> Tensor:
        with ignoring():
            return _read(file, tiff, level, number)

    full = replace(_read(file, tiff, series, number), mask=read_mask if masks else None)
    if series.kind != "svs" or masks:
        return full
    from tiletool.formats.tiff.slides import with_levels

    return with_levels(full, series.levels[1:], read_level)


def _read(file: BinaryIO, tiff: TiffFile, series: TiffPageSeries, number: int) -> Tensor:
    with raising_complaints():
        page, (axes, order) = series.keyframe, _axes(series.axes)
        color, (alpha, alpha_band) = _color(page), _alpha(page)
        check_is_decodable(page)
        metadata = metadata_in(tiff, series, number, file, axes)
        if color == "gray" and page.colormap is not None and not tiff.is_imagej:
            warn("not kept: the colour map of these grey samples.", MetadataLoss)
        description = Description(
            shape=tuple(series.shape[index] for index in order),
            dtype=np.dtype(np.uint8 if color == "palette" and series.dtype == bool else series.dtype).newbyteorder("="),
            axes=axes,
            color=color,
            alpha=alpha,
            alpha_band=alpha_band,
            palette=_palette(page) if color == "palette" else None,
            metadata=metadata,
            storage=Storage(
                flavor="ome" if tiff.is_ome else "imagej" if tiff.is_imagej else "plain",
                compression="none" if page.compression == COMPRESSION.NONE else "lossless",
                bigtiff=tiff.is_bigtiff,
                unnamed_axis="C" if {"C", "S"} <= set(series.axes) else "Q",
                chunk=(page.tilelength, page.tilewidth) if page.is_tiled else (),
                levels=tuple(
                    tuple(sides.get(axes[at], series.shape[index]) for at, index in enumerate(order))
                    for sides in reduced_sides(tiff, series)
                ),
            ),
        )
        if description.dtype.kind not in "biuf":
            raise InputError(f"the samples' type is {description.dtype}; integers and floats can be read.")
        description = _with_levels(description, page)
        if _needs_libtiff(page):
            from tiletool.formats.tiff import libtiff

            return libtiff.source_of(description, series, file.fileno())
        nodata = description.metadata.nodata or 0
        layout = PageLayout.of(series, file.fileno(), nodata if can_hold(description.dtype, nodata) else 0)
    tensor = partial(TiffReader, layout, order, description.dtype)
    source = Tensor(description, tensor, is_raw=layout.segment == (0, 0), segment=layout.segment)
    return imagej_values.as_shown(source) if metadata.imagej else source


def _needs_libtiff(page: TiffPage) -> bool:
    is_one_jpeg = page.compression in JPEG_CODINGS and page.shaped[0] == 1
    is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.samplesperpixel > 1
    return page.compression == COMPRESSION.OJPEG or (is_ycbcr and not is_one_jpeg)


def _axes(stored: str) -> tuple[str, list[int]]:
    """Our names for tifffile's axes, with samples moved to the end, and the stored axis behind each."""
    order = sorted(range(len(stored)), key=lambda index: stored[index] == "S")
    names = "".join({"S": "c", "I": UNNAMED_AXIS, "Q": UNNAMED_AXIS}.get(stored[i], stored[i].lower()) for i in order)
    names = names if "z" in names else names.replace(UNNAMED_AXIS + "y", "zy")
    # Where each channel has colour samples of its own, those have the name.
    return names.replace("c", UNNAMED_AXIS, names.count("c") - 1), order


def _color(page: TiffPage) -> Color:
    if page.photometric == PHOTOMETRIC.YCBCR:
        return "rgb" if page.samplesperpixel >= 3 else "gray"  # its decoder converts it
    # GDAL leaves a map marked as grey when its palette is set after its samples.
    if page.colormap is not None and page.samplesperpixel == 1 and (page.is_geotiff or page.is_gdal):
        return "palette"
    color = _COLORS.get(page.photometric)
    if color is None:
        kind = getattr(page.photometric, "name", page.photometric)
        raise InputError(f"this TIFF stores colour as {kind}, which cannot be read. Convert it to RGB first.")
    if page.samplesperpixel < COLOR_CHANNELS[color] or (color == "palette" and page.samplesperpixel > 1):
        raise InputError(f"a {color} TIFF with {page.samplesperpixel} samples a pixel cannot be read.")
    return color


def _alpha(page: TiffPage) -> tuple[Alpha, int]:
    """Its kind, and its place from the end. Only the first band that is marked counts, as in Photoshop."""
    extras = page.extrasamples if page.samplesperpixel > 1 else ()
    marked = ((_ALPHAS[extra], band - len(extras)) for band, extra in enumerate(extras) if extra in _ALPHAS)
    return next(marked, ("none", -1))


def _palette(page: TiffPage) -> NDArray[np.uint16]:
    palette = np.array(page.colormap, np.uint16).reshape(3, -1).T
    # Some writers store 8-bit values in the 16-bit table.
    return palette * np.uint16(257) if palette.max() < 256 else palette


def _with_levels(description: Description, page: TiffPage) -> Description:
    """Which samples are black and white. Measurements have no white, and deep grey values count as such."""
    dtype, bits = description.dtype, page.bitspersample
    if dtype.kind not in "bu" or description.color == "palette" or not isinstance(bits, int):
        return description
    # A missing tag reads as min-is-white.
    is_inverted = page.photometric == PHOTOMETRIC.MINISWHITE and _PHOTOMETRIC_TAG in page.tags
    if dtype.kind == "b" and description.metadata.geo is not None and not page.is_mask:
        return _as_classes(description, is_inverted)
    is_measured = description.holds_measurements or (bits > 8 and description.color == "gray" and not is_inverted)
    is_short = dtype.kind == "u" and bits < min(8 * dtype.itemsize, 16) and not is_measured
    return description._replace(white=2**bits - 1 if is_short else None, is_inverted=is_inverted)


def _as_classes(bits: Description, is_inverted: bool) -> Description:
    """A 1-bit map as GDAL has it: bytes of 0 and 1, which in a single band are shown as black and white."""
    classes = bits._replace(dtype=np.dtype(np.uint8))
    palette = np.array([[0] * 3, [0xFFFF] * 3], np.uint16)[:: -1 if is_inverted else 1]
    return classes._replace(color="palette", palette=palette) if bits.channels == 1 else classes
