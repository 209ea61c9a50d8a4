"""Checks a decoded value three ways: an element at a time, by vectors, and through a stage."""

import numpy as np

from tests.engine.running import check
from tile_engine import Array, Definition, Partitioning


def arrays_like(tensors):
    return {name: Array(name, tensor.dtype, tensor.shape) for name, tensor in tensors.items()}


def check_decode(value, axes, device, tensors, expected):
    *outer, last = (axis.name for axis in axes)
    out, decoded = Definition("out", axes, value), Definition("decoded", axes, value)
    by_vectors = Partitioning().leaf(**{last: "2 vectors"}).vector(last).units(**{last: 4})
    staged = by_vectors.walk_every(last).stage("decoded", depth=2, vector=[last]).cubes(*outer)
    expected = np.asarray(expected)
    check(out, Partitioning().cubes(*outer), device, tensors, expected)
    check(out, by_vectors.cubes(last, *outer), device, tensors, expected)
    check(Definition("out", axes, decoded[axes]), staged, device, tensors, expected)
