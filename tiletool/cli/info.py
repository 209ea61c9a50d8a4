"""`tiletool info`."""

from typing import Annotated

import typer

from tiletool.cli import options as shared
from tiletool.cli.options import OUTPUT, option
from tiletool.cli.streams import print_data, printable
from tiletool.cli.values import parse_axes


def info(
    inputs: shared.Paths = None,
    is_json: Annotated[bool, option(OUTPUT, "Print a line of JSON for each tensor.", "--json")] = False,
    tensors: shared.Tensors = None,
    axes: shared.Axes = None,
    files_from: shared.FilesFrom = None,
    quiet: shared.Quiet = False,
) -> None:
    """Show each input's format, axes, shape, type and spacing, from its headers alone.

    Examples:
      tiletool info scans/
      tiletool info model.gguf --tensor 'blk.0.*' --json
    """
    from tiletool.batch.describing import as_json, as_text, facts_of
    from tiletool.batch.inputs import InputOptions
    from tiletool.batch.jobs import Job
    from tiletool.batch.operation import Notes, Outcome
    from tiletool.batch.planning import found_inputs
    from tiletool.batch.running import cause_of, failing_alone
    from tiletool.cli.reporting import Reporter

    options, reporter = InputOptions(tuple(tensors or ()), parse_axes(axes)), Reporter(quiet)
    found = found_inputs(shared.Inputs(inputs, files_from).sources(), None)
    for folder, error in found.unreadable:
        reporter.record(Outcome(Job(folder, "", None), errors=[cause_of(error)]))
    for entry in found.inputs:
        notes = Notes(Outcome(Job(entry.path, "", None)))
        with failing_alone(notes.outcome):
            for facts in facts_of(entry, options, notes.warn, notes.fail):
                print_data(as_json(facts) if is_json else printable(as_text(facts)))
        reporter.record(notes.outcome)
    raise typer.Exit(1 if reporter.failed else 0)
