import numpy as np


def noise(shape, dtype, seed=0):
    """Over the whole range of an integer type, which is where rounding is hardest."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return rng.normal(0, 1000, shape).astype(dtype)


def assert_within_tolerance(result, expected, source):
    """The tolerances that docs/python.md promises."""
    assert result.shape == expected.shape
    dtype, largest = result.dtype, np.abs(source.astype(np.float64)).max()
    if dtype.kind in "iu":
        expected = np.clip(expected, np.iinfo(dtype).min, np.iinfo(dtype).max)
        tolerance = {1: 0.51, 2: 0.6}.get(dtype.itemsize, 0.5 + 1e-13 * largest)
    elif dtype.itemsize == 2:  # Half a step of the type, and then float32's own error.
        tolerance = np.abs(expected) * (2**-11 if dtype == np.float16 else 2**-8) + 1e-5 * largest
    else:
        tolerance = largest * (1e-5 if dtype == np.float32 else 1e-12)
    excess = np.abs(result.astype(np.float64) - expected) - tolerance
    assert excess.max() <= 0, f"off by {excess.max()} more than allowed, at {np.argwhere(~(excess <= 0))[0]}"
