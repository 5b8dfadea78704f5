"""The structures of a DOC file that office-oxide does not give, as Microsoft's [MS-DOC] describes them."""

import io
import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from olefile import OleFileIO

STREAM = "WordDocument"
DAMAGE = (struct.error, OSError, LookupError, ValueError)
# The places of these tables in the file's header
_STYLES, CHARACTER_PAGES, PARAGRAPH_PAGES, _PIECES = 1, 12, 13, 33
# The codes of properties
DELETED, HIDDEN = 0x0800, 0x083C
_OPERAND_SIZES = (1, 1, 2, 4, 2, 2, 0, 3)
_MAX_INHERITANCE = 30


class TextPiece(NamedTuple):
    """The characters from `first` up to `last` lie at `offset` in the main stream, in `width` bytes each."""

    first: int
    last: int
    offset: int
    width: int


class _Style(NamedTuple):
    based_on: int
    of_paragraph: dict[int, int]
    of_letters: dict[int, int]


class WordFile:
    """The two streams of a DOC file. `doc_lists` and `doc_text` read them, and expect `DAMAGE`."""

    def __init__(self, content: bytes) -> None:
        with OleFileIO(io.BytesIO(content)) as container:
            self.main: bytes = container.openstream(STREAM).read()
            self.version, flags = struct.unpack_from("<2xH6xH", self.main)
            self._tables: bytes = container.openstream("1Table" if flags & 0x200 else "0Table").read()

    def table(self, place: int, to_the_end: bool = False) -> bytes:
        start, size = struct.unpack_from("<2I", self.main, 0x9A + 8 * place)
        return self._tables[start : None if to_the_end else start + size]

    def pieces(self, length: int) -> Iterator[TextPiece]:
        """Where the first `length` characters lie."""
        table, at = self.table(_PIECES), 0
        while table[at] == 1:
            at += 3 + struct.unpack_from("<H", table, at + 1)[0]
        count = (len(table) - at - 9) // 12
        places = struct.unpack_from(f"<{count + 1}I", table, at + 5)
        length = min(length, len(self.main))
        for number, (first, last) in enumerate(pairwise(sorted(min(each, length) for each in places))):
            (offset,) = struct.unpack_from("<2xI", table, at + 9 + 4 * count + 8 * number)
            width, offset = (1, (offset & 0x3FFFFFFF) // 2) if offset >> 30 & 1 else (2, offset)
            yield TextPiece(first, last, offset, width)

    def runs(self, place: int) -> Iterator[tuple[int, int, bytes]]:
        """Where in the stream each paragraph or run of letters starts and ends, and its formatting."""
        table, is_paragraph = self.table(place), place == PARAGRAPH_PAGES
        for number in set(struct.unpack_from(f"<{len(table) // 8}I", table, len(table) // 8 * 4 + 4)):
            page = self.main[number * 512 : number * 512 + 512]
            edges = struct.unpack_from(f"<{page[511] + 1}I", page)
            for run, (start, end) in enumerate(pairwise(edges)):
                at = 2 * page[4 * len(edges) + run * (13 if is_paragraph else 1)]
                size = page[at] if at else 0
                if is_paragraph and at:
                    at, size = (at, 2 * size - 1) if size else (at + 1, 2 * page[at + 1])
                yield start, end, page[at + 1 : at + 1 + size]

    def styles(self) -> dict[int, _Style]:
        """Each style of paragraphs or of letters, with what it inherits."""
        table, own = io.BytesIO(self.table(_STYLES)), {}
        count, fixed_size = struct.unpack_from("<2H", sized(table))
        for number in range(count):
            if (style := sized(table)) and (kind := struct.unpack_from("<H", style, 2)[0]) & 15 in (1, 2):
                name_length = struct.unpack_from("<H", style, fixed_size)[0]
                parts = io.BytesIO(style[fixed_size + 2 * name_length + 4 :] + bytes(3))
                of_paragraph = sized(parts) if kind & 15 == 1 else b""
                parts.read(len(of_paragraph) % 2)
                own[number] = _Style(kind >> 4, properties(of_paragraph[2:]), properties(sized(parts)))
        styles = {}
        for number, whole in own.items():
            for _ in range(_MAX_INHERITANCE):
                if not (base := own.get(whole.based_on)):
                    break
                whole = _Style(
                    base.based_on, base.of_paragraph | whole.of_paragraph, base.of_letters | whole.of_letters
                )
            styles[number] = whole
        return styles


def sized(table: io.BytesIO, unit: int = 1) -> bytes:
    """A count of two bytes, and then that many units."""
    return table.read(unit * struct.unpack("<H", table.read(2))[0])


def properties(formatting: bytes) -> dict[int, int]:
    found, at = {}, 0
    while at + 2 < len(formatting):
        code = int.from_bytes(formatting[at : at + 2], "little")
        size = _OPERAND_SIZES[code >> 13] or 1 + formatting[at + 2]
        found[code] = int.from_bytes(formatting[at + 2 : at + 2 + size], "little")
        at += 2 + size
    return found
