"""Print, as pip's constraints, the lowest version of each dependency that pyproject.toml allows."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
for requirement in (*project["dependencies"], *project["optional-dependencies"]["dask"]):
    name, floor = re.match(r"([\w-]+)>=([0-9.]+)", requirement).groups()
    print(f"{name}=={floor}")
