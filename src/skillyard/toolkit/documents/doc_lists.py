"""Works out the numbers of a DOC file's lists and headings, from the structures of Microsoft's [MS-DOC]."""

import io
import re
import struct
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress

from .blocks import BULLET
from .doc_file import CHARACTER_PAGES, DAMAGE, DELETED, HIDDEN, PARAGRAPH_PAGES, WordFile, properties, sized
from .docx_styles import Numbering, Settings, WordList
from .word95 import FIRST_WORD_97_VERSION

# The places of these tables in the file's header
_LISTS, _LIST_USES = 73, 74
# The codes of properties
_LEVEL, _LIST = 0x260A, 0x460B
_FORMS = {1: "upperRoman", 2: "lowerRoman", 3: "upperLetter", 4: "lowerLetter", 22: "decimalZero"}
_FORMS |= {23: "bullet", 255: "none"}
_SLOTS = {level: f"%{level + 1}" for level in range(9)}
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
        with suppress(*DAMAGE):
            for text, marker in _Lists(content).marked_paragraphs():
                self._by_letters[_NO_LETTER.sub("", _FIELD_CODE.sub("", text))].append(marker)
        self._by_letters.pop("", None)

    def take(self, text: str) -> tuple[str, int] | None:
        """The marker and the depth of the next paragraph with these words."""
        waiting = self._by_letters.get(_NO_LETTER.sub("", text))
        return waiting.popleft() if waiting else None

    def count_unused(self) -> int:
        return sum(marker not in ("", BULLET) for each in self._by_letters.values() for marker, _ in each)


class _Lists(WordFile):
    """A DOC file with the tables that numbers depend on."""

    def marked_paragraphs(self) -> Iterator[tuple[str, tuple[str, int]]]:
        if self.version < FIRST_WORD_97_VERSION or not self.table(_LIST_USES):
            return
        numbering, styles = Numbering(dict(self._lists()).get), self.styles()
        runs = sorted(self.runs(PARAGRAPH_PAGES))
        for text, offset in self._paragraphs():
            formatting = runs[bisect_right(runs, offset, key=lambda run: run[0]) - 1][2]
            found, style = properties(formatting[2:]), int.from_bytes(formatting[:2], "little")
            if style in styles:
                found = styles[style].of_paragraph | found
            settings = {"numId": str(found.get(_LIST, 0)), "ilvl": str(found.get(_LEVEL, 0))}
            yield text, numbering.next_marker(settings)

    def _paragraphs(self) -> Iterator[tuple[str, int]]:
        """The text of each, without what is deleted or hidden, and where in the stream its end mark lies."""
        shown = bytearray(self.main)
        blanked = 0
        for start, end, formatting in sorted(self.runs(CHARACTER_PAGES)):
            found = properties(formatting)
            if (found.get(DELETED, 0) | found.get(HIDDEN, 0)) & 1:
                start, blanked = max(start, blanked), max(end, blanked)
                shown[start:end] = bytes(len(shown[start:end]))
        begun: list[str] = []
        for first, last, offset, width in self.pieces(struct.unpack_from("<I", self.main, 0x4C)[0]):
            piece = shown[offset : offset + width * (last - first)]
            *ended, rest = _PARAGRAPH_END.split(
                piece.decode("cp1252" if width == 1 else "utf-16-le", "replace")
            )
            for text in ended:
                offset += len(text) if width == 1 else len(text.encode("utf-16-le"))
                yield "".join([*begun, text]), offset
                begun, offset = [], offset + width
            begun.append(rest)

    def _lists(self) -> Iterator[tuple[str, WordList]]:
        """Each use of a list, by the number that paragraphs name it with."""
        table = io.BytesIO(self.table(_LISTS, to_the_end=True))  # The levels lie past its stated size.
        definitions = {
            name: {at: _level(table) for at in range(1 if flags & 1 else 9)}
            for name, flags in struct.iter_unpack("<I22xBx", sized(table, 28))
        }
        table = io.BytesIO(self.table(_LIST_USES))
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


def _level(table: io.BytesIO) -> Settings:
    """One level of a list, in the words of a DOCX file."""
    start, form, flags, *skipped, restart = struct.unpack("<I2B18x3Bx", table.read(28))
    table.read(sum(skipped))
    return {
        "start": str(start),
        "numFmt": _FORMS.get(form, "decimal"),
        "lvlText": sized(table, 2).decode("utf-16-le", "replace").translate(_SLOTS),
        "isLgl": "1" if flags & 4 else "0",
        "lvlRestart": str(restart) if flags & 8 else "",
    }
