"""From a command line to the jobs that this process has to do. Nothing is written here."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from tiletool.batch.collisions import check_outputs
from tiletool.batch.discovery import Discovery, Sources, identity_of
from tiletool.batch.jobs import Destination, Job, Shard
from tiletool.batch.outcomes import Outcome, cause_of
from tiletool.batch.tables import Index, Spool
from tiletool.errors import UsageError
from tiletool.formats.registry import FORMAT_NAMES, STANDARD_STREAM

if TYPE_CHECKING:
    from tiletool.batch.command import Command


class Request(NamedTuple):
    """What a command's own options ask for."""

    command: "Command"
    destination: Destination
    stacks: bool = False  # whether all the inputs are one job's
    name: str = ""  # of the command
    options: Mapping[str, Any] = {}  # those that change results, by their flags


@dataclass
class Batch:
    request: Request
    sources: Sources
    skipped: Counter[str]  # files that are no inputs, by the reason
    jobs: Spool[Job]
    failures: Spool[Outcome]  # inputs that did not get as far as a job


def found_inputs(sources: Sources, output_folder: str | None) -> Discovery:
    if not sources.paths and sources.listing is None:
        raise UsageError("there is no input. Give files, folders, - for standard input, or --files-from.")
    if "" in sources.paths:  # an unset variable of the shell, which would stand for the working folder
        raise UsageError("an input's name is empty. Give a file, a folder, or - for standard input.")
    if sources.listing == STANDARD_STREAM and STANDARD_STREAM in sources.paths:
        raise UsageError("standard input cannot be both an input and the --files-from list. Put one in a file.")
    found = Discovery(sources, output_folder)
    if not found.jobs and not found.unreadable:
        passed_over = f"; {describe_skipped(found.skipped)}" if found.skipped else ""
        raise UsageError(f"nothing to do: no {FORMAT_NAMES} files in {sources.name}{passed_over}.")
    return found


def describe_skipped(skipped: Counter[str]) -> str:
    kinds = ", ".join(f"{kind}: {count:,}" for kind, count in skipped.most_common())
    return f"{skipped.total():,} skipped ({kinds})"


def plan_batch(request: Request, sources: Sources) -> Batch:
    """Every share's jobs, unchecked. That is enough for a run that writes none of their outputs."""
    destination = request.destination
    if request.stacks and destination.folder is not None:
        raise UsageError(f"--stack gives one result, and -o {destination.path} stands for a folder. Give -o a file.")
    found = found_inputs(sources._replace(is_stacked=request.stacks), destination.folder)
    batch = Batch(request, sources, found.skipped, Spool(), Spool(found.failures))
    is_alone = len(found.jobs) == 1 and sources.listing is None and not found.has_searched
    own_jobs = map(destination.job_for, found.jobs if request.command.total() is None else _each_once(found))
    if request.stacks:
        whole = destination.job_for(Job(sources.name, stacked=tuple(own_jobs)))
        batch.jobs = Spool([] if batch.failures else [whole])
        return batch
    for job in own_jobs:
        try:
            jobs = list(request.command.jobs_of(job, destination, is_alone))
        except UsageError:
            raise
        except Exception as error:
            batch.failures.append(Outcome(job, errors=[cause_of(error)]))
            continue
        for each in jobs:
            batch.jobs.append(each)
    return batch


def _each_once(found: Discovery) -> Iterator[Job]:
    """Without the files that another argument or a link reaches too. A set outranks a part of it that is named."""

    def identities(job: Job) -> list[str]:
        return [str(identity_of(path) or path) for path in job.parts or [job.input] if not path.endswith(".json")]

    def rank(job: Job) -> int:
        """Sidecars lie beside one name only, which is usually not the link."""
        return 0 if os.path.isdir(job.input) else 1 + os.path.islink(job.input) + 2 * (not job.sidecars)

    owners, ranks = Index(), bytes(map(rank, found.jobs))
    for wanted in sorted(set(ranks)):
        for number, job in enumerate(found.jobs):
            for identity in identities(job) if ranks[number] == wanted else ():
                owners.claim(identity, str(number))
    for number, job in enumerate(found.jobs):
        if any(owners.get(identity) == str(number) for identity in identities(job)):
            yield job
        else:
            found.skipped["repeated"] += 1


def check_batch(batch: Batch, report: str | None) -> None:
    """Refuse outputs that would lose a file. Every share checks the whole batch, so all of them refuse alike."""
    destination, command = batch.request.destination, batch.request.command
    count = len(batch.jobs)
    if destination.kind in ("file", "stream") and count > 1 and command.total() is None:
        raise UsageError(f"-o {destination.path} takes one result, and there are {count:,} inputs. Give -o a folder.")

    def outputs() -> Iterator[tuple[str, str]]:
        if report not in (None, STANDARD_STREAM):
            yield "the report", str(report)
            if destination.kind == "folder":
                yield "the output folder", destination.prefix[:-1]
        if destination.kind == "file":
            yield "the result", destination.path
        for job in batch.jobs if destination.kind == "folder" else ():
            yield job.label, job.output

    def inputs() -> Iterator[str]:
        yield from [] if batch.sources.listing is None else [batch.sources.listing]
        for outcome in batch.failures:
            yield from outcome.job.files
        for job in batch.jobs:
            yield from command.inputs_of(job)

    check_outputs(outputs(), inputs())


def share_of(batch: Batch, shard: Shard) -> Batch:
    """An unreadable folder may hold any share's files, so it fails in all of them."""

    def holds(job: Job) -> bool:
        return shard.holds(job.family or batch.request.destination.key_of(job))

    failures = (outcome for outcome in batch.failures if not outcome.job.output or holds(outcome.job))
    return replace(batch, jobs=Spool(filter(holds, batch.jobs)), failures=Spool(failures))
