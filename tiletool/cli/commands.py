"""Making one Typer command of a function that parses an operation's options and one that does something with it."""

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

    `handle` takes the request first. A parameter whose type is a named tuple stands for that class's fields, which is
    how commands share a group of options.
    """
    own, (_, *others) = _options_of(parse), _options_of(handle)

    def command(context: typer.Context, **values: Any) -> None:
        flags = {option.name: max(option.opts, key=len) for option in context.command.params}
        # Defaults are left out, so that a new option in a later release does not outdate resume records.
        given = {flags[each.name]: values[each.name] for each in own if values[each.name] != each.default}
        options = {flag: value for flag, value in given.items() if flag not in _LEAVE_RESULTS_ALONE}
        options |= {flag: ",".join(options[flag]) for flag in _LISTS_AS_TEXT if isinstance(options.get(flag), list)}
        request = _call(parse, values)._replace(name=parse.__name__, options=options)
        _call(handle, values | {"request": request})

    keywords = [option.replace(kind=inspect.Parameter.KEYWORD_ONLY) for option in (*own, *others)]
    command.__signature__ = inspect.Signature([_CONTEXT, *keywords])  # type: ignore[attr-defined]
    command.__name__, command.__doc__ = parse.__name__, parse.__doc__
    return command


def _is_group(parameter: inspect.Parameter) -> bool:
    return isinstance(parameter.annotation, type) and issubclass(parameter.annotation, tuple)


def _options_of(function: Any) -> list[inspect.Parameter]:
    return [
        option
        for each in inspect.signature(function).parameters.values()
        for option in (_options_of(each.annotation) if _is_group(each) else [each])
    ]


def _call(function: Any, values: dict[str, Any]) -> Any:
    arguments = (
        _call(each.annotation, values) if _is_group(each) else values[each.name]
        for each in inspect.signature(function).parameters.values()
    )
    return function(*arguments)
