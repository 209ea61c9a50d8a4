"""The code generated for processors other than this one."""

import ctypes
import mmap
import random
import re
import sys

import numpy as np
import pytest

from tests.engine import problems
from tests.engine.expressions import awkward, check_values
from tests.engine.partitionings import random_partitioning
from tests.engine.running import View, check
from tile_engine import (
    MAX,
    SUM,
    Array,
    Axis,
    Definition,
    Field,
    Kernel,
    Parameter,
    Partitioning,
    Placeholder,
    exp,
    floor,
    fma,
    fold,
    log,
    rint,
)
from tile_engine.cpu import runner
from tile_engine.cpu.compiler import assembly
from tile_engine.cpu.processor import Processor, host

X86 = {
    "baseline": ("x86-64", []),
    "avx": ("x86-64", ["avx"]),
    "avx2": ("x86-64", ["avx2", "fma", "f16c"]),
}
NEON = Processor("aarch64-unknown-linux-gnu", "generic", "+neon")
i, j = Axis("i"), Axis("j")
BY_VECTORS = Partitioning().leaf(i="1 vector").vector("i").cubes("i")
BY_SQUARES = Partitioning().leaf(i="1 vector", j="1 vector").vector("i").cubes("i", "j")


@pytest.fixture(params=["host", *X86])
def processor(request, monkeypatch):
    """Kernels are compiled for it, and run here."""
    if request.param == "host":
        return host()
    name, features = X86[request.param]
    if not host().triple.startswith("x86_64") or not all(map(host().has, features)):
        pytest.skip(f"this processor cannot run {request.param} x86-64 code")
    chosen = Processor(host().triple, name, ",".join(f"+{feature}" for feature in features))
    monkeypatch.setattr(runner, "host", lambda: chosen)
    return chosen


def against_unreadable_pages(values, at_end):
    """A copy whose first or last byte is next to a page that faults."""
    pages = mmap.mmap(-1, 3 * mmap.PAGESIZE)
    address = np.frombuffer(pages, np.uint8).ctypes.data
    for page in (0, 2):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address + page * mmap.PAGESIZE), mmap.PAGESIZE, 0) == 0
    start = 2 * mmap.PAGESIZE - values.nbytes if at_end else mmap.PAGESIZE
    array = np.ndarray(values.shape, values.dtype, pages, start)
    array[...] = values
    return array


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("dtype", ["uint8", "float16", "int32", "float64"])
def test_masked_lanes_never_touch_the_next_page(processor, dtype):
    x = Array("x", dtype, (i,))
    reads = x[i], x[i.extent - 1 - i], x.read(i - 3, boundary="zero"), x.read(3 * i + 1, boundary="zero")
    kernel = Kernel([Definition(f"out{place}", (i,), read) for place, read in enumerate(reads)], BY_VECTORS)
    by_lanes = Partitioning().leaf(i="2 vectors").vector("i").walk_every("i")
    total = Kernel(Definition("total", (), fold(SUM, i, x[i].astype(np.float64))), by_lanes)
    for length in range(1, 70):
        values = np.arange(1, length + 1).astype(dtype)
        padded = np.pad(values, (3, 3 * length))
        for at_end in (False, True):
            source = against_unreadable_pages(values, at_end)
            outputs = {f"out{place}": against_unreadable_pages(0 * values, at_end) for place in range(4)}
            expected = [values, values[::-1], padded[:length], padded[4::3][:length]]
            np.testing.assert_array_equal(kernel.run({"x": source, **outputs}), expected)
            assert total.run({"x": source}) == length * (length + 1) // 2


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_tiles_are_transposed_in_registers(processor, dtype):
    out = Definition("out", (i, j), Array("x", dtype, (j, i))[j, i])
    data = np.random.default_rng(0).integers(0, 250, (37, 35)).astype(dtype)
    assert "shufflevector" in Kernel(out, BY_SQUARES).source({"x": data})[0]
    check(out, BY_SQUARES, "cpu", {"x": data}, data.T, views={"x": View(shift=1)})


