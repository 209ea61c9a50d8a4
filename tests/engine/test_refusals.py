"""Each refusal, and the words that lead to its cause."""

import re

import numpy as np
import pytest

from tests.engine.running import to_device
from tile_engine import (
    MAX,
    SUM,
    Array,
    Axis,
    CapacityError,
    Definition,
    EngineError,
    Field,
    Kernel,
    Monoid,
    Parameter,
    Partitioning,
    Placeholder,
    fold,
    normalized,
    where,
)
from tile_engine.tables import partitioning_from

P = Partitioning()
row, column, other = Axis("row"), Axis("column"), Axis("other", 4)
source, words = Array("source", np.float32, (row, column)), Array("words", np.uint8, (row, 8))
value, previous = source[row, column], Array("out", np.float32, (row,))
SUMS = Definition("out", (row,), fold(SUM, column, value))
SCALED = Definition(
    "out", (row, column), value * Parameter("gain", np.float32) + Parameter("lift", np.int8, minimum=-3)
)
DATA = np.zeros((5, 9), np.float32)


def refusals(table):
    return pytest.mark.parametrize(("message", "attempt"), table.items(), ids=[message[:50] for message in table])


def rows(expr):
    return Definition("out", (row,), expr)


def plan(definition, partitioning=P, **arguments):
    return Kernel(definition, partitioning).plan({"source": DATA, **arguments})


def launch(definition=SCALED, **changes):
    arguments = {"source": DATA, "gain": 1, "lift": 0} | changes
    return Kernel(definition).run({name: each for name, each in arguments.items() if each is not None})


def stepping(step):
    return Monoid(lambda dtype: [dtype.type(0)], step, lambda left, right: left, lambda state: state[0])


