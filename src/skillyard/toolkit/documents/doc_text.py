"""Finds what office-oxide misses in a DOC file's text: styles that strike it out, and stacked boxes.

The library reads only whole files, so each finding is handed to it as a copy with some letters changed.
"""

import io
import re
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from olefile import OleFileIO

from .doc_file import CHARACTER_PAGES, DAMAGE, HIDDEN, PARAGRAPH_PAGES, STREAM, WordFile, properties
from .shadows import Shadows
from .word95 import FIRST_WORD_97_VERSION

# The places of these tables in the file's header
_ANCHORS, _BOXES = 40, 56
# The codes of properties, and the value that leaves one to the style
_STRIKES, _LETTER_STYLE, _AS_STYLE = (0x0837, 0x2A53), 0x4A30, 0x80
_PRINTED = re.compile(r"\x13[^\x13\x14\x15]*|([^\x00-\x20])")


class Findings(NamedTuple):
    content: bytes
    """The file, with spaces for the text of each box that lies on its twin."""
    changed: bytes | None = None
    """That file with other letters for those that a style strikes out, if there are any."""
    hidden_characters: int = 0


def examine(content: bytes) -> Findings:
    # What is damaged here is read or refused by the library.
    with suppress(*DAMAGE):
        if (file := _Text(content)).version >= FIRST_WORD_97_VERSION:
            shown = file.replaced(file.main, list(file.shadows()), lambda _: " ")
            struck, hidden = file.struck_and_hidden()
            changed = _with_stream(content, file.replaced(shown, struck, _other_letter)) if struck else None
            return Findings(content if shown == file.main else _with_stream(content, shown), changed, hidden)
    return Findings(content)


def _other_letter(pair: str) -> str:
    """The library guesses headings by their capitals and their last sign, so those must look the same."""
    letter = pair[0]
    if letter in ".!?:;," and pair[1:] in "\r\x07":
        return letter
    choices = "XY" if letter.isupper() else "12" if letter.isdigit() else "xy" if letter.isalpha() else "#%"
    return choices[letter == choices[0]]


def _with_stream(content: bytes, stream: bytes) -> bytes:
    with OleFileIO(file := io.BytesIO(content)) as container:
        container.write_stream(STREAM, stream)
        return file.getvalue()


class _Text(WordFile):
    """A DOC file's characters. A range counts them through the body and all that follows it."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._pieces = list(self.pieces(len(self.main)))
        # One character for each unit, even for half of an emoji, so that places agree with the file's.
        self._text = "".join(
            self.main[offset : offset + last - first].decode("latin-1")
            if width == 1
            else "".join(map(chr, struct.unpack_from(f"<{last - first}H", self.main, offset)))
            for first, last, offset, width in self._pieces
        )

    def replaced(self, stream: bytes, ranges: list[range], change: Callable[[str], str]) -> bytes:
        """Change each printed character in the ranges. `change` gets it with the next one."""
        changed, firsts = bytearray(stream), [piece.first for piece in self._pieces]
        wanted = {at for each in ranges for at in each}
        for found in _PRINTED.finditer(self._text) if wanted else ():
            if found[1] and (at := found.start()) in wanted:
                first, _, offset, width = self._pieces[bisect_right(firsts, at) - 1]
                start = offset + (at - first) * width
                if int.from_bytes(stream[start : start + width], "little") != ord(" "):
                    code = ord(change(self._text[at : at + 2]))
                    changed[start : start + width] = code.to_bytes(width, "little")
        return bytes(changed)

    def struck_and_hidden(self) -> tuple[list[range], int]:
        """What only a style strikes out, and how many characters are hidden."""
        styles = {number: style.of_letters for number, style in self.styles().items()}
        letters, paragraphs = sorted(self.runs(CHARACTER_PAGES)), sorted(self.runs(PARAGRAPH_PAGES))
        starts = [[run[0] for run in runs] for runs in (letters, paragraphs)]
        edges = sorted({*starts[0], *starts[1]})
        struck, hidden = [], 0
        for first, last, offset, width in self._pieces:
            end = offset + (last - first) * width
            for start, stop in pairwise(
                [offset, *edges[bisect_right(edges, offset) : bisect_left(edges, end)], end]
            ):
                own = properties(letters[bisect_right(starts[0], start) - 1][2])
                paragraph = int.from_bytes(paragraphs[bisect_right(starts[1], start) - 1][2][:2], "little")
                styled = styles.get(paragraph, {}) | styles.get(own.get(_LETTER_STYLE, -1), {})
                places = range(first + (start - offset) // width, first + (stop - offset) // width)
                if own.get(HIDDEN, 0) & 1:
                    hidden += sum(self._text[at] >= " " for at in places)
                elif any(
                    styled.get(code, 0) & 1 and own.get(code, _AS_STYLE) == _AS_STYLE for code in _STRIKES
                ):
                    struck.append(places)
        return struck, hidden

    def shadows(self) -> Iterator[range]:
        """The text of each box that lies on another of its paragraph with the same text."""
        anchors = {shape: (place, edges) for place, _, (shape, *edges) in self._entries(_ANCHORS, "<5i6x")}
        # Before the boxes come the body, footnotes, headers, a story that is unused, comments and endnotes.
        origin = sum(struct.unpack_from("<6I", self.main, 0x4C))
        paragraph_ends, shadows = [found.start() for found in re.finditer("[\r\x07]", self._text)], Shadows()
        for start, end, (shape,) in self._entries(_BOXES, "<14xi4x"):
            if shape in anchors:
                place, (left, top, right, bottom) = anchors.pop(shape)
                box = range(origin + start, min(origin + end, len(self._text)))
                content = bisect_left(paragraph_ends, place), self._text[box.start : box.stop]
                if shadows.is_copy(content, left, top, right - left, bottom - top):
                    yield box

    def _entries(self, place: int, layout: str) -> Iterator[tuple[int, int, tuple[int, ...]]]:
        """The first and last character of each entry in a table, and its fields."""
        table, size = self.table(place), struct.calcsize(layout)
        if (count := (len(table) - 4) // (size + 4)) > 0:
            edges = sorted(struct.unpack_from(f"<{count + 1}I", table))
            for at, (start, end) in enumerate(pairwise(edges)):
                yield start, end, struct.unpack_from(layout, table, 4 * len(edges) + at * size)
