"""What a tensor becomes under `resample`, decided and checked from its header."""

import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from tiletool.commands import coloring, missing
from tiletool.commands.background import WHITE, Background, Paint, padding_pixel, under_alpha
from tiletool.commands.inputs import InputOptions
from tiletool.commands.resample.geometry import Geometry, geometry_of
from tiletool.commands.resample.normalizing import normalized
from tiletool.commands.resample.sizing import PLANE, SAME_SIZE, Bins, Framing, Scale, Sizing, Spacings, Within
from tiletool.commands.resample.transposing import AxisOrder, order_of, transposed
from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.formats import conversion
from tiletool.formats.encoding import Coding, Encoding
from tiletool.formats.metadata import descriptive
from tiletool.formats.metadata.revision import UNCHANGED, Revision
from tiletool.formats.registry import BMP, BY_EXTENSION, GAIN_MAP, HEIC, JPEG, PNG, TIFF, Format
from tiletool.ops.resample.arrays import resample_grid
from tiletool.ops.resample.checking import may_be_srgb
from tiletool.ops.resample.operation import Resampling
from tiletool.runtime.execution import Execution
from tiletool.tensor import calibration
from tiletool.tensor.axes import Axis, axis_name
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Description, Metadata
from tiletool.tensor.orientation import Orientation
from tiletool.tensor.sample_types import DType, as_sample, can_hold, full_scale, is_float, named_type
from tiletool.tensor.sampling import Edge, Filter, Method, Normalization, Sampling
from tiletool.tensor.tensor import Tensor

_PICTURE_TYPES = {"uint8", "uint16"}
_MOST_ASPECT = 10  # beyond which two resolutions are a writer's mistake, such as 72 by 1
_NO_METADATA = Metadata()


class ResampleOptions(NamedTuple):
    """Everything that decides what a file becomes."""

    inputs: InputOptions
    sizes: Mapping[str, Sizing | Spacings]  # by what was typed
    sizing: Sizing | Spacings  # the one of those that is being planned
    framing: Framing = Framing()
    filter: Filter | None = None  # None for the one that suits the file
    edge: Edge = "renormalize"
    antialias: bool = True
    aligns_corners: bool = False
    dtype: str | None = None
    background: Background | None = None
    coding: Coding = Coding()
    is_exact: bool = False
    is_linear: bool = False
    alpha: Literal["auto", "yes", "no"] = "auto"
    color: Literal["rgb", "rgba", "gray"] | None = None
    normalization: Normalization | None = None
    order: tuple[Axis, ...] | None = None  # of the result's axes
    metadata: Literal["public", "all", "none"] = "public"  # what is kept of the descriptive kind

    @property
    def pads(self) -> bool:
        return isinstance(self.sizing, Within) and self.sizing.fit == "pad"

    @property
    def pads_see_through(self) -> bool:
        return self.pads and isinstance(self.background, Paint) and self.background.alpha < WHITE.alpha

    def for_labels(self) -> "ResampleOptions":
        """Without what is meant for the image that they lie beside."""
        filter = self.filter if self.filter in ("nearest", "mode") else None
        order = self.order and tuple(axis for axis in self.order if axis != "c")
        return self._replace(
            filter=filter,
            dtype=None,
            background=None,
            color=None,
            is_linear=False,
            alpha="auto",
            normalization=None,
            order=order,
        )

    def needs_whole_pixels(self, method: Method) -> bool:
        """Whether the arithmetic is defined on the input's own pixels, so that a decoder may not merge them first."""
        is_exact = self.is_exact or self.is_linear or method.nodata is not None
        return is_exact or method.keeps_labels or method.filter == "area" or not method.antialias


class ResamplePlan(NamedTuple):
    resampling: Resampling
    geometry: Geometry
    result: Description
    encoding: Encoding
    has_mask: bool  # if so, the kernels give floats with NaN, which become the result's integers and its mask
    loses_location: bool
    order: AxisOrder | None  # of the resampling's axes in the result
    gain_map: Tensor | None


