"""`python numpy_max.py INPUT OUTPUT`"""

import sys

import numpy as np

source, target = sys.argv[1:]
if source.endswith(".tif"):
    import tifffile

    tifffile.imwrite(target, tifffile.memmap(source, mode="r").max(0))
else:
    np.save(target, np.load(source, mmap_mode="r").max(0))
