"""What a TIFF picture or stack holds, through tifffile."""

import contextlib
import io
import logging
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import BinaryIO, cast

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from tiletool.errors import InputError
from tiletool.formats.description import (
    COLOR_CHANNELS,
    UNNAMED_AXIS,
    Color,
    Description,
    Source,
    Storage,
    Stream,
    Warn,
)
from tiletool.formats.tiff_masks import mask_pages
from tiletool.formats.tiff_metadata import metadata_in
from tiletool.formats.tiff_samples import Layout, TiffTensor
from tiletool.formats.tiff_series import series_in, stacked, with_companion
from tiletool.ops.sample_types import can_hold
from tiletool.ops.sampling import Alpha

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
_JPEG_CODINGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_PHOTOMETRIC_TAG = 262
# Without one of these, tifffile would read the samples by a default: bits, coding, colour, count, palette, alpha, type.
_SAMPLE_TAGS = re.compile(r"TiffTag (258|259|262|277|284|317|320|338|339) ")


class _Complaints(logging.Handler):
    """What tifffile logs, per thread. It logs a broken chain of pages, for one, and reads on with fewer."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.by_thread = threading.local()

    def emit(self, record: logging.LogRecord) -> None:
        getattr(self.by_thread, "records", []).append(record)

    @contextlib.contextmanager
    def raised(self, warn: Warn) -> Iterator[None]:
        """Turn tifffile's errors, raised or logged, into an `InputError`, and pass its warnings on."""
        records: list[logging.LogRecord] = []
        self.by_thread.records = records
        try:
            yield
        except (InputError, OSError, MemoryError):
            raise
        except Exception as error:  # tifffile and its codecs have no common type of error
            raise InputError(f"the TIFF is damaged or of an unknown kind ({error}).") from None
        for record in records:
            message = re.sub(r"^<tifffile\.[^>]*> ", "", record.getMessage())
            if record.levelno >= logging.ERROR and "OME series failed to read" in message:
                raise InputError(f"the TIFF lacks planes that its metadata lists ({message}).")
            if record.levelno >= logging.ERROR and ("TiffTag" not in message or _SAMPLE_TAGS.search(message)):
                raise InputError(f"the TIFF is damaged or cut short ({message}).")
            if "GDAL_NODATA" not in message:  # tifffile rejects even float32's lowest value, so we read that tag
                warn(f"part of the TIFF is irregular ({message}).")


complaints = _Complaints()
logging.getLogger("tifffile").addHandler(complaints)


def read_series(file: BinaryIO, warn: Warn) -> Iterator[tuple[str | None, Callable[[], Source]]]:
    """A reader for each series. If there are several, their names are their numbers."""
    # tifffile makes many small reads, and large ones that an unbuffered file would cut off at 2 GB.
    file = io.BufferedReader(cast(io.RawIOBase, file))
    with complaints.raised(warn):
        # Left to itself, it takes a few pages' word for all the others.
        tiff = with_companion(TiffFile(file, is_uniform=False), file)
        found = series_in(tiff)
    for number, series in enumerate(found):
        yield str(number) if len(found) > 1 else None, partial(_read_masked, file, tiff, series, number, warn)


def _read_masked(file: BinaryIO, tiff: TiffFile, series: TiffPageSeries, number: int, warn: Warn) -> Source:
    with complaints.raised(warn):
        masks = mask_pages(tiff, series)

    def read_mask() -> Source:
        if len(masks) < len(series):
            raise InputError("only some pages of this stack have a mask. Split it, or give --nodata none.")
        return _read(file, tiff, stacked(masks), number, warn)

    return replace(_read(file, tiff, series, number, warn), mask=read_mask if masks else None)


def _read(file: BinaryIO, tiff: TiffFile, series: TiffPageSeries, number: int, warn: Warn) -> Source:
    with complaints.raised(warn):
        page, (axes, order) = series.keyframe, _axes(series.axes)
        color, (alpha, alpha_band) = _color(page), _alpha(page)
        if color == "gray" and page.colormap is not None:
            warn("not kept: the colour map of these grey samples.")
        description = Description(
            shape=tuple(series.shape[index] for index in order),
            dtype=np.dtype(np.uint8 if color == "palette" and series.dtype == bool else series.dtype).newbyteorder("="),
            axes=axes,
            color=color,
            alpha=alpha,
            alpha_band=alpha_band,
            palette=_palette(page) if color == "palette" else None,
            metadata=metadata_in(tiff, series, number, file, axes, warn),
            storage=Storage(
                flavor="ome" if tiff.is_ome else "imagej" if tiff.is_imagej else "plain",
                compression="none" if page.compression == COMPRESSION.NONE else "lossless",
                bigtiff=tiff.is_bigtiff,
                unnamed_axis="C" if {"C", "S"} <= set(series.axes) else "Q",
            ),
        )
        if description.dtype.kind not in "biuf":
            raise InputError(f"the samples' type is {description.dtype}; integers and floats can be read.")
        description = _with_levels(description, page)
        if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEG_CODINGS:
            from tiletool.formats import tiff_ycbcr

            return tiff_ycbcr.source_of(description, series, file.fileno())
        nodata = description.metadata.nodata or 0
        layout = Layout.of(series, file.fileno(), nodata if can_hold(description.dtype, nodata) else 0)
    tensor = partial(TiffTensor, layout, order, description.dtype)
    return Source.streamed(description, Stream(tensor, tuple(range(len(order))), layout.segment))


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
    """Which samples are black and white. Deep grey values and those of a map are measurements, with no white."""
    dtype, bits, metadata = description.dtype, page.bitspersample, description.metadata
    if dtype.kind not in "bu" or description.color == "palette" or not isinstance(bits, int):
        return description
    # A missing tag reads as min-is-white.
    is_inverted = page.photometric == PHOTOMETRIC.MINISWHITE and _PHOTOMETRIC_TAG in page.tags
    is_measured = (bits > 8 and description.color == "gray") or metadata.geo is not None or metadata.nodata is not None
    is_short = dtype.kind == "u" and bits < min(8 * dtype.itemsize, 16) and (is_inverted or not is_measured)
    return replace(description, white=2**bits - 1 if is_short else None, is_inverted=is_inverted)
