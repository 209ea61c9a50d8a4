"""Expected failures, and warnings. Each message names the cause and the way out."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar, copy_context
from typing import TypeVar

T = TypeVar("T")

CLOSED_PIPE_STATUS = 141  # as if by SIGPIPE, which is what a shell expects


class UsageError(ValueError):
    """The call is wrong: an option, a preset, a device or the choice of outputs. The command exits with 2."""


class InputError(ValueError):
    """One input cannot be processed. The rest of a batch goes on, and the command exits with 1."""


class Stopped(BaseException):
    """The command ends at once, because of a signal or because standard output takes no more."""

    def __init__(self, status: int, cause: str | None = None) -> None:
        self.status, self.cause = status, cause


class Caveat(RuntimeWarning):
    """The result may not be what the user expects."""

    member: str | None = None  # the input that it is about, if that is one of a stack


class MetadataLoss(Caveat):
    """An output would lack some metadata, which matters only where there is an output."""


def _tell_python(caveat: Caveat) -> None:
    if not isinstance(caveat, MetadataLoss):
        warnings.warn(caveat, stacklevel=2)


_listener: ContextVar[Callable[[Caveat], object]] = ContextVar("listener", default=_tell_python)


def warn(message: str, kind: type[Caveat] = Caveat) -> None:
    _listener.get()(kind(message))


@contextlib.contextmanager
def listening(listener: Callable[[Caveat], object]) -> Iterator[None]:
    """Inside, warnings go to `listener`, which may pass them on by `warn`."""
    outer = copy_context()
    token = _listener.set(lambda caveat: outer.copy().run(listener, caveat))
    try:
        yield
    finally:
        _listener.reset(token)


def ignoring(ignored: type[Caveat] = Caveat) -> contextlib.AbstractContextManager[None]:
    return listening(lambda caveat: isinstance(caveat, ignored) or _listener.get()(caveat))


@contextlib.contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Say what an error inside is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


@contextlib.contextmanager
def about_member(path: str) -> Iterator[None]:
    """Errors and warnings inside are about this input of a stack."""

    def pass_on(caveat: Caveat) -> None:
        caveat.member = path
        _listener.get()(caveat)

    with blaming(path), listening(pass_on):
        yield


def made_within(context: Callable[[], contextlib.AbstractContextManager[None]], items: Iterator[T]) -> Iterator[T]:
    """Only the making of each item is inside, so that its user's own errors and warnings are not caught."""
    while True:
        with context():
            latest = list(itertools.islice(items, 1))
        if not latest:
            return
        yield latest.pop()  # popped, to be freed once it has been used


@contextlib.contextmanager
def told_to(fail: Callable[[str], None]) -> Iterator[None]:
    """An input's error inside ends only the block."""
    try:
        yield
    except InputError as error:
        fail(str(error))


def truncated(size: int, place: str = "the picture") -> InputError:
    return InputError(f"the file ends after {size:,} bytes, in the middle of {place}.")
