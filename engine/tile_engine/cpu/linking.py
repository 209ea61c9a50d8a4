"""Makes object code runnable without LLVM, which takes longer to load than a small picture takes to resample."""

import ctypes
import mmap
import struct
from collections.abc import Iterator
from typing import NamedTuple

from tile_engine.cpu.convention import ENTRY

# The fields that are needed of ELF's records.
_HEADER, _SECTION = struct.Struct("<6s12xH20xQ12xH"), struct.Struct("<4xI16xQQII16x")
_SYMBOL, _RELOCATION = struct.Struct("<I2xHQ8x"), struct.Struct("<QIIq")
_ELF_FOR_X86_64 = b"\x7fELF\2\1", 62
_SYMBOLS, _RELOCATIONS, _WHOLE_ADDRESS = 2, 4, 1


class Linked(NamedTuple):
    entry: int
    owner: object  # The code lives as long as this does.


class _Section(NamedTuple):
    kind: int
    start: int
    size: int
    names: int  # The section that has those of its symbols.
    subject: int  # The section that its relocations apply to.

    def content(self, code: bytes) -> bytes:
        return code[self.start : self.start + self.size]


def can_link(code: bytes) -> bool:
    """In ELF for x86-64, LLVM leaves nothing to fill in but whole addresses."""
    return _HEADER.unpack_from(code)[:2] == _ELF_FOR_X86_64


def linked(code: bytes) -> Linked:
    """A kernel has no variables, and its sections are aligned in the file, so the file as it stands is the image."""
    *_, table, count = _HEADER.unpack_from(code)
    sections = list(map(_Section._make, _SECTION.iter_unpack(code[table : table + count * _SECTION.size])))
    image = mmap.mmap(-1, len(code), mmap.MAP_PRIVATE)
    image.write(code)
    base = ctypes.addressof(ctypes.c_char.from_buffer(image))
    symbols = list(_symbols(code, sections, base))
    for section in (each for each in sections if each.kind == _RELOCATIONS):
        for place, kind, symbol, addend in _RELOCATION.iter_unpack(section.content(code)):
            assert kind == _WHOLE_ADDRESS, f"LLVM has left a relocation of type {kind}"
            struct.pack_into("<Q", image, sections[section.subject].start + place, symbols[symbol][1] + addend)
    process = ctypes.CDLL(None, use_errno=True)
    if process.mprotect(ctypes.c_void_p(base), ctypes.c_size_t(len(code)), mmap.PROT_READ | mmap.PROT_EXEC):
        raise OSError(ctypes.get_errno(), "this system does not let a compiled kernel run")
    return Linked(dict(symbols)[ENTRY], image)


def _symbols(code: bytes, sections: list[_Section], base: int) -> Iterator[tuple[str, int]]:
    """Each one's name and address."""
    [table] = (each for each in sections if each.kind == _SYMBOLS)
    names = sections[table.names].content(code)
    for start, section, value in _SYMBOL.iter_unpack(table.content(code)):
        name = names[start : names.index(0, start)].decode()
        if name and not section:  # The C library's, such as `expf`.
            yield name, ctypes.addressof(ctypes.c_char.in_dll(ctypes.CDLL(None), name))
        else:
            yield name, base + sections[section].start + value if section < len(sections) else value
