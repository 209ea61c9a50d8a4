"""Prints a loop program as a CUDA kernel. It takes the arrays and then the parameters, or a table of those."""

from collections.abc import Sequence

from tile_engine.cuda.syntax import ATOMICS, PRELUDE, identifier, type_name, unsigned_name
from tile_engine.cuda.values import Values
from tile_engine.expr import Op
from tile_engine.lowering.program import Body, If, Let, Loop, Phase, Program, Store, Update
from tile_engine.simplify import TRUE

_MOST_STEPS_UNROLLED = 8


def entry_name(kernel_name: str) -> str:
    return identifier(f"tile {kernel_name}", 0)


def print_cuda(program: Program, is_tabled: bool) -> str:
    code = Values(program)
    code.pointers.update((array, code.fresh(array.name)) for array in program.arrays)
    code.known.update(((parameter, 0), code.fresh(parameter.name)) for parameter in program.parameters)
    pointers = {
        code.pointers[each]: f"{'const ' * (not each.written)}{type_name(each.dtype)}*" for each in program.arrays
    }
    numbers = {code.known[each, 0]: type_name(each.dtype) for each in program.parameters}
    formals = [f"{kind} __restrict__ {name}" for name, kind in pointers.items()]
    formals += [f"{kind} {name}" for name, kind in numbers.items()]
    code.known[program.block, 0] = code.assign("long long", "block" if is_tabled else "blockIdx.x")
    code.known[program.thread, 0] = code.assign("long long", "threadIdx.x")
    for buffer in program.buffers:
        name, kind = code.pointers.setdefault(buffer, code.fresh(buffer.name)), type_name(buffer.dtype)
        if buffer.space == "shared":
            extent = f"{code.value(buffer.start)}, {code.value(buffer.size * buffer.dtype.itemsize)}"
            code.line(f"{kind}* const {name} = SHARED_ARRAY({kind}, {extent});")
        else:
            code.line(f"{kind} {name}[{buffer.elements}];")
    _body(code, program.body)
    # Unless it is told that one block at a time is enough, the assembler spills registers to fit more.
    entry = f'extern "C" __global__ void __launch_bounds__({program.threads}, 1) {entry_name(program.name)}('
    head = "__device__ __forceinline__ void one_row(unsigned block," if is_tabled else entry
    lines = [PRELUDE, head, "    " + ",\n    ".join(formals) + ") {", *code.lines, "}", ""]
    return "\n".join(lines + (_table_entry(entry, [*pointers.values(), *numbers.values()]) if is_tabled else []))


def _table_entry(entry: str, kinds: Sequence[str]) -> list[str]:
    """Each block looks for the last row that starts at or before it. `launch_table` lays the rows out."""
    width = 1 + len(kinds)
    values = (
        f"in_global_memory(({kind})row[{place}])" if kind.endswith("*") else f"*(const {kind}*)(row + {place})"
        for place, kind in enumerate(kinds, start=1)
    )
    return [
        f"{entry}const long long* __restrict__ table, int rows) {{",
        "  const long long* row = table;",
        "  while (rows > 1) {",
        "    const int half = rows / 2;",
        f"    if (row[half * {width}LL] <= blockIdx.x) row += half * {width}LL;",
        "    rows -= half;",
        "  }",
        "  one_row(blockIdx.x - row[0],\n    " + ",\n    ".join(values) + ");",
        "}",
        "",
    ]


def _body(code: Values, statements: Body) -> None:
    for statement in statements:
        match statement:
            case Let(name, value):
                code.known.update({(name, lane): code.value(value, lane) for lane in range(value.lanes)})
            case Store():
                _store(code, statement)
            case Update(buffer, offset, value, mask, combine):
                # There is no atomic sum of signed 64-bit integers, and the bits are the same.
                kind = (unsigned_name if combine is Op.ADD else type_name)(buffer.dtype)
                arguments = f"({kind}*)&{code.element(buffer, offset, 0)}, ({kind}){code.value(value)}"
                code.line(f"if ({code.value(mask)}) {ATOMICS[combine]}({arguments});")
            case Loop():
                _loop(code, statement)
            case If(condition, body, otherwise):
                with code.scope(f"if ({code.value(condition)})"):
                    _body(code, body)
                if otherwise:
                    with code.scope("else"):
                        _body(code, otherwise)
            case Phase(body, barrier):
                with code.scope():
                    _body(code, body)
                if barrier:
                    code.line("__syncthreads();")


def _store(code: Values, store: Store) -> None:
    width = code.access_width(store.buffer, store.offset, store.mask, store.lanes)
    kind = type_name(store.buffer.dtype)
    for first in range(0, store.lanes, width):
        values = [code.value(store.value, lane) for lane in range(first, first + width)]
        element = code.element(store.buffer, store.offset, 0, first)
        guard = "" if store.mask is TRUE else f"if ({code.value(store.mask, first)}) "
        if width == 1:
            code.line(f"{guard}{element} = {values[0]};")
        else:
            pack, lanes = f"Pack<{kind}, {width}>", ", ".join(f"({kind}){value}" for value in values)
            packed = code.assign(pack, f"{{{{{lanes}}}}}")
            code.line(f"{guard}*({pack}*)&{element} = {packed};")


def _loop(code: Values, loop: Loop) -> None:
    lanes = [(item, lane) for item in loop.carried for lane in range(item.variable.lanes)]
    for item, lane in lanes:
        start, name = code.value(item.start, lane), code.fresh()
        code.line(f"{type_name(item.variable.dtype)} {name} = {start};")
        code.known[item.variable, lane] = name
    index, first, stop = code.fresh(loop.variable.name), code.value(loop.first), code.value(loop.stop)
    code.line("#pragma unroll" if loop.is_within(_MOST_STEPS_UNROLLED) else f"#pragma unroll {loop.unroll}")
    active = f" && {code.value(loop.active.variable)}" if loop.active else ""
    with code.scope(f"for (long long {index} = {first}; {index} < {stop}{active}; {index} += {loop.step})"):
        code.known[loop.variable, 0] = index
        _body(code, loop.body)
        # Copied first, since one value may take what another held.
        nexts = [code.assign(type_name(item.variable.dtype), code.value(item.next, lane)) for item, lane in lanes]
        for (item, lane), value in zip(lanes, nexts, strict=True):
            code.line(f"{code.known[item.variable, lane]} = {value};")
