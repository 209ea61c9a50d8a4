"""The steps that the commands' batches have in common."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from tiletool.batch.discovery import Discovery, discover
from tiletool.batch.jobs import Job
from tiletool.cli.reporting import Reporter, describe_skipped
from tiletool.cli.streams import print_data, printable
from tiletool.cli.values import parse_memory
from tiletool.errors import UsageError
from tiletool.formats.registry import FORMAT_NAMES

if TYPE_CHECKING:
    from tiletool.formats.description import Warn
    from tiletool.ops.execution import Execution


def chosen_execution(device: str, jobs: int | None, preset: str | None, memory: str, computes: bool) -> "Execution":
    from tiletool.ops.execution import Execution

    size = parse_memory(memory)
    return replace(Execution.choose(device, jobs, preset, needs_device=computes), memory=size)


def found_inputs(paths: Sequence[str], output_folder: str | None) -> Discovery:
    found = discover(paths, output_folder)
    if not found.inputs and not found.unreadable:
        passed_over = f"; {describe_skipped(found.skipped)}" if found.skipped else ""
        raise UsageError(f"nothing to do: no {FORMAT_NAMES} files in {', '.join(paths)}{passed_over}.")
    return found


def record_unreadable(found: Discovery, reporter: Reporter) -> None:
    from tiletool.batch.running import Outcome, cause_of

    for folder, error in found.unreadable:
        reporter.record(Outcome(folder, cause_of(error)))


def print_plans(
    batch: Sequence[Job], describe: Callable[[Job, "Warn"], Iterable[str]], are_sources: bool, reporter: Reporter
) -> None:
    """Print each file's plans, or each different kernel's source once."""
    from tiletool.batch.running import attempt

    printed = {""}  # a plain copy has no kernel

    def print_plan(job: Job, warn: "Warn") -> None:
        for text in describe(job, warn):
            if not are_sources:
                heading, _, plan = text.partition("\n")
                print_data(f"{printable(f'{job.input}: {heading}')}\n{plan}")
            elif text not in printed:
                printed.add(text)
                print_data(text)

    for job in batch:
        reporter.record(attempt(job.input, partial(print_plan, job)))
