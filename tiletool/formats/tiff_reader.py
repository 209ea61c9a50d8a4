"""What a TIFF picture or stack holds, through tifffile."""

import contextlib
import io
import logging
import re
import threading
from collections.abc import Iterator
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
    Samples,
    Source,
    Storage,
    Stream,
    Warn,
)
from tiletool.formats.tiff_metadata import metadata_in
from tiletool.formats.tiff_samples import Layout, TiffTensor
from tiletool.ops.sampling import Alpha
from tiletool.ops.stored import Box

_COLORS: dict[int, Color] = {
    PHOTOMETRIC.MINISWHITE: "gray",
    PHOTOMETRIC.MINISBLACK: "gray",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.SEPARATED: "cmyk",
    PHOTOMETRIC.CIELAB: "lab",
}
_ALPHAS: dict[int, Alpha] = {EXTRASAMPLE.ASSOCALPHA: "premultiplied", EXTRASAMPLE.UNASSALPHA: "straight"}
_JPEG_CODINGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_PHOTOMETRIC_TAG = 262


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
            if record.levelno >= logging.ERROR and "TiffTag" not in message:
                raise InputError(f"the TIFF is damaged or cut short ({message}).")
            warn(f"part of the TIFF is irregular ({message}).")


complaints = _Complaints()
logging.getLogger("tifffile").addHandler(complaints)


def read(file: BinaryIO, warn: Warn) -> Source:
    # tifffile makes many small reads, and large ones that an unbuffered file would cut off at 2 GB.
    file = io.BufferedReader(cast(io.RawIOBase, file))
    with complaints.raised(warn):
        tiff = TiffFile(file)
        series = _only_series(tiff, warn)
        page = series.keyframe
        axes, order = _axes(series.axes)
        color = _color(page)
        description = Description(
            shape=tuple(series.shape[index] for index in order),
            dtype=np.dtype(np.uint8 if color == "palette" and series.dtype == bool else series.dtype).newbyteorder("="),
            axes=axes,
            color=color,
            alpha=_alpha(page),
            palette=_palette(series) if color == "palette" else None,
            metadata=metadata_in(tiff, file, axes, warn),
            storage=Storage(
                flavor="ome" if tiff.is_ome else "imagej" if tiff.is_imagej else "plain",
                compression="none" if page.compression == COMPRESSION.NONE else "lossless",
                bigtiff=tiff.is_bigtiff,
            ),
        )
        if description.dtype.kind not in "biuf":
            raise InputError(f"the samples' type is {description.dtype}; integers and floats can be read.")
        layout = Layout.of(series, file.fileno())
    levels, finish = partial(_at_full_range, page.bitspersample, color), partial(_from_black, page, description)
    tensor = partial(TiffTensor, layout, order, description.dtype, levels, finish)
    return Source.streamed(description, Stream(tensor, tuple(range(len(order))), layout.segment))


def _only_series(tiff: TiffFile, warn: Warn) -> TiffPageSeries:
    """The one array in the file. Overviews and thumbnails do not count."""
    if not tiff.pages:
        raise InputError("the TIFF is damaged or cut short (it has no pages).")
    if "<BinaryOnly" in (tiff.ome_metadata or ""):
        raise InputError(
            "this is one part of a multi-file OME set, and no TIFF beside it describes the set. "
            "Restore the missing file, or export the set as one file."
        )
    # tifffile takes any smaller page of the right proportions for an overview, marked as one or not.
    levels = [level for series in tiff.series for level in series.levels]
    arrays = [level for level in levels if not level.keyframe.is_reduced and not level.keyframe.is_subifd] or levels[:1]
    if len(arrays) > 1 and all(array.keyframe.is_mask for array in arrays[1:]):
        warn("the mask of valid pixels is left out, so every pixel counts as valid.")
    elif len(arrays) > 1:
        shapes = ", ".join(str(array.shape) for array in arrays[:3]) + (" and more" if len(arrays) > 3 else "")
        raise InputError(f"this TIFF holds {len(arrays)} series: {shapes}. Split it into one file for each.")
    # When an ImageJ stack ends early, tifffile falls back on the pages that it can find.
    planes, promised = len(arrays[0]), (tiff.imagej_metadata or {}).get("images", 0)
    if arrays[0].kind == "generic" and isinstance(promised, int) and planes < promised:
        raise InputError(f"the TIFF is damaged or cut short (it promises {promised:,} planes, and has {planes:,}).")
    return arrays[0]


