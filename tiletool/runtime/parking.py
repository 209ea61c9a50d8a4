"""Pieces that wait in a folder which several machines see, so that they need not pass through any one of them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tiletool.errors import InputError
from tiletool.runtime.raw import RawReader, bytes_of
from tiletool.tensor.boxes import Box, Samples, box_within, overlap, shape_of
from tiletool.tensor.readers import read_box
from tiletool.tensor.sample_types import DType


class Parked(NamedTuple):
    box: Box
    path: Path
    dtype: DType


def park(folder: Path, box: Box, samples: Samples) -> Parked:
    """The name is random, since work that seems lost may be done twice at once."""
    try:
        (path := folder / os.urandom(12).hex()).write_bytes(bytes_of(np.ascontiguousarray(samples)))
    except OSError as error:
        raise InputError(f"cannot write the store: {error.strerror}.") from None
    return Parked(box, path, samples.dtype)


def gathered(box: Box, pieces: Sequence[Parked], padding: Samples | None) -> Samples:
    """`padding` has a value for each entry of the last axis, or one for all. It fills what no piece covers."""
    out = np.empty(shape_of(box), pieces[0].dtype if padding is None else padding.dtype)
    if padding is not None:
        out[...] = padding if padding.size == 1 else padding[box[-1]]
    for own, path, dtype in pieces:
        with path.open("rb", buffering=0) as file:
            both, reader = overlap(own, box), RawReader(file.fileno(), 0, shape_of(own), dtype)
            out[box_within(both, box)] = read_box(reader, box_within(both, own))
    return out
