"""The same levels as OME-Zarr, by ngff-zarr's fastest mean: SOURCE OUTPUT."""

import sys

import ngff_zarr
import numpy as np
from zarr.codecs import ZstdCodec

image = ngff_zarr.to_ngff_image(np.load(sys.argv[1], mmap_mode="r"), dims=list("zyx"))
levels = ngff_zarr.to_multiscales(image, [2, 4, 8], ngff_zarr.Methods.ITKWASM_BIN_SHRINK, chunks=(64, 128, 128))
ngff_zarr.to_ngff_zarr(sys.argv[2], levels, version="0.5", compressors=[ZstdCodec(level=1, checksum=True)])
