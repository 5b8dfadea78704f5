"""Sets a page's words on a grid of characters, each where it stands on the page."""

import cmath
import ctypes
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from statistics import median
from typing import TYPE_CHECKING

from .pdf_words import BREAK, WORD, unbroken_spans
from .pieces import Piece, lines_of

if TYPE_CHECKING:
    from pypdfium2 import PdfTextPage

MAX_COLUMNS = 1000
MAX_BLANK_LINES = 2

_CELL_GAP = 2


def lay_out(characters: "PdfTextPage", text: str, shown: Callable[[int, int], str]) -> str:
    """The words of `text`, as `shown` gives them.

    Those that run in another direction, as in a margin, follow the rest.
    """
    by_direction = defaultdict(list)
    for direction, word in _words(characters, text):
        if marked := shown(word.start, word.end).replace(BREAK, "-"):
            by_direction[direction].append(word._replace(text=marked))
    blocks = sorted(by_direction.values(), key=len, reverse=True)
    return "\n\n".join(_render([_cells(line) for line in lines_of(words)]) for words in blocks)


def _words(characters: "PdfTextPage", text: str) -> Iterator[tuple[int, Piece]]:
    from pypdfium2 import raw

    handle, box, x, y = characters.raw, raw.FS_RECTF(), ctypes.c_double(), ctypes.c_double()

    def measure(start: int, end: int) -> tuple[int, Piece] | None:
        """The direction and place of `text[start:end]`, or None if it does not end on the line it began."""
        first = raw.FPDFText_GetCharIndexFromTextIndex(handle, start)
        raw.FPDFText_GetCharOrigin(handle, first, x, y)
        raw.FPDFText_GetLooseCharBox(handle, raw.FPDFText_GetCharIndexFromTextIndex(handle, end - 1), box)
        # The page of a scan is a little askew, and its words must still count as upright.
        degrees = round(math.degrees(raw.FPDFText_GetCharAngle(handle, first)) / 15) * 15 % 360
        upright = cmath.rect(1, math.radians(degrees))
        origin = complex(x.value, y.value) * upright
        low, high = complex(box.left, box.bottom) * upright, complex(box.right, box.top) * upright
        height = max(abs(high.imag - low.imag), 1)
        shift = abs(min(low.imag, high.imag) + height / 4 - origin.imag)
        if degrees % 90 == 0 and end - start > 1 and shift > height * 0.8:
            initial = measure(start, start + 1)  # The small letters of 10th are raised by their own height.
            if initial and shift > initial[1].height * 0.8:
                return None
        right = max(low.real, high.real, origin.real)
        return degrees, Piece(origin.real, right, origin.imag, height, text[start:end], start, end)

    for word in (word for span in unbroken_spans(characters, text) for word in WORD.finditer(text, *span)):
        start, end = word.span()
        if whole := measure(start, end):
            yield whole
            continue
        # PDFium took a narrow column for vertical writing, and ran its lines together.
        for at in range(start + 1, end + 1):
            if at == end or not measure(start, at + 1):
                yield from filter(None, [measure(start, at)])
                start = at


def _cells(line: list[Piece]) -> list[Piece]:
    groups: list[list[Piece]] = []
    for word in sorted(line):
        # In a typewriter face, a plain space is as wide as a letter.
        space = max(word.height * 0.55, min(word.height, 1.2 * (word.right - word.left) / len(word.text)))
        if not groups or word.left - groups[-1][-1].right > space:
            groups.append([])
        groups[-1].append(word)
    return [
        words[0]._replace(right=words[-1].right, text=" ".join(word.text for word in words))
        for words in groups
    ]


def _render(lines: list[list[Piece]]) -> str:
    cells = [cell for line in lines for cell in line]
    margin = min(cell.left for cell in cells)
    unit = _column_width(lines, max(cell.right for cell in cells) - margin)
    lefts, rights = Counter(round(cell.left) for cell in cells), Counter(round(cell.right) for cell in cells)
    rows = []
    above = lines[0][0]
    for line in lines:
        gap = (above.baseline - line[0].baseline) / (1.2 * max(above.height, line[0].height))
        rows += [""] * min(round(gap) - 1, MAX_BLANK_LINES)
        above, row = line[0], ""
        for cell in line:
            if rights[round(cell.right)] > lefts[round(cell.left)] and cell.text[-1].isdigit():
                column = round((round(cell.right) - margin) / unit) - len(cell.text)
            else:
                column = round((round(cell.left) - margin) / unit)
            row = (row and row + " " * _CELL_GAP).ljust(column) + cell.text
        rows.append(row)
    return "\n".join(rows)


def _column_width(lines: list[list[Piece]], page_width: float) -> float:
    """The points that one character stands for: few enough that a long cell does not push the next aside."""
    usual = median((cell.right - cell.left) / len(cell.text) for line in lines for cell in line)
    needed = (
        (after.left - cell.left) / (len(cell.text) + _CELL_GAP + 1)
        for line in lines
        for cell, after in pairwise(line)
        if len(cell.text) > 8
    )
    return max(min([usual, *needed]), usual * 0.7, page_width / MAX_COLUMNS, 0.1)
