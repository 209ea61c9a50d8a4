"""A command's arithmetic on a sample of its inputs, held in memory so that files and codecs are not timed."""

import itertools
import time
from collections.abc import Callable
from typing import NamedTuple

from tiletool.batch.command import Command
from tiletool.batch.jobs import Job
from tiletool.batch.outcomes import cause_of
from tiletool.batch.planning import Batch
from tiletool.errors import InputError, ignoring
from tiletool.formats.opening import blaming_tensor
from tiletool.runtime.device import opened_gpu
from tiletool.runtime.execution import Execution
from tiletool.runtime.executor import Computation, Executor
from tiletool.runtime.launch import explain
from tiletool.tensor.boxes import Samples

_MOST_WORKLOADS = 4
_BYTES_PER_SAMPLE = 16  # Of the memory budget: the sample itself, and results to compare.


class Workload(NamedTuple):
    computation: Callable[[Execution], Computation]

    def run(self, execution: Execution) -> list[Samples]:
        with ignoring():
            return [array for piece in self.computation(execution).pieces(Executor()) for array in piece.arrays]

    def seconds(self, execution: Execution) -> float:
        """On a GPU, of the kernels alone, since the transfers would drown any difference between them."""
        if (device := self.computation(execution).device) == "cpu":
            start = time.perf_counter()
            self.run(execution)
            return time.perf_counter() - start
        with opened_gpu(device).timing() as launches:
            self.run(execution)
        return sum(launches)

    def plan(self, execution: Execution) -> str:
        return explain(self.computation(execution).launches())


def sample_of(batch: Batch, execution: Execution) -> list[Workload]:
    """From inputs that are spread evenly over the batch."""
    for outcome in batch.failures:
        raise InputError(f"{outcome.job.input}: {outcome.errors[0]}")
    jobs = list(itertools.islice(batch.jobs, 0, None, max(1, -(-len(batch.jobs) // _MOST_WORKLOADS))))
    sample: list[Workload] = []
    for job in jobs:
        try:
            sample += workloads_of(batch.request.command, job, execution, _MOST_WORKLOADS // len(jobs))
        except (InputError, OSError, MemoryError) as error:
            raise InputError(f"{job.input}: {cause_of(error)}") from None
    return sample


def workloads_of(command: Command, job: Job, execution: Execution, count: int) -> list[Workload]:
    """For so many of the job's largest tensors, each cut short if it is larger than its share of the memory."""
    job, most = job._replace(output=""), max(1, execution.memory // _MOST_WORKLOADS // _BYTES_PER_SAMPLE)
    workloads: list[Workload] = []
    with ignoring(), command.opened(job, execution) as file:
        for item in sorted(command.output(file, job, execution).items, key=lambda item: -item.size):
            with blaming_tensor(item.name):
                if len(workloads) < count and (rehearsal := item.computations(execution)[-1].rehearsal(most)):
                    workloads.append(Workload(rehearsal))
    return workloads