def plan_resampling(
    stored: Tensor, origin: Format, extension: str | None, options: ResampleOptions, execution: Execution
) -> ResamplePlan:
    target, inputs = BY_EXTENSION[extension] if extension else origin, options.inputs
    if (
        origin is HEIC
        and target.picture_types
        and not (options.dtype or conversion.holds_type(target, stored.description))
    ):
        warn(f"not kept in {target.name}: more than 8 of its {stored.description.storage.bits} bits.", MetadataLoss)
        options = options._replace(dtype="uint8")
    source, nodata = missing.with_nodata(_masked(stored, target, options), inputs.nodata)
    filter = options.filter or _usual_filter(stored, target, options)
    method = Method(filter, options.edge, antialias=options.antialias, nodata=nodata)
    is_photo = origin is HEIC  # whose levels are never labels
    keeps_samples = not is_photo and _keeps_samples(source.description, method, options)
    source = coloring.expanded(source, origin, target, keeps_samples, nodata)
    if source.mask and target.picture_types:
        source = _with_mask_as_alpha(source, target, method)
    expanded = source.description
    scaled_to = (
        None if source.mask or (method.keeps_labels and not is_photo) else _scaled_type(expanded, origin, options)
    )
    is_rgba = options.color == "rgba" and origin.holds_bare_arrays and expanded.extra_bands == 1
    marked = coloring.with_alpha_as_asked(source, "yes" if is_rgba and options.alpha == "auto" else options.alpha)
    source = _colored(marked, target, scaled_to, method, options)
    decoded = source.description
    if 0 in decoded.shape or not decoded.shape:
        raise InputError(f"the array's shape is {decoded.shape}, so there is nothing to resample.")

    orientation = source.orientation or Orientation()
    shrinks = () if options.needs_whole_pixels(method) else source.shrinks
    geometry = _geometry(decoded, orientation, shrinks, target, options)

    keeps_alpha = target.has_alpha and options.color in (None, "rgba")
    is_flattened = decoded.alpha != "none" and not keeps_alpha
    result = _resized(decoded, geometry.final_shape, origin, is_flattened)
    if result.storage.has_labels and not method.keeps_labels and options.sizing != SAME_SIZE:
        result = result._replace(storage=result.storage._replace(has_labels=False))
    if options.alpha == "no" and expanded.alpha == "straight" and keeps_alpha:
        # Filtered like any other band, it is still what it was.
        result = result._replace(alpha="straight") if result.channels == decoded.channels else result
    if calibration.is_calibrated(decoded.metadata):
        if "c" in (changes := geometry.changes(decoded.shape, result.axes, orientation.reversed_axes)):
            calibration.warn_of_mixed_scales(decoded)
        result = result._replace(metadata=calibration.regridded(result.metadata, changes, decoded.length("c")))
    if options.dtype is not None:
        result = _retyped(result, options.dtype)
    if has_mask := source.mask is not None and not is_float(result.dtype):
        _check_holds_mask(source, result, target, is_flattened)
    if source.mask is not None:
        source, nodata = missing.in_floats(source, result.dtype), math.nan
    result = _with_nodata(result, None if has_mask else nodata, inputs)
    if options.normalization:
        result = normalized(result, decoded.dtype, options.normalization, nodata is not None)

    background = options.background
    if marked.description.alpha != "none" and not keeps_alpha:
        background = WHITE if background is None else background
    painted = result._replace(dtype=decoded.dtype) if options.normalization else result
    padding = padding_pixel(background, painted, decoded if scaled_to is None else result) if geometry.window else ()
    if padding and has_mask and (background is None or options.pads_see_through):
        padding = (math.nan,)
    elif padding and options.pads_see_through and not _has_transparency(result):
        warn("the result has no alpha, so the padding is opaque.")
    loses_location, gain_map = False, _gain_map(stored, target, geometry, options, execution)
    if result.metadata != _NO_METADATA:
        revision = _revision(stored, decoded, result, geometry, options)._replace(keeps_gain_map=bool(gain_map))
        metadata, loses_location = descriptive.revised(result.metadata, revision, target)
        result = result._replace(metadata=descriptive.stripped(metadata) if options.metadata == "none" else metadata)
    has_own_mark = stored.description.metadata.nodata is not None or stored.mask is not None
    if inputs.nodata != "tag" and not target.has_nodata and not (target is PNG and has_own_mark):
        result = result.with_metadata(nodata=None)  # the user knows which value marks them
    if (order := order_of(options.order, result.axes)) is not None:
        result = transposed(result, order, target)
    result = conversion.storable(result, target)

    if result.alpha != "none" and not (target.holds_bare_arrays or options.normalization) and scaled_to is None:
        _warn_of_opacity(decoded, result)
    is_retyped = options.dtype is not None and not has_mask
    encoding = conversion.encoding_for(decoded, origin, target, options.coding, method)
    if options.filter is None and method.filter == "nearest" and decoded.storage.compression == "lossy":
        encoding = encoding._replace(lossless=options.coding.lossless)  # a photograph that is only converted
    method = method._replace(
        alpha=decoded.alpha,
        background=under_alpha(background, decoded, scaled_to) if is_flattened else None,
        nodata=nodata,
        dtype=result.dtype if is_retyped else None,
        scales_range=scaled_to is not None,
        is_linear=options.is_linear and not method.keeps_labels and _is_srgb(decoded, source.description),
        alpha_band=decoded.alpha_band,
        normalization=options.normalization,
    )
    if not target.picture_types:
        encoding = encoding._replace(filter=options.filter, weighs_alpha=decoded.alpha != "none")
        if options.is_linear:  # which a copy at the same size has had no use for
            encoding = encoding._replace(is_linear=may_be_srgb(result.dtype) and _is_srgb(decoded, source.description))
    if method.tells_channels_apart and source.order[-1] != len(source.order) - 1:
        source = replace(source, open=source.open_as_described, order=())
    frame = (painted.shape, geometry.window) if geometry.window else None
    pixel = _stored_pixel(padding, source.description.dtype, method) if padding else None
    resampling = Resampling(source, geometry.grid, method, execution, geometry.shrink, frame, pixel)
    is_told = loses_location and options.metadata == "public"
    return ResamplePlan(resampling, geometry, result, encoding, has_mask, is_told, order, gain_map)


