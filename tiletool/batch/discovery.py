"""Finding the files that the command line's inputs stand for."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tiletool.formats.checkpoints.sets import files_of_model, files_of_split
from tiletool.formats.registry import BY_EXTENSION, STANDARD_STREAM, extension_of

Identity = tuple[int, int]


class Input(NamedTuple):
    path: str
    relative: str  # its place in an output folder
    parts: tuple[str, ...] = ()  # every file of a multi-file set


@dataclass
class Discovery:
    """The files found, in a fixed order, and what was passed over."""

    inputs: list[Input] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # by extension, or "hidden"
    unreadable: list[tuple[str, OSError]] = field(default_factory=list)


def identity_of(path: str) -> Identity | None:
    """What two names of one file have in common. None if there is no such file."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def discover(paths: Sequence[str], output_folder: str | None) -> Discovery:
    """Search folders recursively, leaving out the output folder. A file that is named is taken as it is."""
    found = Discovery()
    excluded = {identity_of(output_folder)} if output_folder else set()
    for path in dict.fromkeys(paths):
        if path != STANDARD_STREAM and _is_folder(path):
            _search(path, "", excluded | {identity_of(path)}, found)
        else:
            found.inputs.append(Input(path, Path(path).name))
    found.inputs = list(_with_sets_joined(found.inputs))
    return found


def _with_sets_joined(inputs: Sequence[Input]) -> Iterator[Input]:
    """A multi-file OME set or a split GGUF is one input, under the name of the file that describes it."""
    joined: set[Path] = set()
    for entry in inputs:
        if entry.parts or not entry.path.lower().endswith((".ome.tif", ".ome.tiff", ".gguf")):
            yield entry
        elif (path := Path(entry.path)) not in joined:
            parts = _files_of_set(path)
            if parts and parts[0] in joined:
                continue
            joined.update(parts)
            relative = str(Path(entry.relative).with_name(parts[0].name)) if parts else ""
            yield Input(str(parts[0]), relative, tuple(map(str, parts))) if parts else entry


def _files_of_set(path: Path) -> Sequence[Path]:
    if path.suffix.lower() == ".gguf":
        return files_of_split(path)
    from tiletool.formats.ome_sets import files_of_set

    return files_of_set(path)


def _search(folder: str, prefix: str, excluded: set[Identity | None], found: Discovery) -> None:
    """`excluded` includes the folders above this one, which a symbolic link may lead back to."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        found.unreadable.append((folder, error))
        return
    if model := files_of_model([entry.name for entry in entries]):
        name = prefix.rstrip(os.sep) or Path(folder).resolve().name
        found.inputs.append(Input(folder, f"{name}.safetensors", tuple(str(Path(folder, part)) for part in model)))
        return
    for entry in entries:
        if entry.name.startswith("."):
            found.skipped["hidden"] += 1
        elif _is_folder(entry.path) if entry.is_symlink() else entry.is_dir():
            if (identity := identity_of(entry.path)) not in excluded:
                _search(entry.path, prefix + entry.name + os.sep, excluded | {identity}, found)
        elif (extension := extension_of(entry.name)) in BY_EXTENSION and (entry.is_symlink() or entry.is_file()):
            found.inputs.append(Input(entry.path, prefix + entry.name))
        else:
            found.skipped[f".{extension}" if extension else "no extension"] += 1


def _is_folder(path: str) -> bool:
    """False for a path that cannot be followed, which then fails by name like any unreadable file."""
    return os.path.isdir(path)  # noqa: PTH112
