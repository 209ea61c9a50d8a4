"""What a tensor becomes under `reduce`, decided and checked from its header."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from tiletool.batch.outputs import Item
from tiletool.commands import coloring, missing
from tiletool.commands.background import under_alpha
from tiletool.commands.inputs import InputOptions
from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.formats import conversion
from tiletool.formats.metadata import descriptive
from tiletool.formats.registry import JPEG, TIFF, Format
from tiletool.ops.reduce.operation import Reducing
from tiletool.ops.reduce.reduction import Op, Reduction, ResultKey
from tiletool.runtime.execution import Execution
from tiletool.tensor import calibration
from tiletool.tensor.axes import Axis, by_number
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Description, Metadata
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

    def item(
        self, name: str | None, made: Mapping[ResultKey, Tensor], target: Format | None, keys: Sequence[Any]
    ) -> Item:
        """`made` has the bare results, and `keys` what the sink is to call each."""
        results, last_steps = {}, {}
        for key, (op, tensor) in zip(keys, made.items(), strict=True):
            results[key] = (
                replace(tensor, description=self._result(op, target)) if target and isinstance(op, str) else tensor
            )
            last_steps[key] = partial(self._unmarked, op, target)
        return Item(name, self.source.shape, results, last_steps=last_steps)

    def _unmarked(self, op: ResultKey, target: Format | None, samples: Samples) -> Samples:
        """Remove the value that stands for masked integers from a result, unless a TIFF's tag will explain it."""
        if not self.masked_type or op not in ("min", "max") or target is TIFF:
            return samples
        is_missing = samples == self.reduction.nodata
        if target is None or is_float(samples.dtype):
            return np.where(is_missing, math.nan, samples if target else samples.astype(object))
        if is_missing.any():
            raise InputError(
                f"a mask hides every sample of a {op}, which {target.name} cannot mark. "
                f"Use --format tif or --dtype float32. {missing.WAY_OUT}"
            )
        return samples if self.has_chosen_type else samples.astype(self.masked_type)

    def _result(self, op: Op, target: Format) -> Description:
        """One op's result, as `target` will store it."""
        stored, dtype = self.source, self._unmarked(op, target, np.empty(0, self.types[op])).dtype
        axes = stored.axes if self.keeps_axes else self.kept_names
        keeps_channels = axes.endswith("yxc") and self.shape[-1] == stored.channels
        keeps_color = keeps_channels and stored.color in target.colors - {"palette"}
        keeps_alpha = keeps_color and stored.alpha == "straight" and target.has_alpha and op in _ON_THE_INPUTS_SCALE
        keeps_bands = keeps_channels or stored.channels == 1
        color = stored.color if keeps_color else "gray"
        alpha = stored.alpha if keeps_alpha else "none"
        metadata = self._metadata(op, dtype, target, keeps_color or stored.color == "gray")
        result = Description(self.shape, dtype, axes, color, alpha, None, metadata, stored.storage, stored.alpha_band)
        if op in _ON_THE_INPUTS_SCALE and (stored.white or stored.is_inverted):
            white = stored.white if dtype == stored.dtype else None
            result = replace(result, white=white, is_inverted=stored.is_inverted and keeps_bands)
        return conversion.storable(result, target)

    def _metadata(self, op: Op, dtype: DType, target: Format, keeps_color: bool) -> Metadata:
        """A statistic is not the photograph, so EXIF and the like do not come along."""
        stored, nodata = self.source, self._nodata(op)
        if nodata is not None and not can_hold(dtype, nodata):
            warn(f"{dtype} cannot hold {nodata:g}, so nothing marks a result whose samples are all missing.")
            nodata = None
        if target is not TIFF:  # only the loss of the axes' meaning, or of a tag that still applies, is worth a warning
            known = stored.metadata
            metadata = Metadata(icc=known.icc, spacing=known.spacing, channels=known.channels, geo=known.geo)
            metadata = replace(metadata, nodata=nodata if nodata == known.nodata else None, timing=known.timing)
            if op in _ON_THE_INPUTS_SCALE and calibration.value_terms(stored):
                warn(f"not kept in {target.name}: the conversion from samples to measurements.", MetadataLoss)
        else:
            metadata = replace(stored.metadata, exif=b"", xmp=b"", iptc=b"", extras=(), nodata=nodata)
            metadata, _ = descriptive.with_notes_sifted(metadata, keeps_private=False)
        if keeps_color and op in _ON_THE_INPUTS_SCALE and target.picture_types:
            metadata = replace(metadata, extras=descriptive.stripped(stored.metadata).extras)  # the colour space
        if not keeps_color or "icc" not in target.metadata:
            metadata = replace(metadata, icc=b"")
        if op not in _ON_THE_INPUTS_SCALE:
            metadata = calibration.with_new_values(metadata)
        changes = {
            stored.axes[axis]: Sampling.spanning(stored.shape[axis], 1) if self.keeps_axes else None
            for axis in self.reduction.axes
        }
        return calibration.regridded(metadata, changes, stored.channels)

    def _nodata(self, op: Op) -> float | None:
        """What a result is when all its samples are missing, unless that is also an ordinary result."""
        nodata, has_floats = self.reduction.nodata, is_float(self.source.dtype)
        if nodata is None:
            return None
        if op in ("argmin", "argmax"):
            return -1
        if op in ("mean", "var", "std") or (has_floats and op in ("min", "max", "absmax")):
            return math.nan
        return nodata if op in ("min", "max") else None


def plan_reducing(
    source: Tensor, formats: tuple[Format, Format | None], options: ReduceOptions, execution: Execution
) -> tuple[Reducing, Statistics]:
    """`formats` are the input's and the output's."""
    source, nodata = with_values_as_asked(source, formats[0], options)
    if masked_type := source.mask and source.description.dtype.name:
        source, nodata = missing.in_wider_integers(source)
    stored = source.description
    axes = list(by_number([(axis, None) for axis in options.axes or range(len(stored.shape))], stored.axes, "--axis"))
    if any(stored.axes[axis] == "c" for axis in axes):
        calibration.warn_of_mixed_scales(stored)
    dtype = options.dtype or ("float32" if _defaults_to_float32(stored.dtype, formats, options.ops) else None)
    overflow_type, samples = "bool" if formats[1] else "float64", math.prod(stored.shape[axis] for axis in axes)
    reduction = Reduction(
        options.ops, tuple(sorted(axes)), options.ddof, dtype, options.skips_nan, nodata, overflow_type
    )
    reduction = reduction if options.is_across else replace(reduction, samples_at_most=samples)
    reducing = Reducing(source, reduction, execution, options.keeps_axes)
    return reducing, Statistics(
        stored, reduction, reducing.shape, reducing.types, formats[0], options.dtype is not None, masked_type
    )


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
