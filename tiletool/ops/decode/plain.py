"""Floats that are stored one by one, and only change type."""

from tile_engine import Expr
from tiletool.ops.decode.position import Position


def elements(at: Position) -> Expr:
    return at.entry("codes")
