"""Writes a Cloud Optimized GeoTIFF with GDAL, on every core: SOURCE OUTPUT PREDICTOR."""

import sys

import rasterio.shutil

options = {"compress": "deflate", "predictor": sys.argv[3], "resampling": "average", "num_threads": "all_cpus"}
rasterio.shutil.copy(sys.argv[1], sys.argv[2], driver="COG", **options)
