"""Puts a producer in the place of an array that definitions read."""

from collections.abc import Sequence
from functools import cache

from tile_engine.definition import Array, Definition, Source
from tile_engine.expr import Expr, Op
from tile_engine.simplify import Substitution
from tile_engine.tallies import Tally


def fused(definitions: Sequence[Definition], producer: Definition) -> list[Definition]:
    """The same definitions, reading `producer` wherever they read the array of its name."""

    @cache
    def replaced(source: Source) -> Source:
        if isinstance(source, Definition):
            return rewritten(source)
        return producer if isinstance(source, Array) and source.name == producer.name else source

    def reread(node: Expr, indices: list[Expr]) -> Expr | None:
        return replaced(node.data[0]).read(*indices, boundary=node.data[1]) if node.op is Op.READ else None

    def rewritten(definition: Definition) -> Definition:
        name, axes, reading = definition.name, definition.axes, Substitution({}, reread)
        if not isinstance(definition, Tally):
            return Definition(name, axes, reading(definition.value))
        at, term, where = map(reading, (definition.at, definition.term, definition.where))
        return Tally(name, axes, definition.over, at, term, monoid=definition.monoid, where=where)

    return list(map(rewritten, definitions))
