"""What is left of a schedule when only launches need it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tile_engine.definition import Array
from tile_engine.evaluation import Evaluator
from tile_engine.expr import Parameter


class Outline(NamedTuple):
    """It is cached, so that a kernel which has run before is not planned."""

    name: str
    threads: int
    arrays: Mapping[str, Array]
    inputs: set[str]  # These may include outputs.
    outputs: Sequence[str]
    parameters: Sequence[Parameter]
    sizes: Evaluator  # The results, the blocks and the bytes that each shares; then whether each requirement holds.
