"""`--transpose`: a result with its axes in another order."""

from collections.abc import Sequence
from dataclasses import replace

from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.runtime.executor import Result
from tiletool.tensor.axes import Axis, axis_index
from tiletool.tensor.description import Description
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


def transposed(result: Description, order: AxisOrder, extension: str | None) -> Description:
    shape = tuple(1 if axis is None else result.shape[axis] for axis in order)
    axes, metadata = "".join("c" if axis is None else result.axes[axis] for axis in order), result.metadata
    if extension == "ome.zarr" and (known := [name for name in "tczyx" if name in axes]) != [
        name for name in axes if name in known
    ]:
        raise InputError(f"OME-Zarr keeps its axes in the order tczyx, not {axes}. Use --format zarr or npy.")
    if metadata.geo and not axes.endswith(("yx", "yxc")):
        warn("not kept: georeferencing, since the rows and columns have moved.", MetadataLoss)
        metadata = replace(metadata, geo=None)
    moved = replace(result, shape=shape, axes=axes, metadata=metadata)
    if axes.endswith("c") == result.axes.endswith("c") or result.palette is not None:
        return moved
    # Only a last axis holds colours.
    color = "rgb" if axes.endswith("yxc") and shape[-1] == 3 else "gray"
    return replace(moved, color=color, alpha="none", metadata=replace(metadata, icc=b""))  # type: ignore[arg-type]


def in_order(tensor: Tensor, order: AxisOrder | None, description: Description) -> Tensor:
    """`tensor` is a computation's one result."""
    assert isinstance(tensor.open, Result)
    return Tensor(description, replace(tensor.open, siblings=[description], order=order))
