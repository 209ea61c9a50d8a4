"""What a command tells the batch: how to open an input, which tensors to make of it, and where they go."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from tiletool.batch.jobs import Destination, Job
from tiletool.batch.outputs import Output
from tiletool.formats.opening import Opened
from tiletool.runtime.execution import Execution


class Gatherer(Protocol):
    def add(self, contribution: Any) -> None:
        """Called in the order of the jobs."""


Revisit = Callable[["Command", Gatherer], None]  # runs another command on every job


class Total(Gatherer, Protocol):
    """Makes one result of every job's contribution."""

    @property
    def may_revisit(self) -> bool: ...

    def settle(self, revisit: Revisit, execution: Execution) -> None:
        """Find out what one pass could not tell."""

    def output(self, job: Job) -> Output: ...


class Command(ABC):
    """What is done to each file. A subclass is a frozen dataclass that can be pickled.

    A cluster's workers have working folders of their own, so any path in it must be absolute.
    """

    prints = False  # whether results are printed when there is no `-o`; each tensor then has a line, and fails alone

    @abstractmethod
    def opened(self, job: Job, execution: Execution) -> AbstractContextManager[Opened]:
        """The job's input, which serves all of its family."""

    @abstractmethod
    def output(self, file: Opened, job: Job, execution: Execution) -> Output:
        """From the headers alone. An exception fails this job, and no other unless it is a `UsageError`."""

    def jobs_of(self, job: Job, destination: Destination, is_alone: bool) -> Iterable[Job]:
        """The jobs that replace an input's own, before any is checked or run. An exception fails the input.

        It `is_alone` if the command line names this input and nothing else. What a folder or a list holds never is, so
        outputs keep their names when more inputs arrive.
        """
        return (job,)

    def inputs_of(self, job: Job) -> Sequence[str]:
        """The files that a job reads. They count for `--resume`, and are never overwritten."""
        return job.files

    def total(self) -> Total | None:
        """A new total, if all the inputs make one result."""
        return None
