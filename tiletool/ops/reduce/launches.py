"""A plan's launches without data: for its plan, its generated source, and the check of a preset."""

from collections.abc import Iterator

import numpy as np

from tile_engine import Placeholder
from tiletool.ops.decode.fusion import decoding
from tiletool.ops.decode.packed import Packed
from tiletool.ops.decode.plain import as_packed
from tiletool.ops.decode.views import sketched
from tiletool.ops.reduce.kernels import finishing_kernel
from tiletool.ops.reduce.plan import ReducePlan, launch_shapes, plan_reduction, without_reduced
from tiletool.ops.reduce.reduction import Reduction
from tiletool.runtime.launch import Launch
from tiletool.runtime.presets import Preset
from tiletool.tensor.readers import ArrayReader
from tiletool.tensor.sample_types import stored_as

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


def launches_of(plan: ReducePlan, resumes: bool = False, packed: Packed | None = None) -> Iterator[Launch]:
    """The launches that take each stage's input whole."""
    formulas = plan.formulas
    for level, stage in enumerate(plan.stages):
        finishes = level == len(plan.stages) - 1 and not resumes
        launcher = plan.launcher(level, resumes and stage.steps_by_rows, finishes, bool(packed) and not level)
        read = formulas.state_types if level else [stored_as(formulas.sample)]
        for _, _, shape in launch_shapes(stage, stage.whole):
            inputs = [Placeholder(launcher.input_shape(shape), dtype) for dtype in read]
            outputs = [Placeholder(without_reduced(shape), dtype) for dtype in plan.output_types(finishes)]
            kernel = launcher.kernel
            arguments = launcher.arguments(inputs, outputs, plan.numbers_for(level, stage.whole, shape[2]))
            if packed and not level and 0 not in shape and "source" in launcher.used:
                kernel, arguments = decoding(kernel, arguments, sketched(packed, inputs[0].shape))
            yield Launch(kernel, launcher.table, arguments)


def trial_launches(preset: Preset, layout: str, target: str) -> list[Launch]:
    single, double = np.dtype(np.float32), np.dtype(np.float64)
    shape, packed = _TRIALS.get(layout.removeprefix("packed_"), _TRIALS["short"]), None
    if layout.startswith("packed_"):
        packed = as_packed(ArrayReader(np.broadcast_to(single.type(), shape)))
    plan = plan_reduction(shape, single, Reduction(("sum",), (1,)), (0, 1, 2), preset, target)
    if layout == "finish":
        launcher = finishing_kernel(plan.formulas, preset, target)
        arguments = launcher.arguments([Placeholder((_LARGE,), double)], [Placeholder((_LARGE,), single)], {})
        return [Launch(launcher.kernel, launcher.table, arguments)]
    return list(launches_of(plan, resumes=plan.stages[0].steps_by_rows, packed=packed))
