"""Finding the files that the command line's inputs stand for."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tiletool.batch.jobs import Job
from tiletool.batch.outcomes import Outcome, cause_of
from tiletool.batch.tables import Index, Spool
from tiletool.formats import sidecars
from tiletool.formats.checkpoints.sets import CONFIGS, INDEX_ENDING, SPLIT_GGUF, files_of_model, files_of_split
from tiletool.formats.registry import BY_EXTENSION, STANDARD_STREAM, STORE_MARKS, ZARR, extension_of

Identity = tuple[int, int]

_MOST_KINDS = 20  # of skipped files; a folder of frame.0001, frame.0002 and so on has no end of them
_STORE_ENDING = re.compile(r"\.zarr(?=/.)", re.IGNORECASE)
_FOLDER, _FILE = "folder", "file"


class Sources(NamedTuple):
    """What the command line names."""

    paths: tuple[str, ...]
    listing: str | None = None  # a file of further paths
    is_stacked: bool = False  # if so, a path may be repeated, and a folder's names are ordered by their numbers

    @property
    def name(self) -> str:
        return ", ".join(self.paths if self.listing is None else (*self.paths, self.listing))


def identity_of(path: str) -> Identity | None:
    """What two names of one file have in common. None if there is no such file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def is_one_input(folder: str) -> bool:
    """Whether it is a model or a store."""
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return bool(set(names) & set(STORE_MARKS) or files_of_model(names))


class Discovery:
    """A job for each input, in a fixed order, and what was passed over. Its output is its place in an output folder.

    Folders are searched recursively, leaving out the output folder. A file that is named is taken as it is.
    """

    def __init__(self, sources: Sources, output_folder: str | None) -> None:
        self.skipped: Counter[str] = Counter()  # by extension, or by another reason
        self.unreadable: Spool[tuple[str, OSError]] = Spool()
        self.has_searched = False  # a folder other than a model or a store
        self._output_folder, self._is_natural = output_folder, sources.is_stacked
        self.jobs = Spool(_with_sets_joined(self._found(sources)))

    @property
    def failures(self) -> Iterator[Outcome]:
        return (Outcome(Job(folder), errors=[cause_of(error)]) for folder, error in self.unreadable)

    def _found(self, sources: Sources) -> Iterator[Job]:
        for path in sources.paths if sources.is_stacked else dict.fromkeys(sources.paths):
            if path != STANDARD_STREAM and os.path.isdir(path):
                yield from self._search(path, "", {identity_of(path)})
            else:
                yield _named(path, Path(path).name)
        if sources.listing is not None:
            yield from self._listed(sources.listing)

    def _listed(self, listing: str) -> Iterator[Job]:
        from tiletool.batch.listing import listed_paths

        here, seen = os.getcwd(), Index()  # `find` lists a folder and its files too
        for path, relative in listed_paths(listing, self._output_folder, self.skipped):
            if any(seen.get(os.path.abspath(path[: at.end()])) is not None for at in _STORE_ENDING.finditer(path)):
                continue  # a part of a store that is an input already
            jobs: Iterable[Job] = [_named(path, relative)]
            if os.path.isdir(path):
                prefix = "" if relative in ("", os.curdir) else relative + os.sep
                is_output = self._is_output(identity := identity_of(path))
                jobs = () if is_output else self._search(path, prefix, {identity})
            yield from (job for job in jobs if seen.claim(os.path.normpath(os.path.join(here, job.input))) is None)

    def _search(self, folder: str, prefix: str, above: set[Identity | None]) -> Iterator[Job]:
        """A symbolic link may lead back to one of the folders `above`."""
        try:
            entries, model = self._entries_of(folder)
        except OSError as error:
            self.unreadable.append((folder, error))
            return
        start = os.path.join(folder, "")
        has_marks = any(entries.get(mark) is not None for mark in STORE_MARKS)
        if model or has_marks or extension_of(folder.rstrip(os.sep)) in ZARR.extensions:
            name = (
                prefix.rstrip(os.sep) or Path(os.path.abspath(folder) if has_marks else os.path.realpath(folder)).name
            )
            if model:
                yield Job(folder, f"{name}.safetensors", parts=tuple(start + part for part in model))
            else:
                yield Job(folder, name if extension_of(name) in ZARR.extensions else f"{name}.zarr")
            return
        self.has_searched = True
        # Most folders have none, and then no file needs looking at.
        has_sidecars = any(name.lower().endswith(sidecars.ENDINGS) for name, _ in entries.in_order())
        files = (start + name for name, kind in entries.in_order() if kind == _FILE) if has_sidecars else ()
        used = Index(sidecar for path in files for sidecar in sidecars.sidecars_of(path))
        for name, kind in sorted(entries.in_order(), key=_natural) if self._is_natural else entries.in_order():
            if kind == _FILE:
                yield Job(start + name, prefix + name, sidecars=sidecars.sidecars_of(start + name) if used else ())
            elif used and used.get(start + name) is not None:
                continue
            elif kind != _FOLDER:
                self.skipped[kind if kind in self.skipped or len(self.skipped) < _MOST_KINDS else "other"] += 1
            elif (identity := identity_of(start + name)) not in above and not self._is_output(identity):
                yield from self._search(start + name, prefix + name + os.sep, above | {identity})

    def _entries_of(self, folder: str) -> tuple[Index, list[str]]:
        """Each entry's kind by its name, and the files of the model that the folder is, if it is one."""
        entries, candidates = Index(), []
        with os.scandir(folder) as listing:
            for entry in listing:
                entries.claim(entry.name, _kind_of(entry))
                if entry.name.lower().endswith(".safetensors") or entry.name.endswith((*CONFIGS, INDEX_ENDING)):
                    candidates.append(entry.name)
        return entries, files_of_model(candidates)

    def _is_output(self, folder: Identity | None) -> bool:
        # Looked up each time, since another process of the same batch may create it during the search.
        return folder is not None and self._output_folder is not None and folder == identity_of(self._output_folder)


