"""Decodes quantized tensors: the one way in, for the command and for Python."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeAlias

import numpy as np

from tiletool.ops.decoding.kernels import Launch, launch_of
from tiletool.ops.decoding.packed import Packed, Piece
from tiletool.ops.decoding.position import LONGEST_TILE
from tiletool.ops.decoding.views import values_around, view_of_box
from tiletool.ops.execution import Execution, gpu_index
from tiletool.ops.sample_types import DType, limits_of, stored_as
from tiletool.ops.stored import Box, whole_box

Samples: TypeAlias = np.ndarray[Any, Any]
Warn: TypeAlias = Callable[[str], None] | None

_LARGEST_PIECE = 1 << 22  # In values. Larger ones leave the cache between being decoded and being written.
_BYTES_PER_VALUE = 24  # At most, for the packed piece, the decoded one and the writer's.


def decode_box(packed: Packed, box: Box, out: Samples, execution: Execution) -> None:
    """Any box, at the price of decoding what lies around it, which is held a piece at a time."""
    if out.size > 1 and values_around(packed, box) > _LARGEST_PIECE:
        axis = next(axis for axis, size in enumerate(out.shape) if size > 1)
        start = box[axis].start
        for half in np.array_split(out, 2, axis):
            stop = start + half.shape[axis]
            decode_box(packed, (*box[:axis], slice(start, stop), *box[axis + 1 :]), half, execution)
            start = stop
    elif out.size:
        view = view_of_box(packed, box)
        _run(view.piece, decoded := np.empty(math.prod(view.piece.shape), out.dtype), execution)
        strides = [stride * out.itemsize for stride in view.strides]
        out[...] = np.lib.stride_tricks.as_strided(decoded[view.offset :], view.shape, strides)


def decode_runs(
    packed: Packed, is_transposed: bool, dtype: DType, execution: Execution, warn: Warn = None, into: Any = None
) -> Iterator[Samples]:
    """Consecutive runs of the tensor in C order, or of its transpose. They are new arrays, or views of `into`."""
    done = 0
    most = max(1, execution.memory // _BYTES_PER_VALUE)
    # A transpose is read as a short run from every stored row, so it takes as few pieces as it can.
    for piece in _pieces(
        packed, is_transposed, min(most, _LARGEST_PIECE) if into is None and not is_transposed else most
    ):
        size = math.prod(piece.shape)
        run = np.empty(size, dtype) if into is None else into[done : done + size]
        _run(piece, run, execution, is_transposed)
        if warn and _may_overflow(packed, dtype) and _count_overflows(piece, dtype, execution):
            warn(f"some values are beyond what {dtype} holds, and became infinite.")
            warn = None
        done += size
        yield run


def explain_decoding(packed: Packed, is_transposed: bool, dtype: DType, execution: Execution) -> str:
    """The plan of each launch on a tensor that is taken whole. Pieces repeat them on smaller sizes."""
    launches = _sketches(packed, is_transposed, dtype, execution, execution.one_pass_device)
    plans = [f"{table.origin}\n{plan}" for kernel, table, arguments in launches for plan in kernel.plan(arguments)]
    return "\n".join(plans)


def emit_decoding(
    packed: Packed, is_transposed: bool, dtype: DType, execution: Execution, language: Literal["cuda", "llvm"]
) -> str:
    launches = _sketches(packed, is_transposed, dtype, execution, "cuda" if language == "cuda" else "cpu")
    return "\n".join(text for kernel, _, arguments in launches for text in kernel.source(arguments))


def _pieces(packed: Packed, is_transposed: bool, most: int) -> Iterator[Piece]:
    if 0 in packed.shape:
        return
    if packed.is_flat and not is_transposed:
        total, granule = math.prod(packed.shape), math.lcm(packed.granules[-1], LONGEST_TILE)
        step = max(1, most // granule) * granule
        yield from (packed.flat_piece(range(start, min(total, start + step)))[0] for start in range(0, total, step))
        return
    turn = slice(None, None, -1 if is_transposed else 1)
    for box in _boxes_in_order(packed.grid[turn], packed.granules[turn], most):
        yield packed.piece(box[turn])


def _boxes_in_order(shape: tuple[int, ...], granules: tuple[int, ...], most: int) -> Iterator[Box]:
    """Aligned boxes that follow each other in C order. One is larger than `most` only where a granule is."""
    row = math.prod(shape[1:])
    if row > most and granules[0] == 1:
        for index in range(shape[0]):
            yield from ((slice(index, index + 1), *box) for box in _boxes_in_order(shape[1:], granules[1:], most))
        return
    step = max(1, most // row // granules[0]) * granules[0]
    for start in range(0, shape[0], step):
        yield slice(start, min(shape[0], start + step)), *whole_box(shape[1:])


def _run(piece: Piece, out: Any, execution: Execution, is_transposed: bool = False) -> None:
    """`out` is C-ordered, in any shape."""
    device, stored = execution.one_pass_device, out.view(stored_as(out.dtype))
    piece, layout = (piece, "transposed") if is_transposed else (piece.flattened(), "rows")
    kernel, _, arguments = launch_of(piece, out.dtype, layout, execution.preset, device)

    def write(array: Any) -> None:
        rows = array.reshape(piece.shape[-1], -1).T if is_transposed else array.reshape(-1, piece.shape[-1])
        kernel.run(arguments | {"out": rows}, jobs=execution.jobs)

    if device == "cpu" or not isinstance(out, np.ndarray):
        write(stored)
        return
    from tile_engine.cuda.gpu import open_gpu

    gpu = open_gpu(gpu_index(device))
    with gpu.own_stream():
        write(on_device := gpu.empty(stored.shape, stored.dtype))
        gpu.download(on_device, stored)


def _may_overflow(packed: Packed, dtype: DType) -> bool:
    return bool(limits_of(dtype)[1] < limits_of(packed.dtype)[1])


def _count_overflows(piece: Piece, dtype: DType, execution: Execution) -> int:
    kernel, _, arguments = launch_of(
        piece.flattened(), dtype, "saturation", execution.preset, execution.one_pass_device
    )
    count = kernel.run(arguments, jobs=execution.jobs)
    return int(count if isinstance(count, np.ndarray) else count.get())


def _sketches(packed: Packed, is_transposed: bool, dtype: DType, execution: Execution, device: str) -> Iterator[Launch]:
    if 0 in packed.shape:
        return
    piece = packed.piece(whole_box(packed.grid), reads=False)
    if is_transposed:
        yield launch_of(piece, dtype, "transposed", execution.preset, device)
    else:
        yield launch_of(piece.flattened(), dtype, "rows", execution.preset, device)
    if _may_overflow(packed, dtype):
        yield launch_of(piece.flattened(), dtype, "saturation", execution.preset, device)
