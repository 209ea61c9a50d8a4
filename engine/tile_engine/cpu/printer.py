"""Prints a loop program as LLVM IR."""

import itertools
from collections import defaultdict

from tile_engine.cpu.convention import ENTRY
from tile_engine.cpu.processor import Processor
from tile_engine.cpu.syntax import stored_type, type_name
from tile_engine.cpu.values import Values
from tile_engine.expr import BOOL, INDEX, Counter, Expr, Op, constant, variable, walk
from tile_engine.launch import NUMBER_BYTES
from tile_engine.lowering.program import Body, Carried, If, Let, Loop, Phase, Program, Store, Update
from tile_engine.simplify import TRUE, simplify


def print_llvm(program: Program, processor: Processor) -> str:
    code = Values(processor, program.thread)
    arrays = "".join(f", ptr noalias %array{place}" for place in range(len(program.arrays)))
    code.lines += [
        f"define void @{ENTRY}(ptr noalias %numbers, ptr noalias align 64 %scratch, ptr %next_block,"
        f" i64 %blocks, i64 %batch{arrays}) nounwind {{",
        "entry:",
        "  %discarded = alloca [512 x i8], align 64",
    ]
    allocations_at = len(code.lines)
    _name_arguments(code, program)
    code.lines += [
        "  br label %claim",
        "claim:",
        "  %first = atomicrmw add ptr %next_block, i64 %batch monotonic",
        "  %end = add i64 %first, %batch",
        "  %stop = call i64 @llvm.smin.i64(i64 %end, i64 %blocks)",
        "  %more = icmp slt i64 %first, %blocks",
        "  br i1 %more, label %claimed, label %finished",
    ]
    code.declarations["declare i64 @llvm.smin.i64(i64, i64)"] = None
    code.start("claimed")
    first, stop = variable("first block", INDEX), variable("last block", INDEX)
    code.known.update({first: "%first", stop: "%stop"})
    _Statements(code, program).loop(Loop(program.block, first, stop, program.body))
    code.lines += ["  br label %claim", "finished:", "  ret void", "}"]
    code.lines[allocations_at:allocations_at] = code.allocations
    return "\n".join([f"; {program.name!a}", *code.declarations, "", *code.lines, ""])


def _name_arguments(code: Values, program: Program) -> None:
    code.pointers.update((array, f"%array{place}") for place, array in enumerate(program.arrays))
    for place, parameter in enumerate(program.parameters):
        slot = code.assign(f"getelementptr i8, ptr %numbers, i64 {place * NUMBER_BYTES}")
        loaded = code.assign(f"load {type_name(stored_type(parameter.dtype))}, ptr {slot}  ; {parameter.name!a}")
        code.known[parameter] = code.assign(f"icmp ne i8 {loaded}, 0") if parameter.dtype == BOOL else loaded
    for buffer in program.buffers:
        if buffer.space == "shared":
            code.pointers[buffer] = code.assign(f"getelementptr i8, ptr %scratch, {code.typed(buffer.start)}")
        else:
            element = type_name(stored_type(buffer.dtype))
            code.pointers[buffer] = code.assign(f"alloca [{buffer.elements * program.threads} x {element}], align 64")


def _divides_by_unknown(value: Expr) -> bool:
    """LLVM would repeat such a division in every loop whose addresses it can follow back to it."""
    return any(node.op in (Op.FLOOR_DIVIDE, Op.MODULO) and node.args[1].op is not Op.CONSTANT for node in walk([value]))


