"""Pairing each input with its output."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, Self

from tiletool.errors import UsageError
from tiletool.formats.encoding import Chunking
from tiletool.formats.registry import BY_EXTENSION, FORMATS, STANDARD_STREAM, WRITTEN_AS, ZARR, Format, extension_of

_USUAL_EXTENSIONS = [entry.extensions[0] for entry in FORMATS if entry.writer is not None]
WRITABLE = f"{', '.join(_USUAL_EXTENSIONS)}, nii.gz, ome.tif or ome.zarr"


class Job(NamedTuple):
    input: str
    output: str = ""  # empty if the result is printed
    extension: str | None = None  # of the format to write; None keeps the format of the input's content
    parts: tuple[str, ...] = ()  # every file of a multi-file input
    tensor: str | None = None  # set when an input is several jobs, one for each tensor
    sidecars: tuple[str, ...] = ()
    may_replace: bool = True  # whether the output may take the place of a different file
    family: str = ""  # what the jobs that share one reading of an input have in common
    variant: str = ""  # what tells it from the others of its family, beside the extension
    stacked: tuple["Job", ...] = ()  # the inputs that together are its own
    chunking: Chunking = Chunking()
    place: str = ""  # its path within the folder or the list in which it was found, or else its name
    copy: str = ""  # the file that is read in place of a pipe

    @property
    def files(self) -> tuple[str, ...]:
        if self.stacked:
            return tuple(path for member in self.stacked for path in member.files)
        return *(self.parts or (self.input,)), *self.sidecars

    @property
    def label(self) -> str:
        if self.family:
            return f"{self.input} ({' as '.join(filter(None, (self.variant, self.extension)))})"
        return self.input if self.tensor is None else f"{self.tensor} of {self.input}"

    @property
    def has_output(self) -> bool:
        """Whether a file has the output's name."""
        return self.output != STANDARD_STREAM and os.path.lexists(self.output)

    def extension_for(self, origin: Format) -> str | None:
        """`extension`, once the content is known, which may be of a format that is only read."""
        return self.extension or WRITTEN_AS.get(origin.extensions[0])

    def target_for(self, origin: Format) -> Format:
        extension = self.extension_for(origin)
        return origin if extension is None else BY_EXTENSION[extension]


Progress = float | Literal["compiling", "compiled"]  # how far a job has got; at 1, it has ended
Advance = Callable[[Job, Progress], None]


def families(jobs: Iterable[Job]) -> Iterator[list[Job]]:
    """The jobs that are worked on together."""
    for (_, family), related in itertools.groupby(jobs, lambda job: (job.input, job.family)):
        if family:
            yield list(related)
        else:
            yield from ([job] for job in related)


class Destination(NamedTuple):
    """What `-o`, `--format` and the options for chunks ask for."""

    path: str
    kind: Literal["stream", "folder", "file", "nowhere"]
    extension: str | None
    chunking: Chunking = Chunking()

    @classmethod
    def parse(cls, output: str | None, format_name: str | None) -> Self:
        extension = None if format_name is None else format_name.lower().removeprefix(".")
        if extension is not None and not is_writable(extension):
            raise UsageError(f"--format {format_name} cannot be written. Use {WRITABLE}.")
        if output is None:
            return cls("", "nowhere", extension)
        if not output:
            raise UsageError("-o is empty. Give a folder, a file, or - for standard output.")
        if output == STANDARD_STREAM:
            if extension and BY_EXTENSION[extension].is_store:
                raise UsageError(f"a .{extension} is a folder, which standard output cannot take. Give -o a name.")
            return cls(output, "stream", extension)
        if extension_of(store := output.rstrip(os.sep)) in ZARR.extensions:  # A shell completes its name with a slash.
            if extension not in (None, *ZARR.extensions):
                raise UsageError(f"-o {output} names a Zarr store, and --format is {extension}. Change one of them.")
            return cls(store, "file", extension or extension_of(store))
        if output.endswith(("/", os.sep)) or Path(output).is_dir() or not extension_of(output):
            if Path(output).exists() and not Path(output).is_dir():
                raise UsageError(f"-o {output} stands for a folder, and a file has that name. Choose another name.")
            return cls(output, "folder", extension)
        if extension is None and not is_writable(extension_of(output)):
            raise UsageError(
                f"-o {output}: .{extension_of(output)} cannot be written. Use {WRITABLE}, or end a folder with /."
            )
        return cls(output, "file", extension or extension_of(output))

    @property
    def folder(self) -> str | None:
        return self.path if self.kind == "folder" else None

    @property
    def prefix(self) -> str:
        """What every output in the folder starts with."""
        return self.path.rstrip(os.sep) + os.sep

    def chunked(self, chunking: Chunking) -> Self:
        if self.extension is not None:
            check_takes(BY_EXTENSION[self.extension], chunking, UsageError)
        return self._replace(chunking=chunking)

    def job_for(self, found: Job) -> Job:
        """`found` has for its output its place in a folder, under the input's extension."""
        if self.kind != "folder":
            return found._replace(
                place=found.output, output=self.path, extension=self.extension, chunking=self.chunking
            )
        if found.input == STANDARD_STREAM:
            raise UsageError(f"standard input has no name to take in the folder {self.path}. Give -o a file.")
        name, old = found.output, extension_of(found.output)
        if extension := self.extension or WRITTEN_AS.get(old):
            name = f"{name[: -len(old) - 1] if old else name}.{extension}"
        return found._replace(
            place=found.output, output=self.prefix + name, extension=extension, chunking=self.chunking
        )

    def key_of(self, job: Job) -> str:
        """What names a job in every run of a batch: its output within the folder, or else its input."""
        if self.kind == "folder":
            return job.output.removeprefix(self.prefix)
        return os.path.basename(job.output) if self.kind == "file" else job.input


class Shard(NamedTuple):
    """Share `number` of `total`. Shares of one batch may run under different releases, so the hash never changes."""

    number: int
    total: int

    def holds(self, key: str) -> bool:
        import hashlib

        return int.from_bytes(hashlib.sha256(os.fsencode(key)).digest()[:8]) % self.total == self.number


def is_writable(extension: str) -> bool:
    return extension in BY_EXTENSION and extension not in WRITTEN_AS


def check_takes(target: Format, chunking: Chunking, error: type[ValueError]) -> None:
    given = [name for name, value in chunking._asdict().items() if value not in (None, ())]
    if given and not target.compressions:
        raise error(f"--{given[0]} is for TIFF and Zarr, and the result is {target.name}. Use --format tif or zarr.")
    if chunking.compress not in (None, *target.compressions):
        raise error(f"{target.name} has no --compress {chunking.compress}. Use {', '.join(target.compressions)}.")
