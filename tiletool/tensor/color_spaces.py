"""Colour spaces that a file states in numbers. Each becomes an ICC profile, which the rest of the program applies.

The numbers travel beside the profile, as an `Extra`, for the formats that can state them again.
"""

from functools import lru_cache
from typing import Literal

import numpy as np

from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Extra, Metadata

Chromaticities = tuple[float, ...]  # x and y of white, red, green and blue
Curve = float | Literal["srgb", "smpte240"]  # from a sample to light; a number is an exponent

CODES = b"cICP"  # the key of H.273's codes: primaries, transfer curve, matrix, and whether the range is full
D65 = (0.3127, 0.3290)
SRGB: Chromaticities = (*D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)

_ILLUMINANT_C, _P3 = (0.310, 0.316), (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
# A code that is not listed is unspecified or reserved, and viewers take it for sRGB's.
_PRIMARIES: dict[int, Chromaticities] = {
    4: (*_ILLUMINANT_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    **dict.fromkeys([6, 7], (*D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070)),
    8: (*_ILLUMINANT_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*D65, *_P3),
    22: (*D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),
}
_XYZ_PRIMARIES, _UNSPECIFIED, _SRGB_CODES = 10, 2, bytes([1, 13])
# The curves of BT.601, BT.709 and BT.2020 describe a camera. Their pictures are shown with sRGB's.
_CURVES: dict[int, Curve] = {4: 2.2, 5: 2.8, 7: "smpte240", 8: 1.0}
_CURVES_WITHOUT_PROFILE = {
    **dict.fromkeys([9, 10], "the logarithmic curve"),
    16: "the HDR curve PQ",
    17: "the cinema curve SMPTE 428",
    18: "the HDR curve HLG",
}
_DATE = slice(24, 36)
_FIXED_DATE = b"\x07\xd0\0\1\0\1" + bytes(6)


def of_codes(format_name: str, codes: bytes, is_gray: bool) -> tuple[bytes, Extra]:
    """The profile that these codes amount to, if any, and the codes. Those have a label if no profile can say it."""
    primaries, curve, _, is_full_range = codes
    label = _CURVES_WITHOUT_PROFILE.get(curve, "the XYZ primaries" if primaries == _XYZ_PRIMARIES else None)
    chromaticities = _PRIMARIES.get(primaries, SRGB)
    icc = b"" if label else profile_of(chromaticities, _CURVES.get(curve, "srgb"), is_gray, bool(is_full_range))
    return icc, Extra(format_name, CODES, codes, label)


def with_video_codes(metadata: Metadata, format_name: str, space: tuple[int, ...], is_gray: bool) -> Metadata:
    """`space` is the primaries and the curve that an AVIF or a HEIC states, if any. Its profile overrules them."""
    # PNG cannot leave either unspecified, and the decoder has already undone the matrix and the range.
    codes = bytes(usual if code == _UNSPECIFIED else code for code, usual in zip(space, _SRGB_CODES, strict=False))
    if metadata.icc or codes in (b"", _SRGB_CODES):
        return metadata
    icc, extra = of_codes(format_name, codes + b"\0\1", is_gray)
    return metadata._replace(icc=icc, extras=(extra,))


def codes_in(metadata: Metadata) -> Extra | None:
    return next((extra for extra in metadata.extras if extra.key == CODES), None)


@lru_cache(maxsize=16)
def profile_of(chromaticities: Chromaticities, curve: Curve, is_gray: bool, is_full_range: bool = True) -> bytes:
    """Empty for sRGB, and for numbers that describe no colour space, which viewers ignore."""
    if curve == "srgb" and is_full_range and (is_gray or chromaticities == SRGB):
        return b""
    from imagecodecs import CmsError, cms_profile

    white, *primaries = ((x, y, 1.0) for x, y in zip(chromaticities[::2], chromaticities[1::2], strict=True))
    gamma = curve if isinstance(curve, float) and is_full_range else None
    try:
        profile = cms_profile(
            "gray" if is_gray else "rgb",
            whitepoint=white,
            primaries=None if is_gray else [number for primary in primaries for number in primary],
            gamma=gamma,
            transferfunction=None if gamma else np.round(_light(curve, is_full_range) * 0xFFFF).astype(np.uint16),
        )
    except (CmsError, ValueError):
        return b""
    # Little CMS stamps it with the time, and each run must give the same bytes.
    return bytes(profile[: _DATE.start] + _FIXED_DATE + profile[_DATE.stop :])


def _light(curve: Curve, is_full_range: bool) -> Samples:
    """The light that each 8-bit sample stands for."""
    black, white = (0, 255) if is_full_range else (16, 235)
    signal = np.interp(np.arange(256), (black, white), (0, 1))
    if curve == "srgb":
        return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    if curve == "smpte240":
        return np.where(signal < 0.0912, signal / 4, ((signal + 0.1115) / 1.1115) ** (1 / 0.45))
    return signal**curve
