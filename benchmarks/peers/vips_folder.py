"""`python vips_folder.py INPUT OUTPUT SIZE JOBS`"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyvips

OPTIONS = {".jpg": {"Q": 90}, ".webp": {"Q": 90}, ".png": {}, ".tif": {"compression": "deflate"}}

source, target, size, jobs = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
target.mkdir(exist_ok=True)
pyvips.cache_set_max(0)
pyvips.concurrency_set(1)  # The pool already fills the cores, and libvips is faster so.


def shrink(path):
    pyvips.Image.thumbnail(str(path), size).write_to_file(str(target / path.name), **OPTIONS[path.suffix])


with ThreadPoolExecutor(jobs) as pool:
    list(pool.map(shrink, sorted(source.iterdir())))