def _stored_pixel(values: tuple[float, ...], dtype: DType, method: Method) -> Samples:
    """Padding is normalised as the picture is."""
    if method.normalization is None:
        return np.array(values, method.dtype or dtype)
    alone = Method(dtype=method.dtype, normalization=method.normalization)
    pixel: Samples = resample_grid(
        np.array(values, dtype), [Sampling.spanning(len(values), len(values))], alone, Execution()
    )
    return pixel


def _gain_map(
    photo: Tensor, target: Format, geometry: Geometry, options: ResampleOptions, execution: Execution
) -> Tensor | None:
    if (
        coded := next((each.content for each in photo.description.metadata.extras if each.format == GAIN_MAP), None)
    ) is None:
        return None
    if target is not JPEG or options.inputs.selection or options.color == "gray":
        warn("not kept: the HDR gain map.", MetadataLoss)
        return None
    from tiletool.commands.resample.gain_map import resampled_gain_map

    return resampled_gain_map(coded, photo, geometry, execution)


def _usual_filter(source: Tensor, target: Format, options: ResampleOptions) -> Filter:
    """Measurements must not overshoot, and a map's classes must not be mixed, unless only their colours are wanted."""
    stored = source.description
    if options.sizing == SAME_SIZE:  # which any filter copies, but only this one with a palette's indices or fewer bits
        return "bilinear" if options.dtype or (source.mask and target.picture_types) else "nearest"
    is_map = stored.metadata.geo is not None or stored.metadata.nodata is not None or source.mask is not None
    has_classes = is_map and stored.color == "palette" and "palette" in target.colors
    if (has_classes or stored.storage.has_labels) and options.color is None:
        return "mode" if options.antialias else "nearest"
    if isinstance(options.sizing, Bins):
        return "area"
    return "bilinear" if is_map or stored.holds_measurements else "lanczos"


def _masked(source: Tensor, target: Format, options: ResampleOptions) -> Tensor:
    """What lies around a map or under its alpha is missing, unless `--background` says what is there."""
    stored = source.description
    if (
        not stored.metadata.geo
        or target is not TIFF
        or options.background is not None
        or options.inputs.nodata != "tag"
    ):
        return source
    if options.color in ("rgb", "gray"):
        source = missing.with_alpha_as_mask(source, keeps_alpha=False)
    is_marked = source.mask is not None or stored.metadata.nodata is not None or stored.alpha != "none"
    return missing.with_blank_mask(source) if options.pads and not is_marked else source


def _keeps_samples(stored: Description, method: Method, options: ResampleOptions) -> bool:
    """Whether indices and levels may stay as they are stored."""
    moves_white = options.dtype is not None and stored.is_inverted
    if options.color is not None or options.normalization is not None or moves_white:
        return False
    return method.keeps_labels or (coloring.shows_intensities(stored) and not options.is_linear)


