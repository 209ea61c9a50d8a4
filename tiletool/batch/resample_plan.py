"""What a tensor becomes under `resample`, decided and checked from its header."""

from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from tiletool.batch import coloring
from tiletool.batch.background import WHITE, Background, Paint, padding_pixel, under_alpha
from tiletool.batch.geometry import Geometry, geometry_of
from tiletool.batch.inputs import InputOptions
from tiletool.batch.sizing import Box, Sizing, Spacings, axis_name
from tiletool.errors import InputError
from tiletool.formats import calibration, conversion, exif
from tiletool.formats.description import Description, Source, Stream, Warn
from tiletool.formats.encoding import Encoding, encoding_for
from tiletool.formats.orientation import Orientation
from tiletool.formats.registry import BY_EXTENSION, Format
from tiletool.ops.resampling.jobs import may_be_srgb
from tiletool.ops.resampling.pixels import full_scale
from tiletool.ops.sample_types import DType, as_sample, can_hold, is_float, named_type
from tiletool.ops.sampling import Method

_PICTURE_TYPES = {"uint8", "uint16"}


class ResampleOptions(NamedTuple):
    """Everything that decides what a file becomes."""

    inputs: InputOptions
    sizing: Sizing | Spacings
    method: Method  # with the filter, the edge rule and antialiasing; the rest depends on the file
    aligns_corners: bool
    dtype: str | None
    background: Background | None
    quality: int | None
    is_exact: bool
    is_linear: bool = False
    alpha: Literal["auto", "yes", "no"] = "auto"
    color: Literal["rgb", "gray"] | None = None
    strips: bool = False

    @property
    def pads_see_through(self) -> bool:
        is_see_through = isinstance(self.background, Paint) and self.background.alpha < WHITE.alpha
        return is_see_through and isinstance(self.sizing, Box) and self.sizing.fit == "pad"

    @property
    def needs_whole_pixels(self) -> bool:
        """Whether the arithmetic is defined on the input's own pixels, so that a decoder may not merge them first."""
        method, has_nodata = self.method, self.inputs.nodata not in ("tag", None)
        is_exact = self.is_exact or self.is_linear or has_nodata
        return is_exact or method.keeps_labels or method.filter == "area" or not method.antialias


class Resampling(NamedTuple):
    name: str | None
    source: Source
    orientation: Orientation
    stream: Stream | None  # upright
    geometry: Geometry
    method: Method
    padding: tuple[float, ...]
    result: Description
    target: Format
    encoding: Encoding


def plan_resampling(
    name: str | None, source: Source, origin: Format, extension: str | None, options: ResampleOptions, warn: Warn
) -> Resampling:
    target, inputs = BY_EXTENSION[extension] if extension else origin, options.inputs
    nodata = inputs.nodata_of(source.description)
    expanded = coloring.expanded(source, origin, target, _keeps_samples(source.description, options), nodata)
    scaled_to = _scaled_type(expanded.description, origin, options)
    marked = coloring.with_alpha_as_asked(expanded, options.alpha)
    if options.color is None:
        source = coloring.with_colors_for(marked, target, nodata, warn)
        if options.pads_see_through and nodata is None:
            source = coloring.with_room_for_alpha(source, target)
    else:
        under = partial(under_alpha, options.background, scaled_to=scaled_to)
        source = coloring.with_color_as_asked(marked, options.color, under, nodata, warn)
    inputs.check_pixels(source)
    decoded = source.description
    if 0 in decoded.shape or not decoded.shape:
        raise InputError(f"the array's shape is {decoded.shape}, so there is nothing to resample.")

    orientation = inputs.orientation_of(decoded)
    if is_calibrated := calibration.is_calibrated(decoded.metadata):
        decoded = replace(decoded, metadata=calibration.turned(decoded.metadata, orientation, warn))
    geometry = _geometry(decoded, orientation, source.max_shrink, options, warn)

    keeps_alpha = target.has_alpha and options.color is None
    is_flattened = decoded.alpha != "none" and not keeps_alpha
    result = _resized(decoded, geometry.final_shape, origin, is_flattened)
    if options.alpha == "no" and expanded.description.alpha == "straight" and keeps_alpha:
        # Filtered like any other band, it is still what it was.
        result = replace(result, alpha="straight") if result.channels == decoded.channels else result
    if options.strips:
        result = exif.stripped(result)
    if is_calibrated:
        result = replace(result, metadata=calibration.regridded(result.metadata, geometry.changes(result.axes), warn))
    if options.dtype is not None:
        result = _retyped(result, options.dtype, warn)
    if nodata is None and isinstance(inputs.nodata, int | float) and decoded.metadata.nodata is not None:
        warn(f"not kept: the nodata tag. --nodata replaces it with {inputs.nodata:g}, which no sample can be.")
    if nodata is not None or inputs.nodata != "tag":
        result = _with_nodata(result, nodata)
    background = options.background
    if marked.description.alpha != "none" and not keeps_alpha:
        background = WHITE if background is None else background
    padding = padding_pixel(background, result, decoded if scaled_to is None else result) if geometry.window else ()
    if padding and options.pads_see_through and not _has_transparency(result):
        warn("the result has no alpha, so the padding is opaque.")
    if decoded.metadata.nodata is None and "nodata" not in target.metadata and nodata is not None:
        result = _with_nodata(result, None)  # there was no tag to lose
    result = conversion.storable(exif.updated(result, inputs.orients, warn), target, warn)

    method = options.method
    if result.alpha != "none" and not target.holds_bare_arrays and scaled_to is None:
        _warn_of_opacity(decoded, result, warn)
    return Resampling(
        name=name,
        source=source,
        orientation=orientation,
        stream=source.stream and orientation.upright_stream(source.stream, decoded.axes),
        geometry=geometry,
        method=Method(
            filter=method.filter,
            edge=method.edge,
            antialias=method.antialias,
            alpha=decoded.alpha,
            background=under_alpha(background, decoded, scaled_to) if is_flattened else None,
            nodata=nodata,
            dtype=None if options.dtype is None else result.dtype,
            scales_range=scaled_to is not None,
            is_linear=options.is_linear and not method.keeps_labels and _is_srgb(decoded, warn),
            alpha_band=decoded.alpha_band,
        ),
        padding=padding,
        result=result,
        target=target,
        encoding=encoding_for(decoded, origin, target, extension, options.quality, method),
    )


