"""The tensors in a store: its arrays, and the full level of each OME image."""

import contextlib
import json
import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.formats.chunks import chunked
from tiletool.formats.registry import ZARR, is_store
from tiletool.formats.zarr import notes, ome
from tiletool.formats.zarr.arrays import ZarrArray
from tiletool.formats.zarr.nodes import ZarrNode
from tiletool.tensor.boxes import Box, Samples
from tiletool.tensor.description import UNNAMED_AXIS, Description, Extra, Metadata, Storage, bare_array
from tiletool.tensor.tensor import Tensor

IMAGE, LABELS = "image", "labels"  # the names of an image at the top of a store, and of its label images' group
DIMENSIONS = b"dimensions"  # the key of the `Extra` that has each axis's own name, by its letter
_LETTERS = {"time": "t", "channel": "c", "band": "c", "lat": "y", "latitude": "y", "lon": "x", "longitude": "x"}
_READ_ATTRIBUTES = {
    "ome",
    "multiscales",
    "omero",
    "image-label",
    "_ARRAY_DIMENSIONS",
    "_FillValue",
    "_creator",
    notes.KEY,
}


@contextlib.contextmanager
def _checked() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        KeyError,
        IndexError,
        TypeError,
        ValueError,
        AttributeError,
        OverflowError,
        RecursionError,
        struct.error,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"the store's metadata is not valid ({cause}).") from None


def read_store(folder: Path) -> dict[str | None, Callable[[], Tensor]]:
    """Each is named by its path in the store. One that is the whole store has no name."""
    with _checked():
        found = dict(_nodes_under(ZarrNode.at(root := folder.resolve(), root), ""))
        others = [name for name, node in found.items() if name and node.is_array and node.dtype is None]
    if others:
        warn(f"not kept: arrays that are not integers or floats ({len(others):,}).", MetadataLoss)
    top = None if len(found) == 1 else IMAGE
    return {name or top: partial(_read, node) for name, node in found.items() if name not in others}


def image_labelled_by(name: str) -> str | None:
    """The image's name, if this is that of a label image."""
    *image, group = name.split("/")[:-1] or [""]
    return ("/".join(image) or IMAGE) if group == LABELS else None


def _nodes_under(node: ZarrNode, name: str) -> Iterator[tuple[str, ZarrNode]]:
    is_image = not node.is_array and "multiscales" in node.ome
    if node.is_array or is_image:
        yield name, node
    if is_image:
        read = {LABELS, *(each["path"].partition("/")[0] for each in node.ome["multiscales"][0]["datasets"])}
        if others := [each.name for each in node.folder.iterdir() if each.name not in read and is_store(str(each))]:
            warn(f"not kept: what lies beside an image's levels ({', '.join(sorted(others))}).", MetadataLoss)
        if (node.folder / LABELS).is_dir():
            yield from _nodes_under(node.child(LABELS), f"{name}/{LABELS}".lstrip("/"))
    elif not node.is_array:
        if lost := node.ome.keys() - {LABELS, "version"}:
            warn(f"not kept: a group's attributes ({', '.join(sorted(lost))}).", MetadataLoss)
        for own, child in node.children():
            yield from _nodes_under(child, f"{name}/{own}".lstrip("/"))


def _read(node: ZarrNode) -> Tensor:
    with _checked():
        if lost := node.attributes.keys() - _READ_ATTRIBUTES:
            warn(f"not kept: Zarr's attributes ({', '.join(sorted(lost))}).", MetadataLoss)
        array, description = (
            (node, _described(node).with_metadata(nodata=node.nodata)) if node.is_array else _image(node)
        )

        def opened(jobs: int) -> Callable[[Box], Samples]:
            array.check_links()
            return ZarrArray(array.folder, jobs).read

        return notes.applied(node.attributes.get(notes.KEY, {}), chunked(description, opened))


def _described(array: ZarrNode) -> Description:
    if (dtype := array.dtype) is None:
        raise InputError(f"the array's type is {array.type_name}; integers, booleans and floats can be read.")
    storage = Storage(compression="lossless" if array.is_compressed else "none", chunk=array.chunk)
    names, axes = array.dimensions, ""
    for name in names:
        letter = _LETTERS.get(str(name).lower(), str(name).lower())
        axes += letter if len(letter) == 1 and letter.isalpha() and letter not in axes else UNNAMED_AXIS
    if len(axes) != len(array.shape) or (UNNAMED_AXIS in axes and not {"y", "x"} <= set(axes)):
        return bare_array(array.shape, dtype)._replace(storage=storage)
    own = {axis: name for axis, name in zip(axes, names, strict=True) if axis not in (name, UNNAMED_AXIS)}
    extras = (Extra(ZARR.name, DIMENSIONS, json.dumps(own).encode(), None),) if own else ()
    return Description(array.shape, dtype, axes, metadata=Metadata(extras=extras), storage=storage)


def _image(group: ZarrNode) -> tuple[ZarrNode, Description]:
    full, *reduced = (group.child(each["path"]) for each in group.ome["multiscales"][0]["datasets"])
    stored = _described(full)
    axes, metadata = ome.described(group.ome, len(stored.shape))
    storage = stored.storage._replace(
        flavor="ome",
        has_labels="image-label" in group.ome or (group.folder != group.root and group.folder.parent.name == LABELS),
        levels=tuple(level.shape for level in reduced),
    )
    return full, Description(stored.shape, stored.dtype, axes, metadata=metadata, storage=storage)
