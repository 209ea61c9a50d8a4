"""A command's help in plain text, with its options in groups and its examples last."""

import inspect
from typing import Any

from typer.core import TyperCommand

from tiletool.cli.options import SHARED_GROUPS

_EXAMPLES = "\n\nExamples:\n"


class GroupedCommand(TyperCommand):
    """An option's group is its `rich_help_panel`. The examples end the docstring, under a line `Examples:`."""

    def __init__(self, name: str | None, *, help: str | None = None, **settings: Any) -> None:
        text, _, examples = inspect.cleandoc(help or "").partition(_EXAMPLES)
        super().__init__(name, help=text, **settings)
        self.short_help = text.partition("\n")[0]  # or the list of commands would cut it off
        self._examples = [line.strip() for line in examples.splitlines()]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {"Arguments": []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
                group = getattr(parameter, "rich_help_panel", None) or usual
                groups.setdefault(SHARED_GROUPS[-1] if parameter.name == "help" else group, []).append(record)
        for group in sorted(groups, key=lambda name: SHARED_GROUPS.index(name) if name in SHARED_GROUPS else -1):
            if groups[group]:
                with formatter.section(group):
                    formatter.write_dl(groups[group])

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        if self._examples:
            with formatter.section("Examples"):
                for line in self._examples:  # never wrapped, so that they can be pasted
                    formatter.write(f"{' ' * formatter.current_indent}{line}\n")