def _keeps_samples(stored: Description, options: ResampleOptions) -> bool:
    """Whether indices and levels may stay as they are stored."""
    if options.color is not None or (options.dtype is not None and stored.is_inverted):  # which would move white
        return False
    return options.method.keeps_labels or (coloring.shows_intensities(stored) and not options.is_linear)


def _scaled_type(expanded: Description, origin: Format, options: ResampleOptions) -> DType | None:
    """The result's type, if white is to move to the end of its range."""
    if options.dtype is None or options.method.keeps_labels or {expanded.dtype.name, options.dtype} != _PICTURE_TYPES:
        return None
    return named_type(options.dtype) if _is_picture(expanded, origin) else None


def _has_transparency(result: Description) -> bool:
    return result.alpha != "none" or (result.palette is not None and result.palette.shape[1] == 4)


def _is_srgb(decoded: Description, warn: Warn) -> bool:
    if not may_be_srgb(decoded.dtype):
        warn(f"--linear does not apply to {decoded.dtype} samples, which are filtered as they are.")
    elif decoded.color == "cmyk" or decoded.extra_bands:
        what = "CMYK" if decoded.color == "cmyk" else f"{decoded.channels} bands that are not all colour or alpha"
        warn(f"--linear does not apply to {what}, so the samples are filtered as they are. See --color and --alpha.")
    else:
        return True
    return False


def _geometry(
    decoded: Description, orientation: Orientation, max_shrink: int, options: ResampleOptions, warn: Warn
) -> Geometry:
    sizing, axes = options.sizing, decoded.axes
    if isinstance(sizing, Spacings):
        sizing = sizing.as_scale(calibration.spacing_of(decoded), axes)
    max_shrink = 1 if options.needs_whole_pixels else max_shrink
    geometry = geometry_of(decoded.shape, axes, orientation, sizing, max_shrink, options.aligns_corners)
    if any(geometry.dropped):
        ends = [f"{count} on {axis_name(axis, axes)}" for axis, count in enumerate(geometry.dropped) if count]
        warn(f"the last samples fill no whole bin and are dropped: {', '.join(ends)}.")
    return geometry


def _resized(decoded: Description, shape: tuple[int, ...], origin: Format, is_flattened: bool) -> Description:
    """What the kernel makes of `decoded`, given the new size of each axis."""
    if decoded.axes.endswith("c") and shape[-1] != decoded.channels:
        if not origin.holds_bare_arrays and (decoded.color != "gray" or decoded.alpha != "none"):
            raise InputError(
                "the c axis holds a colour's channels, which cannot be resampled. Leave its size as it is."
            )
        return replace(decoded, shape=shape, color="gray")
    if is_flattened:
        return replace(decoded, shape=(*shape[:-1], shape[-1] - 1), alpha="none")
    return replace(decoded, shape=shape, alpha="none" if decoded.alpha == "none" else "straight")


def _retyped(result: Description, name: str, warn: Warn) -> Description:
    dtype = named_type(name)
    if result.palette is None or dtype == result.dtype:
        return replace(result, dtype=dtype, white=result.white if dtype == result.dtype else None)
    if name in _PICTURE_TYPES:
        return replace(result, dtype=dtype, palette=result.palette[: 256**dtype.itemsize])
    warn(f"not kept with {name} samples: the palette.")
    return replace(result, dtype=dtype, color="gray", palette=None)


def _warn_of_opacity(decoded: Description, result: Description, warn: Warn) -> None:
    before, after = full_scale(decoded.dtype), full_scale(result.dtype)
    if before != after:
        warn(f"alpha keeps its values, in which {before} is opaque; in {result.dtype}, readers take {after} as opaque.")


def _with_nodata(result: Description, nodata: float | None) -> Description:
    if nodata is not None and not can_hold(result.dtype, nodata):
        raise InputError(f"{result.dtype} cannot hold the nodata value {nodata:g}. Use another --dtype.")
    if nodata is not None and is_float(result.dtype) and result.dtype.itemsize == 2:
        nodata = as_sample(nodata, result.dtype)  # readers widen these samples before they compare them with the tag
    return replace(result, metadata=replace(result.metadata, nodata=nodata))


def _is_picture(decoded: Description, origin: Format) -> bool:
    """Whether its samples are shares of white, and not measurements."""
    if origin.picture_types or origin.holds_bare_arrays:
        return bool(origin.picture_types)
    metadata = decoded.metadata
    is_plain = decoded.storage.flavor == "plain" and metadata.geo is None and metadata.nodata is None
    return is_plain and decoded.axes == "yxc" and decoded.color != "gray"
