"""Prints expressions as CUDA C++. A vector becomes one scalar for each lane that is used."""

import itertools
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tile_engine.cuda.syntax import (
    FUNCTIONS,
    OPERATORS,
    WRAPPING,
    converted,
    identifier,
    literal,
    reinterpreted,
    type_name,
    unsigned_name,
)
from tile_engine.expr import BOOL, FLOAT32, INDEX, DType, Expr, Op
from tile_engine.linear import Linear, lane_values
from tile_engine.lookups import by_selects
from tile_engine.lowering.program import Program
from tile_engine.partitioning import UNITS_IN_A_PLANE
from tile_engine.planning.memory import Buffer
from tile_engine.products import UINT8, in_one_word, one_by_one
from tile_engine.ranges import fits, value_range
from tile_engine.simplify import TRUE

_WIDEST_ACCESS = 16
_UINT32 = np.dtype(np.uint32)


class Values:
    """A kernel's body under construction. Each value is computed where it is first needed, once for each scope."""

    def __init__(self, program: Program) -> None:
        self.lines: list[str] = []
        self.known: ChainMap[tuple[Expr, int | str], str] = ChainMap()
        self.pointers: dict[Buffer, str] = {}
        self._program = program
        self._serial = itertools.count()

    def fresh(self, hint: str = "") -> str:
        return identifier(hint, next(self._serial)) if hint else f"v{next(self._serial)}"

    def line(self, text: str) -> None:
        self.lines.append("  " * len(self.known.maps) + text)

    def assign(self, kind: str, text: str) -> str:
        name = self.fresh()
        self.line(f"const {kind} {name} = {text};")
        return name

    @contextmanager
    def scope(self, opening: str = "") -> Iterator[None]:
        self.line(f"{opening} {{".lstrip())
        self.known = self.known.new_child()
        yield
        self.known = self.known.parents
        self.line("}")

    def value(self, node: Expr, lane: int = 0) -> str:
        lane = lane if node.lanes > 1 else 0
        if node.op is Op.CONSTANT:
            return literal(lane_values(node)[lane], node.dtype)
        if node.op is Op.SHUFFLE:
            place, first = node.data[lane], node.args[0]
            return self.value(first, place) if place < first.lanes else self.value(node.args[1], place - first.lanes)
        if node.op is Op.LINEAR:
            return self.value(Linear.of(node).spelled_out(), lane)
        if node.op is Op.LOOKUP:
            return self.value(by_selects(node), lane)
        if (node, lane) not in self.known:
            self.known[node, lane] = self.assign(type_name(node.dtype), self._compute(node, lane))
        return self.known[node, lane]

    def element(self, buffer: Buffer, offset: Expr, lane: int, further: int = 0) -> str:
        """The element that lies `further` beyond a lane's offset."""
        if offset.op is Op.CONSTANT:
            return f"{self.pointers[buffer]}[{lane_values(offset)[lane % offset.lanes] + further}]"
        if buffer.space == "array" and self._program.index_bits == 64:
            index = self.value(offset, lane)
        else:
            index = f"(int){self._low_bits(offset, lane % offset.lanes)}"
        return f"{self.pointers[buffer]}[{index}{f' + {further}' * bool(further)}]"

    def access_width(self, buffer: Buffer, offset: Expr, mask: Expr, lanes: int) -> int:
        """How many lanes one instruction can move: it needs them all enabled, and an address aligned to them all."""
        if offset.lanes > 1 or mask.lanes > 1 or buffer.space == "private":
            return 1
        widest = _WIDEST_ACCESS // buffer.dtype.itemsize
        return int(np.gcd.reduce([widest, lanes, buffer.alignment, Linear.of(offset).common_factor]))

    def _low_bits(self, node: Expr, lane: int) -> str:
        """An index modulo 2^32. Sums and products need no more than that of their operands."""
        if node.op is Op.LINEAR:
            node = Linear.of(node).spelled_out()
        lane = lane if node.lanes > 1 else 0
        if node.op is Op.CONSTANT:
            return f"{lane_values(node)[lane] % (1 << 32)}u"
        if node.op not in (Op.ADD, Op.MULTIPLY):
            return f"(unsigned){self.value(node, lane)}"
        if (key := (node, f"low {lane}")) not in self.known:
            left, right = (self._low_bits(arg, lane) for arg in node.args)
            self.known[key] = self.assign("unsigned", f"{left} {OPERATORS[node.op]} {right}")
        return self.known[key]

    def _compute(self, node: Expr, lane: int) -> str:
        match node.op:
            case Op.LOAD:
                return self._load(node, lane)
            case Op.NEIGHBOUR:
                return self._neighbour(node, lane)
            case Op.ANY_LANE:
                return " | ".join(self.value(node.args[0], each) for each in range(node.args[0].lanes))
            case Op.PAIRED_PRODUCTS:
                return self._paired_products(node, lane)
        args, source = [self.value(arg, lane) for arg in node.args], node.args[0].dtype
        match node.op:
            case op if op in WRAPPING and source.kind != "f":
                return f"({unsigned_name(source)}){args[0]} {OPERATORS[op]} ({unsigned_name(source)}){args[1]}"
            case Op.SHIFT_RIGHT:
                return f"({type_name(source)}){args[0]} >> {args[1]}"
            case op if op in OPERATORS:
                return f"{args[0]} {OPERATORS[op]} {args[1]}"
            case op if op in FUNCTIONS:
                return f"{FUNCTIONS[op]}{'f' * (source == FLOAT32)}({', '.join(args)})"
            case Op.NEGATE:
                return f"-{args[0]}"
            case Op.MINIMUM | Op.MAXIMUM:
                return f"{args[0]} {'<' if node.op is Op.MINIMUM else '>'} {args[1]} ? {args[0]} : {args[1]}"
            case Op.WHERE:
                return f"{args[0]} ? {args[1]} : {args[2]}"
            case Op.CAST:
                return converted(args[0], source, node.dtype)
            case Op.BITCAST:
                return reinterpreted(args[0], source, node.dtype)
            case Op.FLOOR_DIVIDE | Op.MODULO:
                return self._divide(node, *args)
        raise AssertionError(f"{node} reached the printer with no value")

    def _paired_products(self, node: Expr, lane: int) -> str:
        total, a, b, c, d = node.args
        for halves, narrow in (((a, b), (c, d)), ((c, d), (a, b))):
            if all(fits(factor, UINT8) for factor in narrow):
                word, is_high = self._two_bytes(*narrow, lane=lane)
                args = self.value(total, lane), self.value(in_one_word(*halves), lane), word
                return f"halves_times_bytes<{is_high}>({', '.join(args)})"
        return self.value(one_by_one(node), lane)

    def _two_bytes(self, first: Expr, second: Expr, lane: int) -> tuple[str, int]:
        """A word that has them side by side, and in which half. One permutation of loaded words serves two lanes."""
        loads = [each.args[0] for each in (first, second) if each.op is Op.CAST]
        if len(loads) < 2 or not all(map(self._is_loaded_in_words, loads)):
            return self.value(in_one_word(first, second, 8), lane), 0
        if (key := (first, f"with {second.digest} {lane // 2}")) not in self.known:
            words = ", ".join(self._loaded_word(load, lane) for load in loads)
            self.known[key] = self.assign("unsigned", f"__byte_perm({words}, {0x7362 if lane & 2 else 0x5140:#x})")
        return self.known[key], lane % 2

    def _divide(self, node: Expr, numerator: str, divisor: str) -> str:
        (lowest, highest), (_, largest) = map(value_range, node.args)
        is_narrow = node.dtype == INDEX and max(highest, largest) < 1 << 32 and lowest >= 0
        unsigned = unsigned_name(_UINT32 if is_narrow else node.dtype)
        if lowest >= 0:
            return f"({unsigned}){numerator} {'/' if node.op is Op.FLOOR_DIVIDE else '%'} ({unsigned}){divisor}"
        # C++ truncates. The floor of a negative quotient is the complement of its complement's quotient.
        quotient = f"({numerator} < 0 ? ~(~{numerator} / {divisor}) : {numerator} / {divisor})"
        return (
            quotient if node.op is Op.FLOOR_DIVIDE else f"({unsigned}){numerator} - ({unsigned}){quotient} * {divisor}"
        )

    def _load(self, node: Expr, lane: int) -> str:
        (offset, mask), buffer, kind = node.args, node.data[0], type_name(node.dtype)
        if self._is_loaded_in_words(node):
            return f"{self._loaded_word(node, lane)} >> {lane % 4 * 8}"
        if (width := self.access_width(buffer, offset, mask, node.lanes)) > 1:
            return f"{self._loaded_pack(node, lane, width, f'Pack<{kind}, {width}>')}.lane[{lane % width}]"
        element = self.element(buffer, offset, lane, lane if offset.lanes == 1 else 0)
        return element if mask is TRUE else f"{self.value(mask, lane)} ? {element} : ({kind})0"

    def _is_loaded_in_words(self, node: Expr) -> bool:
        """Given a pack of bytes, the compiler moves each to a register of its own, used or not."""
        is_bytes = node.op is Op.LOAD and node.dtype == UINT8 and node.data[0].space == "array"
        return is_bytes and self.access_width(node.data[0], node.args[0], node.args[1], node.lanes) >= 4

    def _loaded_word(self, node: Expr, lane: int) -> str:
        width = self.access_width(node.data[0], node.args[0], node.args[1], node.lanes)
        return f"{self._loaded_pack(node, lane, width, f'Pack<unsigned, {width // 4}>')}.lane[{lane % width // 4}]"

    def _loaded_pack(self, node: Expr, lane: int, width: int, pack: str) -> str:
        """The one load of the `width` lanes around this one."""
        (offset, mask), first = node.args, lane - lane % width
        if (key := (node, f"pack {first}")) not in self.known:
            loaded = f"*(const {pack}*)&{self.element(node.data[0], offset, 0, first)}"
            self.known[key] = self.assign(
                pack, loaded if mask is TRUE else f"{self.value(mask)} ? {loaded} : {pack}{{}}"
            )
        return self.known[key]

    def _neighbour(self, node: Expr, lane: int) -> str:
        buffer, distance, units, _ = node.data
        whole, left_over = divmod(self._program.threads, UNITS_IN_A_PLANE)
        present = "0xffffffffu"
        if left_over:
            present = f"(threadIdx.x < {whole * UNITS_IN_A_PLANE}u ? {present} : {(1 << left_over) - 1:#x}u)"
        own = self.element(buffer, node.args[0], 0, lane)
        return f"__shfl_down_sync({present}, ({_shuffled_type(node.dtype)}){own}, {distance}, {units})"


def _shuffled_type(dtype: DType) -> str:
    return "int" if dtype == BOOL or dtype.itemsize < 4 else type_name(dtype)
