"""What a tensor becomes under `reduce`, decided and checked from its header."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from tiletool.commands import coloring, missing
from tiletool.commands.background import under_alpha
from tiletool.commands.inputs import InputOptions
from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.formats import conversion
from tiletool.formats.metadata import descriptive
from tiletool.formats.registry import JPEG, TIFF, Format
from tiletool.ops.convert import masking
from tiletool.ops.reduce.formulas import empty_mark
from tiletool.ops.reduce.operation import Reducing
from tiletool.ops.reduce.reduction import Marking, Op, Reduction, ResultKey
from tiletool.runtime.execution import Execution
from tiletool.tensor import calibration
from tiletool.tensor.axes import Axis, by_number
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Description, Metadata, bare_array
from tiletool.tensor.sample_types import DType, can_hold, is_float
from tiletool.tensor.sampling import Sampling
from tiletool.tensor.tensor import Tensor

_STATISTICS = ("sum", "mean", "var", "std", "norm")
_ADDING = (*_STATISTICS, "prod")
_ON_THE_INPUTS_SCALE = ("min", "max", "mean")


@dataclass(frozen=True)
class ReduceOptions:
    inputs: InputOptions
    ops: tuple[Op, ...]
    axes: tuple[Axis, ...] | None  # None for all
    keeps_axes: bool
    ddof: float
    dtype: str | None
    skips_nan: bool
    color: Literal["rgb", "gray", "index"] | None
    is_across: bool


@dataclass(frozen=True)
class Statistics:
    """What a reduction's results are. It holds no file, so it can wait for its turn or travel between machines."""

    source: Description
    reduction: Reduction
    shape: tuple[int, ...]  # of each result
    types: dict[ResultKey, DType]
    origin: Format
    has_chosen_type: bool
    masked_type: str | None  # of integers that were widened, to have a value for the masked ones

    @property
    def keeps_axes(self) -> bool:
        return len(self.shape) == len(self.source.shape)

    @property
    def kept_names(self) -> str:
        return "".join(name for axis, name in enumerate(self.source.axes) if axis not in self.reduction.axes)

    def descriptions(self, target: Format | None) -> list[Description]:
        """Of the results, once they are `narrowed`."""
        return [
            self._result(key, target) if target and isinstance(key, str) else bare_array(self.shape, dtype)
            for key, dtype in self.types.items()
        ]

    def narrowed(self, target: Format | None, results: Sequence[Samples]) -> list[Samples]:
        return [self._narrowed(key, target, samples) for key, samples in zip(self.types, results, strict=True)]

    def _narrowed(self, key: ResultKey, target: Format | None, samples: Samples) -> Samples:
        """The extremes of masked integers in their own type again, unless a tag will explain the wider one."""
        marker = self.marker_in(key)
        if target is None or target.has_nodata or marker is None or not can_hold(samples.dtype, marker):
            return samples
        valid = masking.mask_by_color(flat := samples.reshape(-1, 1), [marker])
        if not valid.all():
            raise InputError(
                f"a mask hides every sample of a {key}, which {target.name} cannot mark. "
                f"Use --format tif or --dtype float32. {missing.WAY_OUT}"
            )
        return masking.fill(flat, valid, 0, self._type(key, target)).reshape(samples.shape)

    def marker_in(self, key: ResultKey) -> float | None:
        """The value that stands for masked integers, if it can turn up in this result."""
        is_exposed = self.masked_type and key in ("min", "max") and not is_float(self.types[key])
        return self.reduction.nodata if is_exposed else None

    def _type(self, key: ResultKey, target: Format) -> DType:
        is_widened = self.marker_in(key) is not None and not self.has_chosen_type and not target.has_nodata
        return np.dtype(self.masked_type) if is_widened else self.types[key]

    def _result(self, op: Op, target: Format) -> Description:
        """One op's result, as `target` will store it."""
        stored, dtype = self.source, self._type(op, target)
        axes = stored.axes if self.keeps_axes else self.kept_names
        keeps_channels = axes.endswith("yxc") and self.shape[-1] == stored.channels
        keeps_color = keeps_channels and stored.color in target.colors - {"palette"}
        keeps_alpha = keeps_color and stored.alpha == "straight" and target.has_alpha and op in _ON_THE_INPUTS_SCALE
        keeps_bands = keeps_channels or stored.channels == 1
        color = stored.color if keeps_color else "gray"
        alpha = stored.alpha if keeps_alpha else "none"
        metadata = self._metadata(op, dtype, target, keeps_color or stored.color == "gray")
        storage = stored.storage._replace(has_labels=stored.storage.has_labels and op in ("min", "max"))
        if storage.has_labels:  # whose colours still hold
            metadata = replace(metadata, extras=stored.metadata.extras)
        result = Description(self.shape, dtype, axes, color, alpha, None, metadata, storage, stored.alpha_band)
        if op in _ON_THE_INPUTS_SCALE and (stored.white or stored.is_inverted):
            white = stored.white if dtype == stored.dtype else None
            result = replace(result, white=white, is_inverted=stored.is_inverted and keeps_bands)
        return conversion.storable(result, target)

    def _metadata(self, op: Op, dtype: DType, target: Format, keeps_color: bool) -> Metadata:
        """A statistic is not the photograph, so EXIF and the like do not come along."""
        stored, nodata = self.source, self.reduction.nodata
        nodata = None if nodata is None else empty_mark(op, stored.dtype, dtype, nodata)
        if nodata is not None and target.marks_only_nan and op not in ("min", "max"):
            nodata = math.nan if op in ("mean", "var", "std") else None
        if nodata is not None and not can_hold(dtype, nodata):
            warn(f"{dtype} cannot hold {nodata:g}, so nothing marks a result whose samples are all missing.")
            nodata = None
        if (
            "gdal" not in target.metadata
        ):  # only the loss of the axes' meaning, or of a tag that still applies, is worth a warning
            known = stored.metadata
            metadata = Metadata(icc=known.icc, spacing=known.spacing, channels=known.channels, geo=known.geo)
            metadata = replace(
                metadata,
                nodata=nodata if nodata == known.nodata else None,
                timing=known.timing,
                scanner=known.scanner,
            )
            if op in _ON_THE_INPUTS_SCALE and calibration.value_terms(stored):
                warn(f"not kept in {target.name}: the conversion from samples to measurements.", MetadataLoss)
        else:
            metadata = replace(stored.metadata, exif=b"", xmp=b"", iptc=b"", extras=(), nodata=nodata)
            if target.marks_only_nan and nodata != stored.metadata.nodata:
                metadata = replace(metadata, nodata=None)
            metadata, _ = descriptive.with_notes_sifted(metadata, keeps_private=False)
        if keeps_color and op in _ON_THE_INPUTS_SCALE and target.picture_types:
            metadata = replace(metadata, extras=descriptive.stripped(stored.metadata).extras)  # the colour space
        if not keeps_color or "icc" not in target.metadata:
            metadata = replace(metadata, icc=b"")
        if op not in _ON_THE_INPUTS_SCALE:
            metadata = calibration.with_new_values(metadata)
        spans = {stored.axes[axis]: Sampling.spanning(stored.shape[axis], 1) for axis in self.reduction.axes}
        if self.keeps_axes:
            return calibration.regridded(metadata, spans, stored.channels)
        return calibration.regridded(calibration.recentred(metadata, spans), dict.fromkeys(spans), stored.channels)


