"""Imports point one way, names have one meaning, and the public ones are few."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest

import tile_engine
import tiletool

# A layer may import itself and those after it.
LAYERS = [
    "tiletool.cli",
    "tiletool.api",
    "tiletool.tuning",
    "tiletool.commands",
    "tiletool.batch",
    "tiletool.formats",
    "tiletool.ops",
    "tiletool.runtime",
    "tiletool.tensor",
    "tiletool.errors",
    "tile_engine.kernel",
    "tile_engine.step",
    "tile_engine.cpu",
    "tile_engine.cuda",
    "tile_engine.launch",
    "tile_engine.lowering",
    "tile_engine.planning",
    "tile_engine.signature",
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


def modules_of(package):
    root = Path(package.__file__).parent
    files = [path for path in root.rglob("*.py") if path.parent != root or not path.name.startswith("__")]
    names = (".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__") for path in files)
    assert len(files) > 40
    return {name: path.read_text("utf-8") for name, path in zip(names, files, strict=True)}


def upward(module, text):
    ranks = {name: rank_of(name) for name in imports_in(text)}
    return [name for name, rank in ranks.items() if rank is not None and rank < rank_of(module)]


@pytest.mark.parametrize("package", [tiletool, tile_engine], ids=lambda package: package.__name__)
def test_imports_point_one_way(package):
    assert {name: found for name, text in modules_of(package).items() if (found := upward(name, text))} == {}


def test_there_is_no_import_circle():
    """Not even through a function's body, or an import for the type checker."""
    modules = modules_of(tiletool)
    graph = {
        name: {each if each in modules else each.rpartition(".")[0] for each in imports_in(text)}
        & modules.keys() - {name}
        for name, text in modules.items()
    }
    assert "tiletool.batch.jobs" in graph["tiletool.batch.task"]
    graphlib.TopologicalSorter(graph).prepare()


def test_only_the_engines_public_names_are_used():
    used = {
        name for text in modules_of(tiletool).values() for name in imports_in(text) if name.startswith("tile_engine.")
    }
    assert used and used <= {f"tile_engine.{name}" for name in tile_engine.__all__}
    assert all(hasattr(tile_engine, name) for name in tile_engine.__all__)


@pytest.mark.parametrize("layer", ["tiletool.batch", "tiletool.runtime"])
def test_the_general_layers_name_no_operation(layer):
    texts = {name: text for name, text in modules_of(tiletool).items() if name.startswith(layer)}
    operation = re.compile(
        r"\b(?:resampl|reduc)[a-z]*|\bdecod(?:e|ing)\b(?!\()|tiletool\.(?:ops|commands)", re.IGNORECASE
    )
    assert len(texts) > 5 and operation.search("import Resampling")
    assert {name: found for name, text in texts.items() if (found := operation.findall(text))} == {}


def test_no_type_name_is_defined_twice():
    statements = [node for text in modules_of(tiletool).values() for node in ast.parse(text).body]
    aliases = [
        node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None) for node in statements
    ]
    names = [node.name for node in statements if isinstance(node, ast.ClassDef)]
    names += [node.id for node in aliases if isinstance(node, ast.Name) and re.fullmatch("_?[A-Z].*[a-z].*", node.id)]
    assert {"Tensor", "Box"} <= set(names)
    assert [name for name, count in Counter(name.lstrip("_") for name in names).items() if count > 1] == []


def test_an_upward_import_is_seen_inside_a_function():
    text = "import numpy\ndef late():\n    from tiletool import batch\n    import tile_engine.expr"
    assert upward("tiletool.formats.png", text) == ["tiletool.batch"]


def test_the_public_names():
    """Whatever is listed here is kept for ever."""
    assert tiletool.__all__ == ["decode", "info", "open", "reduce", "resample", "resample_batch"]
    assert " ".join(tile_engine.__all__) == (
        "CUDA MAX MIN PRODUCT SUM Array Axis CapacityError Definition DeviceError EngineError Expr Field Kernel "
        "Level Monoid Parameter Partitioning Placeholder Scheme Source Stage State Tally Tile as_expr cache_folder "
        "cached check_keys constant engine_version exp floor fma fold fused gpu_count host is_device_array iterate"
        " largest_finite log maximum may_overlap minimum normalized open_gpu parameters_in partitioning_from phase "
        "reads_in rint sources_of sqrt typed unknown_name usable_cores vectors_in where while_building why_no_gpu"
    )
