"""A store's groups and arrays, in versions 2 and 3, as their documents describe them."""

import base64
import json
import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from tiletool.errors import InputError
from tiletool.formats.registry import STORE_MARKS, is_store
from tiletool.tensor.sample_types import DType, named_type

_NUMBERS = {"bool", "bfloat16"} | {np.dtype(code).name for code in "bhiqBHIQefd"}
_LARGEST_DOCUMENT = 64 << 20


@dataclass(frozen=True)
class ZarrNode:
    root: Path
    folder: Path
    document: dict[str, Any]
    attributes: dict[str, Any]

    @classmethod
    def at(cls, root: Path, folder: Path) -> Self:
        """`root` has no links in it."""
        folder = _within(root, folder)
        mark = next((mark for mark in STORE_MARKS if (folder / mark).is_file()), None)
        if mark is None:
            place = "this folder" if folder == root else f"its {folder.relative_to(root)}"
            raise InputError(f"{place} is no Zarr array or group: it has no zarr.json, .zarray or .zgroup.")
        document = _document(root, folder / mark)
        if mark == "zarr.json":
            return cls(root, folder, document, dict(document.get("attributes") or {}))
        return cls(root, folder, document, _document(root, notes) if (notes := folder / ".zattrs").is_file() else {})

    def child(self, path: str) -> Self:
        return self.at(self.root, self.folder / path)

    def children(self) -> Iterator[tuple[str, Self]]:
        for folder in sorted(self.folder.iterdir()):
            # One that has chunks and has lost its document is found to be damaged.
            is_node = is_store(str(folder)) or (folder.is_dir() and any(map(_is_chunk, folder.iterdir())))
            # A link to a group above would never end.
            if is_node and not self.folder.is_relative_to(_within(self.root, folder)):
                yield folder.name, self.child(folder.name)

    @property
    def is_array(self) -> bool:
        return self.document.get("node_type") == "array" or "shape" in self.document

    @property
    def ome(self) -> dict[str, Any]:
        return dict(self.attributes.get("ome", self.attributes))

    @property
    def shape(self) -> tuple[int, ...]:
        return _lengths(self.document["shape"], least=0)

    @property
    def chunk(self) -> tuple[int, ...]:
        """What is decoded at once, which in a shard is less than a file."""
        document = self.document
        chunk = document["chunks"] if "chunks" in document else document["chunk_grid"]["configuration"]["chunk_shape"]
        if self._codecs[:1] == ["sharding_indexed"]:
            chunk = document["codecs"][0]["configuration"]["chunk_shape"]
        if len(chunk) != len(self.shape):
            raise ValueError(f"chunks of {chunk} do not fit the shape {list(self.shape)}")
        return _lengths(chunk, least=1)

    @property
    def type_name(self) -> Any:
        return self.document["data_type" if "data_type" in self.document else "dtype"]

    @property
    def dtype(self) -> DType | None:
        """None unless it holds integers, booleans or floats."""
        name = self.type_name
        if isinstance(name, str) and name[:1] in "<>|" and name[1:2] in "biuf":
            name = np.dtype(name).name
        return named_type(name) if isinstance(name, str) and name in _NUMBERS else None

    @property
    def nodata(self) -> float | None:
        """As xarray stores it. Version 2 has it in the fill value, where 0 is what most writers leave by default."""
        if "_FillValue" in self.attributes:
            stated = self.attributes["_FillValue"]
            return struct.unpack("<d", base64.b64decode(stated))[0] if isinstance(stated, str) else stated  # type: ignore[no-any-return]
        fill = self.document.get("fill_value") if "_ARRAY_DIMENSIONS" in self.attributes else None
        return float(fill) if isinstance(fill, str) else fill or None

    @property
    def dimensions(self) -> list[str | None]:
        return list(self.document.get("dimension_names") or self.attributes.get("_ARRAY_DIMENSIONS") or ())

    @property
    def is_compressed(self) -> bool:
        return bool(self.document.get("compressor") or set(self._codecs) - {"bytes", "transpose", "crc32c"})

    @property
    def _codecs(self) -> list[str]:
        return [codec if isinstance(codec, str) else codec["name"] for codec in self.document.get("codecs", ())]

    def check_links(self) -> None:
        """Of an array's chunks."""
        waiting, seen = [self.folder], {self.folder}
        while waiting:
            with os.scandir(waiting.pop()) as entries:
                for entry in (each for each in entries if not each.is_file(follow_symlinks=False)):
                    if (path := _within(self.root, Path(entry.path))).is_dir() and path not in seen:
                        seen.add(path)
                        waiting.append(path)
                    elif not path.exists():
                        raise InputError(f"the link {os.path.relpath(entry.path, self.root)} leads nowhere.")


def _is_chunk(path: Path) -> bool:
    return bool(re.fullmatch(r"c|[0-9]+(\.[0-9]+)*", path.name))


def _within(root: Path, path: Path) -> Path:
    if not (real := Path(os.path.realpath(path))).is_relative_to(root):
        raise InputError(f"{os.path.relpath(path, root)} leads outside the store, and is not followed. Copy it in.")
    return real


def _document(root: Path, path: Path) -> dict[str, Any]:
    try:
        if (real := _within(root, path)).stat().st_size > _LARGEST_DOCUMENT:
            raise InputError(f"{path.relative_to(root)} is over the limit of 64 MiB.")
        return {**json.loads(real.read_bytes())}
    except (json.JSONDecodeError, UnicodeError, TypeError, RecursionError) as error:
        raise InputError(f"{path.relative_to(root)} is damaged ({error}).") from None


def _lengths(values: Any, least: int) -> tuple[int, ...]:
    if not isinstance(values, list) or not all(type(each) is int and least <= each < 1 << 62 for each in values):
        raise ValueError(f"{values} is no shape")
    return tuple(values)
