"""What a tensor becomes under `reduce`, decided and checked from its header."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from tiletool.commands import coloring, missing
from tiletool.commands.background import under_alpha
from tiletool.commands.inputs import InputOptions
from tiletool.commands.reduce.statistics import Statistics
from tiletool.commands.stacks import Stack
from tiletool.errors import InputError
from tiletool.formats.opening import Opened
from tiletool.formats.registry import JPEG, TIFF, Format
from tiletool.ops.reduce.operation import AlongAxes, Reducing
from tiletool.ops.reduce.reduction import Marking, Reduction, ResultKey, is_quantile, keys_of
from tiletool.runtime.execution import Execution
from tiletool.tensor import calibration
from tiletool.tensor.axes import Axis, by_number
from tiletool.tensor.sample_types import FLOAT64, DType, is_float
from tiletool.tensor.tensor import Tensor
from tiletool.tensor.views import read_once

if TYPE_CHECKING:
    from tiletool.ops.distribution.operation import Surveying


@dataclass(frozen=True)
class ReduceOptions:
    inputs: InputOptions
    ops: tuple[str, ...]
    axes: tuple[Axis, ...] | None  # None for all
    keeps_axes: bool
    ddof: float
    dtype: str | None
    skips_nan: bool
    color: Literal["rgb", "gray", "index"] | None
    is_across: bool
    bins: int = 256
    range: tuple[float, float] | None = None
    unscales: bool = False
    minus: str | None = None  # an absolute path

    def once_converted(self) -> "ReduceOptions":
        """For samples that `with_values_as_asked` has given, whose missing ones may have become NaN."""
        inputs = self.inputs._replace(nodata="tag") if self.unscales or self.minus else self.inputs
        return replace(self, color=None, unscales=False, inputs=inputs)


class Reductions(NamedTuple):
    """The work on one tensor."""

    statistics: Statistics
    folding: Reducing | None
    surveyings: "Sequence[Surveying]"

    def results(self, target: Format | None) -> dict[ResultKey, Tensor]:
        """In the order of the ops."""
        results: dict[ResultKey, Tensor] = {}
        for each in _present(self.folding, self.surveyings):
            own = replace(self.statistics, types=each.types)
            results |= zip(
                each.types, each.results(own.descriptions(target), partial(own.narrowed, target)), strict=True
            )
        return {key: results[key] for key in self.statistics.types}


def _present(folding: Reducing | None, surveyings: "Sequence[Surveying]") -> "list[Reducing | Surveying]":
    return [*surveyings] if folding is None else [folding, *surveyings]


def plan_reducing(
    source: Tensor, formats: tuple[Format, Format | None], options: ReduceOptions, execution: Execution, is_alone: bool
) -> Reductions:
    """`formats` are the input's and the output's. A source that `is_alone` in its file may come through a pipe."""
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
        options.ops,
        tuple(sorted(axes)),
        options.ddof,
        dtype,
        options.skips_nan,
        nodata,
        marks_empty,
        overflow_type,
        bins=options.bins,
        range=options.range,
    )
    reduction = reduction if options.is_across else reduction._replace(samples_at_most=samples)
    if is_alone and 0 < len(reduction.folds) < len(options.ops):
        source = read_once(source, execution.reading(revisits=True).memory, execution.jobs)
    along = AlongAxes(source, reduction, execution, options.keeps_axes)
    folding = Reducing(source, reduction, execution, options.keeps_axes) if reduction.folds else None
    surveyings = _surveyings(along, masked_type, options.is_across) if len(reduction.folds) < len(options.ops) else []
    found = {key: dtype for each in _present(folding, surveyings) for key, dtype in each.types.items()}
    types = {key: found[key] for key in keys_of(options.ops)} | found
    statistics = Statistics(stored, reduction, along.shape, types, formats[0], options.dtype is not None, masked_type)
    return Reductions(statistics, folding, surveyings)


def _surveyings(along: AlongAxes, masked_type: str | None, is_across: bool) -> "list[Surveying]":
    from tiletool.ops.distribution.operation import surveyings_of

    if is_across:  # whose inputs may be stored in different orders
        along = replace(along, source=replace(along.source, open=along.source.open_as_described, order=()))
    return surveyings_of(along, np.dtype(masked_type) if masked_type else None)


def _marking(target: Format | None, is_masked: bool) -> Marking:
    """NaN speaks for itself, while a whole number needs a tag. What is printed is the op's own value, if it has one."""
    if target is None:
        return "floats" if is_masked else ""
    return "floats" if target.marks_only_nan else "all"


def with_members_converted(file: Opened, options: ReduceOptions) -> tuple[Opened, ReduceOptions]:
    """A stack's are converted one by one, so that they may differ in colour and scale. With what is left to do."""
    if not isinstance(file, Stack) or not (
        options.unscales or (options.color and (file.axis, options.color) != ("c", "rgb"))
    ):
        return file, options
    converted = file.converted(lambda member, origin: with_values_as_asked(member, origin, options)[0])
    return replace(converted, stacked=file.stacked), replace(options, minus=None).once_converted()


def with_values_as_asked(source: Tensor, origin: Format, options: ReduceOptions) -> tuple[Tensor, float | None]:
    """With the value of its missing samples, if there is one."""
    if options.unscales and options.color in ("rgb", "gray") and calibration.value_terms(source.description):
        raise InputError("its samples are measurements with a scale, which --color would mix. Leave --color out.")
    if options.inputs.nodata is not None:
        source = missing.with_alpha_as_mask(source, keeps_alpha=options.color not in ("rgb", "gray"))
    source, nodata = missing.with_nodata(source, options.inputs.nodata)
    source = _colored(source, origin, nodata, options)
    if not options.unscales or source.scheme:
        return source, nodata
    from tiletool.commands.physical import in_physical_values

    source = in_physical_values(source, nodata, FLOAT64)
    return source, source.description.metadata.nodata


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
        return replace(source, description=stored._replace(color="gray", palette=None))
    if adding := list(filter(_adds, options.ops)):
        raise InputError(
            f"its samples are indices into a palette, and their {adding[0]} is rarely meant. "
            "Give --color rgb or gray for the colours, or --color index."
        )
    return source


def _defaults_to_float32(dtype: DType, formats: tuple[Format, Format | None], ops: tuple[str, ...]) -> bool:
    """ImageJ opens no wider type, and a printed statistic has no reason to be as coarse as 16 bits."""
    if formats == (TIFF, TIFF):
        return _adds(ops[0]) and ops[0] != "prod"
    is_narrow = is_float(dtype) and dtype.itemsize == 2
    return is_narrow and formats[1] is None and any(map(_adds, ops))


def _adds(op: str) -> bool:
    """Or multiplies samples."""
    return op in ("sum", "prod", "mean", "var", "std", "norm", "rms") or is_quantile(op)
