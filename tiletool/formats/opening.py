"""Opening an input, which may be a pipe, and choosing among its tensors."""

import contextlib
import fnmatch
import heapq
import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from tile_engine import unknown_name
from tiletool.errors import InputError, blaming
from tiletool.formats.checkpoints.sets import files_of_model
from tiletool.formats.registry import (
    SAFETENSORS,
    SIGNATURE_SIZE,
    STANDARD_STREAM,
    TIFF,
    ZARR,
    Format,
    identify,
    is_store,
)
from tiletool.runtime.raw import widen_pipe
from tiletool.runtime.temporary import CHUNK, blaming_temporary_folder, discard, named, temporary_file
from tiletool.tensor.tensor import Tensor

_MOST_NAMES_SHOWN = 12
_MOST_NAMES_COMPARED = 200


@dataclass(frozen=True)
class Opened:
    format: Format
    tensors: dict[str | None, Callable[[], Tensor]]  # each one's reader, by its name if the format has names
    stacked: Sequence[str] = field(default=(), kw_only=True)  # the inputs that it is made of, in order
    labels: Mapping[str | None, str] = field(default_factory=dict, kw_only=True)  # each label image's own image

    def only(self, name: str | None) -> "Opened":
        return replace(self, tensors={name: self.tensors[name]})

    def sole_tensor(self, way_out: str) -> tuple[str | None, Tensor]:
        """With its name. If there are others, the error ends with `way_out`."""
        if len(self.tensors) != 1:
            raise InputError(f"there are {len(self.tensors):,} tensors to choose among. {way_out}")
        [(name, read)] = self.tensors.items()
        with blaming_tensor(name):
            return name, read()


class _Replayed(io.RawIOBase):
    """A pipe, with the bytes that were taken from it put back."""

    def __init__(self, taken: bytes, pipe: io.FileIO) -> None:
        self._taken, self._pipe = io.BytesIO(taken), pipe

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._taken.readinto(buffer) or self._pipe.readinto(buffer)


@contextlib.contextmanager
def opened(path: str, patterns: Sequence[str], sidecars: Sequence[str] = ()) -> Iterator[Opened]:
    """A file, a store, a model or standard input. If there are patterns, only tensors that match one are kept."""
    if path != STANDARD_STREAM and os.path.isdir(path):  # noqa: PTH112 (a Path costs more)
        origin, tensors = _tensors_in_folder(Path(path))
        chosen = _chosen(origin, tensors, patterns)
        labels: dict[str | None, str] = {}
        if origin is ZARR:
            from tiletool.formats.zarr.reader import image_labelled_by

            labels = {name: image for name in chosen if name and (image := image_labelled_by(name))}
        yield Opened(origin, chosen, labels=labels if len(labels) < len(chosen) else {})
        return
    with contextlib.ExitStack() as stack:
        raw = stack.enter_context(named(io.FileIO(0, closefd=False)) if path == STANDARD_STREAM else io.FileIO(path))
        is_file = raw.seekable() and not raw.tell()
        start = b""
        while len(start) < SIGNATURE_SIZE and (more := raw.read(SIGNATURE_SIZE - len(start))):
            start += more
        origin = identify(start)
        file: BinaryIO = raw
        if is_file:
            raw.seek(0)
        else:
            widen_pipe(raw.fileno())
            file = io.BufferedReader(_Replayed(start, raw))
            if not origin.is_forward:
                stack.callback(discard, copy := temporary_file())
                file = _copied(file, copy)
        tensors = origin.read(file)
        if (sidecars or origin is TIFF) and not origin.holds_bare_arrays:
            name = next(iter(tensors))  # GDAL sees only a file's first picture
            tensors[name] = partial(_as_gdal_sees, tensors[name], sidecars, stack)
        yield Opened(origin, _chosen(origin, tensors, patterns))


def _as_gdal_sees(read: Callable[[], Tensor], sidecars: Sequence[str], stack: contextlib.ExitStack) -> Tensor:
    def read_tiff(path: str) -> Tensor:
        return next(iter(stack.enter_context(opened(path, ())).tensors.values()))()

    source = read()
    if not sidecars and not source.description.metadata.gdal:
        return source
    from tiletool.formats import gdal

    return gdal.with_nodata_color(gdal.with_sidecars(source, sidecars, read_tiff))


def _tensors_in_folder(folder: Path) -> tuple[Format, dict[str | None, Callable[[], Tensor]]]:
    if is_store(str(folder)) or folder.suffix.lower() == ".zarr":
        ZARR.check_is_installed()
        from tiletool.formats.zarr.reader import read_store

        return ZARR, read_store(folder)
    if not (names := files_of_model([entry.name for entry in folder.iterdir()])):
        raise InputError("this folder is not a model: that takes .safetensors files, and a config.json or an index.")
    from tiletool.formats.checkpoints.safetensors import read_folder

    return SAFETENSORS, dict(read_folder(folder, names).items())


def _copied(pipe: BinaryIO, copy: BinaryIO) -> BinaryIO:
    with blaming_temporary_folder():
        while chunk := pipe.read(CHUNK):
            copy.write(chunk)
        copy.seek(0)
    return named(io.FileIO(copy.fileno(), closefd=False))


def _chosen(
    origin: Format, tensors: dict[str | None, Callable[[], Tensor]], patterns: Sequence[str]
) -> dict[str | None, Callable[[], Tensor]]:
    if not patterns:
        return tensors
    if None in tensors:
        raise InputError(f"tensors are chosen by their names, and this {origin.name} has none. Give no name.")
    if len(patterns) == 1 and patterns[0] in tensors:  # A job for each tensor asks this of a list of thousands.
        return {patterns[0]: tensors[patterns[0]]}
    names = [name for name in tensors if name is not None]
    chosen: set[str] = set()
    for pattern in patterns:
        matches = [pattern] if pattern in tensors else [name for name in names if fnmatch.fnmatchcase(name, pattern)]
        if not matches:
            raise InputError(_unknown_tensor(pattern, names))
        chosen.update(matches)
    return {name: tensors[name] for name in names if name in chosen}


def _unknown_tensor(pattern: str, names: Sequence[str]) -> str:
    if len(names) <= _MOST_NAMES_SHOWN:
        return unknown_name("tensor", pattern, names)
    import difflib

    def triples(text: str) -> set[str]:
        return {text[start : start + 3] for start in range(len(text) - 2)}

    # difflib takes seconds over the names of a large model, so it sees only the likeliest.
    wanted = triples(pattern)
    likeliest = heapq.nsmallest(_MOST_NAMES_COMPARED, names, key=lambda name: len(wanted ^ triples(name)))
    if near := difflib.get_close_matches(pattern, likeliest, n=1):
        return unknown_name("tensor", pattern, near)
    return f"there is no tensor {pattern!r}. `tiletool info` lists the {len(names):,} names."


def blaming_tensor(name: str | None) -> contextlib.AbstractContextManager[None]:
    """Say which of a file's tensors an error is about."""
    return contextlib.nullcontext() if name is None else blaming(f"tensor {name}")
