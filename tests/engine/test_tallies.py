"""A tally equals NumPy's unbuffered update, under any partitioning."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from tests.engine.partitionings import random_partitioning
from tests.engine.running import check, random_view
from tile_engine import (
    MAX,
    MIN,
    PRODUCT,
    SUM,
    Array,
    Axis,
    CapacityError,
    Definition,
    EngineError,
    Kernel,
    Partitioning,
    Placeholder,
    Tally,
    fold,
    fused,
)

ROW, COLUMN, PLANE, BIN = map(Axis, ("row", "column", "plane", "bin"))
PLACES = Array("places", np.int16, (ROW, COLUMN))


@settings(max_examples=30)
@given(random=st.randoms(use_true_random=True))
def test_a_random_partitioning_agrees_with_numpy(device, random):
    monoid, function = random.choice([(SUM, np.add), (MIN, np.minimum), (MAX, np.maximum)])
    at_type, dtype = random.choice("bBhIqQ"), np.dtype(random.choice("iIqQ"))
    rows, planes, columns, bins = (random.choice(sizes) for sizes in ([1, 3, 9], [1, 2], [0, 5, 67], [1, 7, 70]))
    rng, shape = np.random.default_rng(random.getrandbits(32)), (rows, planes, columns)
    places, terms = rng.integers(-3, bins + 3, shape).astype(at_type), rng.integers(-99, 99, shape).astype(dtype)
    at, term = (Array(*each, (ROW, PLANE, COLUMN))[ROW, PLANE, COLUMN] for each in (("at", at_type), ("term", dtype)))
    tally = Tally("out", (ROW, BIN), (PLANE, COLUMN), at, term, monoid=monoid, where=(term & 3).ne(0))

    expected = np.full((rows, bins), {SUM: 0, MIN: np.iinfo(dtype).max, MAX: np.iinfo(dtype).min}[monoid], dtype)
    counted = (places >= 0) & (places < bins) & (terms & 3 != 0)
    function.at(expected, (np.indices(shape)[0][counted], places[counted].astype(int)), terms[counted])
    problem = SimpleNamespace(
        kept={"row": rows},
        reduced={"plane": planes, "column": columns},
        resumes=False,
        stageable={"at": ["0", "1", "2"], "out": []},
        readers={},
    )
    views = {"at": random_view(random, 3), "term": random_view(random, 3), "out": random_view(random, 2)}
    arguments = {"at": places, "term": terms, "bin": bins}
    try:
        check(tally, random_partitioning(random, problem, 8), device, arguments, expected, views=views)
    except CapacityError:
        reject()


def test_its_steps_do_not_grow_with_its_bins():
    """As a plain fold, this would take 10^13 steps."""
    places = np.random.default_rng(0).integers(0, 1 << 22, 1 << 22, np.int32)
    tally = Tally("out", (BIN,), COLUMN, Array("places", np.int32, (COLUMN,))[COLUMN])
    partitioning = Partitioning().leaf(column="1 vector").vector("column").cubes(across={"column": 3})
    check(tally, partitioning, "cpu", {"places": places, "bin": 1 << 22}, np.bincount(places, minlength=1 << 22))


def test_it_can_read_a_producer_with_a_fold_and_be_read_by_another(device):
    places, parts = np.arange(24, dtype=np.int16).reshape(2, 4, 3) % 4, Array("parts", np.int16, (ROW, COLUMN, PLANE))
    producer = Definition("places", (ROW, COLUMN), fold(SUM, PLANE, parts[ROW, COLUMN, PLANE]))
    [tally] = fused([Tally("out", (ROW, BIN), COLUMN, PLACES[ROW, COLUMN])], producer)
    expected = np.array([np.bincount(row, minlength=8) for row in places.sum(2)])
    check(
        tally,
        Partitioning().leaf(column=4).vector("column").walk_every("column"),
        device,
        {"parts": places, "bin": 8},
        expected,
    )
    assert "bins      bin 8; in the output" in str(Kernel(tally).plan({"parts": places, "bin": 8})[0])
    most = Definition("most", (ROW,), fold(MAX, BIN, tally[ROW, BIN]))
    check(most, Partitioning(), device, {"parts": places, "bin": 8}, expected.max(1))


def test_wrong_tallies_are_refused():
    at = PLACES[ROW, COLUMN]
    for term, monoid in ((np.float32(1), SUM), (np.int16(1), SUM), (1, PRODUCT)):
        with pytest.raises(EngineError, match="integers of 32 or 64 bits, by SUM, MIN or MAX"):
            Tally("out", (ROW, BIN), COLUMN, at, term, monoid=monoid)
    with pytest.raises(EngineError, match="only an integer `at` chooses"):
        Tally("out", (ROW, BIN), COLUMN, at + BIN)
    tally, shapes = Tally("out", (ROW, BIN), COLUMN, at), {"places": Placeholder((1, 1), np.int16)}
    with pytest.raises(EngineError, match="only output"):
        Kernel([tally, Definition("other", (ROW, BIN), 0)])
    with pytest.raises(EngineError, match="there is no axis 'bin'"):
        Kernel(tally, Partitioning().cubes("bin"))
    with pytest.raises(EngineError, match="2,147,483,648 bins"):
        Kernel(tally).plan(shapes | {"bin": 1 << 31})
    with pytest.raises(CapacityError, match="stages 65,536 bytes"):
        Kernel(tally, Partitioning().stage("out").cubes("row"), "cuda").plan(shapes | {"bin": 1 << 14})
