"""Running a batch on Dask distributed."""
