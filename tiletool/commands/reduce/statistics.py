"""What the results of `reduce` are: their shapes, types and meaning in an output."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiletool.commands import missing
from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.formats import conversion
from tiletool.formats.metadata import descriptive
from tiletool.formats.registry import Format
from tiletool.ops.convert import masking
from tiletool.ops.reduce.formulas import empty_mark
from tiletool.ops.reduce.reduction import COUNTS, EDGES, Reduction, ResultKey, is_quantile
from tiletool.tensor import calibration
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Description, Metadata, bare_array
from tiletool.tensor.sample_types import DType, can_hold, is_float, limits_of
from tiletool.tensor.sampling import Sampling


@dataclass(frozen=True)
class Statistics:
    """What a reduction's results are. It holds no file, so it can wait for its turn or travel between machines."""

    source: Description
    reduction: Reduction
    shape: tuple[int, ...]  # of each result that is a number for each place along the kept axes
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

    @property
    def kept_shape(self) -> tuple[int, ...]:
        return tuple(length for axis, length in enumerate(self.source.shape) if axis not in self.reduction.axes)

    @property
    def sample_type(self) -> str:
        return self.masked_type or self.source.dtype.name

    def shape_of(self, key: ResultKey) -> tuple[int, ...]:
        """That of `unique` is not known yet."""
        return {EDGES: (self.reduction.bins + 1,), COUNTS: (*self.shape, self.reduction.bins)}.get(str(key), self.shape)

    def descriptions(self, target: Format | None) -> list[Description]:
        """Of the results, once they are `narrowed`."""
        return [
            self._result(str(key), target)
            if target and key in self.reduction.ops
            else bare_array(self.shape_of(key), dtype)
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

    def _result(self, op: str, target: Format) -> Description:
        """One op's result, as `target` will store it."""
        stored, dtype = self.source, self._type(op, target)
        axes = stored.axes if self.keeps_axes else self.kept_names
        keeps_channels = axes.endswith("yxc") and self.shape[-1] == stored.channels
        keeps_color = keeps_channels and stored.color in target.colors - {"palette"}
        keeps_alpha = keeps_color and stored.alpha == "straight" and target.has_alpha and _is_on_the_inputs_scale(op)
        keeps_bands = keeps_channels or stored.channels == 1
        color = stored.color if keeps_color else "gray"
        alpha = stored.alpha if keeps_alpha else "none"
        metadata = self._metadata(op, dtype, target, keeps_color or stored.color == "gray")
        storage = stored.storage._replace(has_labels=stored.storage.has_labels and op in ("min", "max"))
        if storage.has_labels:  # whose colours still hold
            metadata = metadata._replace(extras=stored.metadata.extras)
        result = Description(self.shape, dtype, axes, color, alpha, None, metadata, storage, stored.alpha_band)
        if _is_on_the_inputs_scale(op) and (stored.white or stored.is_inverted):
            white = stored.white if dtype == stored.dtype else None
            result = result._replace(white=white, is_inverted=stored.is_inverted and keeps_bands)
        return conversion.storable(result, target)

    def _metadata(self, op: str, dtype: DType, target: Format, keeps_color: bool) -> Metadata:
        """A statistic is not the photograph, so EXIF and the like do not come along."""
        stored, nodata = self.source, self.reduction.nodata
        nodata = None if nodata is None else empty_mark("mean" if is_quantile(op) else op, stored.dtype, dtype, nodata)
        if nodata is not None and target.marks_only_nan and op not in ("min", "max"):
            nodata = math.nan if op in ("mean", "var", "std", "rms") or is_quantile(op) else None
        if self.masked_type and nodata is not None and dtype.kind in "iu" and not can_hold(dtype, nodata):
            saturated = min(max(nodata, limits_of(dtype)[0]), limits_of(dtype)[1])  # as the kernel has stored it
            nodata = nodata if can_hold(np.dtype(self.masked_type), saturated) else saturated
        if nodata is not None and not can_hold(dtype, nodata):
            lack = "has no value to spare" if self.masked_type else f"cannot hold {nodata:g}"
            warn(f"{dtype} {lack}, so nothing marks a result whose samples are all missing.")
            nodata = None
        if (
            "gdal" not in target.metadata
        ):  # only the loss of the axes' meaning, or of a tag that still applies, is worth a warning
            known = stored.metadata
            metadata = Metadata(icc=known.icc, spacing=known.spacing, channels=known.channels, geo=known.geo)
            metadata = metadata._replace(
                nodata=nodata if nodata == known.nodata else None,
                timing=known.timing,
                scanner=known.scanner,
            )
            if _is_on_the_inputs_scale(op) and calibration.value_terms(stored):
                warn(f"not kept in {target.name}: the conversion from samples to measurements.", MetadataLoss)
        else:
            metadata = stored.metadata._replace(exif=b"", xmp=b"", iptc=b"", extras=(), nodata=nodata)
            if target.marks_only_nan and nodata != stored.metadata.nodata:
                metadata = metadata._replace(nodata=None)
            metadata, _ = descriptive.with_notes_sifted(metadata, keeps_private=False)
        if keeps_color and _is_on_the_inputs_scale(op) and target.picture_types:
            metadata = metadata._replace(extras=descriptive.stripped(stored.metadata).extras)  # the colour space
        if not keeps_color or "icc" not in target.metadata:
            metadata = metadata._replace(icc=b"")
        if not _is_on_the_inputs_scale(op):
            metadata = calibration.with_new_values(metadata)
        if not (_is_on_the_inputs_scale(op) or op in ("sum", "std", "norm", "rms", "absmax")):  # which has another unit
            metadata = metadata._replace(gdal=tuple(item for item in metadata.gdal if 'role="unittype"' not in item))
        spans = {stored.axes[axis]: Sampling.spanning(stored.shape[axis], 1) for axis in self.reduction.axes}
        if self.keeps_axes:
            return calibration.regridded(metadata, spans, stored.length("c"))
        return calibration.regridded(calibration.recentred(metadata, spans), dict.fromkeys(spans), stored.length("c"))


def _is_on_the_inputs_scale(op: str) -> bool:
    return op in ("min", "max", "mean") or is_quantile(op)
