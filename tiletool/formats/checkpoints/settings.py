"""What a model's configuration says about its quantization."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from tiletool.errors import InputError
from tiletool.formats.checkpoints.files import File
from tiletool.formats.checkpoints.json_text import read_object

UNKNOWN = "unknown"  # The scheme of a quantized weight that no configuration names.
_LARGEST_INTEGER = 1 << 30


@dataclass(frozen=True, eq=False)
class Settings:
    """A JSON object whose members are checked as they are asked for. Null is the same as absent."""

    values: Mapping[str, Any] = field(default_factory=dict)
    origin: str = ""
    prefix: str = ""  # The keys that lead here.

    def has(self, key: str) -> bool:
        return self.values.get(key) is not None

    def text(self, key: str, default: str = "") -> str:
        value = self._get(key, default)
        if not isinstance(value, str) or not value.isprintable() or len(value) > 200:
            raise self.wrong(key, "a name")
        return value

    def flag(self, key: str, default: bool) -> bool:
        if not isinstance(value := self._get(key, default), bool):
            raise self.wrong(key, "true or false")
        return value

    def integer(self, key: str, default: int | None = None, least: int = 1, most: int = _LARGEST_INTEGER) -> int:
        if type(value := self._get(key, default)) is not int or not least <= value <= most:
            raise self.wrong(key, f"an integer from {least} to {most:,}")
        return value

    def block(self, key: str) -> tuple[int, int]:
        match self.values.get(key):
            case [int(rows), int(columns)] if all(type(size) is int and size > 0 for size in (rows, columns)):
                return rows, columns
        raise self.wrong(key, "a list of two sizes")

    def table(self, key: str) -> Self:
        if not isinstance(value := self._get(key, {}), dict):
            raise self.wrong(key, "an object")
        return type(self)(value, self.origin, f"{self.prefix}{key}.")

    def tables(self) -> Iterator[Self]:
        return map(self.table, self.values)

    def wrong(self, key: str, wanted: str) -> InputError:
        found = json.dumps(self.values[key])[:60] if self.has(key) else "missing"
        return InputError(f"in {self.origin}, {self.prefix}{key} must be {wanted}, and is {found}.")

    def _get(self, key: str, default: Any) -> Any:
        return self.values[key] if self.has(key) else default


class Quantization(NamedTuple):
    method: str | None  # None if no configuration states one.
    settings: Settings = Settings()
    damage: str | None = None  # Why the configuration cannot be read, which matters only to quantized weights.


def quantization_of(configs: Sequence[File]) -> Quantization:
    try:
        return _stated({file.name: Settings(read_object(file, 0, file.size, file.name), file.name) for file in configs})
    except InputError as error:
        return Quantization(None, damage=str(error))


def _stated(configs: Mapping[str, Settings]) -> Quantization:
    model, gptq = (configs.get(name, Settings()) for name in ("config.json", "quantize_config.json"))
    if isinstance(model.values.get("quantization"), dict) and (mlx := model.table("quantization")).has("bits"):
        return Quantization("mlx", mlx)
    holder = model if model.has("quantization_config") or not model.has("text_config") else model.table("text_config")
    stated = holder.table("quantization_config" if holder.has("quantization_config") else "compression_config")
    if method := stated.text("quant_method").lower():
        if method == "gptq" and gptq.values:  # Older writers state the version only in their own file.
            values = {**gptq.values, **{key: value for key, value in stated.values.items() if value is not None}}
            stated = Settings(values, stated.origin, stated.prefix)
        return Quantization(method, stated)
    if "hf_quant_config.json" in configs:
        return Quantization("modelopt", configs["hf_quant_config.json"].table("quantization"))
    if gptq.values:
        return Quantization(gptq.text("quant_method", "gptq").lower(), gptq)
    return Quantization(UNKNOWN if stated.values else None, stated)
