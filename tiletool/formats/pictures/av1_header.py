"""Whether an AV1 picture is lossless. Only its frame header says so, and the codecs do not show that."""

_SEQUENCE_HEADER, _FRAME_HEADERS = 1, (3, 6)
_IS_STILL = 0b11  # with the short header that a single picture may have
_LONGEST_HEADER = 64
_WIDEST_TILE, _LARGEST_TILE, _MOST_TILES = 4096, 4096 * 2304, 64


class _Bits:
    """Past their end, they are zeros."""

    def __init__(self, data: bytes) -> None:
        self._digits, self._position = "".join(f"{byte:08b}" for byte in data), 0

    def take(self, count: int = 1) -> int:
        self._position += count
        return int(self._digits[self._position - count : self._position] or "0", 2)


def is_lossless(coded: bytes | memoryview) -> bool:
    """Whether the units that start here are a still picture with a quantizer of 0."""
    position, sequence = 0, b""
    while position < len(coded) and (opening := coded[position]) & 2:  # AVIF's units all state their size
        position, size = position + 1 + (opening >> 2 & 1), 0
        for place, byte in enumerate(coded[position : position + 8]):
            position, size = position + 1, size | (byte & 0x7F) << 7 * place
            if byte < 0x80:
                break
        content = bytes(coded[position : position + min(size, _LONGEST_HEADER)])
        if opening >> 3 in _FRAME_HEADERS:
            return _quantizer(_Bits(sequence), _Bits(content)) == 0
        sequence, position = content if opening >> 3 == _SEQUENCE_HEADER else sequence, position + size
    return False


def _quantizer(sequence: _Bits, frame: _Bits) -> int | None:
    if sequence.take(5) & _IS_STILL != _IS_STILL:
        return None
    sequence.take(5)  # the level
    width, height = (sequence.take(bits) + 1 for bits in (sequence.take(4) + 1, sequence.take(4) + 1))
    block, _, may_upscale = 64 << sequence.take(), sequence.take(2), sequence.take()
    frame.take()  # whether probabilities adapt
    has_screen_tools = frame.take()
    frame.take(has_screen_tools)  # whether motion is in whole pixels
    if frame.take(may_upscale):
        return None
    frame.take(32 * frame.take())  # the size to show it at
    frame.take(has_screen_tools)  # whether blocks may be copied
    if not frame.take():  # tiles of unequal sizes
        return None
    columns, rows = -(-width // block), -(-height // block)
    across = _tile_exponent(frame, _exponent(columns * block, _WIDEST_TILE), columns)
    down = _tile_exponent(frame, max(_exponent(columns * rows * block**2, _LARGEST_TILE) - across, 0), rows)
    frame.take(across + down + 2 if across + down else 0)  # a tile's number, and the width of tiles' sizes
    return frame.take(8)


def _tile_exponent(frame: _Bits, least: int, blocks: int) -> int:
    while least < _exponent(min(blocks, _MOST_TILES), 1) and frame.take():
        least += 1
    return least


def _exponent(total: int, part: int) -> int:
    """How often `part` must be doubled to reach `total`."""
    return (-(-total // part) - 1).bit_length()
