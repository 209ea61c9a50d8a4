"""Units of length and time, as ImageJ, OME and GeoTIFF spell them."""

from fractions import Fraction
from typing import NamedTuple

_SYMBOLS = {
    **dict.fromkeys(("um", "\N{GREEK SMALL LETTER MU}m", "micron", "microns", "micrometer", "micrometre"), "µm"),
    **dict.fromkeys(("meter", "meters", "metre", "metres"), "m"),
    **dict.fromkeys(("millimeter", "millimetre"), "mm"),
    **dict.fromkeys(("nanometer", "nanometre"), "nm"),
    **dict.fromkeys(("us", "usec", "\N{GREEK SMALL LETTER MU}s"), "µs"),
    **dict.fromkeys(("deg", "degrees"), "degree"),
    **dict.fromkeys(("sec", "second", "seconds"), "s"),
    **dict.fromkeys(("angstrom", "å"), "Å"),
    "inch": "in",
    "msec": "ms",
    "hr": "h",
    "hour": "h",
}
_METRES = {
    **{symbol: Fraction(10) ** power for symbol, power in (("pm", -12), ("Å", -10), ("nm", -9), ("µm", -6))},
    **{symbol: Fraction(10) ** power for symbol, power in (("mm", -3), ("cm", -2), ("m", 0), ("km", 3))},
    "in": Fraction("0.0254"),
    "ft": Fraction("0.3048"),
}
_SECONDS = {
    **{symbol: Fraction(10) ** power for symbol, power in (("ps", -12), ("ns", -9), ("µs", -6), ("ms", -3))},
    **{symbol: Fraction(seconds) for symbol, seconds in (("s", 1), ("min", 60), ("h", 3600), ("d", 86400))},
}
_TABLES = (_METRES | {"US ft": Fraction(1200, 3937)}, _SECONDS, {"degree": Fraction(1), "arcsec": Fraction(1, 3600)})


class Spacing(NamedTuple):
    """The distance from one sample to the next."""

    size: Fraction
    unit: str  # as the file spells it; empty if it gives none


def symbol_of(unit: str) -> str:
    return _SYMBOLS.get(unit.lower(), unit)


def is_known(unit: str) -> bool:
    return any(symbol_of(unit) in table for table in _TABLES)


def convert(size: Fraction, unit: str, to: str) -> Fraction | None:
    """None for units of different kinds, or of no known size."""
    unit, to = symbol_of(unit), symbol_of(to)
    table = next((table for table in _TABLES if unit in table and to in table), None)
    return size if unit == to else None if table is None else size * table[unit] / table[to]


def ome_unit(unit: str, axis: str) -> str:
    """OME allows a fixed list of units, with one for lengths that have none."""
    symbol = symbol_of(unit)
    if axis == "t":
        if symbol not in _SECONDS:
            raise ValueError(f"OME has no unit of time called {unit!r}")
        return symbol
    return symbol if symbol in _METRES or symbol == "pixel" else "reference frame"
