"""The chunks that make a PNG an animation."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction

from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.formats.pictures.png_chunks import Chunks, StoredChunks, content_of
from tiletool.formats.pictures.png_metadata import Chunk
from tiletool.tensor.boxes import Box
from tiletool.tensor.description import Timing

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
    coded: list[StoredChunks] = field(default_factory=list)


def frames_in(chunks: Chunks, promised: int, size: tuple[int, int]) -> list[Frame]:
    """Pixels in front of the first frame are a stand-in. Viewers show that, and no frames, if a frame is invalid."""
    frames: list[Frame] = []
    is_valid = promised > 0
    for kind, stored in chunks.pictures:
        if kind == b"fcTL":
            control = bytes(content_of(stored)).ljust(_CONTROL.size, b"\0")
            _, width, height, left, top, ticks, per_second, disposal, blends = _CONTROL.unpack_from(control)
            is_valid &= 0 < height <= size[0] - top and 0 < width <= size[1] - left
            duration, is_blended = Fraction(ticks, per_second or 100), bool(blends and frames)
            frames.append(Frame(width, height, left, top, duration, disposal == _CLEAR, disposal == _UNDO, is_blended))
        elif frames:
            is_valid &= kind == b"fdAT" or (frames[-1].height, frames[-1].width) == size
            frames[-1].coded.append(stored)
    found = sum(bool(frame.coded) for frame in frames)
    if found < max(promised, len(frames)) and not chunks.is_terminated:
        raise InputError(f"the PNG is damaged or cut short: it promises {promised:,} frames, and has {found:,}.")
    if frames and not (is_valid and found == len(frames)):
        warn("the animation is invalid, so only the still picture is read, as in browsers.")
        return []
    if 0 < found < promised:
        warn(f"the PNG promises {promised:,} frames, and has {found:,}.")
    return frames


def leave_gaps(frames: list[Frame], size: tuple[int, int]) -> bool:
    """Whether a frame that is smaller than the canvas is drawn where some of the canvas is empty."""
    is_empty = True
    for frame in frames:
        if is_empty and (frame.height, frame.width) != size:
            return True
        is_empty = frame.is_cleared or (frame.is_undone and is_empty)
    return False


def chunks_of(coded: list[list[bytes]], boxes: list[Box], timing: Timing) -> Iterator[Chunk]:
    """Each frame replaces its box of the one before."""
    yield b"acTL", struct.pack(">II", len(coded), min(timing.plays, 2**31 - 1))
    delays = [_storable(duration) for duration in timing.durations]
    if delays != list(timing.durations):
        warn("not kept in PNG: the frames' exact durations. It stores ratios of 16-bit numbers.", MetadataLoss)
    sequence = 0
    for number, (parts, (y, x), delay) in enumerate(zip(coded, boxes, delays, strict=True)):
        place = x.stop - x.start, y.stop - y.start, x.start, y.start
        yield b"fcTL", _CONTROL.pack(sequence, *place, delay.numerator, delay.denominator, 0, 0)
        sequence += 1
        for part in parts:
            yield (b"fdAT", sequence.to_bytes(4) + part) if number else (b"IDAT", part)
            sequence += bool(number)


def _storable(duration: Fraction) -> Fraction:
    if duration <= 1:
        return duration.limit_denominator(_MOST_TICKS)
    return 1 / (1 / min(duration, Fraction(_MOST_TICKS))).limit_denominator(_MOST_TICKS)