def _colored(
    source: Tensor, target: Format, scaled_to: DType | None, method: Method, options: ResampleOptions
) -> Tensor:
    nodata = method.nodata
    if options.color == "rgba" and not target.has_alpha:
        raise InputError(f"{target.name} has no alpha. Use --color rgb, or --format png.")
    if options.color is not None:
        under = partial(under_alpha, options.background, scaled_to=scaled_to)
        return coloring.with_color_as_asked(source, options.color, under, nodata)
    source = coloring.with_colors_for(source, target, nodata, method.keeps_labels and options.sizing != SAME_SIZE)
    return coloring.with_room_for_alpha(source, target) if options.pads_see_through and nodata is None else source


def _with_mask_as_alpha(source: Tensor, target: Format, method: Method) -> Tensor:
    assert source.mask is not None
    source = coloring.with_room_for_alpha(source, PNG)
    if source.description.alpha == "none" or method.keeps_labels:
        raise InputError(
            f"{target.name} has no place for the mask of missing samples. Use --format tif. {missing.WAY_OUT}"
        )
    return missing.filled(source, 0, source.description.dtype)


def _check_holds_mask(source: Tensor, result: Description, target: Format, is_flattened: bool) -> None:
    assert source.mask is not None
    is_shared = source.mask().description.channels == 1 and result.channels == source.description.channels
    if target is not TIFF or result.axes not in ("yx", "yxc") or not is_shared or is_flattened:
        way_out = (
            "Use --dtype float32, in which they are NaN" if target is TIFF else "Use --format tif or --dtype float32"
        )
        raise InputError(f"the result has no place for the mask of missing samples. {way_out}. {missing.WAY_OUT}")


def _scaled_type(expanded: Description, origin: Format, options: ResampleOptions) -> DType | None:
    """The result's type, if white is to move to the end of its range."""
    if options.dtype is None or {expanded.dtype.name, options.dtype} != _PICTURE_TYPES:
        return None
    return named_type(options.dtype) if _is_picture(expanded, origin) else None


def _has_transparency(result: Description) -> bool:
    return result.alpha != "none" or (result.palette is not None and result.palette.shape[1] == 4)


def _is_srgb(decoded: Description, filtered: Description) -> bool:
    if not may_be_srgb(decoded.dtype) or filtered.dtype != decoded.dtype:
        kind = decoded.dtype if filtered.dtype == decoded.dtype else "masked"
        warn(f"--linear does not apply to {kind} samples, which are filtered as they are.")
    elif decoded.color == "cmyk" or decoded.extra_bands:
        what = "CMYK" if decoded.color == "cmyk" else f"{decoded.channels} bands that are not all colour or alpha"
        warn(f"--linear does not apply to {what}, so the samples are filtered as they are. See --color and --alpha.")
    else:
        return True
    return False


def _geometry(
    decoded: Description,
    orientation: Orientation,
    shrinks: tuple[int, ...],
    target: Format,
    options: ResampleOptions,
) -> Geometry:
    sizing, axes, mirrored = options.sizing, decoded.axes, orientation.reversed_axes
    if isinstance(sizing, Spacings):
        sizing = sizing.as_steps(calibration.spacing_of(decoded), axes)
    for other in options.sizes.values():  # One decoding has to serve them all.
        if isinstance(other, Within) and other != sizing and shrinks:
            most = geometry_of(decoded.shape, axes, mirrored, other, Framing(), shrinks, options.aligns_corners).shrink
            shrinks = tuple(shrink for shrink in shrinks if shrink <= most)
    is_uniform = isinstance(sizing, Within) or (isinstance(sizing, Scale) and PLANE in dict(sizing.factors))
    if is_uniform and target.picture_types and target not in (JPEG, PNG, BMP):  # which cannot state a pixel's shape
        assert isinstance(sizing, Within | Scale)
        sizing = replace(sizing, aspect=_aspect(decoded, orientation))
    geometry = geometry_of(decoded.shape, axes, mirrored, sizing, options.framing, shrinks, options.aligns_corners)
    pairs = zip(geometry.grid, geometry.decoded_shape, strict=True)
    if not options.antialias and any(sampling.step > 2 * length for sampling, length in pairs):
        raise InputError("one new sample is over twice as wide as the data. Use a finer --spacing.")
    if any(geometry.dropped):
        ends = ", ".join(axis_name(axis, axes) for axis, count in enumerate(geometry.dropped) if count)
        warn(f"the last samples on {ends} fill no whole bin and are dropped.")
    return geometry


