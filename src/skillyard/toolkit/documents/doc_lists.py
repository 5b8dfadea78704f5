"""Works out the numbers of a DOC file's lists and headings, from the structures of Microsoft's [MS-DOC]."""

import io
import re
import struct
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from olefile import OleFileIO

from .blocks import BULLET
from .docx_styles import Numbering, Settings, WordList
from .word95 import FIRST_WORD_97_VERSION

# The places of these tables in the file's header
_STYLES, _CHARACTER_PAGES, _PARAGRAPH_PAGES, _PIECES, _LISTS, _LIST_USES = 1, 12, 13, 33, 73, 74
# The codes of properties
_LEVEL, _LIST, _DELETED, _HIDDEN = 0x260A, 0x460B, 0x0800, 0x083C
_OPERAND_SIZES = (1, 1, 2, 4, 2, 2, 0, 3)
_FORMS = {1: "upperRoman", 2: "lowerRoman", 3: "upperLetter", 4: "lowerLetter", 22: "decimalZero"}
_FORMS |= {23: "bullet", 255: "none"}
_SLOTS = {level: f"%{level + 1}" for level in range(9)}
_MAX_INHERITANCE = 30
_PARAGRAPH_END = re.compile("[\r\x07\x0c]")
_FIELD_CODE = re.compile("\x13[^\x13\x14\x15]*[\x14\x15]")
_NO_LETTER = re.compile(r"[\W_]+")


class ListMarkers:
    """The marker of each paragraph in a DOC file's body.

    office-oxide gives the text but not these, so `office97` asks for them by a paragraph's words.
    """

    def __init__(self, content: bytes) -> None:
        self._by_letters: dict[str, deque[tuple[str, int]]] = defaultdict(deque)
        # What comes before any damage still counts, and the reader says how many markers it lacks.
        with suppress(struct.error, OSError, LookupError, ValueError):
            for text, marker in _WordFile(content).marked_paragraphs():
                self._by_letters[_NO_LETTER.sub("", _FIELD_CODE.sub("", text))].append(marker)
        self._by_letters.pop("", None)

    def take(self, text: str) -> tuple[str, int] | None:
        """The marker and the depth of the next paragraph with these words."""
        waiting = self._by_letters.get(_NO_LETTER.sub("", text))
        return waiting.popleft() if waiting else None

    def count_unused(self) -> int:
        return sum(marker not in ("", BULLET) for each in self._by_letters.values() for marker, _ in each)


