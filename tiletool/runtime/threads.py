"""Working ahead on other threads. Codecs and kernels release the interpreter lock."""

import contextvars
import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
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


def on_every_thread(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """The results in order. Each thread fetches its own next item, and none does after an error."""
    waiting, results = deque(enumerate(items)), dict[int, R]()

    def drain(_: int) -> None:
        try:
            while True:
                try:
                    place, item = waiting.popleft()
                except IndexError:
                    return
                results[place] = function(item)
        finally:
            waiting.clear()

    count = min(threads, len(items))
    list(in_turns(drain, range(count), ahead=count))
    return [results[place] for place in range(len(items))]
