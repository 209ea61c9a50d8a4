"""What is known of a job once it has ended, and how a bad one fails alone."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from tiletool.batch.jobs import Job
from tiletool.errors import Caveat, InputError, UsageError, listening

Stamp = tuple[str, int, int]  # a file's name, size and modification time


class Facts(NamedTuple):
    """What `--report` and `--dry-run` say of one tensor."""

    tensor: str | None
    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    scale: tuple[float, ...] | None = None
    offset: tuple[float, ...] | None = None
    orientation: int | None = None  # EXIF's number for what has been applied


class Contribution(Protocol):
    """One input's part of a result that all the inputs make together. It can be pickled."""

    @property
    def nbytes(self) -> int: ...


@dataclass
class Outcome:
    """All that is known of a job once it has ended. It can be pickled."""

    job: Job
    is_skipped: bool = False
    errors: list[str] = field(default_factory=list)
    warnings: dict[str, set[str]] = field(default_factory=dict)  # each with the inputs of a stack that it is about
    lines: list[str] = field(default_factory=list)  # for standard output, and not printed yet
    facts: list[Facts] = field(default_factory=list)
    stacked: Sequence[str] = ()  # the inputs of a stack that are in the result, in order
    device: str | None = None
    loses_location: bool = False
    contribution: Contribution | None = None
    stamps: tuple[Stamp, list[Stamp]] | None = None  # of the output and the inputs, for a resume record

    @property
    def nbytes(self) -> int:
        """About what it holds while it waits for its turn."""
        return 1000 + sum(map(len, self.lines)) + (self.contribution.nbytes if self.contribution else 0)

    def hear(self, caveat: Caveat) -> None:
        self.warnings.setdefault(str(caveat), set()).update(filter(None, [caveat.member]))

    def warnings_by_member(self) -> Iterator[list[str]]:
        """For each input of a stack, its own and those that are about none of them."""
        stacked = set(self.stacked)
        about = {text: members & stacked or stacked for text, members in self.warnings.items()}
        return ([text for text, members in about.items() if path in members] for path in self.stacked)

    def name_members(self, names: Mapping[str, str]) -> None:
        self.stacked = [names.get(path, path) for path in self.stacked]
        self.warnings = {text: {names.get(path, path) for path in paths} for text, paths in self.warnings.items()}


@contextlib.contextmanager
def concerning(outcome: Outcome) -> Iterator[None]:
    """Warnings inside are this job's, and an exception fails it alone. Only what would stop every other is raised."""
    try:
        with listening(outcome.hear):
            yield
    except UsageError:
        raise
    except Exception as error:
        outcome.errors.append(cause_of(error))
        outcome.warnings.clear()  # they are about a result that there is not


def cause_of(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        return f"cannot read it: {error.strerror or error}."
    if isinstance(error, MemoryError):
        return "there is not enough memory for it. Ask for a smaller size, or use fewer --jobs."
    return f"unexpected {type(error).__name__}: {error}"
