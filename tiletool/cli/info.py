"""`tiletool info`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from tiletool.cli import options as shared
from tiletool.cli.batches import found_inputs, record_unreadable
from tiletool.cli.reporting import Reporter
from tiletool.cli.streams import print_data, printable
from tiletool.cli.values import parse_axes

if TYPE_CHECKING:
    from tiletool.formats.description import Warn


def info(
    inputs: shared.Inputs,
    is_json: Annotated[bool, Option("--json", help="Print a line of JSON for each tensor.")] = False,
    axes: shared.Axes = None,
    tensors: shared.Tensors = None,
    quiet: shared.Quiet = False,
) -> None:
    """Show each input's format, axes, shape, type and spacing, from its headers alone."""
    from tiletool.batch.describing import as_json, as_text, facts_of
    from tiletool.batch.inputs import InputOptions
    from tiletool.batch.running import attempt

    options, reporter = InputOptions(tuple(tensors or ()), parse_axes(axes)), Reporter(quiet)

    def show(path: str, warn: "Warn") -> None:
        for facts in facts_of(path, options, warn):
            print_data(as_json(facts) if is_json else printable(as_text(facts)))

    found = found_inputs(inputs, None)
    record_unreadable(found, reporter)
    for entry in found.inputs:
        reporter.record(attempt(entry.path, partial(show, entry.path)))
    raise typer.Exit(1 if reporter.failed else 0)
