"""Reads the words in an EMF or WMF drawing, which is how Office shows an embedded workbook or document."""

import heapq
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import starmap
from typing import NamedTuple

from skillyard.toolkit.decoding import encoding_of

from .blocks import Block
from .pieces import Piece
from .reading_order import blocks_of
from .rtf import CODE_PAGES
from .shadows import Shadows

# As in Microsoft's [MS-EMF]
_TEXT_RECORD, _GLYPH_NUMBERS, _TWO_ADVANCES = 84, 0x10, 0x2000
_SAVE, _RESTORE, _SET_PLACING, _CHANGE_PLACING = 33, 34, 35, 36
_FARTHEST = 1e9
_TEXT_FIELDS = struct.Struct("<36x2i3I16xI")
# As in [MS-WMF]
_WMF_HEADER = re.compile(rb"(?s)(?:\xd7\xcd\xc6\x9a.{18})?[\1\2]\0\x09\0.{14}")
_TEXT_OUT, _EXTENDED_TEXT_OUT, _HAS_RECTANGLE, _SELECT, _DELETE = 0x0521, 0x0A32, 0x6, 0x012D, 0x01F0
_NEW_FONT, _NEW_OTHERS = 0x02FB, (0x00F7, 0x0142, 0x01F9, 0x02FA, 0x02FC, 0x06FF)
_AUTHORS_SET, _SYMBOL_SET = 1, 2
_EQUATION = re.compile(rb"MathType|Design Science|Equation Editor")


def drawn_text(content: bytes) -> list[Block]:
    """Nothing for a picture of another type."""
    pieces: list[Piece] = []
    shadows = Shadows()
    with suppress(struct.error):  # What comes before the damage still counts.
        for run in _emf_runs(content) if content[40:44] == b" EMF" else _wmf_runs(content):
            if shadows.is_copy(run.text, run.left, run.baseline, run.right - run.left, run.height):
                continue
            last = pieces[-1] if pieces else None
            if last and last.baseline == run.baseline and abs(run.left - last.right) < 0.3 * run.height:
                pieces[-1] = last._replace(right=run.right, text=last.text + run.text)
            else:
                pieces.append(run)
    return list(
        blocks_of([piece._replace(text=text) for piece in pieces if (text := " ".join(piece.text.split()))])
    )


class _Placing(NamedTuple):
    """An affine map of points, which are complex numbers: where it puts the two axes and the origin."""

    across: complex = 1
    down: complex = 1j
    origin: complex = 0

    def place(self, point: complex) -> complex:
        return self.origin + point.real * self.across + point.imag * self.down

    def then(self, outer: "_Placing") -> "_Placing":
        across, down = (outer.place(axis) - outer.origin for axis in (self.across, self.down))
        return _Placing(across, down, outer.place(self.origin))


def _emf_runs(content: bytes) -> Iterator[Piece]:
    at, placing, saved = 0, _Placing(), list[_Placing]()
    while at < len(content):
        kind, size = struct.unpack_from("<2I", content, at)
        record, at = content[at : at + size], at + max(size, 8)
        if kind == _SAVE:
            saved.append(placing)
        elif kind == _RESTORE and -len(saved) <= (back := struct.unpack_from("<i", record, 8)[0]) < 0:
            placing = saved[back]
            del saved[back:]
        elif kind in (_SET_PLACING, _CHANGE_PLACING):
            given = _Placing(
                *starmap(complex, struct.iter_unpack("<2f", struct.unpack_from("24s", record, 8)[0]))
            )
            mode = struct.unpack_from("<I", record, 32)[0] if kind == _CHANGE_PLACING else 0
            placing = {1: _Placing(), 2: given.then(placing), 3: placing.then(given)}.get(mode, given)
            if not all(abs(each.real) + abs(each.imag) < _FARTHEST for each in placing):
                placing = _Placing()
        elif kind == _TEXT_RECORD:
            x, y, count, text_offset, options, advances_offset = _TEXT_FIELDS.unpack_from(record)
            if count and not options & (_GLYPH_NUMBERS | _TWO_ADVANCES):
                advances = (
                    struct.unpack_from(f"<{count}i", record, advances_offset) if advances_offset else [count]
                )
                start, width = placing.place(complex(x, y)), max(sum(advances) * abs(placing.across), 1)
                text = record[text_offset : text_offset + 2 * count].decode("utf-16-le", "replace")
                # A letter is about half as wide as its line is high.
                yield Piece(start.real, start.real + width, -start.imag, max(2 * width / count, 1), text)


def _wmf_runs(content: bytes) -> Iterator[Piece]:
    header = _WMF_HEADER.match(content)
    # An equation's letters, without its bars and their levels, would say something else.
    if not header or _EQUATION.search(content):
        return
    fonts: dict[int, tuple[int, int] | None] = {}  # By handle, a font's height and character set
    freed: list[int] = []
    at, height, character_set = header.end(), 12, 0
    while at < len(content):
        size, kind = struct.unpack_from("<IH", content, at)
        record, at = content[at + 6 : at + 2 * size], at + 2 * max(size, 3)
        if kind == _NEW_FONT or kind in _NEW_OTHERS:  # An object gets the lowest handle that is free.
            font = struct.unpack_from("<h11xB", record) if kind == _NEW_FONT else None
            fonts[heapq.heappop(freed) if freed else len(fonts)] = font
        elif kind == _DELETE:
            heapq.heappush(freed, struct.unpack_from("<H", record)[0])
        elif kind == _SELECT:
            height, character_set = fonts.get(struct.unpack_from("<H", record)[0]) or (height, character_set)
        elif kind in (_TEXT_OUT, _EXTENDED_TEXT_OUT) and character_set != _SYMBOL_SET:
            x, y, letters, width = _wmf_text(kind, record)
            is_unnamed = character_set == _AUTHORS_SET and not letters.isascii()
            encoding = encoding_of(letters) if is_unnamed else CODE_PAGES.get(character_set, "cp1252")
            text = letters.decode(encoding, "replace").replace("\0", "")
            yield Piece(x, x + max(width or len(letters) * abs(height) / 2, 1), -y, abs(height) or 12, text)


def _wmf_text(kind: int, record: bytes) -> tuple[int, int, bytes, int]:
    """Its place, its letters and, if it states one, its width."""
    if kind == _TEXT_OUT:
        (count,) = struct.unpack_from("<H", record)
        y, x = struct.unpack_from("<2h", record, 2 + count + count % 2)
        return x, y, record[2 : 2 + count], 0
    y, x, count, options = struct.unpack_from("<2h2H", record)
    rest = record[16 if options & _HAS_RECTANGLE else 8 :]
    advances = rest[count + count % 2 :]
    width = sum(struct.unpack_from(f"<{count}h", advances)) if len(advances) >= 2 * count else 0
    return x, y, rest[:count], width
