"""A kernel: definitions and a partitioning, ready to be planned, printed and run on one device."""

import pickle
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tile_engine.cache import cached, engine_version
from tile_engine.definition import Definition
from tile_engine.errors import EngineError
from tile_engine.launch import Arguments, Runner, TableRunner
from tile_engine.layout import byte_reach
from tile_engine.partitioning import Partitioning
from tile_engine.signature import Placeholder, Signature, names_in, parameters_in
from tile_engine.step import Plan, Sizes, Step

if TYPE_CHECKING:
    from tile_engine.planning.plan import Planner

_MOST_LAUNCHES_KEPT = 256


class Kernel:
    """Computes one definition, or several over the same axes, on "cpu", "cuda" or "cuda:N".

    Arguments go by name: the arrays, and the parameters that their shapes do not settle. An output is named after its
    definition, and is allocated unless it is given. Code is compiled at the first run, once for all sizes.
    """

    def __init__(
        self,
        definitions: Definition | Sequence[Definition],
        partitioning: Partitioning | None = None,
        device: str = "cpu",
    ) -> None:
        self._is_single = isinstance(definitions, Definition)
        outputs = [definitions] if isinstance(definitions, Definition) else list(definitions)
        self._outputs = [definition.name for definition in outputs]
        if not outputs or len(set(self._outputs)) < len(outputs):
            raise EngineError("a kernel has one or more definitions, with different names.")
        self.definitions, self.partitioning, self.device = tuple(outputs), partitioning or Partitioning(), device
        self._runner = _runner_for(device)
        # A pickle holds bytecode and NumPy's types.
        key = f"{engine_version()} {sys.version} {np.__version__} {outputs} {self.partitioning} {self._runner.target}"
        outlines, self._signature, self._unused = pickle.loads(cached(key, self._outlined))
        self._steps = [
            Step(f"{key} {number}", outline, partial(self._planner, number), self._runner)
            for number, outline in enumerate(outlines)
        ]
        self._launches: dict[tuple[Any, ...], _Prepared] = {}

    def plan(self, arguments: Mapping[str, Any]) -> list[Plan]:
        """The numbers of each launch that `run` would make. There are two if blocks share a fold."""
        values, arrays = self._described(arguments)
        return [step.plan(values, arrays) for step in self._steps]

    def source(self, arguments: Mapping[str, Any]) -> list[str]:
        """The CUDA C++ or LLVM IR of each launch."""
        _, arrays = self._described(arguments)
        addresses = {name: self._address_or_zero(name, array) for name, array in arrays.items()}
        return [self._runner.source(step.variant(arrays, addresses)) for step in self._steps]

    def run(self, arguments: Mapping[str, Any], *, jobs: int | None = None) -> Any:
        """The output array, or a tuple of them. `jobs` limits the CPU's threads, and never changes the result.

        A GPU takes CuPy arrays and queues the work on CuPy's current stream, or takes NumPy arrays and gives them back.
        """
        return self.run_each([arguments], jobs=jobs)[0]

    def run_each(self, items: Sequence[Arguments], *, jobs: int | None = None) -> list[Any]:
        """What `run` gives for each set of arguments. On a GPU they share one launch, whatever their sizes.

        None may write what another reads or writes.
        """
        if jobs is not None and jobs < 1:
            raise EngineError(f"jobs is {jobs}, and must be at least 1.")
        for arguments in items:
            for name in self._outputs:
                _check_writable(name, arguments.get(name))
        results = self._runner.on_device(list(map(self._used, items)), self._outputs, partial(self._launch, jobs))
        return [outputs[0] if self._is_single else tuple(outputs) for outputs in results]

    @cached_property
    def _planners(self) -> "list[Planner]":
        from tile_engine.planning.plan import planners_of

        return planners_of(self.definitions, self.partitioning, self._runner.target)

    def _planner(self, step: int) -> "Planner":
        return self._planners[step]

    def _outlined(self) -> bytes:
        outlines = [planner.outline() for planner in self._planners]
        arrays = {name: array for outline in outlines for name, array in outline.arrays.items()}
        parameters = parameters_in(parameter for outline in outlines for parameter in outline.parameters)
        signature = Signature(arrays, [name for outline in outlines for name in outline.outputs], parameters)
        return pickle.dumps((outlines, signature, names_in(self.definitions).difference(arrays, signature.parameters)))

    def _used(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        """A caller need not know what the simplifier has done away with."""
        return {name: arguments[name] for name in arguments if name not in self._unused} if self._unused else arguments

    def _launch(self, jobs: int | None, items: Sequence[Arguments]) -> list[list[Any]]:
        placed = list(map(self._placed, items))
        if len(placed) > 1 and isinstance(self._runner, TableRunner):
            for step in self._steps:
                if rows := [(prepared.sizes[step], arrays) for prepared, arrays, _ in placed if step in prepared.sizes]:
                    step.run_together(self._runner, rows)
        else:
            for prepared, arrays, addresses in placed:
                for step, sizes in prepared.sizes.items():
                    run = prepared.runs.get(step) or prepared.runs.setdefault(step, step.prepare(sizes))
                    run([arrays[name] for name in sizes.layouts], [addresses[name] for name in sizes.layouts], jobs)
        return [[arrays[name] for name in self._outputs] for _, arrays, _ in placed]

    def _placed(self, arguments: Arguments) -> tuple["_Prepared", dict[str, Any], dict[str, int]]:
        """With all its arrays, those that it allocates too, and their addresses."""
        addresses, key = self._identified(arguments)
        if (prepared := self._launches.get(key)) is None:
            if len(self._launches) >= _MOST_LAUNCHES_KEPT:
                self._launches.clear()
            prepared = self._launches[key] = self._prepare(arguments, addresses)
        arrays = dict(arguments)
        for name in self._signature.outputs:
            if name in addresses:
                self._check_apart(name, arrays, addresses, prepared.reaches)
        for name, placeholder in prepared.to_allocate.items():
            arrays[name] = self._runner.empty(placeholder.shape, np.dtype(placeholder.dtype))
            addresses[name] = self._runner.address(name, arrays[name])
        return prepared, arrays, addresses

    def _identified(self, arguments: Mapping[str, Any]) -> tuple[dict[str, int], tuple[Any, ...]]:
        """The arrays' addresses, and all that a prepared launch depends on."""
        numbers, addresses, key = dict(arguments), {}, list[Any](arguments)
        for name in self._signature.arrays:
            if name in numbers:
                addresses[name] = address = self._runner.address(name, array := numbers.pop(name))
                key += array.shape, array.strides, array.dtype, address % self._runner.target.alignment
        are_ints = {int}.issuperset(map(type, numbers.values()))  # Others may be equal and differ: 0.0, -0.0, False.
        return addresses, (*key, *(numbers.values() if are_ints else map(repr, numbers.values())))

    def _described(self, arguments: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        values, shapes = self._signature.bind(self._used(arguments))
        return values, {
            name: arguments[name] if name in arguments else Placeholder(shapes[name], array.dtype)
            for name, array in self._signature.arrays.items()
        }

    def _address_or_zero(self, name: str, array: Any) -> int:
        return 0 if isinstance(array, Placeholder | np.ndarray) else self._runner.address(name, array)

    def _prepare(self, arguments: Mapping[str, Any], addresses: Mapping[str, int]) -> "_Prepared":
        values, arrays = self._described(arguments)
        for name in self._outputs:
            if name not in arguments and any(name in step.outline.inputs for step in self._steps):
                raise EngineError(f"{name} is read as well as written, so it must be given.")
        sizes = {step: own for step in self._steps if (own := step.sizes(values, arrays, addresses))}
        to_allocate = {name: array for name, array in arrays.items() if name not in arguments}
        return _Prepared(to_allocate, sizes, {}, {name: byte_reach(arrays[name]) for name in addresses})

    def _check_apart(
        self, name: str, arrays: Mapping[str, Any], addresses: Mapping[str, int], reaches: Mapping[str, tuple[int, int]]
    ) -> None:
        output = arrays[name]
        first, stop = addresses[name] + reaches[name][0], addresses[name] + reaches[name][1]
        for other, address in addresses.items():
            may_overlap = other != name and address + reaches[other][0] < stop and first < address + reaches[other][1]
            if may_overlap and (not isinstance(output, np.ndarray) or np.shares_memory(output, arrays[other])):
                raise EngineError(f"the output {name} shares memory with {other}. Give it memory of its own.")


class _Prepared(NamedTuple):
    to_allocate: dict[str, Placeholder]
    sizes: dict[Step, Sizes]
    runs: dict[Step, Callable[..., None]]  # Each is made when it is first needed.
    reaches: dict[str, tuple[int, int]]


def _check_writable(name: str, output: Any) -> None:
    if isinstance(output, np.ndarray) and not output.flags.writeable:
        raise EngineError(f"the output {name} is read-only.")
    strides = getattr(output, "strides", ())
    if 0 in strides and output.size and any(n > 1 and not step for n, step in zip(output.shape, strides, strict=True)):
        raise EngineError(f"the output {name} has a stride of 0, so its elements share memory.")


def _runner_for(device: str) -> Runner:
    if device == "cpu":
        from tile_engine.cpu.runner import CpuRunner

        return CpuRunner()
    if match := re.fullmatch(r"cuda(?::([0-9]+))?", device):
        from tile_engine.cuda.runner import CudaRunner

        return CudaRunner(int(match[1] or 0))
    raise EngineError(f'a device is "cpu", "cuda" or "cuda:N", not {device!r}.')