def _axes(stored: str) -> tuple[str, list[int]]:
    """Our names for tifffile's axes, with samples moved to the end, and the stored axis behind each."""
    if "S" in stored and "C" in stored:
        raise InputError("each channel of this TIFF has colour samples of its own. Split it into one file a channel.")
    order = sorted(range(len(stored)), key=lambda index: stored[index] == "S")
    names = "".join({"S": "c", "I": UNNAMED_AXIS, "Q": UNNAMED_AXIS}.get(stored[i], stored[i].lower()) for i in order)
    return (names if "z" in names else names.replace(UNNAMED_AXIS + "y", "zy")), order


def _color(page: TiffPage) -> Color:
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG_CODINGS:
        return "rgb"  # the JPEG decoder converts it
    color = _COLORS.get(page.photometric)
    if color is None:
        kind = getattr(page.photometric, "name", page.photometric)
        raise InputError(f"this TIFF stores colour as {kind}, which cannot be read. Convert it to RGB first.")
    if page.samplesperpixel < COLOR_CHANNELS[color] or (color == "palette" and page.samplesperpixel > 1):
        raise InputError(f"a {color} TIFF with {page.samplesperpixel} samples a pixel cannot be read.")
    return color


def _alpha(page: TiffPage) -> Alpha:
    if any(extra in _ALPHAS for extra in page.extrasamples[:-1]):
        raise InputError("this TIFF has alpha before its last band, which cannot be read. Move alpha to the end.")
    return _ALPHAS.get(page.extrasamples[-1], "none") if page.extrasamples and page.samplesperpixel > 1 else "none"


def _palette(series: TiffPageSeries) -> NDArray[np.uint16]:
    colormap = np.array(series.keyframe.colormap, np.uint16)
    others = (page.aspage().colormap for page in series.pages if page is not None)
    if any(other is not None and not np.array_equal(other, colormap) for other in others):
        raise InputError("the pages of this TIFF have different palettes. Split it into one file for each.")
    palette = colormap.reshape(3, -1).T
    # Some writers store 8-bit values in the 16-bit table.
    return palette * np.uint16(257) if palette.max() < 256 else palette


def _from_black(page: TiffPage, description: Description, box: Box, samples: Samples) -> None:
    """Invert min-is-white samples in place."""
    # Floats have no white level to count down from, and a missing tag reads as min-is-white.
    if page.photometric == PHOTOMETRIC.MINISWHITE and _PHOTOMETRIC_TAG in page.tags and samples.dtype.kind in "bu":
        gray = samples[..., : int(box[-1].start == 0)] if description.channels > 1 else samples
        if samples.dtype == np.bool_ or page.bitspersample <= 8:
            np.invert(gray, out=gray)
        else:
            gray ^= 2**page.bitspersample - 1


def _at_full_range(bits: int, color: Color, samples: Samples) -> Samples:
    """Stretch 4-bit or 12-bit pictures to their type, so they look the same. Deep grey values are measurements."""
    if samples.dtype.kind != "u" or color == "palette" or not isinstance(bits, int):
        return samples
    if bits >= min(8 * samples.itemsize, 16) or (bits > 8 and color == "gray"):
        return samples
    levels: Samples = np.linspace(0, np.iinfo(samples.dtype).max, 2**bits).round().astype(samples.dtype)
    return levels.take(samples)
