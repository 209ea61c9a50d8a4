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
    tensors: shared.TensorPatterns = None,
    axes: shared.Axes = None,
    files_from: shared.FilesFrom = None,
    quiet: shared.Quiet = False,
) -> None:
    """Show each input's format, axes, shape, type and metadata, from its headers alone.

    Examples:
      tiletool info scans/
      tiletool info model.gguf --tensor 'blk.0.*' --json
    """
    from tiletool.batch.ledger import Ledger
    from tiletool.batch.outcomes import Outcome, concerning
    from tiletool.batch.planning import found_inputs
    from tiletool.cli.console import Terminal
    from tiletool.commands.info import as_json, as_lines, info_of
    from tiletool.commands.inputs import InputOptions

    options, ledger = InputOptions(tuple(tensors or ()), parse_axes(axes)), Ledger(Terminal(quiet))
    found = found_inputs(shared.Inputs(inputs, files_from).sources(), None)
    ledger.record(found.failures)
    for outcome in map(Outcome, found.jobs):
        with concerning(outcome):
            for facts in info_of(outcome.job, options, outcome.errors.append):
                print_data(as_json(facts) if is_json else "\n".join(map(printable, as_lines(facts))))
        ledger.record([outcome])
    ledger.close()
    raise typer.Exit(1 if ledger.counts["failed"] else 0)
