"""Checkpoints of several files, recognised from their names alone."""

import re
from collections.abc import Collection
from pathlib import Path

SPLIT_GGUF = re.compile(r"(?P<stem>.*)-(?P<number>\d{5})-of-(?P<count>\d{5})(?P<extension>\.gguf)", re.I | re.S)
CONFIGS = ("config.json", "hf_quant_config.json", "quantize_config.json")
INDEX_ENDING = ".safetensors.index.json"


def files_of_model(names: Collection[str]) -> list[str]:
    """Those of a folder's entries that make up a model. There are none unless it is a model folder."""
    visible = [name for name in names if not name.startswith(".")]
    weights = [name for name in visible if name.lower().endswith(".safetensors")]
    settings = [name for name in visible if name in CONFIGS or name.endswith(INDEX_ENDING)]
    return sorted([*weights, *settings]) if weights and settings else []


def files_of_split(path: Path) -> list[Path]:
    """Every file of a split GGUF in order, present or not. There are none for any other name."""
    match = SPLIT_GGUF.fullmatch(path.name)
    if match is None:
        return []
    stem, _, count, extension = match.groups()
    return [path.with_name(f"{stem}-{number:05}-of-{count}{extension}") for number in range(1, int(count) + 1)]
