"""The chunks that make a PNG an animation."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction

from tiletool.errors import InputError
from tiletool.formats.description import Timing, Warn
from tiletool.formats.png_metadata import Chunk

_CONTROL = struct.Struct(">IIIIIHHBB")
_CLEAR, _UNDO = 1, 2
_MOST_TICKS = 0xFFFF


@dataclass
class Frame:
    width: int
    height: int
    left: int
    top: int
    duration: Fraction
    is_cleared: bool
    is_undone: bool
    is_blended: bool
    coded: list[bytes] = field(default_factory=list)


def frames_in(chunks: Iterable[Chunk], promised: int, size: tuple[int, int]) -> list[Frame]:
    """Pixels in front of the first frame are a stand-in, for viewers that do not animate."""
    frames: list[Frame] = []
    for kind, content in chunks:
        if kind == b"fcTL" and len(content) == _CONTROL.size:
            _, width, height, left, top, ticks, per_second, disposal, blends = _CONTROL.unpack(content)
            if not (0 < height <= size[0] - top and 0 < width <= size[1] - left):
                raise InputError(f"the PNG is damaged: frame {len(frames)} is not within the picture.")
            duration, is_blended = Fraction(ticks, per_second or 100), bool(blends and frames)
            frames.append(Frame(width, height, left, top, duration, disposal == _CLEAR, disposal == _UNDO, is_blended))
        elif kind in (b"IDAT", b"fdAT") and frames:
            frames[-1].coded.append(content[4:] if kind == b"fdAT" else content)
    if (found := sum(bool(frame.coded) for frame in frames)) < max(promised, len(frames), 1):
        raise InputError(f"the PNG is damaged or cut short: it promises {promised:,} frames, and has {found:,}.")
    return frames


def chunks_of(coded: list[list[bytes]], size: tuple[int, int], timing: Timing, warn: Warn) -> Iterator[Chunk]:
    """Whole frames, each of which replaces the one before."""
    yield b"acTL", struct.pack(">II", len(coded), min(timing.plays, 2**31 - 1))
    delays = [_storable(duration) for duration in timing.durations]
    if delays != list(timing.durations):
        warn("not kept in PNG: the frames' exact durations. It stores ratios of 16-bit numbers.")
    sequence = 0
    for number, (parts, delay) in enumerate(zip(coded, delays, strict=True)):
        yield b"fcTL", _CONTROL.pack(sequence, size[1], size[0], 0, 0, delay.numerator, delay.denominator, 0, 0)
        sequence += 1
        for part in parts:
            yield (b"fdAT", sequence.to_bytes(4) + part) if number else (b"IDAT", part)
            sequence += bool(number)


def _storable(duration: Fraction) -> Fraction:
    if duration <= 1:
        return duration.limit_denominator(_MOST_TICKS)
    return 1 / (1 / min(duration, Fraction(_MOST_TICKS))).limit_denominator(_MOST_TICKS)
