"""Runs a plan: each stage asks the one before for a piece at a time, and the first asks for samples."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

from tiletool.ops.decode.fusion import decoding
from tiletool.ops.decode.pieces import View
from tiletool.ops.reduce.budget import Budget
from tiletool.ops.reduce.feeds import Pieces
from tiletool.ops.reduce.kernels import finishing_kernel
from tiletool.ops.reduce.plan import ReducePlan, launch_shapes, without_reduced
from tiletool.ops.reduce.stages import Cut
from tiletool.runtime.device import Device
from tiletool.tensor.sample_types import DType


class Cascade:
    """Computes a run of the last stage's `outputs`.

    `feed` is given every run of samples that will be needed, in order, so that it can read ahead.
    """

    def __init__(
        self,
        plan: ReducePlan,
        outputs: range,
        budget: Budget,
        device: Device,
        jobs: int,
        feed: Callable[[Iterator[range]], Pieces],
    ) -> None:
        self._job, self._outputs, self._budget, self._device, self._jobs = plan, outputs, budget, device, jobs
        self._last = len(plan.stages) - 1
        self._samples = feed(run for part in self._parts() for run in self._sample_runs(self._last, part))

    def pieces(self, finishes: bool, into: Sequence[Any] | None = None) -> Iterator[list[Any]]:
        """Consecutive runs of the results, or of the unfinished states. They are new arrays, or views of `into`."""
        types, last = self._job.output_types(finishes), self._job.stages[-1]

        def target(run: range) -> list[Any]:
            return self._empty(run, types) if into is None else [array[run.start : run.stop] for array in into]

        with closing(self._samples):
            for part in self._parts():
                is_whole_rows = part.start % last.inner == part.stop % last.inner == 0
                is_one_step = is_whole_rows and not last.resumes(self._budget.limits[-1])
                if not finishes or (is_one_step and (into is not None or len(part) <= self._budget.results)):
                    yield self._fill(self._last, part, target(part), finishes)
                else:
                    yield from self._finished(part, target)

    def _parts(self) -> Iterator[range]:
        return _spans(self._outputs, self._budget.outputs)

    def _finished(self, part: range, target: Callable[[range], list[Any]]) -> Iterator[list[Any]]:
        plan, states = self._job, self._states(self._last, part)
        launcher = finishing_kernel(plan.formulas, plan.preset, plan.device)
        for run in _spans(part, self._budget.results):
            inputs = [state[run.start - part.start : run.stop - part.start] for state in states]
            launcher.kernel.run(launcher.arguments(inputs, results := target(run), plan.numbers), jobs=self._jobs)
            yield results

    def _sample_runs(self, level: int, outputs: range) -> Iterator[range]:
        for cut in self._job.stages[level].cuts(outputs, self._budget.limits[level]):
            yield from self._sample_runs(level - 1, cut.inputs) if level else [cut.inputs]

    def _states(self, level: int, outputs: range) -> list[Any]:
        if level < 0:
            samples = next(self._samples)
            return [samples if isinstance(samples, View) else self._device.upload(samples)]
        return self._fill(level, outputs, self._empty(outputs, self._job.formulas.state_types), finishes=False)

    def _fill(self, level: int, outputs: range, arrays: list[Any], finishes: bool) -> list[Any]:
        for cut in self._job.stages[level].cuts(outputs, self._budget.limits[level]):
            rest = [array[cut.output - outputs.start :] for array in arrays]
            fold_cut(self._job, level, cut, self._states(level - 1, cut.inputs), rest, finishes, self._jobs)
        return arrays

    def _empty(self, run: range, types: Sequence[DType]) -> list[Any]:
        return [self._device.empty([len(run)], dtype) for dtype in types]


def fold_cut(
    plan: ReducePlan, level: int, cut: Cut, inputs: Sequence[Any], outputs: Sequence[Any], finishes: bool, jobs: int
) -> None:
    """All the arrays are flat. The cut's outputs go at the start of `outputs`."""
    stage, launcher = plan.stages[level], plan.launcher(level, cut.first > 0, finishes, isinstance(inputs[0], View))
    chunks = max(1, -(-cut.rows // stage.chunk))
    outputs = [array[: cut.batch * chunks * cut.width].reshape(cut.batch, chunks, cut.width) for array in outputs]
    for rows, kept, shape in launch_shapes(stage, cut):
        sources = [_rows_of(array, cut, rows, shape, launcher.input_shape(shape)) for array in inputs]
        targets = [array[:, kept].reshape(without_reduced(shape)) for array in outputs]
        kernel, arguments = (
            launcher.kernel,
            launcher.arguments(sources, targets, plan.numbers_for(level, cut, shape[2])),
        )
        if isinstance(sources[0], View) and "source" in launcher.used:
            kernel, arguments = decoding(kernel, arguments, sources[0])
        kernel.run(arguments, jobs=jobs)


def _rows_of(flat: Any, cut: Cut, rows: slice, launched: Sequence[int], shape: tuple[int, ...]) -> Any:
    """Some rows of each of the cut's batches. `shape` is `launched`, perhaps with its last axes run together."""
    if not isinstance(flat, View):
        return flat.reshape(cut.batch, cut.rows, cut.width)[:, rows].reshape(shape)
    strides = [cut.rows * cut.width, launched[2] * cut.width, cut.width][: len(shape) - 1]
    return View(flat.piece, flat.offset + rows.indices(cut.rows)[0] * cut.width, shape, (*strides, 1))


def _spans(whole: range, step: int) -> Iterator[range]:
    return (range(start, min(start + step, whole.stop)) for start in whole[::step])