def plan_reducing(
    source: Tensor, formats: tuple[Format, Format | None], options: ReduceOptions, execution: Execution
) -> tuple[Reducing, Statistics]:
    """`formats` are the input's and the output's."""
    source, nodata = with_values_as_asked(source, formats[0], options)
    if masked_type := source.mask and source.description.dtype.name:
        source, nodata = missing.in_wider_integers(source)
    stored = source.description
    if options.inputs.nodata != "tag":  # the user knows which value marks them
        stored = stored.with_metadata(nodata=None)
    axes = list(by_number([(axis, None) for axis in options.axes or range(len(stored.shape))], stored.axes, "--axis"))
    if any(stored.axes[axis] == "c" for axis in axes):
        calibration.warn_of_mixed_scales(stored)
    dtype = options.dtype or ("float32" if _defaults_to_float32(stored.dtype, formats, options.ops) else None)
    overflow_type, samples = "bool" if formats[1] else "float64", math.prod(stored.shape[axis] for axis in axes)
    marks_empty = "" if nodata is None else _marking(formats[1], is_masked=bool(masked_type))
    reduction = Reduction(
        options.ops, tuple(sorted(axes)), options.ddof, dtype, options.skips_nan, nodata, marks_empty, overflow_type
    )
    reduction = reduction if options.is_across else replace(reduction, samples_at_most=samples)
    reducing = Reducing(source, reduction, execution, options.keeps_axes)
    return reducing, Statistics(
        stored, reduction, reducing.shape, reducing.types, formats[0], options.dtype is not None, masked_type
    )


def _marking(target: Format | None, is_masked: bool) -> Marking:
    """NaN speaks for itself, while a whole number needs a tag. What is printed is the op's own value, if it has one."""
    if target is None:
        return "floats" if is_masked else ""
    return "floats" if target.marks_only_nan else "all"


def with_values_as_asked(source: Tensor, origin: Format, options: ReduceOptions) -> tuple[Tensor, float | None]:
    """With the value of its missing samples, if there is one."""
    if options.inputs.nodata is not None:
        source = missing.with_alpha_as_mask(source, keeps_alpha=options.color not in ("rgb", "gray"))
    source, nodata = missing.with_nodata(source, options.inputs.nodata)
    return _colored(source, origin, nodata, options), nodata


def _colored(source: Tensor, origin: Format, nodata: float | None, options: ReduceOptions) -> Tensor:
    stored = source.description
    if options.color in ("rgb", "gray"):
        source = coloring.expanded(source, origin, JPEG, keeps_samples=False, nodata=nodata)
        white = partial(under_alpha, None, scaled_to=None)
        return coloring.flattened(coloring.with_color_as_asked(source, options.color, white, nodata), nodata)
    if stored.palette is None:
        return source
    is_gray_ramp = np.array_equal(stored.palette[:, :3] >> 8, np.arange(len(stored.palette)).repeat(3).reshape(-1, 3))
    if options.color == "index" or is_gray_ramp or coloring.shows_intensities(stored):
        return replace(source, description=replace(stored, color="gray", palette=None))
    if adding := [op for op in options.ops if op in _ADDING]:
        raise InputError(
            f"its samples are indices into a palette, and their {adding[0]} is rarely meant. "
            "Give --color rgb or gray for the colours, or --color index."
        )
    return source


def _defaults_to_float32(dtype: DType, formats: tuple[Format, Format | None], ops: tuple[Op, ...]) -> bool:
    """ImageJ opens no wider type, and a printed statistic has no reason to be as coarse as 16 bits."""
    if formats == (TIFF, TIFF):
        return ops[0] in _STATISTICS
    is_narrow = is_float(dtype) and dtype.itemsize == 2
    return is_narrow and formats[1] is None and any(op in _ADDING for op in ops)
