"""The commands, and the small ones' code."""

from typing import Annotated

import typer

from tiletool.cli.batches import run_batch
from tiletool.cli.commands import command_of
from tiletool.cli.help import GroupedCommand
from tiletool.cli.info import info
from tiletool.cli.reduce import reduce
from tiletool.cli.resample import resample
from tiletool.cli.streams import print_data

# Plain text: Rich would take longer to import than the help takes to print, and would read file names as markup.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for operation in (resample, reduce):
    app.command(cls=GroupedCommand)(command_of(operation, run_batch))
app.command(cls=GroupedCommand)(info)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print_data(f"tiletool {version('tiletool')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Fast, exact resampling and reduction of pictures and tensors, on CPUs and CUDA."""


@app.command(cls=GroupedCommand)
def presets(name: Annotated[str | None, typer.Argument(metavar="NAME", help="The preset to print.")] = None) -> None:
    """List the presets, or print one as TOML, ready to edit.

    Examples:
      tiletool presets
      tiletool presets default > mine.toml
    """
    from tiletool.ops.presets import preset_text, shipped_presets

    if name is not None:
        print_data(preset_text(name))
        return
    descriptions = shipped_presets()
    width = max(map(len, descriptions))
    print_data("\n".join(f"{preset:<{width}}  {description}" for preset, description in descriptions.items()))


@app.command(cls=GroupedCommand)
def doctor() -> None:
    """Show versions, processors and the cache, and check the kernels on each device.

    Examples:
      tiletool doctor
    """
    from tiletool.ops.diagnosis import diagnose

    is_healthy = True
    for finding in diagnose():
        print_data(f"{'ok' if finding.ok else 'FAILED':<6}  {finding.subject}: {finding.detail}")
        is_healthy &= finding.ok
    raise typer.Exit(0 if is_healthy else 1)