class _WordFile:
    """The two streams of a DOC file, and as much of their tables as numbers depend on."""

    def __init__(self, content: bytes) -> None:
        with OleFileIO(io.BytesIO(content)) as container:
            self._main: bytes = container.openstream("WordDocument").read()
            self._version, flags = struct.unpack_from("<2xH6xH", self._main)
            self._tables: bytes = container.openstream("1Table" if flags & 0x200 else "0Table").read()

    def marked_paragraphs(self) -> Iterator[tuple[str, tuple[str, int]]]:
        if self._version < FIRST_WORD_97_VERSION or not self._table(_LIST_USES):
            return
        numbering, styles = Numbering(dict(self._lists()).get), self._styles()
        runs = sorted(self._runs(_PARAGRAPH_PAGES))
        for text, offset in self._paragraphs():
            formatting = runs[bisect_right(runs, offset, key=lambda run: run[0]) - 1][2]
            found, style = _properties(formatting[2:]), int.from_bytes(formatting[:2], "little")
            for _ in range(_MAX_INHERITANCE):
                if style not in styles:
                    break
                style, inherited = styles[style]
                found = inherited | found
            settings = {"numId": str(found.get(_LIST, 0)), "ilvl": str(found.get(_LEVEL, 0))}
            yield text, numbering.next_marker(settings)

    def _table(self, place: int, to_the_end: bool = False) -> bytes:
        start, size = struct.unpack_from("<2I", self._main, 0x9A + 8 * place)
        return self._tables[start : None if to_the_end else start + size]

    def _paragraphs(self) -> Iterator[tuple[str, int]]:
        """The text of each, without what is deleted or hidden, and where in the stream its end mark lies."""
        shown = bytearray(self._main)
        blanked = 0
        for start, end, formatting in sorted(self._runs(_CHARACTER_PAGES)):
            found = _properties(formatting)
            if (found.get(_DELETED, 0) | found.get(_HIDDEN, 0)) & 1:
                start, blanked = max(start, blanked), max(end, blanked)
                shown[start:end] = bytes(len(shown[start:end]))
        table, at = self._table(_PIECES), 0
        while table[at] == 1:
            at += 3 + struct.unpack_from("<H", table, at + 1)[0]
        count = (len(table) - at - 9) // 12
        places = struct.unpack_from(f"<{count + 1}I", table, at + 5)
        body_length = min(struct.unpack_from("<I", self._main, 0x4C)[0], len(shown))
        begun: list[str] = []
        for number, (first, last) in enumerate(pairwise(sorted(min(each, body_length) for each in places))):
            (offset,) = struct.unpack_from("<2xI", table, at + 9 + 4 * count + 8 * number)
            width, offset = (1, (offset & 0x3FFFFFFF) // 2) if offset >> 30 & 1 else (2, offset)
            piece = shown[offset : offset + width * (last - first)]
            *ended, rest = _PARAGRAPH_END.split(
                piece.decode("cp1252" if width == 1 else "utf-16-le", "replace")
            )
            for text in ended:
                offset += len(text) if width == 1 else len(text.encode("utf-16-le"))
                yield "".join([*begun, text]), offset
                begun, offset = [], offset + width
            begun.append(rest)

    def _runs(self, place: int) -> Iterator[tuple[int, int, bytes]]:
        """Where in the stream each paragraph or run of letters starts and ends, and its formatting."""
        table, is_paragraph = self._table(place), place == _PARAGRAPH_PAGES
        for number in set(struct.unpack_from(f"<{len(table) // 8}I", table, len(table) // 8 * 4 + 4)):
            page = self._main[number * 512 : number * 512 + 512]
            edges = struct.unpack_from(f"<{page[511] + 1}I", page)
            for run, (start, end) in enumerate(pairwise(edges)):
                at = 2 * page[4 * len(edges) + run * (13 if is_paragraph else 1)]
                size = page[at] if at else 0
                if is_paragraph and at:
                    at, size = (at, 2 * size - 1) if size else (at + 1, 2 * page[at + 1])
                yield start, end, page[at + 1 : at + 1 + size]

    def _styles(self) -> dict[int, tuple[int, dict[int, int]]]:
        """For each paragraph style, the one that it is based on and its own properties."""
        table, styles = io.BytesIO(self._table(_STYLES)), {}
        count, fixed_size = struct.unpack_from("<2H", _sized(table))
        for number in range(count):
            if (style := _sized(table)) and (kind := struct.unpack_from("<H", style, 2)[0]) & 15 == 1:
                name_length = struct.unpack_from("<H", style, fixed_size)[0]
                formatting = _sized(io.BytesIO(style[fixed_size + 2 * name_length + 4 :]))
                styles[number] = kind >> 4, _properties(formatting[2:])
        return styles

    def _lists(self) -> Iterator[tuple[str, WordList]]:
        """Each use of a list, by the number that paragraphs name it with."""
        table = io.BytesIO(self._table(_LISTS, to_the_end=True))  # The levels lie past its stated size.
        definitions = {
            name: {at: _level(table) for at in range(1 if flags & 1 else 9)}
            for name, flags in struct.iter_unpack("<I22xBx", _sized(table, 28))
        }
        table = io.BytesIO(self._table(_LIST_USES))
        uses = table.read(16 * int.from_bytes(table.read(4), "little"))
        for number, (name, overrides) in enumerate(struct.iter_unpack("<I8xB3x", uses), 1):
            levels, restarts = dict(definitions.get(name, {})), {}
            table.read(4)
            for _ in range(overrides):
                start, flags = struct.unpack("<2I", table.read(8))
                if flags & 0x20:
                    levels[flags & 15] = _level(table)
                if flags & 0x10:
                    restarts[flags & 15] = int(levels[flags & 15]["start"]) if flags & 0x20 else start
            yield str(number), WordList(str(name), levels, restarts)


def _sized(table: io.BytesIO, unit: int = 1) -> bytes:
    """A count of two bytes, and then that many units."""
    return table.read(unit * struct.unpack("<H", table.read(2))[0])


def _level(table: io.BytesIO) -> Settings:
    """One level of a list, in the words of a DOCX file."""
    start, form, flags, *skipped, restart = struct.unpack("<I2B18x3Bx", table.read(28))
    table.read(sum(skipped))
    return {
        "start": str(start),
        "numFmt": _FORMS.get(form, "decimal"),
        "lvlText": _sized(table, 2).decode("utf-16-le", "replace").translate(_SLOTS),
        "isLgl": "1" if flags & 4 else "0",
        "lvlRestart": str(restart) if flags & 8 else "",
    }


def _properties(formatting: bytes) -> dict[int, int]:
    found, at = {}, 0
    while at + 2 < len(formatting):
        code = int.from_bytes(formatting[at : at + 2], "little")
        size = _OPERAND_SIZES[code >> 13] or 1 + formatting[at + 2]
        found[code] = int.from_bytes(formatting[at + 2 : at + 2 + size], "little")
        at += 2 + size
    return found
