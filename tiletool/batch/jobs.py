"""Pairing each input with its output, and refusing a pairing that would lose a file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

from tiletool.batch.discovery import Identity, Input, identity_of
from tiletool.errors import UsageError
from tiletool.formats.registry import BY_EXTENSION, STANDARD_STREAM, extension_of

_WRITABLE = "jpg, png, webp, tif, ome.tif, npy, npz or safetensors"


class Job(NamedTuple):
    input: str
    output: str
    extension: str | None  # of the format to write; None keeps the format of the input's content
    parts: tuple[str, ...] = ()  # every file of a multi-file input


@dataclass(frozen=True)
class Destination:
    """What `-o` and `--format` ask for."""

    path: str
    kind: Literal["stream", "folder", "file"]
    extension: str | None

    @classmethod
    def parse(cls, output: str, format_name: str | None) -> Self:
        extension = None if format_name is None else format_name.lower().removeprefix(".")
        if extension is not None and not _is_writable(extension):
            raise UsageError(f"--format {format_name} cannot be written. Use {_WRITABLE}.")
        if not output:
            raise UsageError("-o is empty. Give a folder, a file, or - for standard output.")
        if output == STANDARD_STREAM:
            return cls(output, "stream", extension)
        if output.endswith(("/", os.sep)) or Path(output).is_dir() or not extension_of(output):
            if Path(output).exists() and not Path(output).is_dir():
                raise UsageError(f"-o {output} stands for a folder, and a file has that name. Choose another name.")
            return cls(output, "folder", extension)
        if extension is None and not _is_writable(extension_of(output)):
            raise UsageError(
                f"-o {output}: .{extension_of(output)} cannot be written. Use {_WRITABLE}, or end a folder with /."
            )
        return cls(output, "file", extension or extension_of(output))

    @property
    def folder(self) -> str | None:
        return self.path if self.kind == "folder" else None

    def jobs_for(self, inputs: Sequence[Input]) -> list[Job]:
        if self.kind == "folder":
            if any(entry.path == STANDARD_STREAM for entry in inputs):
                raise UsageError(f"standard input has no name to take in the folder {self.path}. Give -o a file.")
            prefix = self.path.rstrip(os.sep) + os.sep
            return [Job(path, prefix + self._renamed(name), self.extension, parts) for path, name, parts in inputs]
        if len(inputs) > 1:
            raise UsageError(
                f"-o {self.path} takes one result, and there are {len(inputs):,} inputs. Give -o a folder."
            )
        return self.jobs_sharing(inputs)

    def jobs_sharing(self, inputs: Sequence[Input]) -> list[Job]:
        """Jobs that have no output of their own."""
        return [Job(path, self.path, self.extension, parts) for path, _, parts in inputs]

    def _renamed(self, name: str) -> str:
        if self.extension is None:
            return name
        old = extension_of(name)
        return f"{name[: -len(old) - 1] if old else name}.{self.extension}"


NOWHERE = Destination("", "stream", None)  # for results that are printed


def _is_writable(extension: str) -> bool:
    return extension in BY_EXTENSION and BY_EXTENSION[extension].writer is not None


def check_outputs(jobs: Sequence[Job]) -> None:
    """Refuse outputs that two inputs would share, or that are inputs under whatever name."""
    claimed: dict[str, Job] = {}
    existing: dict[Identity | None, str] = {}
    for job in jobs:
        if (first := claimed.setdefault(job.output, job)) is not job:
            raise UsageError(
                f"{first.input} and {job.input} would both be written to {job.output}. "
                "Rename one, or run them into different folders."
            )
        if job.output != STANDARD_STREAM and (identity := identity_of(_once_created(job.output))):
            existing[identity] = job.output
    for job in jobs if existing else ():
        _check_spared(existing, job.parts or [job.input])


def check_single_output(output: str, inputs: Sequence[Input]) -> None:
    """Refuse an output, made from all the inputs together, that is one of them."""
    if output != STANDARD_STREAM and (identity := identity_of(_once_created(output))):
        _check_spared({identity: output}, [path for entry in inputs for path in entry.parts or [entry.path]])


def _check_spared(outputs: dict[Identity | None, str], inputs: Sequence[str]) -> None:
    for path in inputs:
        if output := outputs.get(identity_of("/dev/stdin" if path == STANDARD_STREAM else path)):
            raise UsageError(f"{output} would overwrite the input {path}. Choose another -o.")


def _once_created(output: str) -> str:
    """Where a path will lead once its folders exist: `new/../a.png` leads nowhere now, and to `a.png` then."""
    return os.path.realpath(output) if os.pardir + os.sep in output else output
