"""The schemes of bare arrays. Plain data: importing it loads neither NumPy nor a compiler."""

from typing import Literal

RawScheme = Literal["q8", "q4", "q2", "u8", "u4", "u2", "e4m3", "e5m2", "e2m1"]
FloatName = Literal["float32", "float16", "bfloat16"]

# Each one's width in bits, and how its fields are read.
RAW_SCHEMES: dict[RawScheme, tuple[int, str]] = {
    "q8": (8, "signed"),
    "q4": (4, "signed"),
    "q2": (2, "signed"),
    "u8": (8, "unsigned"),
    "u4": (4, "unsigned"),
    "u2": (2, "unsigned"),
    "e4m3": (8, "e4m3"),
    "e5m2": (8, "e5m2"),
    "e2m1": (4, "e2m1"),
}
