"""The engine's refusals."""

from collections.abc import Iterable


class EngineError(ValueError):
    """A definition, a partitioning or a launch that the engine refuses. The message says why."""


class CapacityError(EngineError):
    """These sizes need more stage memory than a block may have. Smaller tiles, or no stage, would fit."""


class DeviceError(RuntimeError):
    """The device that was asked for is missing or has failed."""


def unknown_name(what: str, name: str, known: Iterable[str]) -> str:
    """A message for a name that is none of the `known` ones, with the near miss if there is one."""
    import difflib

    known = sorted(known)
    near = difflib.get_close_matches(name, known, n=1)
    way_out = f"Did you mean {near[0]!r}?" if near else f"The choices are {', '.join(known) or 'none'}."
    return f"there is no {what} {name!r}. {way_out}"
