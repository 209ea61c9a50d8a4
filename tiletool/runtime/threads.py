"""Working ahead on other threads. Codecs and kernels release the interpreter lock."""

import contextvars
import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_turns(function: Callable[[T], R], items: Iterable[T], ahead: int) -> Generator[R, None, None]:
    """The results in order. While one is in use, so many more are being made. A lone item starts no thread."""
    waiting = iter(items)
    if len(first := deque(itertools.islice(waiting, 2))) < 2:
        yield from map(function, first)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(ahead) as pool:
        for item in itertools.chain((first.popleft() for _ in range(2)), waiting):  # popped, to be freed in turn
            done = [pending.popleft().result()] if len(pending) == ahead else []
            pending.append(pool.submit(contextvars.copy_context().run, function, item))
            while done:
                yield done.pop()
        while pending:
            yield pending.popleft().result()
