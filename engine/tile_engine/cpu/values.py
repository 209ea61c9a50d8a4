"""Prints expressions as LLVM instructions."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from tile_engine.cpu.halves import narrowed, widened
from tile_engine.cpu.masking import masked_load, masked_store
from tile_engine.cpu.processor import Processor
from tile_engine.cpu.syntax import (
    INSTRUCTIONS,
    INTRINSICS,
    conversion,
    literal,
    stored_type,
    suffix,
    type_name,
    variant,
)
from tile_engine.expr import BOOL, FLOAT16, Counter, DType, Expr, Op, constant, variable, where
from tile_engine.linear import Linear
from tile_engine.lookups import by_selects, halved
from tile_engine.lowering.shuffles import shuffle
from tile_engine.planning.memory import Buffer
from tile_engine.products import INT16, INT32, UINT8, in_one_word, one_by_one
from tile_engine.ranges import fits, value_range
from tile_engine.simplify import TRUE

_LINE_BYTES = 64
# What a load reads in place of memory that its mask forbids.
ZEROS = "@zeros = private constant [2048 x i8] zeroinitializer, align 64"


class Values:
    """A function under construction. Each value is computed where it is first needed, once for each scope."""

    def __init__(self, processor: Processor, thread: Counter) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {ZEROS: None}
        self.allocations: list[str] = []
        self.label = "entry"
        self.known: dict[Expr | tuple[Expr, int], str] = {}
        self.pointers: dict[Buffer, str] = {}
        self.processor, self._thread = processor, thread
        self._serial = itertools.count()
        self._aside: dict[Expr, str] = {}

    def fresh(self, hint: str = "v") -> str:
        return f"{hint}{next(self._serial)}"

    def assign(self, instruction: str) -> str:
        name = f"%{self.fresh()}"
        self.lines.append(f"  {name} = {instruction}")
        return name

    def start(self, label: str) -> None:
        self.label = label
        self.lines.append(f"{label}:")

    def jump(self, label: str) -> None:
        self.lines.append(f"  br label %{label}")

    @contextmanager
    def scope(self) -> Iterator[None]:
        outside = self.known.copy()
        yield
        self.known = outside

    def value(self, node: Expr, lanes: int = 1) -> str:
        """The name of `node`, broadcast to `lanes` if it is a scalar."""
        if node.op is Op.CONSTANT:
            return _literal_of(node, lanes)
        if node not in self.known:
            self.known[node] = self._compute(node)
        if lanes <= node.lanes:
            return self.known[node]
        if (node, lanes) not in self.known:
            self.known[node, lanes] = self._shuffle(node.dtype, [self._as_vector(node)], 1, [0] * lanes)
        return self.known[node, lanes]

    def typed(self, node: Expr, lanes: int = 1) -> str:
        return f"{type_name(node.dtype, max(lanes, node.lanes))} {self.value(node, lanes)}"

    def opaque(self, index: Expr) -> str:
        """Its value, with the way to it hidden from LLVM."""
        self.lines.append(f"  store volatile {self.typed(index)}, ptr %discarded")
        return self.assign("load volatile i64, ptr %discarded")

    def set_aside(self, variable: Expr) -> None:
        """Moves it to the stack, until it is next needed."""
        slot = self._aside[variable] = f"%{self.fresh('aside')}"
        self.allocations.append(f"  {slot} = alloca {type_name(variable.dtype, variable.lanes)}")
        self.lines.append(f"  store volatile {self.typed(variable)}, ptr {slot}")
        del self.known[variable]

    def address(self, buffer: Buffer, offset: Expr, thread: Expr | None = None) -> str:
        if buffer.space == "private" and self._thread.extent.data > 1:
            offset = offset + (self._thread if thread is None else thread) * buffer.elements
        element = type_name(stored_type(buffer.dtype))
        return self.assign(f"getelementptr {element}, ptr {self.pointers[buffer]}, {self.typed(offset)}")

    def call(self, result: str, function: str, args: Sequence[tuple[str, str]]) -> str:
        """Calls a function, with arguments as types and names."""
        text = self.called(result, function, args)
        if result != "void":
            return self.assign(text)
        self.lines.append(f"  {text}")
        return ""

    def called(self, result: str, function: str, args: Sequence[tuple[str, str]]) -> str:
        """The instruction alone."""
        if function.startswith("llvm."):
            self.declare(result, function, args)
        return f"call {result} @{function}({', '.join(' '.join(arg) for arg in args)})"

    def store(self, buffer: Buffer, offset: Expr, value: Expr, mask: Expr, lanes: int) -> None:
        dtype = stored_type(buffer.dtype)
        stored, pointer = self.value(value.astype(dtype), lanes), self.address(buffer, offset)
        if mask.lanes > 1:
            masked_store(self, dtype, pointer, mask, stored)
            return
        if mask is not TRUE:
            pointer = self.assign(f"select {self.typed(mask)}, ptr {pointer}, ptr %discarded")
        self.lines.append(f"  store {type_name(dtype, lanes)} {stored}, ptr {pointer}, align 1")

    def update(self, buffer: Buffer, offset: Expr, value: Expr, mask: Expr, combine: Op) -> None:
        """A block's threads take turns here, so this need not be atomic."""
        pointer = self.assign(f"select {self.typed(mask)}, ptr {self.address(buffer, offset)}, ptr %discarded")
        held = variable(self.fresh("held"), buffer.dtype)
        self.known[held] = self.assign(f"load {type_name(buffer.dtype)}, ptr {pointer}, align 1")
        self.lines.append(f"  store {self.typed(Expr(combine, buffer.dtype, [held, value]))}, ptr {pointer}, align 1")

    def declare(self, result: str, function: str, args: Sequence[tuple[str, str]]) -> None:
        self.declarations[f"declare {result} @{function}({', '.join(kind for kind, _ in args)})"] = None

    def _compute(self, node: Expr) -> str:
        lanes, args = node.lanes, node.args
        result = type_name(node.dtype, lanes)
        match node.op:
            case op if op in INSTRUCTIONS:
                operands = ", ".join(self.value(arg, lanes) for arg in args)
                return self.assign(
                    f"{variant(INSTRUCTIONS[op], args[0].dtype)} {type_name(args[0].dtype, lanes)} {operands}"
                )
            case op if op in INTRINSICS:
                function = f"llvm.{variant(INTRINSICS[op], node.dtype)}.{suffix(node.dtype, lanes)}"
                return self.call(result, function, [(result, self.value(arg, lanes)) for arg in args])
            case Op.VARIABLE if node in self._aside:
                return self.assign(f"load volatile {result}, ptr {self._aside[node]}")
            case Op.WHERE:
                return self.assign(
                    f"select {self.typed(args[0])}, {self.typed(args[1], lanes)}, {self.typed(args[2], lanes)}"
                )
            case Op.LOOKUP:
                return self._look_up(node)
            case Op.PAIRED_PRODUCTS:
                return self._paired_products(node)
            case Op.CAST if FLOAT16 in (node.dtype, args[0].dtype):
                return self._convert_half(node)
            case Op.CAST:
                return self.assign(f"{conversion(args[0].dtype, node.dtype)} {self.typed(args[0])} to {result}")
            case Op.BITCAST:
                return self.assign(f"bitcast {self.typed(args[0])} to {result}")
            case Op.FLOOR_DIVIDE | Op.MODULO:
                return self._divide(node)
            case Op.LINEAR:
                return self.value(Linear.of(node).spelled_out())
            case Op.SHUFFLE:
                return self._shuffled(node)
            case Op.ANY_LANE:
                return self.reduced_mask("or", args[0])
            case Op.LOAD | Op.NEIGHBOUR:
                loaded, dtype = (
                    self._load(node) if node.op is Op.LOAD else self._neighbour(node),
                    stored_type(node.dtype),
                )
                is_bool = node.dtype == BOOL
                return (
                    self.assign(f"icmp ne {type_name(dtype, lanes)} {loaded}, zeroinitializer") if is_bool else loaded
                )
        raise AssertionError(f"{node} reached the printer with no value")

    def _look_up(self, node: Expr) -> str:
        (index, *entries), lanes = node.args, node.lanes
        permute = self.processor.permute_of(lanes)
        if permute is None or index.lanes < lanes or any(entry.lanes > 1 for entry in entries):
            return self.value(by_selects(node))
        if len(entries) > lanes:
            return self.value(halved(node))
        kind, table = type_name(node.dtype, lanes), "zeroinitializer"
        for place, entry in enumerate(entries):
            table = self.assign(f"insertelement {kind} {table}, {self.typed(entry)}, i32 {place}")
        return self.call(kind, permute, [(kind, table), (type_name(index.dtype, lanes), self.value(index))])

    def _paired_products(self, node: Expr) -> str:
        (total, a, b, c, d), lanes = node.args, node.lanes
        if (intrinsic := self.processor.paired_products_of(lanes)) is None:
            return self.value(one_by_one(node))  # in which LLVM finds Arm's widening multiply-add
        sums, pairs = type_name(INT32, lanes), type_name(INT16, 2 * lanes)
        products = self.call(
            sums, intrinsic, [(pairs, self.value(_side_by_side(*side, lanes))) for side in ((a, b), (c, d))]
        )
        return self.assign(f"add {sums} {self.value(total, lanes)}, {products}")

    def _convert_half(self, node: Expr) -> str:
        (source,), result = node.args, type_name(node.dtype, node.lanes)
        if not self.processor.converts_halves:
            return self.value(narrowed(source) if node.dtype == FLOAT16 else widened(source))
        half = "half" if node.lanes == 1 else f"<{node.lanes} x half>"
        first, second = ("fptrunc", "bitcast") if node.dtype == FLOAT16 else ("bitcast", "fpext")
        return self.assign(f"{second} {half} {self.assign(f'{first} {self.typed(source)} to {half}')} to {result}")

    def _divide(self, node: Expr) -> str:
        numerator, divisor = node.args
        if value_range(numerator)[0] >= 0:
            instruction = "udiv" if node.op is Op.FLOOR_DIVIDE else "urem"
            return self.assign(f"{instruction} {self.typed(numerator, node.lanes)}, {self.value(divisor, node.lanes)}")
        if node.op is Op.MODULO:
            return self.value(numerator - numerator // divisor * divisor)
        if divisor.op is Op.CONSTANT and divisor.lanes == 1 and divisor.data.bit_count() == 1:
            return self.value(numerator >> (divisor.data.bit_length() - 1))
        # LLVM truncates. The floor of a negative quotient is the complement of its complement's quotient.
        sign = numerator >> (8 * node.dtype.itemsize - 1)
        quotient = self.assign(f"udiv {self.typed(numerator ^ sign, node.lanes)}, {self.value(divisor, node.lanes)}")
        return self.assign(f"xor {type_name(node.dtype, node.lanes)} {quotient}, {self.value(sign, node.lanes)}")

    def _as_vector(self, node: Expr) -> str:
        if node.lanes > 1:
            return self.value(node)
        return self.assign(f"insertelement <1 x {type_name(node.dtype)}> poison, {self.typed(node)}, i32 0")

    def _shuffle(self, dtype: DType, vectors: Sequence[str], lanes: int, places: Sequence[int | str]) -> str:
        kind = f"<{lanes} x {type_name(dtype)}>"
        left, right, *_ = *vectors, "poison"
        picks = "i32 " + ", i32 ".join(map(str, places))
        return self.assign(f"shufflevector {kind} {left}, {kind} {right}, <{len(places)} x i32> <{picks}>")

    def _shuffled(self, node: Expr) -> str:
        if node.lanes == 1:
            return self.assign(f"extractelement {self.typed(node.args[0])}, i32 {node.data[0]}")
        widest, boundary = max(arg.lanes for arg in node.args), node.args[0].lanes
        vectors = [self._as_vector(arg) for arg in node.args]
        for side, arg in enumerate(node.args):
            if arg.lanes < widest:  # Both operands must have one type.
                padded: list[int | str] = [*range(arg.lanes), *["poison"] * (widest - arg.lanes)]
                vectors[side] = self._shuffle(node.dtype, [vectors[side]], arg.lanes, padded)
        places = [place if place < boundary else place - boundary + widest for place in node.data]
        return self._shuffle(node.dtype, vectors, widest, places)

    def reduced_mask(self, operator: str, mask: Expr) -> str:
        function = f"llvm.vector.reduce.{operator}.{suffix(BOOL, mask.lanes)}"
        return self.call("i1", function, [(type_name(BOOL, mask.lanes), self.value(mask))])

    def _load(self, node: Expr) -> str:
        (offset, mask), lanes, dtype = node.args, node.lanes, stored_type(node.dtype)
        kind, pointer = type_name(dtype, lanes), self.address(node.data[0], offset)
        if offset.lanes > 1:
            args = [(f"<{lanes} x ptr>", pointer), ("i32", "1"), (type_name(BOOL, lanes), self.value(mask, lanes))]
            return self.call(
                kind, f"llvm.masked.gather.{suffix(dtype, lanes)}.v{lanes}p0", [*args, (kind, "zeroinitializer")]
            )
        if mask.lanes > 1:
            return masked_load(self, dtype, pointer, mask)
        if mask is not TRUE:
            pointer = self.assign(f"select {self.typed(mask)}, ptr {pointer}, ptr @zeros")
        elif lanes > 1 and node.data[0].prefetch:
            self._prefetch(node, pointer)
        return self.assign(f"load {kind}, ptr {pointer}, align 1")

    def _prefetch(self, load: Expr, pointer: str) -> None:
        """Of neighbouring loads, one in each cache line asks for a later line. A prefetch never faults."""
        size = load.dtype.itemsize
        if Linear.of(load.args[0]).offsets[0] * size % _LINE_BYTES < load.lanes * size:
            ahead = self.assign(f"getelementptr i8, ptr {pointer}, i64 {load.data[0].prefetch}")
            for_reading, into_every_level, data = ("i32", "0"), ("i32", "3"), ("i32", "1")
            self.call("void", "llvm.prefetch.p0", [("ptr", ahead), for_reading, into_every_level, data])

    def _neighbour(self, node: Expr) -> str:
        # Threads run in rising order, so a later unit has not yet overwritten its state.
        buffer, distance, units, lanes = node.data
        thread = where(self._thread % units + distance < units, self._thread + distance, self._thread)
        pointer = self.address(buffer, node.args[0], thread)
        return self.assign(f"load {type_name(stored_type(node.dtype), lanes)}, ptr {pointer}, align 1")


@lru_cache(maxsize=1024)
def _literal_of(number: Expr, lanes: int) -> str:
    return literal((number.data,) * lanes if lanes > number.lanes else number.data, number.dtype)


def _side_by_side(first: Expr, second: Expr, lanes: int) -> Expr:
    """As int16s that take turns. Bytes are moved before they are widened, in the way that takes fewest shuffles."""
    turns = [place // 2 + place % 2 * lanes for place in range(2 * lanes)]
    if first.lanes == second.lanes == lanes and fits(first, UINT8) and fits(second, UINT8):
        both = [first.astype(UINT8), second.astype(UINT8)]
        if lanes < 16:
            return shuffle(both, turns).astype(INT16)
        joined = shuffle(both, range(2 * lanes))
        words = shuffle([joined, constant(0, UINT8)], [place for turn in turns for place in (turn, 2 * lanes)])
    else:
        words = in_one_word(first, second)
        words = words if words.lanes == lanes else Expr(Op.SHUFFLE, INT32, [words], (0,) * lanes)
    return Expr(Op.BITCAST, INT16, [words], 2 * lanes)
