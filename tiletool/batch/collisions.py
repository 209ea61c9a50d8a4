"""Refusing, before anything is written, outputs that would lose a file."""

import functools
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from tiletool.batch.discovery import identity_of
from tiletool.batch.tables import Index
from tiletool.errors import UsageError
from tiletool.formats.registry import STANDARD_STREAM, is_store
from tiletool.formats.sidecars import stale_sidecars


def check_outputs(outputs: Iterable[tuple[str, str]], inputs: Iterable[str]) -> None:
    """Refuse outputs that are one file, or that are inputs under whatever name. Each comes after what it is made of."""
    claimed, existing, stores, above = Index(), Index(), Index(), Index()
    real_folder = functools.lru_cache(maxsize=4096)(os.path.realpath)
    for origin, output in outputs:
        folder, name = os.path.split(output)
        # Resolved by name, since `new/../a.png` leads nowhere now, and to `a.png` once its folders exist.
        place = f"{real_folder(folder)}{os.sep}{name}"
        try:
            if stat.S_ISLNK((status := os.lstat(place)).st_mode):
                status = os.stat(place := os.path.realpath(place))
        except OSError:
            pass  # there is nothing to lose, and writing will name any other cause
        else:
            if stat.S_ISREG(status.st_mode):  # a terminal may be both an input and an output
                existing.claim(str((status.st_dev, status.st_ino)), output)
            elif is_store(place):
                stores.claim(place, output)
        for parent in Path(place).parents if above.get(os.path.dirname(place)) is None else ():
            above.claim(str(parent), output)
        for sidecar in {*stale_sidecars(output), *stale_sidecars(place)}:
            existing.claim(str(identity_of(sidecar)), output)
        if (first := claimed.claim(place, origin)) is not None:
            if os.path.abspath(first) == os.path.abspath(origin):
                raise UsageError(f"{origin} is among the inputs twice. Name it, or a folder that holds it, only once.")
            raise UsageError(
                f"{first} and {origin} would both be written to {output}. "
                "Rename one, or run them into different folders."
            )
    for path in inputs:
        lost = existing.get(str(identity_of("/dev/stdin" if path == STANDARD_STREAM else path))) if existing else None
        if stores or ".zarr" in path.lower():
            real = Path(path).resolve()
            lost = lost or next(filter(None, (stores.get(str(each)) for each in (real, *real.parents))), None)
            if (inside := above.get(str(real))) and is_store(path):
                raise UsageError(f"{inside} would lie inside the input {path}. Choose another place for the output.")
        if lost:
            raise UsageError(f"{lost} would overwrite the input {path}. Choose another name for the output.")