def _natural(entry: tuple[str, str]) -> list[str | int]:
    """`z2` comes before `z10`."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split("([0-9]+)", entry[0]))]


def _named(path: str, relative: str) -> Job:
    """The settings beside a checkpoint decide its values, so they are part of it."""
    if not path.lower().endswith(".safetensors"):
        return Job(path, relative, sidecars=sidecars.sidecars_of(path))
    settings = filter(os.path.isfile, (os.path.join(os.path.dirname(path), name) for name in CONFIGS))
    return Job(path, relative, parts=(path, *settings))


def _kind_of(entry: os.DirEntry[str]) -> str:
    """A folder, a file to read, or the reason to skip it. A link that cannot be followed fails later, by name."""
    if entry.name.startswith("."):
        return "hidden"
    if os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir():
        return _FOLDER
    if (extension := extension_of(entry.name)) in BY_EXTENSION and (entry.is_symlink() or entry.is_file()):
        return _FILE
    return f".{extension}" if extension else "no extension"


def _with_sets_joined(jobs: Iterable[Job]) -> Iterator[Job]:
    """A multi-file OME set or a split GGUF is one input, under the name of the file that describes it."""
    joined = Index()
    for job in jobs:
        if job.parts or not job.input.lower().endswith((".ome.tif", ".ome.tiff", ".gguf")):
            yield job
        elif joined.get(str(path := Path(job.input))) is None:
            if not (parts := _files_of_set(path)):
                yield job
            elif joined.get(str(parts[0])) is None:
                for part in parts:
                    joined.claim(str(part))
                split = SPLIT_GGUF.fullmatch(parts[0].name)
                name = split["stem"] + split["extension"] if split else parts[0].name
                yield Job(str(parts[0]), str(Path(job.output).with_name(name)), parts=tuple(map(str, parts)))


def _files_of_set(path: Path) -> Sequence[Path]:
    if path.suffix.lower() == ".gguf":
        return files_of_split(path)
    from tiletool.formats.tiff.ome_sets import files_of_set

    return files_of_set(path)
