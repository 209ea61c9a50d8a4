"""An output is some lazy tensors and a sink, which pulls their samples through a delivery."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from tiletool.batch.outcomes import Facts, Outcome
from tiletool.batch.workers import Share
from tiletool.errors import listening, made_within, warn
from tiletool.formats.opening import blaming_tensor
from tiletool.runtime.execution import Execution
from tiletool.runtime.executor import Computation, Executor, result_of
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Description
from tiletool.tensor.tensor import Tensor


class Item(NamedTuple):
    """What becomes of one of an input's tensors."""

    name: str | None
    input_shape: tuple[int, ...]
    results: Mapping[Any, Tensor]  # by what the sink calls them
    mapping: Callable[[], tuple[Any, ...]] = tuple  # the rest of `Facts`, which takes time

    @property
    def size(self) -> int:
        """Its weight in the progress of a job."""
        return max(1, math.prod(self.input_shape))

    @property
    def description(self) -> Description:
        """Of the first result."""
        return next(iter(self.results.values())).description

    def computations(self, execution: Execution) -> list[Computation]:
        """They run one after the other."""
        every = (result_of(tensor, execution).computation for tensor in self.results.values())
        return list({id(each): each for each in every}.values())

    def facts(self) -> Facts:
        return Facts(self.name, self.input_shape, self.description.shape, *self.mapping())


class Sink(ABC):
    def check(self, items: Sequence[Item]) -> None:  # noqa: B027
        """Refuse what it cannot take."""

    def memory(self, items: Sequence[Item], execution: Execution) -> int:
        """The bytes that it holds, beside those of the computations."""
        return 0

    @abstractmethod
    def take(self, items: Sequence[Item], delivery: "Delivery") -> None: ...


class Output(NamedTuple):
    items: Sequence[Item]
    sink: Sink
    loses_location: bool = False


@dataclass
class Delivery:
    """What a sink works with."""

    outcome: Outcome
    share: Share
    advance: Callable[[Item, float], None] = lambda *_: None
    check_inputs: Callable[[], None] = lambda: None  # refuses a result whose inputs have changed since work began

    def deliver(self, output: Output) -> None:
        most = max(each.memory for item in output.items for each in item.computations(self.share.execution))
        with self.share.reserved(most + output.sink.memory(output.items, self.share.execution)):
            output.sink.take(output.items, self)

    def executor(self, item: Item) -> Executor:
        return Executor(lambda fraction: self.advance(item, fraction), self.share.helpers(item.name))

    def runs(self, item: Item, key: Any) -> Iterator[Samples]:
        """One result's samples in C order."""
        runs = self.executor(item).runs(item.results[key], self.share.execution)
        yield from runs if item.name is None else made_within(partial(naming, item), runs)
        self.advance(item, 1)

    def print_values(self, values: dict[str, Any]) -> None:
        """A line of JSON on standard output, which starts with the input's name."""
        import json

        self.check_inputs()
        print_line = self.share.print_line or self.outcome.lines.append
        print_line(json.dumps({"input": self.outcome.job.input} | values, allow_nan=False))


@contextlib.contextmanager
def naming(item: Item) -> Iterator[None]:
    """Errors and warnings inside say which tensor they are about."""
    prefix = "" if item.name is None else f"tensor {item.name}: "
    with blaming_tensor(item.name), listening(lambda caveat: warn(f"{prefix}{caveat}", type(caveat))):
        yield
