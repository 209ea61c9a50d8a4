"""Making one Typer command of a function that parses an operation's options and one that does something with it."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from tiletool.batch.planning import Request

_CONTEXT = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
_LEAVE_RESULTS_ALONE = ("--output", "--max-pixels")
_LISTS_AS_TEXT = ("--size", "--format")  # in resume records, whether they are listed or repeated


def command_of(parse: Callable[..., "Request"], handle: Callable[..., None]) -> Callable[..., None]:
    """A command with the name and help of `parse`, and the options of both functions.

    `handle` takes the request first. Any other parameter of it whose type is a dataclass stands for that class's
    fields, which is how commands share a group of options.
    """
    own = list(inspect.signature(parse).parameters.values())
    _, *wanted = inspect.signature(handle).parameters.values()

    def command(context: typer.Context, **values: Any) -> None:
        request = parse(**{parameter.name: values[parameter.name] for parameter in own})
        flags = {option.name: max(option.opts, key=len) for option in context.command.params}
        # Defaults are left out, so that a new option in a later release does not outdate resume records.
        given = {flags[each.name]: values[each.name] for each in own if values[each.name] != each.default}
        options = {flag: value for flag, value in given.items() if flag not in _LEAVE_RESULTS_ALONE}
        options |= {flag: ",".join(options[flag]) for flag in _LISTS_AS_TEXT if isinstance(options.get(flag), list)}
        request = dataclasses.replace(request, name=parse.__name__, options=options)
        handle(request, **{parameter.name: _gathered(parameter, values) for parameter in wanted})

    parameters = [*own, *(field for parameter in wanted for field in _fields(parameter))]
    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    command.__signature__ = inspect.Signature([_CONTEXT, *keywords])  # type: ignore[attr-defined]
    command.__name__, command.__doc__ = parse.__name__, parse.__doc__
    return command


def _fields(parameter: inspect.Parameter) -> list[inspect.Parameter]:
    if not dataclasses.is_dataclass(parameter.annotation):
        return [parameter]
    return [
        inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type)
        for field in dataclasses.fields(parameter.annotation)
    ]


def _gathered(parameter: inspect.Parameter, values: dict[str, Any]) -> Any:
    group: Any = parameter.annotation
    if not dataclasses.is_dataclass(parameter.annotation):
        return values[parameter.name]
    return group(**{field.name: values[field.name] for field in dataclasses.fields(group)})
