"""The commands, and the small ones' code."""

import importlib
from collections.abc import Callable
from typing import Annotated, Any

import typer

from tiletool.cli.batches import run_batch
from tiletool.cli.commands import command_of
from tiletool.cli.help import GroupedCommand
from tiletool.cli.streams import print_data
from tiletool.errors import UsageError

_OPERATIONS = ("resample", "reduce", "decode")
_COMMANDS = (*_OPERATIONS, "info", "presets", "doctor", "tune")
# What other tools call these jobs. Typer suggests only what is spelled alike.
_OTHER_NAMES = {
    **dict.fromkeys(("resize", "thumbnail", "convert", "crop"), "resample"),
    "stats": "reduce",
    "dequantize": "decode",
}


def app_for(first_argument: str | None) -> typer.Typer:
    """If that names a command, the app has no other: Typer takes as long to build one as a small picture takes."""
    if first_argument in _OTHER_NAMES:
        raise UsageError(f"there is no command {first_argument!r}. Did you mean {_OTHER_NAMES[first_argument]!r}?")
    app = _group(add_completion=first_argument not in _COMMANDS, pretty_exceptions_enable=False)
    app.callback()(_options)
    for name in [first_argument] if first_argument in _COMMANDS else _COMMANDS:
        if name == "tune":
            app.add_typer(_tuning(), name=name)
        elif name in _OPERATIONS:
            app.command(cls=GroupedCommand)(command_of(_function(name), run_batch))
        else:
            app.command(cls=GroupedCommand)({"presets": presets, "doctor": doctor}.get(name) or _function(name))
    return app


def _group(**settings: Any) -> typer.Typer:
    # Plain text: Rich would take longer to import than the help takes to print, and would read file names as markup.
    context = {"help_option_names": ["-h", "--help"], "max_content_width": 120}
    return typer.Typer(no_args_is_help=True, rich_markup_mode=None, context_settings=context, **settings)


def _function(name: str) -> Callable[..., Any]:
    """A command's function has the name of its module."""
    function: Callable[..., Any] = getattr(importlib.import_module(f"tiletool.cli.{name}"), name)
    return function


def _tuning() -> typer.Typer:
    from tiletool.cli.tune import EXAMPLES, HELP, tune

    summary = HELP.partition("\n")[0]
    app = _group(help=summary, short_help=summary)
    for name in _OPERATIONS:
        app.command(cls=GroupedCommand, help=HELP.format(example=EXAMPLES[name]))(command_of(_function(name), tune))
    return app


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print_data(f"tiletool {version('tiletool')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Fast, exact resampling, reduction and decoding of pictures and tensors, on CPUs and CUDA."""


def presets(name: Annotated[str | None, typer.Argument(metavar="NAME", help="The preset to print.")] = None) -> None:
    """List the presets, or print one as TOML, ready to edit.

    Examples:
      tiletool presets
      tiletool presets default > mine.toml
    """
    from tiletool.runtime.presets import preset_text, shipped_presets

    if name is not None:
        print_data(preset_text(name))
        return
    descriptions = shipped_presets()
    width = max(map(len, descriptions))
    print_data("\n".join(f"{preset:<{width}}  {description}" for preset, description in descriptions.items()))


def doctor() -> None:
    """Show versions, processors and the cache, and check the kernels on each device.

    Examples:
      tiletool doctor
    """
    from tiletool.tuning.diagnosis import diagnose

    is_healthy = True
    for finding in diagnose():
        print_data(f"{'ok' if finding.ok else 'FAILED':<6}  {finding.subject}: {finding.detail}")
        is_healthy &= finding.ok
    raise typer.Exit(0 if is_healthy else 1)