DEFINITIONS = {
    "no truth value": lambda: bool(row < 3),
    "where() takes a comparison": lambda: where(row == 3, 1, 2),
    "floor divide takes integers, not float32": lambda: value // 2,
    "300 does not fit uint8. Widen": lambda: words[row, 0] + 300,
    "9,223,372,036,854,775,808 does not fit int64": lambda: row + (1 << 63),
    "an expression takes single numbers": lambda: value * np.ones(3),
    "the bits of a float32 cannot be viewed as a int16": lambda: value.view(np.int16),
    "not complex64": lambda: Array("z", np.complex64, ()),
    "in the machine's byte order": lambda: Array("z", np.dtype(np.int32).newbyteorder(), ()),
    "an index or an extent is an integer, not a float32": lambda: source[row, value],
    "an extent is at least 0": lambda: Axis("negative", -1),
    "depends on integer parameters alone": lambda: Axis("triangle", row + 1),
    "source has 2 dimensions, and is read with 1 indices": lambda: source[row],
    """a boundary is "zero" or "clamp", not 'wrap'""": lambda: source.read(row, column, boundary="wrap"),
    "out must be defined over axes with different names": lambda: Definition("out", (row, Axis("row", 2)), 0),
    "out uses column, which must be among its axes or be folded": lambda: rows(value),
    "a fold runs over axes with different names": lambda: fold(SUM, (row, Axis("row", 2)), value),
    "starts with (float32), and its step gives (bool)": lambda: fold(stepping(lambda _, x: [x > 0]), column, value),
    "the state to resume from is (float32)": lambda: fold(SUM, column, value, resume=[row]),
    "apart from the fold's axes": lambda: fold(SUM, column, value, resume=[value]),
    "epsilon must be finite and at least 0": lambda: normalized(value, column, epsilon=-1),
    "and fallback finite": lambda: normalized(value, column, fallback=np.inf),
    "a field lies in integers": lambda: Field(source, (row, ...), 4),
    "along the one dimension of words marked": lambda: Field(words, (..., ...), 4),
    "from 1 to 32 bits, not 33": lambda: Field(words, (row, ...), 30, high=Field(words, (row, ...), 3)),
    "every radix of a field but the first": lambda: Field(words, (row, ...), 4, digits=[(2, 4), (None, 8)]),
    "2 bits choose among 4 values": lambda: Field(words, (row, ...), 2, reading=[1, 2]).value,
    "no reading 'e4m3fn'. Did you mean 'e4m3'?": lambda: Field(words, (row, ...), 8, reading="e4m3fn").value,
    "float16 has 16 bits, and the field has 8": lambda: Field(words, (row, ...), 8, reading="float16").value,
}
PARTITIONINGS = {
    "leaf.row is 0. It must be a whole number from 1": lambda: P.leaf(row=0),
    'or a count such as "2 vectors"': lambda: P.leaf(row="2 lines"),
    "walk.row is 2.0": lambda: P.walk(row=2.0),
    "across.row is 0": lambda: P.cubes(across={"row": 0}),
    "width is 65, and a vector has at most 64 lanes": lambda: P.vector("row", width=65),
    "vector names row twice": lambda: P.vector("row", "row"),
    "a level names row twice": lambda: P.walk_every("row", "row"),
    "cubes names row twice": lambda: P.cubes("row", across={"row": 2}),
    "takes names, not <axis": lambda: P.cubes(row),
    "units make 24 threads, which does not divide a plane of 32": lambda: P.units(row=8, column=3),
    "make 1,056 threads, and a block has 1,024": lambda: P.units(row=32).planes(row=33),
    "there are two planes levels": lambda: P.planes(row=2).planes(column=2),
    "units cuts row, of which an inner level already takes every tile": lambda: P.walk_every("row").units(row=2),
    "cubes cuts row, of which": lambda: P.walk_every("row").cubes("row"),
    "interleaved follows a level": lambda: P.interleaved("row"),
    "interleaved names row, which its level does not share": lambda: P.walk(row=2).interleaved("row"),
    "stages names source twice": lambda: P.stage("source").stage("source"),
    "stages.source.depth is 0": lambda: P.stage("source", depth=0),
    "stages.source.padding is -1": lambda: P.stage("source", padding=-1),
    "stages.source.align is 0": lambda: P.stage("source", align=0),
    "registers is 0": lambda: P.budget(registers=0),
    "prefetch.source is -4": lambda: P.prefetch(source=-4),
}
TABLES = {
    "there is no key 'level'. Did you mean 'levels'?": {"level": []},
    "levels[0]: there is no key 'unit'. Did you mean 'units'?": {"levels": [{"unit": {"row": 2}}]},
    "levels[0] must have one of walk, walk_every": {"levels": [{"walk": {}, "units": {}}]},
    "and across only with cubes": {"levels": [{"walk": {}, "across": {}}]},
    "levels[0].cubes must be a list, not 'row'": {"levels": [{"cubes": "row"}]},
    "leaf must be a table, not 4": {"leaf": 4},
    "stages.a.leaf.0 is 0": {"stages": {"a": {"leaf": {"0": 0}}}},
    "stages.a.level is 1, of 0": {"stages": {"a": {"level": 1}}},
    "stages.a: there is no key 'pading'. Did you mean 'padding'?": {"stages": {"a": {"pading": 1}}},
}
KERNELS = {
    """a device is "cpu", "cuda" or "cuda:N", not 'gpu'""": lambda: Kernel(SUMS, device="gpu"),
    "one or more definitions, with different names": lambda: Kernel([SUMS, SUMS]),
    "the outputs of one kernel have the same axes": lambda: Kernel([SUMS, Definition("b", (column,), 0)]),
    "two different arrays are named out": lambda: Kernel(rows(Array("out", np.int8, (row,))[row] / 2)),
    "row names two different arrays, axes or parameters": lambda: Kernel(rows(Parameter("row", np.float32))),
    "there is no axis 'colum'. Did you mean 'column'?": lambda: Kernel(SUMS, P.cubes("colum")),
    "there is no axis 'z'. The choices are column, row.": lambda: Kernel(SUMS, P.vector("z")),
    "leaf.row is 4, and no level cuts row": lambda: Kernel(SUMS, P.leaf(row=4)),
    "there is no read of 'sorce'. Did you mean 'source'?": lambda: Kernel(SUMS, P.stage("sorce")),
    "stages.source.order: there is no axis 'row'": lambda: Kernel(SUMS, P.stage("source", order=["row"])),
    "leaf is 300 vectors, and at most 256": lambda: Kernel(SUMS, P.stage("source", leaf={"0": 300})),
    "prefetch: there is no array 'sorce'": lambda: Kernel(SUMS, P.prefetch(sorce=64)),
    "stages.words: nothing inside that level reads it": lambda: Kernel(
        rows(SUMS.value + words[row, 0]), P.walk_every("column").stage("words")
    ),
    "stages.source: two different arrays or definitions have that name": lambda: Kernel(
        rows(Definition("source", (row, column), value + 1)[row, 0]), P.stage("source")
    ),
    "the folds over column, other must all have the same axes": lambda: Kernel(
        rows(SUMS.value + fold(MAX, other, other)), P.walk_every("column", "other")
    ),
    "row is both kept and reduced": lambda: Kernel(rows(fold(SUM, (row, column), value)), P.walk_every("column")),
    "lanes, threads and blocks cannot share column": lambda: Kernel(
        rows(fold(SUM, column, value, resume=[previous[row]])), P.vector("column")
    ),
    "source is read at an index that depends on the state": lambda: Kernel(
        rows(fold(stepping(lambda state, _: [source[row, state[0].astype(int)]]), column, value))
    ),
    "would keep 800,000 bytes of unfinished results": lambda: Kernel(
        SUMS, P.walk(row=200_000).walk_every("column").cubes("row")
    ),
    "out is an output, so it can be read only at the position being written": lambda: Kernel(rows(previous[0])),
    "out is an output, so it can": lambda: Kernel(
        rows(Definition("copy", (row,), previous[row]).read(row - 1, boundary="zero")), P.stage("copy")
    ),
    "source is read along dimension 1 at an index that could be anything": lambda: Kernel(
        rows(source[row, Array("places", np.int64, (row,))[row]])
    ),
}
SIZES = {
    "the levels cover 8 of the 9 elements of column": lambda: plan(SUMS, P.leaf(column=4).units(column=2)),
    "dimension 0 from 1 to 5, and has 5 elements there": lambda: plan(rows(source[row + 1, 0])),
    "dimension 1 from -1 to 3, and has 9": lambda: plan(rows(source[row, row - 1])),
    "dimension 1 from 0 to 255, and has 9": lambda: plan(
        rows(source[row, words[row, 0]]), words=np.zeros((5, 8), "u1")
    ),
    "source is empty along dimension 1": lambda: plan(rows(source.read(row, 0, boundary="clamp")), source=DATA[:, :0]),
    "needs more than 64 bits": lambda: plan(rows(source[row * Parameter("step", minimum=0), 0]), step=1 << 62),
    "these parameters give out the shape (-4,)": lambda: plan(
        Definition("out", (Axis("rest", row.extent - column.extent),), source[0, 0])
    ),
}
ARGUMENTS = {
    "there is no array or parameter 'gian'. Did you mean 'gain'?": lambda: launch(gian=1),
    "the launch needs gain.": lambda: launch(gain=None),
    "the launch needs source, column, row.": lambda: launch(source=None),
    "source must be a NumPy array to run on the CPU, not list": lambda: launch(source=[[1.0]]),
    "source must be a NumPy array to run on the CPU, not Placeholder": lambda: launch(source=Placeholder((1, 1), "f4")),
    "source must be an array, not float32": lambda: plan(SUMS, source=np.float32(1)),
    "source must be 2-dimensional float32, not 2-dimensional float64": lambda: launch(source=np.zeros((2, 2))),
    "not 1-dimensional float32": lambda: launch(source=DATA[0]),
    "the strides of source, (10, 5), are not whole elements": lambda: launch(source=np.zeros((2, 2), "f4,u1")["f0"]),
    "out has the shape (5, 9), and this launch needs (5, 8)": lambda: launch(out=DATA.copy(), column=8),
    "gain must be a number of type float32, not '2'": lambda: launch(gain="2"),
    "gain must be a number of type float32, not array(2.)": lambda: launch(gain=np.array(2.0)),
    "lift must be a number of type int8, not 1.5": lambda: launch(lift=1.5),
    "lift is -4, and must be from -3 to 127": lambda: launch(lift=-4),
    "lift is 128": lambda: launch(lift=128),
    "jobs is 0, and must be at least 1": lambda: Kernel(SUMS).run({"source": DATA}, jobs=0),
    "out is read as well as written, so it must be given": lambda: Kernel(rows(previous[row])).run({"row": 3}),
    "out is read as well as written": lambda: Kernel(
        rows(fold(SUM, other, previous[row])), P.cubes(across={"other": 2})
    ).run({"row": 3}),
}


