"""Units of length and time, as ImageJ, OME and GeoTIFF spell them."""

from fractions import Fraction

_SYMBOLS = {
    **dict.fromkeys(("um", "\N{GREEK SMALL LETTER MU}m", "micron", "microns", "micrometer", "micrometre"), "µm"),
    **dict.fromkeys(("meter", "metre"), "m"),
    **dict.fromkeys(("sec", "second", "seconds"), "s"),
    "angstrom": "Å",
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
_TIMES = ("ps", "ns", "µs", "ms", "s", "min", "h", "d")


def metres_in(unit: str) -> Fraction | None:
    return _METRES.get(_SYMBOLS.get(unit, unit))


def ome_unit(unit: str, axis: str) -> str:
    """OME allows a fixed list of units, with one for lengths that have none."""
    symbol = _SYMBOLS.get(unit, unit)
    if axis == "t":
        if symbol not in _TIMES:
            raise ValueError(f"OME has no unit of time called {unit!r}")
        return symbol
    return symbol if symbol in _METRES or symbol == "pixel" else "reference frame"
