"""Loads and stores of some of a vector's lanes. Where a processor has none, LLVM would branch on every lane."""

from typing import TYPE_CHECKING

from tile_engine.cpu.syntax import suffix, type_name
from tile_engine.expr import BOOL, DType, Expr

if TYPE_CHECKING:
    from tile_engine.cpu.values import Values

_PAGE = 4096


def masked_load(code: "Values", dtype: DType, pointer: str, mask: Expr) -> str:
    """The other lanes are 0. They may be read all the same, if that cannot fault."""
    kind, lanes = type_name(dtype, mask.lanes), (type_name(BOOL, mask.lanes), code.value(mask))
    intrinsic = f"llvm.masked.load.{suffix(dtype, mask.lanes)}.p0"

    def arguments(address: str, enabled: str) -> list[tuple[str, str]]:
        return [("ptr", address), ("i32", "1"), (lanes[0], enabled), (kind, "zeroinitializer")]

    if dtype.itemsize >= code.processor.smallest_masked:
        return code.call(kind, intrinsic, arguments(pointer, lanes[1]))
    if code.processor.guards_only_pages:
        pointer = code.assign(f"select i1 {code.reduced_mask('or', mask)}, ptr {pointer}, ptr @zeros")
        within = code.assign(f"and i64 {code.assign(f'ptrtoint ptr {pointer} to i64')}, {_PAGE - 1}")
        is_safe = code.assign(f"icmp sle i64 {within}, {_PAGE - mask.lanes * dtype.itemsize}")
    else:
        is_safe = code.reduced_mask("and", mask)
    whole, partial, done = _branches(code, is_safe)
    plain = code.assign(f"load {kind}, ptr {pointer}, align 1")
    plain = code.assign(f"select {' '.join(lanes)}, {kind} {plain}, {kind} zeroinitializer")
    code.jump(done)
    code.start(partial)
    body = [f"  %loaded = {code.called(kind, intrinsic, arguments('%a0', '%a1'))}", f"  ret {kind} %loaded"]
    by_lane = _out_of_line(code, kind, intrinsic, [("ptr", pointer), lanes], body)
    code.jump(done)
    code.start(done)
    return code.assign(f"phi {kind} [{plain}, %{whole}], [{by_lane}, %{partial}]")


def masked_store(code: "Values", dtype: DType, pointer: str, mask: Expr, stored: str) -> None:
    kind, lanes = type_name(dtype, mask.lanes), (type_name(BOOL, mask.lanes), code.value(mask))
    intrinsic = f"llvm.masked.store.{suffix(dtype, mask.lanes)}.p0"

    def arguments(value: str, address: str, enabled: str) -> list[tuple[str, str]]:
        return [(kind, value), ("ptr", address), ("i32", "1"), (lanes[0], enabled)]

    if dtype.itemsize >= code.processor.smallest_masked:
        code.call("void", intrinsic, arguments(stored, pointer, lanes[1]))
        return
    _, partial, done = _branches(code, code.reduced_mask("and", mask))
    code.lines.append(f"  store {kind} {stored}, ptr {pointer}, align 1")
    code.jump(done)
    code.start(partial)
    body = _store_of_first_lanes(dtype, mask.lanes, code.called("void", intrinsic, arguments("%a0", "%a1", "%a2")))
    code.declare(f"i{mask.lanes}", f"llvm.cttz.i{mask.lanes}", [(f"i{mask.lanes}", ""), ("i1", "")])
    _out_of_line(code, "void", intrinsic, [(kind, stored), ("ptr", pointer), lanes], body)
    code.jump(done)
    code.start(done)


def _store_of_first_lanes(dtype: DType, lanes: int, otherwise: str) -> list[str]:
    """Most masks are of those. They are copied in a run for each bit of their number, from the shortest up."""
    kind, bits, element = type_name(dtype, lanes), f"i{lanes}", type_name(dtype)
    lines = [
        f"  %held = alloca {kind}",
        f"  %bits = bitcast {type_name(BOOL, lanes)} %a2 to {bits}",
        f"  %carried = add {bits} %bits, 1",
        f"  %stray = and {bits} %carried, %bits",
        f"  %are_first = icmp eq {bits} %stray, 0",
        "  br i1 %are_first, label %first, label %any",
        "any:",
        f"  {otherwise}",
        "  ret void",
        "first:",
        f"  store {kind} %a0, ptr %held",
        f"  %own_count = call {bits} @llvm.cttz.{bits}({bits} %carried, i1 false)",
        f"  %count = {'zext' if lanes < 64 else 'trunc' if lanes > 64 else 'bitcast'} {bits} %own_count to i64",
    ]
    for run in (1 << power for power in range(lanes.bit_length())):
        lines += [
            f"  %bit{run} = and i64 %count, {run}",
            f"  %has{run} = icmp ne i64 %bit{run}, 0",
            f"  br i1 %has{run}, label %copy{run}, label %after{run}",
            f"copy{run}:",
            f"  %at{run} = and i64 %count, {-2 * run}",
            f"  %from{run} = getelementptr {element}, ptr %held, i64 %at{run}",
            f"  %to{run} = getelementptr {element}, ptr %a1, i64 %at{run}",
            f"  %run{run} = load {type_name(dtype, run)}, ptr %from{run}, align 1",
            f"  store {type_name(dtype, run)} %run{run}, ptr %to{run}, align 1",
            f"  br label %after{run}",
            f"after{run}:",
        ]
    return [*lines, "  ret void"]


def _branches(code: "Values", takes_whole: str) -> tuple[str, str, str]:
    """Starts the first of these labels: for a whole vector, for its lanes, and where they meet."""
    whole, partial, done = map(code.fresh, ("whole", "partial", "done"))
    code.lines.append(f"  br i1 {takes_whole}, label %{whole}, label %{partial}")
    code.start(whole)
    return whole, partial, done


def _out_of_line(code: "Values", result: str, intrinsic: str, args: list[tuple[str, str]], body: list[str]) -> str:
    """Calls a function with this body, whose arguments are %a0, %a1 and so on."""
    name, formal = intrinsic.removeprefix("llvm."), ", ".join(f"{kind} %a{at}" for at, (kind, _) in enumerate(args))
    code.declarations["\n".join([f"define private {result} @{name}({formal}) noinline cold {{", *body, "}"])] = None
    return code.call(result, name, args)
