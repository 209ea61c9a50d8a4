"""Indices as sums of terms: the form in which a vector's addresses are one base and constant offsets."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from tile_engine.expr import INDEX, DType, Expr, Op

_BY_DIGEST = operator.attrgetter("digest")


def lane_constant(values: Sequence[Any], dtype: DType = INDEX) -> Expr:
    """A constant with one value for each lane; a scalar if they are all the same."""
    return Expr(Op.CONSTANT, dtype, (), values[0] if len(set(values)) == 1 else tuple(values))


def lane_values(node: Expr) -> tuple[Any, ...]:
    """The values of a constant."""
    return tuple(node.data) if node.lanes > 1 else (node.data,)


def lanewise(function: Callable[..., Any], *operands: Sequence[Any]) -> tuple[Any, ...]:
    if (lanes := max(map(len, operands))) == 1:
        return (function(*next(zip(*operands, strict=True))),)
    return tuple(map(function, *(list(values) * lanes if len(values) == 1 else values for values in operands)))


class Linear(NamedTuple):
    """`sum(coefficient * term) + offset`, with one offset or one for each lane."""

    terms: dict[Expr, int]
    offsets: tuple[int, ...]

    @classmethod
    def of(cls, node: Expr) -> Self:
        if node.op is Op.CONSTANT:
            return cls({}, lane_values(node))
        if node.op is Op.LINEAR:
            return cls(dict(zip(node.args, node.data[0], strict=True)), node.data[1])
        return cls({node: 1}, (0,))

    def node(self) -> Expr:
        terms = sorted(filter(self.terms.get, self.terms), key=_BY_DIGEST)
        offsets = self.offsets[:1] if len(set(self.offsets)) == 1 else self.offsets
        if not terms:
            return lane_constant(offsets)
        coefficients = tuple(map(self.terms.get, terms))
        if coefficients == (1,) and offsets == (0,):
            return terms[0]
        return Expr(Op.LINEAR, INDEX, terms, (coefficients, offsets))

    def plus(self, other: "Linear", times: int = 1) -> "Linear":
        terms = dict(self.terms)
        for term, coefficient in other.terms.items():
            terms[term] = terms.get(term, 0) + times * coefficient
        if other.offsets == (0,):
            return Linear(terms, self.offsets)
        return Linear(terms, lanewise(operator.add, self.offsets, [times * offset for offset in other.offsets]))

    def times(self, factor: int) -> "Linear":
        return ZERO.plus(self, factor)

    def divided(self, divisor: int) -> "Linear":
        """The floor of the quotient, for a divisor of every coefficient."""
        terms = {term: coefficient // divisor for term, coefficient in self.terms.items()}
        return Linear(terms, lanewise(operator.floordiv, self.offsets, [divisor]))

    def spelled_out(self) -> Expr:
        """As plain additions: scalar terms first and the constant last, so that neighbours share all but one."""
        terms = [term if count == 1 else term * lane_constant([count]) for term, count in self.terms.items()]
        first, *others = sorted(terms, key=lambda term: term.lanes)
        total = sum(others, first)
        return total if self.offsets == (0,) else total + lane_constant(self.offsets)

    @property
    def base(self) -> Expr:
        return Linear(self.terms, (0,)).node()

    @property
    def common_factor(self) -> int:
        """A number that divides every value; 0 if the value is always 0."""
        return math.gcd(*self.terms.values(), *self.offsets)


ZERO = Linear({}, (0,))
