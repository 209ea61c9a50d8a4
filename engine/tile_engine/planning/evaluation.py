"""Works launch values out on the host."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tile_engine.errors import EngineError
from tile_engine.expr import Expr, Op, walk
from tile_engine.simplify import INTEGER_FUNCTIONS


def evaluator(values: Sequence[Expr]) -> Callable[[Mapping[str, Any]], list[int]]:
    """A function from the parameters to these values. It is compiled, since it runs for every new size."""
    names: dict[Expr, str] = {}
    lines = ["def evaluate(parameters):"]
    for node in walk(values):
        names[node] = f"v{len(names)}"
        lines.append(f"    {names[node]} = {_formula(node, [names[arg] for arg in node.args])}")
    lines.append(f"    check([0, {', '.join(names.values())}])")
    lines.append(f"    return [{', '.join(names[value] for value in values)}]")
    scope: dict[str, Any] = {"check": _check_range, **{op.name: function for op, function in INTEGER_FUNCTIONS.items()}}
    exec("\n".join(lines), scope)
    evaluate: Callable[[Mapping[str, Any]], list[int]] = scope["evaluate"]
    return evaluate


def _formula(node: Expr, args: list[str]) -> str:
    match node.op:
        case Op.CONSTANT:
            return repr(node.data)
        case Op.PARAMETER:
            return f"parameters[{node.data[0]!r}]"
        case Op.LINEAR:
            coefficients, (offset,) = node.data
            return " + ".join(
                [*(f"{count} * {arg}" for count, arg in zip(coefficients, args, strict=True)), str(offset)]
            )
    return f"{node.op.name}({', '.join(args)})"


def _check_range(values: list[int]) -> None:
    # Python's integers never wrap, and the kernel's would.
    if min(values) < -(1 << 63) or max(values) >= 1 << 63:
        raise EngineError(f"with these sizes an index reaches {max(values, key=abs):,}, which needs more than 64 bits.")
