"""The arithmetic of resampling as plain float64 NumPy: a dense matrix for each axis, written from the formulas."""

import math
from fractions import Fraction

import numpy as np


def keys(x, a=-0.5):
    return np.where(x < 1, (a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x**3 - 5 * x**2 + 8 * x - 4))


def mitchell(x):
    return np.where(x < 1, 7 * x**3 - 12 * x**2 + 16 / 3, -7 / 3 * x**3 + 12 * x**2 - 20 * x + 32 / 3) / 6


# Each filter's radius, and its weight at a distance within that.
FILTERS = {
    "lanczos": (3, lambda x: np.sinc(x) * np.sinc(x / 3)),
    "lanczos2": (2, lambda x: np.sinc(x) * np.sinc(x / 2)),
    "bicubic": (2, keys),
    "mitchell": (2, mitchell),
    "bilinear": (1, lambda x: 1 - x),
    "hamming": (1, lambda x: np.sinc(x) * (0.54 + 0.46 * np.cos(np.pi * x))),
    "gaussian": (2, lambda x: np.exp(-(x**2) / (2 * 0.5**2))),
}
ALL_FILTERS = [*FILTERS, "area", "nearest"]
EDGES = ["renormalize", "zero", "clamp", "reflect"]


def weights_of(i, n, step, start, filter, edge, antialias=True):
    """The inputs that output i reads, and their weights."""
    centre, stretch = start + (i + Fraction(1, 2)) * step, max(1, step) if antialias else 1
    if filter == "nearest":
        return np.array([min(int(centre), n - 1)]), np.ones(1)
    reach = (step + 1) / 2 if filter == "area" else FILTERS[filter][0] * stretch
    # In fractions, so that a tap exactly at the filter's end is left out.
    k = np.arange(int((centre - reach - Fraction(1, 2)) // 1) + 1, -int((Fraction(1, 2) - centre - reach) // 1))
    if filter == "area":
        weight = np.minimum(k + 1, float(centre + step / 2)) - np.maximum(k, float(centre - step / 2))
    else:
        weight = FILTERS[filter][1](np.abs(k + 0.5 - float(centre)) / float(stretch))
    inside = (k >= 0) & (k < n)
    weight = weight / (weight[inside].sum() if edge == "renormalize" else weight.sum())
    if edge == "clamp":
        return np.clip(k, 0, n - 1), weight
    if edge == "reflect":
        return np.minimum(k % (2 * n), 2 * n - 1 - k % (2 * n)), weight
    return k[inside], weight[inside]


def resample_axis(array, axis, count, filter="lanczos", edge="renormalize", step=None, start=0, antialias=True):
    n = array.shape[axis]
    step = Fraction(n, count) if step is None else step
    rows = np.moveaxis(array, axis, -1)
    taps = (weights_of(i, n, step, start, filter, edge, antialias) for i in range(count))
    return np.stack([(rows[..., k] * weight).sum(-1) for k, weight in taps], axis)


def resample(array, shape, filter="lanczos", edge="renormalize", alpha=False):
    """In float64, neither rounded nor clipped."""
    result = np.array(array, np.float64)
    alpha = alpha and filter != "nearest" and tuple(shape) != result.shape
    if alpha:
        result[..., :-1] *= result[..., -1:]
    for axis, count in enumerate(shape):
        if count != result.shape[axis]:
            result = resample_axis(result, axis, count, filter, edge)
    if alpha:
        opacity = result[..., -1:]
        result[..., :-1] = np.where(opacity > 0, result[..., :-1] / np.where(opacity > 0, opacity, 1), 0)
    return result


def to_linear(coded):
    """The sRGB curve, on a scale where white is 1."""
    return np.where(coded > 0.04045, (np.abs(coded + 0.055) / 1.055) ** 2.4, coded / 12.92)


def from_linear(light):
    return np.where(light > 0.0031308, 1.055 * np.abs(light) ** (1 / 2.4) - 0.055, light * 12.92)


def in_linear_light(array, shape, white, filter="lanczos", edge="renormalize", alpha=False):
    colors = np.s_[..., :-1] if alpha else ...
    light = np.array(array, np.float64)
    light[colors] = to_linear(light[colors] / white)
    result = resample(light, shape, filter, edge, alpha)
    result[colors] = from_linear(result[colors]) * white
    return result


def with_nodata(array, shape, nodata, filter="lanczos", edge="renormalize"):
    """The weighted mean of the valid samples, and the share of each output's weight that is valid."""
    missing = np.isnan(array) if np.isnan(nodata) else array == nodata
    valid = 1 - resample(missing, shape, filter, edge)
    with np.errstate(all="ignore"):
        return resample(np.where(missing, 0, array), shape, filter, edge) / valid, valid


def mode(array, shape, nodata=None):
    """Counts votes on a grid fine enough that every cell is a whole number of its squares."""
    nearest = array[np.ix_(*((2 * np.arange(m) + 1) * n // (2 * m) for n, m in zip(array.shape, shape, strict=True)))]
    result = np.empty(shape, array.dtype)
    squares = [
        [np.unique(np.arange(i * n, (i + 1) * n) // m, return_counts=True) for i in range(m)]
        for n, m in zip(array.shape, shape, strict=True)
    ]
    for index in np.ndindex(*shape):
        places, sides = zip(*(along[i] for along, i in zip(squares, index, strict=True)), strict=True)
        cell, areas = array[np.ix_(*places)].ravel(), math.prod(np.ix_(*sides)).ravel()
        is_vote = np.full(cell.shape, True) if nodata is None else cell != nodata
        if 2 * areas[is_vote].sum() < areas.sum():
            result[index] = nodata
            continue
        values, which = np.unique(cell[is_vote], return_inverse=True)
        counts = np.bincount(which, areas[is_vote])
        winners = values[counts == counts.max()]
        result[index] = nearest[index] if nearest[index] in winners else winners[0]
    return result
