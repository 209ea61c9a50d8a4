"""Planned and compiled kernels on disk. A damaged, read-only or missing cache costs time and nothing else."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from pathlib import Path

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_UNFINISHED = "unfinished"  # A folder, so that looking for what was abandoned does not list every entry.
_ABANDONED_AFTER = 3600  # Seconds. Writing an entry takes a moment.

# Makes the context in which a missing entry is built, so that a program can say why it pauses.
while_building: ContextVar[Callable[[], contextlib.AbstractContextManager[None]]] = ContextVar(
    "while_building", default=contextlib.nullcontext
)


@cache
def engine_version() -> str:
    """A digest of the engine's source, so that no cached code outlives the compiler that made it."""
    files = sorted([*(folder := Path(__file__).parent).glob("*.py"), *folder.glob("[!_]*/*.py")], key=str)
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def cache_folder() -> Path:
    """Raises RuntimeError for a user without a home folder, as in some containers."""
    if chosen := os.environ.get("TILETOOL_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("tiletool")


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """The bytes stored under `key`, built and stored first if they are missing or damaged."""
    name = hashlib.sha256(key.encode()).hexdigest()[:40]
    try:
        path = cache_folder() / name
    except RuntimeError:
        return build()
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        content = stored[_CHECKSUM_BYTES:]
        if stored[:_CHECKSUM_BYTES] == _checksum(name, content):
            return content
    with while_building.get()():
        content = build()
    _store(path, _checksum(name, content) + content)
    return content


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _store(path: Path, content: bytes) -> None:
    # Other processes may share the folder, so an entry appears by rename. In containers they may have one number.
    partial = path.parent / _UNFINISHED / f"{path.name}.{os.urandom(8).hex()}"
    with contextlib.suppress(OSError):
        try:
            partial.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        for left in partial.parent.glob(f"{'[0-9a-f]' * len(path.name)}.*"):
            if left.stat().st_mtime < time.time() - _ABANDONED_AFTER:
                left.unlink()
