"""What a command tells the batch about its work, and what the work tells the batch back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from tiletool.batch.jobs import Destination, Job

if TYPE_CHECKING:
    from tiletool.batch.running import Share
    from tiletool.formats.description import Warn
    from tiletool.ops.execution import Execution

Language = Literal["cuda", "llvm"]
Stamp = tuple[str, int, int]  # a file's name, size and modification time


class Facts(NamedTuple):
    """What `--report` and `--dry-run` say of one tensor."""

    tensor: str | None
    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    scale: tuple[float, ...] | None = None
    offset: tuple[float, ...] | None = None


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
    warnings: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # for standard output, and not printed yet
    facts: list[Facts] = field(default_factory=list)
    device: str | None = None
    loses_location: bool = False
    contribution: Contribution | None = None
    stamps: tuple[Stamp, list[Stamp]] | None = None  # of the output and the inputs, for a resume record

    @property
    def nbytes(self) -> int:
        """About what it holds while it waits for its turn."""
        return 1000 + sum(map(len, self.lines)) + (self.contribution.nbytes if self.contribution else 0)


class Notes(NamedTuple):
    """How the work on a job speaks."""

    outcome: Outcome
    wants_facts: bool = False  # they take time, so they are worked out only if somebody reads them
    on_line: Callable[[str], None] | None = None
    on_progress: Callable[[Job, float], None] | None = None
    check_inputs: Callable[[], None] = lambda: None  # refuses a result whose inputs have changed since work began

    def warn(self, message: str) -> None:
        if message not in self.outcome.warnings:
            self.outcome.warnings.append(message)

    def fail(self, message: str) -> None:
        """Make the job a failure, and go on with what can still be done."""
        self.outcome.errors.append(message)

    def print_values(self, values: dict[str, Any]) -> None:
        """A line of JSON on standard output, which starts with the input's name."""
        import json

        self.check_inputs()
        line = json.dumps({"input": self.outcome.job.input} | values, allow_nan=False)
        (self.on_line or self.outcome.lines.append)(line)

    def describe(self, facts: Facts, device: str) -> None:
        """For each tensor, if `wants_facts`. The device is where its kernels run."""
        self.outcome.facts.append(facts)
        if self.outcome.device in (None, "cpu"):
            self.outcome.device = device

    def advance(self, fraction: float) -> None:
        """This much of the job is done, from 0 to 1."""
        if self.on_progress is not None:
            self.on_progress(self.outcome.job, fraction)


class Total(Protocol):
    """Makes one result of every job's contribution."""

    def add(self, contribution: Any) -> None:
        """Called in the order of the jobs."""

    def finish(self, job: Job, share: "Share", notes: Notes) -> None: ...


class Operation(ABC):
    """What is done to each file. A subclass is a frozen dataclass that can be pickled.

    A cluster's workers have working folders of their own, so any path in it must be absolute.
    """

    @abstractmethod
    def work(self, job: Job, share: "Share", notes: Notes) -> Contribution | None:
        """Write `job.output`, or print. An exception fails this job alone, unless it is a `UsageError`."""

    @abstractmethod
    def preview(self, job: Job, execution: "Execution", notes: Notes) -> None:
        """From the headers alone, refuse what `work` would refuse, and call `notes.describe` as it would."""

    @abstractmethod
    def plans(self, job: Job, execution: "Execution", language: Language | None, warn: "Warn") -> Iterator[str]:
        """For each tensor, a heading line and the plan, or else the source in this language."""

    def jobs_of(self, job: Job, destination: Destination, is_alone: bool) -> Iterable[Job]:
        """The jobs that replace an input's own, before any is checked or run. An exception fails the input.

        It `is_alone` if the command line names this input and nothing else. What a folder or a list holds never is, so
        outputs keep their names when more inputs arrive.
        """
        return (job,)

    def extra_inputs(self, job: Job) -> Sequence[str]:
        """Files that a job reads besides its input. They count for `--resume`, and are never overwritten."""
        return ()

    def inputs_of(self, job: Job) -> Sequence[str]:
        return (*job.files, *self.extra_inputs(job))

    def total(self) -> Total | None:
        """A new total, if all the inputs make one result."""
        return None

    @property
    def prints(self) -> bool:
        """Whether results are printed when there is no `-o`."""
        return False

    @property
    def divides(self) -> bool:
        """Whether `work` leaves the arithmetic on an `.npy` to `share.parts`, when it is given those."""
        return False
