"""`python opencv_folder.py INPUT OUTPUT SIZE JOBS`"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2

OPTIONS = {
    ".jpg": [cv2.IMWRITE_JPEG_QUALITY, 90],
    ".png": [],
    ".tif": [cv2.IMWRITE_TIFF_COMPRESSION, cv2.IMWRITE_TIFF_COMPRESSION_ADOBE_DEFLATE],
}

source, target, size, jobs = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
target.mkdir(exist_ok=True)
cv2.setNumThreads(1)  # The pool already fills the cores.


def shrink(path):
    picture = cv2.imread(str(path))
    height, width = picture.shape[:2]
    scale = size / max(height, width)
    small = cv2.resize(picture, (int(width * scale + 0.5), int(height * scale + 0.5)), interpolation=cv2.INTER_AREA)
    cv2.imwrite(str(target / path.name), small, OPTIONS[path.suffix])


with ThreadPoolExecutor(jobs) as pool:
    list(pool.map(shrink, sorted(source.iterdir())))