def test_every_float16_converts_both_ways(processor):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        wide = halves.astype(np.float32)
        ties = (wide + np.roll(wide, -1)) / 2
        singles = np.concatenate(
            [wide, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), wide * 1e6, wide / 1e6]
        )
        for values, dtype in ((halves, np.float32), (singles, np.float16)):
            out = Definition("out", (i,), Array("x", values.dtype, (i,))[i].astype(dtype))
            (result,) = Kernel([out], BY_VECTORS).run({"x": values})
            expected = values.astype(dtype)
            np.testing.assert_array_equal(result, expected)
            np.testing.assert_array_equal(np.signbit(result), np.signbit(expected))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_that_may_be_library_calls(processor, dtype):
    x, values = Array("x", dtype, (i,))[i], awkward(np.dtype(dtype), np.random.default_rng(0))
    near_one = 1 + np.finfo(dtype).eps
    residue = fma(x * 0 + near_one, near_one, -(near_one * near_one))
    definitions = [
        Definition(f"out{n}", (i,), each) for n, each in enumerate([exp(x), log(x), floor(x), rint(x), residue])
    ]
    with np.errstate(all="ignore"):
        expected = [
            np.exp(values),
            np.log(values),
            np.floor(values),
            np.rint(values),
            values * 0 + np.finfo(dtype).eps ** 2,
        ]
    check(definitions, BY_VECTORS, "cpu", {"x": values}, expected, rtol=4 * np.finfo(dtype).eps)


def test_small_tables_are_looked_up_in_registers(processor):
    words = Array("words", np.uint8, (i, 1))
    codes = np.random.default_rng(0).permutation(256).astype(np.uint8)[:-3]
    arguments, definitions, expected = {"words": codes[:, None]}, [], []
    for width in (1, 2, 3, 4):  # AVX2 permutes 8 entries, so the last takes two permutes and a choice.
        table = np.random.default_rng(width).normal(size=1 << width).astype(np.float32)
        arguments[f"table{width}"] = table
        for reading in (table.tolist(), Array(f"table{width}", np.float32, table.shape)):
            field = Field(words, (i, ...), width, reading=reading)
            definitions.append(Definition(f"out{len(definitions)}", (i,), field.value))
            expected.append(table[codes % len(table)])
    (source,) = Kernel(definitions, BY_VECTORS).source(arguments)
    assert ("permps" in source or "permvar" in source) == processor.has("avx2")
    check(definitions, BY_VECTORS, "cpu", arguments, expected)


@pytest.mark.parametrize("seed", range(len(problems.FAMILIES)))
def test_random_kernels(processor, seed):
    draws = random.Random(seed)
    problem = problems.FAMILIES[seed](draws)
    partitioning = random_partitioning(draws, problem)
    check(problem.definitions, partitioning, "cpu", problem.arguments, problem.expected, rtol=problem.tolerance)
    check_values(draws, "cpu")


def test_arm_code_uses_neon(monkeypatch):
    monkeypatch.setattr(runner, "host", lambda: NEON)
    k = Axis("k")
    product = fold(
        SUM, k, Array("a", np.float16, (j, k))[j, k].astype(np.float32) * Array("b", np.float32, (k, i))[k, i]
    )
    arguments = {"a": np.zeros((5, 7), np.float16), "b": np.zeros((7, 9), np.float32)}
    (source,) = Kernel(Definition("out", (i, j), product), BY_SQUARES).source(arguments)
    instructions = {line.split()[0] for line in assembly(source, NEON).splitlines() if ".4s" in line}
    assert {"fmla", "zip1", "zip2"} <= instructions


@pytest.mark.parametrize("family", problems.FAMILIES)
def test_random_kernels_compile_for_arm(monkeypatch, family):
    monkeypatch.setattr(runner, "host", lambda: NEON)
    draws = random.Random(1)
    problem = family(draws)
    shapes = zip(problem.definitions, problem.expected, strict=True)
    outputs = {output.name: Placeholder(expected.shape, output.dtype) for output, expected in shapes}
    for source in Kernel(problem.definitions, random_partitioning(draws, problem)).source(problem.arguments | outputs):
        assert "ldxr" in (text := assembly(source, NEON)) or "ldadd" in text  # Arm's claim of the next blocks.