def _aspect(decoded: Description, orientation: Orientation) -> Fraction:
    """An upright pixel's height over its width, by the dots per inch."""
    x, y = decoded.metadata.dpi or (1, 1)
    aspect = Fraction(y / x if orientation.is_transposed else x / y).limit_denominator(1000)
    return aspect if 1.01 < max(x / y, y / x) <= _MOST_ASPECT else Fraction(1)


def _revision(
    source: Tensor, decoded: Description, result: Description, geometry: Geometry, options: ResampleOptions
) -> Revision:
    stored, axes, orientation = source.description, decoded.axes, source.orientation or Orientation()
    grid = {
        name: (sampling, length)
        for name, sampling, length in zip(axes, geometry.grid, geometry.decoded_shape, strict=True)
    }
    plane = [grid[name] for name in "xy" if name in axes and grid[name][0].step]
    x, y = (1 / (sampling.step * geometry.shrink) for sampling, _ in plane) if len(plane) == 2 else UNCHANGED
    # Dots per inch stay as they are, unless oblong pixels are given another shape by more than a size's rounding.
    aspect, slack = _aspect(decoded, orientation), Fraction(1, min(result.length("x"), result.length("y")))
    is_reshaped = aspect != 1 and abs(x / y - 1) > slack
    return Revision(
        size=(result.length("x"), result.length("y")),
        scale=(x, y),
        dots=(x / min(x, y), y / min(x, y)) if is_reshaped else UNCHANGED,
        orientation=source.orientation,
        is_cropped=geometry.window is not None
        or bool(options.inputs.selection)
        or any(abs(length - sampling.count * sampling.step) >= 1 for sampling, length in plane),
        is_recolored=(stored.color, stored.metadata.icc) != (decoded.color, decoded.metadata.icc),
        keeps_private=options.metadata == "all",
    )


def _resized(decoded: Description, shape: tuple[int, ...], origin: Format, is_flattened: bool) -> Description:
    """What the kernel makes of `decoded`, given the new size of each axis."""
    if decoded.axes.endswith("c") and shape[-1] != decoded.channels:
        if not origin.holds_bare_arrays and (decoded.color != "gray" or decoded.alpha != "none"):
            raise InputError(
                "the c axis holds a colour's channels, which cannot be resampled. Leave its size as it is."
            )
        return decoded._replace(shape=shape, color="gray")
    if is_flattened:
        return decoded._replace(shape=(*shape[:-1], shape[-1] - 1), alpha="none")
    return decoded._replace(shape=shape, alpha="none" if decoded.alpha == "none" else "straight")


def _retyped(result: Description, name: str) -> Description:
    dtype = named_type(name)
    if result.palette is None or dtype == result.dtype:
        return result._replace(dtype=dtype, white=result.white if dtype == result.dtype else None)
    if name in _PICTURE_TYPES:
        return result._replace(dtype=dtype, palette=result.palette[: 256**dtype.itemsize])
    warn(f"not kept with {name} samples: the palette.", MetadataLoss)
    return result._replace(dtype=dtype, color="gray", palette=None)


def _warn_of_opacity(decoded: Description, result: Description) -> None:
    before, after = full_scale(decoded.dtype), full_scale(result.dtype)
    if before != after:
        warn(f"alpha keeps its values, in which {before} is opaque; in {result.dtype}, readers take {after} as opaque.")


def _with_nodata(result: Description, nodata: float | None, inputs: InputOptions) -> Description:
    if nodata is None and inputs.nodata == "tag":
        return result
    if nodata is None and inputs.nodata is not None and result.metadata.nodata is not None:
        warn(
            f"not kept: the nodata tag. --nodata replaces it with {inputs.nodata:g}, which no sample can be.",
            MetadataLoss,
        )
    if nodata is not None and not can_hold(result.dtype, nodata):
        raise InputError(f"{result.dtype} cannot hold the nodata value {nodata:g}. Use another --dtype.")
    if nodata is not None and is_float(result.dtype) and result.dtype.itemsize == 2:
        nodata = as_sample(nodata, result.dtype)  # readers widen these samples before they compare them with the tag
    return result.with_metadata(nodata=nodata)


def _is_picture(decoded: Description, origin: Format) -> bool:
    """Whether its samples are shares of white, and not measurements."""
    if origin.picture_types or origin.holds_bare_arrays:
        return bool(origin.picture_types)
    metadata = decoded.metadata
    is_plain = decoded.storage.flavor == "plain" and metadata.geo is None and metadata.nodata is None
    return is_plain and decoded.axes == "yxc" and decoded.color != "gray"
