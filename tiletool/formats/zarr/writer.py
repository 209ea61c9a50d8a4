"""Writing a store of version 3: its documents first, and then its chunks, in any order and from any machine."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from tiletool.errors import InputError, warn
from tiletool.formats.chunking import check_chunk_size, method_of_levels, shapes_of_levels
from tiletool.formats.encoding import Encoding
from tiletool.formats.zarr import notes, ome
from tiletool.formats.zarr.arrays import ZarrArray
from tiletool.formats.zarr.reader import DIMENSIONS, IMAGE, LABELS
from tiletool.ops.pyramid.beams import Beams
from tiletool.ops.pyramid.levels import Lengths, LevelBlock, Pyramid
from tiletool.ops.pyramid.streaming import map_blocks
from tiletool.runtime.execution import Execution
from tiletool.tensor.boxes import Box, Runs, Samples, shape_of
from tiletool.tensor.description import UNNAMED_AXIS, Description
from tiletool.tensor.readers import Reader
from tiletool.tensor.sample_types import can_hold

_CODECS: dict[str, list[dict[str, Any]]] = {
    "none": [],
    "deflate": [{"name": "gzip", "configuration": {"level": 1}}],
    "zstd": [{"name": "zstd", "configuration": {"level": 1, "checksum": True}}],
}
_CHUNK_SAMPLES, _PICTURE_SIDE, _VOLUME_SIDE, _MOST_SLICES = 1 << 20, 512, 256, 64


@dataclass(frozen=True)
class StoredTensor:
    """Its boxes and samples have the result's axes. It can be pickled until it is used."""

    folders: tuple[Path, ...]  # of the levels
    pyramid: Pyramid
    order: tuple[int, ...]  # the result's axis behind each stored one
    jobs: int  # the threads that compress

    def fill(self, runs: Runs, execution: Execution, first_level: int = 0) -> None:
        """`runs` are of the first level that is to be written."""
        if not self.order:  # a single value
            return self._arrays[0].write((), next(iter(runs)).reshape(()))
        assert self._arrays  # opened before the threads start

        def write(block: LevelBlock) -> None:
            self.write(first_level + block.level, block.box, block.samples)

        shapes = self.pyramid.shapes[first_level:]
        for _ in map_blocks(write, replace(self.pyramid, shapes=shapes), runs, execution) if shapes else runs:
            pass
        return None

    def can_copy(self, execution: Execution) -> bool:
        return Beams(self.pyramid, execution).are_affordable

    def copy(self, source: Reader, execution: Execution, tell: Callable[[float], None]) -> None:
        """Like `fill`, from a source that is as cheap to read in any order."""
        halves = Beams(self.pyramid, execution).halves(source, partial(self.write, 0), tell)
        self.fill(halves, replace(execution, memory=execution.memory // 2), first_level=1)

    def boxes(self, level: int, most_bytes: int) -> Iterator[Box]:
        """Of whole chunks, for `write` and `derive`."""
        return ((*entry, *box) for entry in self.pyramid.entries() for box in self.pyramid.boxes(level, most_bytes))

    def write(self, level: int, box: Box, samples: Samples) -> None:
        self._arrays[level].write(self._stored(box), samples.transpose(self.order))

    def derive(self, level: int, whole: Box, execution: Execution) -> None:
        """Write some chunks of a level, from the one before as it is stored."""
        entry, box = whole[: self.pyramid.lead], whole[self.pyramid.lead :]

        def read(part: Box) -> Samples:
            samples = self._arrays[level - 1].read(self._stored((*entry, *part))).transpose(np.argsort(self.order))
            return np.ascontiguousarray(samples).reshape(shape_of(part))

        self.write(level, whole, self.pyramid.halving(level, execution).piece(box, read)[1].reshape(shape_of(whole)))

    def _stored(self, box: Box) -> Box:
        return tuple(box[axis] for axis in self.order)

    @cached_property
    def _arrays(self) -> list[ZarrArray]:
        return [ZarrArray(folder, self.jobs) for folder in self.folders]


def create(root: Path, results: Sequence[tuple[str, Description]], encoding: Encoding) -> list[StoredTensor]:
    """A lone result is the whole store, as is an image that has only its label images beside it."""
    names = [name for name, _ in results]
    others = [name for name in names if not name.startswith(f"{LABELS}/")]
    is_labelled = others == [IMAGE] and results[names.index(IMAGE)][1].storage.flavor == "ome"
    paths = [
        PurePosixPath() if len(names) == 1 or (is_labelled and name == IMAGE) else _path_of(name) for name in names
    ]
    stored = [_created(root / path, result, encoding) for path, (_, result) in zip(paths, results, strict=True)]
    arrays = {folder for each in stored for folder in each.folders}
    for group in sorted({parent for path in paths for parent in path.parents}):
        if root / group in arrays:
            raise InputError(f"{group} would be both an array and a group. Choose other tensors with --tensor.")
        if group not in paths:
            members = [path.name for path in paths if path.parent == group]
            is_of_labels = group.name == LABELS and group.parent in paths
            _write_group(root / group, {"ome": {"version": ome.VERSION, LABELS: members}} if is_of_labels else {})
    return stored


def _path_of(name: str) -> PurePosixPath:
    """A name is the input's own text, and must not lead out of the store."""
    if any(part.strip(".") == "" or part == "zarr.json" or "\0" in part for part in name.split("/")):
        raise InputError(f"a Zarr array cannot be called {name!r}. Choose other tensors with --tensor.")
    return PurePosixPath(name)


def _created(folder: Path, result: Description, encoding: Encoding) -> StoredTensor:
    if result.dtype.name == "bfloat16":
        raise InputError("Zarr has no bfloat16. Use --dtype float32, or --format npy.")
    must_be_ome, order = encoding.forces_ome or encoding.chunking.pyramid is not None, ome.order_of(result.axes)
    if order is None and must_be_ome:
        raise ome.refusal(result.axes)
    if order is None and result.storage.flavor == "ome":
        warn(f"OME-Zarr cannot hold the axes {result.axes or 'of a single value'}, so the result is a plain array.")
    is_ome = order is not None and (must_be_ome or result.storage.flavor == "ome")
    order = order if order is not None and is_ome else list(range(len(result.shape)))

    chunk, axes = _chunk_of(result, dict(encoding.chunking.tile)), result.axes
    tile = (chunk[axes.find("y")], chunk[axes.find("x")]) if axes else (1, 1)
    shapes = shapes_of_levels(result, encoding, tile, halves_z=True)
    # Channels that lie side by side are worked on together, whatever their chunks.
    together = (*chunk[:-1], max(1, result.channels)) if axes.endswith("c") else chunk
    chunk = (*chunk[:-1], 1) if is_ome and axes.endswith("c") and "c" not in dict(encoding.chunking.tile) else chunk
    check_chunk_size(math.prod(together) * result.dtype.itemsize)
    folders = tuple(folder / str(level) for level in range(len(shapes))) if is_ome else (folder,)
    attributes = notes.attributes_of(result, is_ome)
    stated = next((extra.content for extra in result.metadata.extras if extra.key == DIMENSIONS), b"{}")
    names = json.loads(stated) | {UNNAMED_AXIS: None}
    if is_ome:
        _write_group(folder, {"ome": ome.attributes_of(result, order, shapes), **attributes})
    for own, shape in zip(folders, shapes, strict=True):
        layout = {
            "shape": [shape[axis] for axis in order],
            "chunk_grid": _named("regular", chunk_shape=[max(1, min(chunk[axis], shape[axis])) for axis in order]),
            "dimension_names": [ome.stored_name(axes[at]) if is_ome else names.get(axes[at], axes[at]) for at in order],
        }
        _write_array(own, layout, result, encoding.chunking.compress or "zstd", {} if is_ome else attributes)
    pyramid = Pyramid(shapes, together, result.dtype, method_of_levels(result, encoding))
    return StoredTensor(folders, pyramid, tuple(order), encoding.jobs)


def _chunk_of(result: Description, asked: dict[str, int]) -> Lengths:
    """About a million samples, unless a picture is smaller."""
    axes, lengths = result.axes, dict(zip(result.axes, result.shape, strict=True))
    if unknown := asked.keys() - {*axes, "y", "x"}:
        raise InputError(f"--tile names the axis {min(unknown)}, and the axes are {axes or 'none'}.")
    side = _VOLUME_SIDE if lengths.get("z", 1) > 1 else _PICTURE_SIDE
    sides = {"y": side, "x": side} | ({"c": result.channels} if axes.endswith("c") else {}) | asked
    if "y" not in axes or "x" not in axes:
        sides = {axes[-1:]: _CHUNK_SAMPLES} | asked
    plane = math.prod(max(1, min(sides.get(axis, 1), length)) for axis, length in lengths.items() if axis in "yx")
    sides.setdefault("z", min(max(1, _CHUNK_SAMPLES // plane), _MOST_SLICES))
    return tuple(max(1, min(sides.get(axis, 1), length)) for axis, length in zip(axes, result.shape, strict=True))


def _write_array(
    folder: Path, layout: dict[str, Any], result: Description, compression: str, attributes: dict[str, Any]
) -> None:
    nodata = result.metadata.nodata
    fill = np.array(nodata if nodata is not None and can_hold(result.dtype, nodata) else 0, result.dtype).item()
    coding = {
        "data_type": result.dtype.name,
        "fill_value": fill if math.isfinite(fill) else json.dumps(fill),
        "chunk_key_encoding": _named("default", separator="/"),
        "codecs": [_named("bytes", endian="little"), *_CODECS[compression]],
    }
    _write_document(folder, {"node_type": "array", **layout, **coding, "attributes": attributes})


def _named(name: str, **configuration: Any) -> dict[str, Any]:
    return {"name": name, "configuration": configuration}


def _write_group(folder: Path, attributes: dict[str, Any]) -> None:
    _write_document(folder, {"node_type": "group", "attributes": attributes})


def _write_document(folder: Path, document: dict[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "zarr.json").open("x", encoding="utf-8") as file:
        json.dump({"zarr_format": 3, **document}, file, indent=2, ensure_ascii=False)
