"""Works launch values out on the host."""

import marshal
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from tile_engine.errors import EngineError
from tile_engine.expr import Expr, Op, walk
from tile_engine.simplify import INTEGER_FUNCTIONS


class Evaluator:
    """A function from the parameters to these values. It is compiled, since it runs for every new size."""

    def __init__(self, values: Sequence[Expr]) -> None:
        names: dict[Expr, str] = {}
        lines = ["def evaluate(parameters):"]
        for node in walk(values):
            names[node] = f"v{len(names)}"
            lines.append(f"    {names[node]} = {_formula(node, [names[arg] for arg in node.args])}")
        lines.append(f"    check([0, {', '.join(names.values())}])")
        lines.append(f"    return [{', '.join(names[value] for value in values)}]")
        self._code = marshal.dumps(compile("\n".join(lines), "<launch values>", "exec"))  # so that it can be pickled

    @cached_property
    def evaluate(self) -> Callable[[Mapping[str, Any]], list[int]]:
        scope: dict[str, Any] = {"check": _check_range, **{op.name: each for op, each in INTEGER_FUNCTIONS.items()}}
        exec(marshal.loads(self._code), scope)
        return scope["evaluate"]  # type: ignore[no-any-return]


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
        case Op.MINIMUM | Op.MAXIMUM:
            return f"{args[0]} if {args[0]} {'<' if node.op is Op.MINIMUM else '>'} {args[1]} else {args[1]}"
    return f"{node.op.name}({', '.join(args)})"


def _check_range(values: list[int]) -> None:
    # Python's integers never wrap, and the kernel's would.
    if min(values) < -(1 << 63) or max(values) >= 1 << 63:
        raise EngineError(f"with these sizes an index reaches {max(values, key=abs):,}, which needs more than 64 bits.")
