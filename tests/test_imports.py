"""Imports point one way, and the public names are few."""

import ast
from pathlib import Path

import pytest

import tile_engine
import tiletool

# A layer may import itself and those after it.
LAYERS = [
    "tiletool.cli",
    "tiletool.api",
    "tiletool.tuning",
    "tiletool.batch",
    "tiletool.formats",
    "tiletool.ops",
    "tiletool.errors",
    "tile_engine.kernel",
    "tile_engine.step",
    "tile_engine.cpu",
    "tile_engine.cuda",
    "tile_engine.launch",
    "tile_engine.lowering",
    "tile_engine.signature",
    "tile_engine.planning",
    "tile_engine",
]


def rank_of(module):
    return next((rank for rank, layer in enumerate(LAYERS) if f"{module}.".startswith(f"{layer}.")), None)


def imports_in(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def upward(module, text):
    ranks = {name: rank_of(name) for name in imports_in(text)}
    return [name for name, rank in ranks.items() if rank is not None and rank < rank_of(module)]


@pytest.mark.parametrize("package", [tiletool, tile_engine], ids=lambda package: package.__name__)
def test_imports_point_one_way(package):
    root = Path(package.__file__).parent
    files = [path for path in root.rglob("*.py") if path.parent != root or not path.name.startswith("__")]
    modules = {".".join(path.relative_to(root.parent).with_suffix("").parts): path for path in files}
    assert len(modules) > 40
    assert {name: found for name, path in modules.items() if (found := upward(name, path.read_text("utf-8")))} == {}


def test_an_upward_import_is_seen_inside_a_function():
    text = "import numpy\ndef late():\n    from tiletool import batch\n    import tile_engine.expr"
    assert upward("tiletool.formats.png", text) == ["tiletool.batch"]


def test_the_public_names():
    """Whatever is listed here is kept for ever."""
    assert tiletool.__all__ == ["decode", "reduce", "resample"]
    assert " ".join(tile_engine.__all__) == (
        "MAX MIN PRODUCT SUM Array Axis CapacityError Definition DeviceError EngineError Expr Field Kernel Monoid "
        "Parameter Partitioning Placeholder Scheme exp floor fma fold iterate log maximum minimum normalized "
        "phase rint sqrt where"
    )