class _Statements:
    def __init__(self, code: Values, program: Program) -> None:
        self._code, self._program, self._target = code, program, code.processor.target

    def body(self, statements: Body) -> None:
        code = self._code
        for statement, following in itertools.zip_longest(statements, statements[1:]):
            match statement:
                case Let(Counter() as digit, value) if _divides_by_unknown(value):
                    code.known[digit] = code.opaque(value)
                case Let(name, value):
                    code.known[name] = code.value(value)
                case Store(buffer, offset, value, mask, lanes):
                    code.store(buffer, offset, value, mask, lanes)
                case Update(buffer, offset, value, mask, combine):
                    code.update(buffer, offset, value, mask, combine)
                case Loop():
                    self.loop(statement)
                    if isinstance(following, Loop) and self._crowd_each_other(statement, following):
                        for item in statement.carried:
                            code.set_aside(item.variable)
                case If():
                    self._branch(statement)
                case Phase(body):
                    self.loop(Loop(self._program.thread, constant(0), self._program.thread.extent, body))

    def _crowd_each_other(self, *loops: Loop) -> bool:
        """LLVM would keep the first one's results in registers, and spill the sums of the second in every step."""
        size = sum(item.variable.lanes * item.variable.dtype.itemsize for loop in loops for item in loop.carried)
        return all(loop.carried for loop in loops) and size > self._target.registers * self._target.vector_bytes

    def loop(self, loop: Loop) -> None:
        code = self._code
        body, done = code.fresh("loop"), code.fresh("done")
        variables = [loop.variable, *(item.variable for item in loop.carried)]
        kinds = [type_name(item.dtype, item.lanes) for item in variables]
        starts = [code.value(loop.first), *(code.value(item.start, item.variable.lanes) for item in loop.carried)]
        # A loop that surely runs has one way out. Given two, LLVM moves the code that follows into the loop.
        runs = simplify(loop.first < loop.stop)
        runs = runs & loop.active.start if loop.active else runs
        stop, entering, before = code.value(loop.stop), code.typed(runs), code.label
        code.lines.append(f"  br label %{body}" if runs is TRUE else f"  br {entering}, label %{body}, label %{done}")
        code.start(body)
        phis_at, names = len(code.lines), [f"%{code.fresh()}" for _ in variables]
        with code.scope():
            code.known.update(zip(variables, names, strict=True))
            self.body(loop.body)
            self._skip_together(loop.carried)
            carried = [code.value(item.next, item.variable.lanes) for item in loop.carried]
            nexts = [code.assign(f"add nsw i64 {names[0]}, {loop.step}"), *carried]
            again = code.assign(f"icmp slt i64 {nexts[0]}, {stop}")
            again = code.assign(f"and i1 {again}, {code.value(loop.active.next)}") if loop.active else again
        code.lines.append(f"  br i1 {again}, label %{body}, label %{done}{self._unrolling(loop)}")
        phis = [
            f"phi {kind} [{start}, %{before}], [{following}, %{code.label}]"
            for kind, start, following in zip(kinds, starts, nexts, strict=True)
        ]
        code.lines[phis_at:phis_at] = [f"  {name} = {phi}" for name, phi in zip(names, phis, strict=True)]
        code.start(done)
        code.known.update(zip(variables[1:], carried if runs is TRUE else map(code.assign, phis[1:]), strict=True))

    def _skip_together(self, carried: tuple[Carried, ...]) -> None:
        """Vectors that stay as they are under one scalar condition share a branch. LLVM would give one to each."""
        code, skipped = self._code, defaultdict(list)
        for item in carried:
            if item.next.op is Op.WHERE and item.next.args[2] is item.variable and item.variable.lanes > 1:
                skipped[item.next.args[0]].append(item.next)
        for condition, selects in skipped.items():
            if condition.lanes > 1 or len(selects) == 1:
                continue
            for operand in (operand for select in selects for operand in select.args[1].args):
                code.value(operand)  # outside the branch, since the others share them
            step, done, choice = code.fresh("step"), code.fresh("done"), code.typed(condition)
            kept, before = [code.value(select.args[2]) for select in selects], code.label
            code.lines.append(f"  br {choice}, label %{step}, label %{done}")
            code.start(step)
            with code.scope():
                stepped, after = [code.value(select.args[1], select.lanes) for select in selects], code.label
            code.jump(done)
            code.start(done)
            for select, new, old in zip(selects, stepped, kept, strict=True):
                kind = type_name(select.dtype, select.lanes)
                code.known[select] = code.assign(f"phi {kind} [{new}, %{after}], [{old}, %{before}]")

    def _unrolling(self, loop: Loop) -> str:
        # A quantized block of 256 is 32 vectors of AVX2, and the places of its scales are constants only once unrolled.
        most = 32 if len(loop.carried) <= 4 else 8
        if loop.is_within(most) and loop.carried and not loop.body:  # Other short loops are too large to gain by it.
            hint = '!"llvm.loop.unroll.full"'
        elif loop.unroll > 1:
            hint = f'!"llvm.loop.unroll.count", i32 {loop.unroll}'
        else:
            return ""
        number = self._code.fresh("!")
        self._code.declarations[f"{number} = distinct !{{{number}, !{{{hint}}}}}"] = None
        return f", !llvm.loop {number}"

    def _branch(self, branch: If) -> None:
        code = self._code
        then, otherwise, done = code.fresh("then"), code.fresh("else"), code.fresh("done")
        code.lines.append(f"  br {code.typed(branch.condition)}, label %{then}, label %{otherwise}")
        for label, body in ((then, branch.body), (otherwise, branch.otherwise)):
            code.start(label)
            with code.scope():
                self.body(body)
            code.jump(done)
        code.start(done)
