"""Print, as pip's constraints, the lowest version of each dependency that pyproject.toml allows."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
extras = [each for name in ("dask", "hdf5", "nifti", "zarr") for each in project["optional-dependencies"][name]]
for requirement in (*project["dependencies"], *extras):
    name, floor = re.match(r"([\w-]+)>=([0-9.]+)", requirement).groups()
    print(f"{name}=={floor}")
