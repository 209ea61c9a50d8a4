"""The operations on bare readers, for tests and benchmarks that look at their pieces, plans and sources."""

from dataclasses import replace

import numpy as np

from tiletool.ops.decode.operation import Decoding
from tiletool.ops.decode.packed import Packed
from tiletool.ops.reduce.operation import Reducing
from tiletool.ops.resample.operation import Resampling
from tiletool.runtime.executor import Executor
from tiletool.runtime.launch import emit, explain
from tiletool.tensor.description import bare_array
from tiletool.tensor.readers import ArrayReader
from tiletool.tensor.tensor import Tensor


def tensor_of(reader):
    scheme = "packed" if isinstance(reader, Packed) else None
    return Tensor(bare_array(tuple(reader.shape), reader.dtype), lambda _: reader, scheme=scheme)


def _sketch(shape, dtype, packed):
    return tensor_of(packed) if packed else Tensor(bare_array(tuple(shape), np.dtype(dtype)), None)


def _writing(language, execution):
    return replace(execution, device="cuda" if language == "cuda" else "cpu")


def _decoding(packed, is_transposed, dtype, execution):
    return Decoding(packed, is_transposed, packed.shape[:: -1 if is_transposed else 1], np.dtype(dtype), execution)


def decode_runs(packed, is_transposed, dtype, execution):
    return (piece.arrays[0].ravel() for piece in _decoding(packed, is_transposed, dtype, execution).pieces(Executor()))


def emit_decoding(packed, is_transposed, dtype, execution, language):
    return emit(_decoding(packed, is_transposed, dtype, _writing(language, execution)).launches())


def _reducing(reader, reduction, execution, order):
    """`reduction` counts the stored axes."""
    order = tuple(order or range(len(reader.shape)))
    tensor = replace(tensor_of(reader), order=order).redescribed(shape=tuple(reader.shape[axis] for axis in order))
    return Reducing(tensor, reduction._replace(axes=tuple(sorted(map(order.index, reduction.axes)))), execution)


def partial_of(source, reduction, execution, order=None):
    reader = ArrayReader(source) if isinstance(source, np.ndarray) else source
    return _reducing(reader, reduction, execution, order).partial(Executor())


def reduce_pieces(reader, reduction, execution, order=None):
    """Runs of each op's result, in the order of storage."""
    reducing = _reducing(reader, reduction, execution, order)
    stored = np.argsort(reducing.plan.to_logical)
    for piece in reducing.pieces(Executor()):
        yield {op: array.transpose(stored).ravel() for op, array in zip(reducing.types, piece.arrays, strict=True)}


def explain_reduction(shape, dtype, reduction, execution):
    return explain(Reducing(_sketch(shape, dtype, None), reduction, execution).launches())


def emit_reduction(shape, dtype, reduction, execution, language, packed=None):
    return emit(Reducing(_sketch(shape, dtype, packed), reduction, _writing(language, execution)).launches())


def resampling_in_pieces(reader, grid, method, execution):
    """A tensor with a scheme is never taken whole."""
    return Resampling(replace(tensor_of(reader), scheme="any"), grid, method, execution)


def resample_pieces(reader, grid, method, execution):
    pieces = resampling_in_pieces(reader, grid, method, execution).pieces(Executor())
    return ((box, samples) for box, [samples] in pieces)


def explain_grid(shape, dtype, grid, method, execution):
    return explain(Resampling(_sketch(shape, dtype, None), grid, method, execution).launches())


def emit_grid(shape, dtype, grid, method, execution, language, packed=None):
    return emit(Resampling(_sketch(shape, dtype, packed), grid, method, _writing(language, execution)).launches())
