"""JSON from a checkpoint, parsed within limits."""

import json
from collections import Counter
from typing import Any

from tiletool.errors import InputError
from tiletool.formats.checkpoints.files import MAX_HEADER, File

MAX_VALUES = 5_000_000
MAX_NESTING = 64


def read_object(file: File, start: int, size: int, what: str, has_unique_keys: bool = False) -> dict[str, Any]:
    if size > MAX_HEADER:
        raise InputError(f"{what} has {size:,} bytes, over the limit of {MAX_HEADER:,}.")
    content = file.read(start, size)
    # A parsed value can take twenty times the room of its text, so they are counted first, from above.
    if sum(map(content.count, b",[{")) > MAX_VALUES:
        raise InputError(f"{what} has more values than the limit of {MAX_VALUES:,}.")

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            raise InputError(f"{what} lists {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} twice.")
        return members

    too_deep = InputError(f"{what} is nested deeper than the limit of {MAX_NESTING}.")
    try:
        parsed = json.loads(content.decode("utf-8-sig"), object_pairs_hook=unique if has_unique_keys else None)
    except InputError:
        raise
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"{what} is not valid JSON ({error}).") from None
    if not isinstance(parsed, dict):
        raise InputError(f"{what} is not a JSON object.")
    if _is_too_deep(parsed):
        raise too_deep
    return parsed


def _is_too_deep(parsed: dict[str, Any]) -> bool:
    level: list[Any] = [parsed]
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    return bool(level)
