"""A job's launches without data: for its plan, its generated source, and the check of a preset."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tile_engine import Kernel, Placeholder
from tiletool.ops.decoding.fusion import decoding
from tiletool.ops.decoding.packed import Packed, Part
from tiletool.ops.decoding.plain import elements
from tiletool.ops.decoding.views import sketched
from tiletool.ops.presets import Preset, Table
from tiletool.ops.reducing.job import Job, launch_shapes, plan_job, without_reduced
from tiletool.ops.reducing.kernels import finishing_kernel
from tiletool.ops.reduction import Reduction
from tiletool.ops.sample_types import stored_as
from tiletool.ops.stored import StoredView

_LARGE = 100_003
# For each layout, a large and ragged shape whose middle axis it reduces.
_TRIALS = {
    "short": (_LARGE, 3, 1),
    "small": (_LARGE, 41, 3),
    "inner": (_LARGE, _LARGE, 1),
    "channels": (_LARGE, _LARGE, 3),
    "narrow": (_LARGE, _LARGE, 101),
    "outer": (_LARGE, _LARGE, _LARGE),
}


class Sketch(NamedTuple):
    kernel: Kernel
    table: Table
    arguments: dict[str, Any]


def sketches(job: Job, resumes: bool = False, packed: Packed | None = None) -> Iterator[Sketch]:
    """The launches that take each stage's input whole."""
    formulas = job.formulas
    for level, stage in enumerate(job.stages):
        finishes = level == len(job.stages) - 1 and not resumes
        launcher = job.launcher(level, resumes and stage.steps_by_rows, finishes, bool(packed) and not level)
        read = formulas.state_types if level else [stored_as(formulas.sample)]
        for _, _, shape in launch_shapes(stage, stage.whole):
            inputs = [Placeholder(launcher.input_shape(shape), dtype) for dtype in read]
            outputs = [Placeholder(without_reduced(shape), dtype) for dtype in job.output_types(finishes)]
            kernel = launcher.kernel
            arguments = launcher.arguments(inputs, outputs, job.numbers_for(level, stage.whole, shape[2]))
            if packed and not level and 0 not in shape:
                kernel, arguments = decoding(kernel, arguments, sketched(packed, inputs[0].shape))
            yield Sketch(kernel, launcher.table, arguments)


def check_table(preset: Preset, layout: str, target: str) -> None:
    """Plans a job with one table, so that a wrong one is refused at once."""
    single, double = np.dtype(np.float32), np.dtype(np.float64)
    shape, packed = _TRIALS.get(layout.removeprefix("packed_"), _TRIALS["short"]), None
    if layout.startswith("packed_"):
        packed = Packed.of(shape, {"codes": Part("", StoredView(np.broadcast_to(single.type(), shape)))}, elements)
    job = plan_job(shape, single, Reduction(("sum",), (1,)), (0, 1, 2), preset, target)
    if layout == "finish":
        launcher = finishing_kernel(job.formulas, preset, target)
        launcher.kernel.plan(launcher.arguments([Placeholder((_LARGE,), double)], [Placeholder((_LARGE,), single)], {}))
        return
    for kernel, _, arguments in sketches(job, resumes=job.stages[0].steps_by_rows, packed=packed):
        kernel.plan(arguments)
