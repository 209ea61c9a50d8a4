"""`--dtype` gives pictures of 8 and 16 bits one type, which hides whether their samples are on one range."""

from tiletool.commands.resample.plan import ResampleOptions, ResamplePlan
from tiletool.tensor.meaning import Aspect
from tiletool.tensor.sample_types import full_scale


def aspects_of_range(plan: ResamplePlan, options: ResampleOptions) -> dict[str, Aspect]:
    """What results must share to be stacked."""
    source, method = plan.resampling.source.description, plan.resampling.method
    if options.dtype is None or source.dtype.name not in ("uint8", "uint16"):
        return {}
    shown = f"0 to {full_scale(plan.result.dtype) if method.scales_range else source.white or full_scale(source.dtype)}"
    if options.normalization:  # which evens out all but a number that is given on each input's range
        is_numbered = isinstance(options.background, float) and options.background != 0
        is_painted = is_numbered and (options.pads or method.background is not None)
        return {"range for --background": Aspect(shown, "Give that a colour, such as '#727272'")} if is_painted else {}
    if source.holds_measurements or method.keeps_labels:
        return {}
    return {"range": Aspect(shown, "Give --normalize unit in place of --dtype, or for labels --filter nearest")}
