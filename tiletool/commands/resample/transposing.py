"""`--transpose`: a result with its axes in another order."""

from collections.abc import Sequence
from dataclasses import replace

from tiletool.batch.jobs import Job
from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.formats.registry import TIFF, Format
from tiletool.runtime.executor import Result
from tiletool.tensor.axes import Axis, axis_index
from tiletool.tensor.description import Color, Description
from tiletool.tensor.tensor import Tensor

AxisOrder = tuple[int | None, ...]


def order_of(asked: Sequence[Axis] | None, axes: str) -> AxisOrder | None:
    """A grey picture has no `c`, and gains one where that is asked for."""
    if asked is None:
        return None
    order = tuple(None if axis == "c" and "c" not in axes else axis_index(axis, axes) for axis in asked)
    if sorted(axis for axis in order if axis is not None) != list(range(len(axes))):
        raise InputError(f"--transpose must name each of the result's axes once, and those are {axes}.")
    return order


def transposed(result: Description, order: AxisOrder, target: Format) -> Description:
    shape = tuple(1 if axis is None else result.shape[axis] for axis in order)
    axes, metadata = "".join("c" if axis is None else result.axes[axis] for axis in order), result.metadata
    moves_channels = axes.endswith("c") != result.axes.endswith("c")
    if metadata.geo and target is TIFF and (moves_channels or not axes.endswith(("yx", "yxc"))):
        raise InputError("a GeoTIFF ends in y, x and its bands, or GDAL would misread it. Use --format npy or zarr.")
    moved = result._replace(shape=shape, axes=axes)
    if target.is_store and not _is_in_omes_order(axes):
        moved = moved._replace(storage=moved.storage._replace(flavor="plain"))
    if not moves_channels or result.palette is not None:
        return moved
    # Only a last axis holds colours.
    if not target.holds_bare_arrays and (result.color != "gray" or result.alpha != "none" or metadata.icc):
        warn("not kept: that the channels are colours, and any profile.", MetadataLoss)
    color: Color = "rgb" if axes.endswith("yxc") and shape[-1] == 3 else "gray"
    return moved.with_metadata(icc=b"")._replace(color=color, alpha="none")


def check_order_is_kept(axes: str, job: Job) -> None:
    is_ome = job.extension == "ome.zarr" or (job.extension == "zarr" and job.chunking.pyramid is not None)
    if is_ome and not _is_in_omes_order(axes):
        raise InputError(
            f"OME-Zarr keeps its axes in the order tczyx, not {axes}. Write a plain .zarr, with no pyramid."
        )


def _is_in_omes_order(axes: str) -> bool:
    return [name for name in "tczyx" if name in axes] == [name for name in axes if name in "tczyx"]


def in_order(tensor: Tensor, order: AxisOrder | None, description: Description) -> Tensor:
    """`tensor` is a computation's one result."""
    assert isinstance(tensor.open, Result)
    return Tensor(description, replace(tensor.open, siblings=[description], order=order))