@refusals(DEFINITIONS | PARTITIONINGS | KERNELS | SIZES | ARGUMENTS)
def test_refusal(message, attempt):
    with pytest.raises(EngineError, match=re.escape(message)):
        attempt()


@refusals(TABLES)
def test_a_wrong_table_is_refused_by_its_key(message, attempt):
    with pytest.raises(EngineError, match=re.escape(message)):
        partitioning_from(attempt)


def test_a_stage_past_the_budget_is_refused_only_at_the_sizes_that_pass_it(device):
    kernel = Kernel(SUMS, P.cubes("row").stage("source").budget(stage_bytes=1024), device)
    assert kernel.run({"source": np.ones((2, 256), np.float32)}).tolist() == [256, 256]
    with pytest.raises(CapacityError, match="a block stages 1,088 bytes, and its budget is 1,024"):
        kernel.run({"source": np.ones((2, 257), np.float32)})


def test_an_output_may_not_share_memory_with_an_input(device):
    memory = to_device(np.ones((6, 5), np.float32), device)
    kernel = Kernel(SUMS, P, device)
    kernel.run({"source": memory[:5], "out": memory[5]})
    with pytest.raises(EngineError, match="the output out shares memory with source"):
        kernel.run({"source": memory[:5], "out": memory[4]})


def test_an_output_must_be_writable_in_every_element(device):
    kernel, repeated = Kernel(SUMS, P, device), np.broadcast_to(np.zeros(1, np.float32), 5)
    with pytest.raises(EngineError, match="the output out is read-only"):
        kernel.run({"source": DATA, "out": repeated})
    repeated.flags.writeable = True
    with pytest.raises(EngineError, match="the output out has a stride of 0"):
        kernel.run({"source": DATA, "out": repeated})


def test_a_gpu_takes_only_arrays(cuda):
    with pytest.raises(EngineError, match="source must be a CuPy or NumPy array to run on a GPU, not list"):
        Kernel(SUMS, P, cuda).run({"source": [[1.0]]})
