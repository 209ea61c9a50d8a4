"""Resampling one file: planning from its header, then decoding, filtering and encoding."""

import contextlib
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

from tiletool.batch.background import WHITE, Background, color_values, padding_pixel
from tiletool.batch.geometry import Geometry, geometry_of
from tiletool.batch.jobs import Job
from tiletool.batch.sizing import Sizing
from tiletool.errors import InputError
from tiletool.formats import conversion, exif
from tiletool.formats.description import Description, Encoding, Samples, Source, Warn
from tiletool.formats.orientation import ORIENTATIONS, Orientation
from tiletool.formats.registry import BY_EXTENSION, NPY, WEBP, Format, identify
from tiletool.ops.execution import Execution
from tiletool.ops.resample import emit_grid, explain_grid, resample_grid
from tiletool.ops.sampling import Edge, Filter, Method

_DEFAULT_QUALITY = 90
# These filters are defined on whole input pixels, so a decoder may not merge pixels first.
_EXACT_FILTERS = ("nearest", "area")


@dataclass(frozen=True)
class ResampleOptions:
    """Everything that decides what a file becomes."""

    sizing: Sizing
    filter: Filter
    edge: Edge
    background: Background | None
    quality: int | None
    is_exact: bool
    orients: bool
    max_pixels: int

    @property
    def keeps_labels(self) -> bool:
        return self.filter == "nearest"


@dataclass(frozen=True)
class Resampling:
    """One file's resampling, planned and checked before any sample is decoded."""

    source: Source
    orientation: Orientation
    geometry: Geometry
    method: Method
    padding: tuple[float, ...]
    result: Description
    target: Format
    encoding: Encoding
    warn: Warn

    @property
    def working_bytes(self) -> int:
        """An estimate of the peak: the decoded and the resampled samples, and a codec's copy of each."""
        decoded = 0 if self.source.is_mapped else math.prod(self.geometry.decoded_shape)
        return 2 * (decoded + math.prod(self.result.shape)) * self.result.dtype.itemsize

    def compute(self, execution: Execution) -> Samples:
        if self.working_bytes > sys.maxsize:
            raise MemoryError
        geometry = self.geometry
        samples = self.orientation.upright(self.source.decode(geometry.shrink), self.source.description.axes)
        if samples.shape != geometry.decoded_shape:
            raise InputError(
                f"the file is damaged: its header gives {geometry.decoded_shape}, its data {samples.shape}."
            )
        canvas = np.empty(self.result.shape, self.result.dtype)
        if self.padding:
            canvas[...] = np.array(self.padding, self.result.dtype)
        resample_grid(samples, geometry.grid, self.method, execution, out=canvas[geometry.window or ...])
        return canvas

    def write(self, file: BinaryIO, samples: Samples) -> None:
        self.target.write(file, samples, self.result, self.encoding, self.warn)

    def explain(self, execution: Execution) -> str:
        geometry, result = self.geometry, self.result
        shrunk = f", decoded at 1/{geometry.shrink}" if geometry.shrink > 1 else ""
        sizes = f"{result.axes} {self.source.description.shape}{shrunk}, to {result.shape} as {self.target.name}"
        return f"{sizes}\n{explain_grid(geometry.decoded_shape, result.dtype, geometry.grid, self.method, execution)}"

    def emit(self, execution: Execution, language: Literal["cuda", "llvm"]) -> str:
        geometry = self.geometry
        return emit_grid(geometry.decoded_shape, self.result.dtype, geometry.grid, self.method, execution, language)


@contextlib.contextmanager
def planned(job: Job, options: ResampleOptions, warn: Warn) -> Iterator[Resampling]:
    """Open a job's input and plan its resampling."""
    with Path(job.input).open("rb", buffering=0) as file:
        origin = identify(file)
        yield _plan(origin.read(file, warn), origin, job.extension, options, warn)


def _plan(source: Source, origin: Format, extension: str | None, options: ResampleOptions, warn: Warn) -> Resampling:
    target = BY_EXTENSION[extension] if extension else origin
    _check_readable(source.description, origin, options)
    source = conversion.decodable_for(source, origin, target, options.keeps_labels, warn)
    decoded = source.description

    orientation = ORIENTATIONS[exif.orientation_of(decoded.metadata.exif) if options.orients else 1]
    max_shrink = 1 if options.is_exact or options.filter in _EXACT_FILTERS else source.max_shrink
    geometry = geometry_of(decoded.shape, decoded.axes, orientation, options.sizing, max_shrink)

    is_flattened = decoded.alpha != "none" and not target.has_alpha
    result = exif.updated(_result(decoded, geometry.final_shape, origin, is_flattened), options.orients, warn)
    result = conversion.storable(result, target, warn)
    background, under_alpha = options.background, None
    if is_flattened:
        background = WHITE if background is None else background
        under_alpha = color_values(background, decoded)
    was_lossless = origin is WEBP and decoded.storage.compression == "lossless"
    return Resampling(
        source=source,
        orientation=orientation,
        geometry=geometry,
        method=Method(options.filter, options.edge, decoded.alpha, under_alpha),
        padding=padding_pixel(background, result) if geometry.window else (),
        result=result,
        target=target,
        encoding=Encoding(
            quality=options.quality or _DEFAULT_QUALITY,
            lossless=options.quality is None and (was_lossless or options.keeps_labels),
            forces_ome=extension is not None and extension.startswith("ome."),
        ),
        warn=warn,
    )


def _check_readable(stored: Description, origin: Format, options: ResampleOptions) -> None:
    width, height = stored.length("x"), stored.length("y")
    if 0 in stored.shape:
        raise InputError(f"the header gives a size of {width}x{height}.")
    if origin is not NPY and width * height > options.max_pixels:
        raise InputError(
            f"{width}x{height} is {width * height:,} pixels, over the limit of {options.max_pixels:,}. "
            "Raise --max-pixels."
        )
    if stored.metadata.nodata is not None and not options.keeps_labels:
        raise InputError(
            f"the value {stored.metadata.nodata:g} marks missing samples, and filtering would mix it into the others. "
            "Use --filter nearest."
        )


def _result(decoded: Description, shape: tuple[int, ...], origin: Format, is_flattened: bool) -> Description:
    """What the kernel makes of `decoded`, given the new size of each axis."""
    if decoded.axes.endswith("c") and shape[-1] != decoded.channels:
        if origin is not NPY and (decoded.color != "gray" or decoded.alpha != "none"):
            raise InputError(
                "the c axis holds a colour's channels, which cannot be resampled. Leave it out of --scale."
            )
        return replace(decoded, shape=shape, color="gray")
    if is_flattened:
        return replace(decoded, shape=(*shape[:-1], shape[-1] - 1), alpha="none")
    return replace(decoded, shape=shape, alpha="none" if decoded.alpha == "none" else "straight")