def paired_sums(left, right, partitioning=BY_VECTORS, device="cpu"):
    k = Axis("k", 2 * Parameter("pairs"))
    a, b = Array("a", left, (k,)), Array("b", right, (k, i))
    return Kernel(
        Definition("out", (i,), fold(SUM, k, a[k].astype(np.int32) * b[k, i].astype(np.int32))), partitioning, device
    )


@pytest.mark.parametrize("types", [("int16", "uint8"), ("uint8", "int16"), ("int16", "int16"), ("uint16", "int8")])
def test_narrow_products_are_exact_in_pairs(processor, types, cuda):
    for device in ("cpu", "cuda")[: 1 + (processor is host())]:
        rng, ends = np.random.default_rng(0), [np.iinfo(dtype) for dtype in types]
        a, b = (
            rng.integers(end.min, end.max, shape, end.dtype, True)
            for end, shape in zip(ends, [6, (6, 37)], strict=True)
        )
        a[:2], b[:2, :2], b[:2, 2:4] = ends[0].min, ends[1].min, ends[1].max  # where a pair's sum wraps
        result = paired_sums(*types, device=device).run({"a": a, "b": b, "pairs": 3})
        assert np.array_equal(result, (a.astype(np.int64) @ b).astype(np.int32))


@pytest.mark.parametrize(
    ("name", "features", "instruction"),
    [
        ("x86-64", "", "pmaddwd"),
        ("haswell", "+avx2", "vpmaddwd.*ymm"),
        ("skylake-avx512", "+avx2,+avx512f,+avx512bw", "vpmaddwd.*zmm"),
        ("znver4", "+avx2,+avx512f,+avx512bw,+avx512vnni", "vpdpwssd.*zmm"),
        ("generic", "+neon", "smlal"),
    ],
)
def test_narrow_products_take_each_processors_own_instruction(monkeypatch, name, features, instruction):
    chosen = Processor(NEON.triple if "neon" in features else "x86_64-unknown-linux-gnu", name, features)
    monkeypatch.setattr(runner, "host", lambda: chosen)
    arguments = {"a": Placeholder((6,), np.int16), "b": Placeholder((6, 37), np.uint8), "pairs": 3}
    assert re.search(instruction, assembly(paired_sums("int16", "uint8").source(arguments)[0], chosen))


def test_features_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("TILETOOL_WITHOUT", "avx,sve")
    assert host.__wrapped__().target.vector_bytes == 16


def test_amds_own_shuffles_are_not_mixed_with_avx(monkeypatch):
    described = b"x86_64-unknown-linux-gnu znver3 +avx2,+sse4a"
    monkeypatch.setattr("tile_engine.cpu.processor.cached", lambda key, build: described)
    monkeypatch.setattr("tile_engine.cpu.processor._described", lambda: described)
    monkeypatch.delenv("TILETOOL_WITHOUT", raising=False)
    monkeypatch.setattr(runner, "host", lambda: host.__wrapped__())
    k = Axis("k", 9)
    largest = Definition("out", (i,), fold(MAX, k, Array("a", np.uint8, (i.extent * 9,))[i * 9 + k]))
    kernel = Kernel(largest, Partitioning().leaf(i=32, k=9).vector("i", "k", width=32).cubes("i"))
    [source] = kernel.source({"a": Placeholder((900,), np.uint8), "i": 100})
    assert "insertq" in assembly(source, Processor(*described.decode().split()))
    assert "insertq" not in assembly(source, runner.host())


def test_sums_that_skip_a_step_together_share_one_branch():
    k = Axis("k")
    weight, rows = Array("weights", np.float32, (k,))[k], Array("rows", np.float32, (k, i))
    total = Definition("out", (i,), fold(SUM, k, weight * rows[k, i], where=weight.ne(0)))
    kernel = Kernel(total, Partitioning().leaf(i="4 vectors").vector("i").cubes("i").budget(registers=8))
    arguments = {"weights": np.float32([0, 2, -0.0, 3]), "rows": np.arange(800, dtype=np.float32).reshape(4, 200)}
    arguments["rows"][::2] = np.nan
    np.testing.assert_array_equal(kernel.run(arguments), 2 * arguments["rows"][1] + 3 * arguments["rows"][3])
    [source] = kernel.source(arguments)
    assert re.search(r"(phi <\d+ x float> \[%\w+, %step\d+\].*\n.*){4}", source)
