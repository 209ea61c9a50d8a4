"""What the public functions say of a wrong call: a keyword's near miss, and keywords in place of flags."""

import functools
import inspect
import re
from collections.abc import Callable, Collection
from typing import ParamSpec, TypeVar

from tile_engine import unknown_name
from tiletool.errors import InputError, UsageError

P = ParamSpec("P")
R = TypeVar("R")

_FLAG = re.compile(r"(?<![^\s`])--([a-z-]+)(?: (rgba?|gray)\b)?")


def public(function: Callable[P, R]) -> Callable[P, R]:
    names = inspect.signature(function).parameters.keys()

    @functools.wraps(function)
    def called(*arguments: P.args, **keywords: P.kwargs) -> R:
        for unknown in keywords.keys() - names:
            raise TypeError(f"{function.__name__}: {unknown_name('keyword', unknown, list(names))}")
        try:
            return function(*arguments, **keywords)
        except (InputError, UsageError) as error:
            error.args = (_with_keywords(str(error), names),)
            raise

    return called


def _with_keywords(message: str, names: Collection[str]) -> str:
    """A way out that only the command has is left out."""

    def keyword(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        return f"{name}={flag[2]!r}" if flag[2] else f"`{name}`"

    subject, colon, text = message.rpartition(": ")  # A file's name may look like anything.
    cause, *ways_out = re.split(r"(?<=\.) (?=[A-Z`-])", text)
    usable = (each for each in ways_out if all(flag.replace("-", "_") in names for flag, _ in _FLAG.findall(each)))
    return subject + colon + _FLAG.sub(keyword, " ".join([cause, *usable]))
