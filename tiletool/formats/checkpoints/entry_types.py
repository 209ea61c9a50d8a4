"""The plain types of a checkpoint's tensors, by the names that safetensors and GGUF share."""

from functools import cache

from tiletool.tensor.sample_types import DType, named_type

# For each type that can be read, its name in NumPy or ml_dtypes, and its size.
TYPES = {
    "BOOL": ("bool", 1),
    "U8": ("uint8", 1),
    "I8": ("int8", 1),
    "U16": ("uint16", 2),
    "I16": ("int16", 2),
    "U32": ("uint32", 4),
    "I32": ("int32", 4),
    "U64": ("uint64", 8),
    "I64": ("int64", 8),
    "F16": ("float16", 2),
    "BF16": ("bfloat16", 2),
    "F32": ("float32", 4),
    "F64": ("float64", 8),
    "F8_E4M3": ("float8_e4m3fn", 1),
    "F8_E5M2": ("float8_e5m2", 1),
    "F8_E8M0": ("float8_e8m0fnu", 1),
}
BY_NUMPY_NAME = {name: code for code, (name, _) in TYPES.items()}
FLOATS = ("F32", "F16", "BF16", "F64")
FP8 = ("F8_E4M3", "F8_E5M2")


@cache
def numpy_type(code: str) -> DType:
    if (name := TYPES[code][0]).startswith("float8"):
        import ml_dtypes

        return named_type(getattr(ml_dtypes, name))
    return named_type(name)
