"""Writes an `.npy` volume as four levels of Zarr, each the mean of the one before: SOURCE OUTPUT."""

import sys

import numpy as np
import tensorstore

CODECS = [{"name": "bytes"}, {"name": "zstd", "configuration": {"level": 1, "checksum": True}}]

level, writes = np.load(sys.argv[1], mmap_mode="r"), []
for number in range(4):
    if number:
        level = tensorstore.downsample(tensorstore.array(level, copy=False), [2, 2, 2], "mean").read().result()
    spec = {"driver": "zarr3", "kvstore": f"file://{sys.argv[2]}/{number}", "metadata": {"codecs": CODECS}}
    array = tensorstore.open(
        spec | {"context": {"file_io_sync": False}},
        create=True,
        dtype=level.dtype,
        shape=level.shape,
        chunk_layout=tensorstore.ChunkLayout(chunk_shape=np.minimum((64, 128, 128), level.shape).tolist()),
    ).result()
    writes.append(array.write(level, can_reference_source_data_indefinitely=True))
for write in writes:
    write.result()
