"""Reads a PDF's page as a person sees it: with its tables, what is struck out, and doubled text once."""

import ctypes
import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from itertools import repeat
from typing import TYPE_CHECKING

from .blocks import STRUCK, STRUCK_END, STRUCK_START
from .grids import Rule, find_tables
from .pdf_drawings import ADDRESS, Box, Drawings, with_addresses
from .pdf_words import BREAK, unbroken_spans
from .pieces import Piece, join_phrases

if TYPE_CHECKING:
    from pypdfium2 import PdfTextPage

TABLE_START, TABLE_END = "\ufdd2", "\ufdd3"
"""Enclose a table in a page's text. Its rows are lines, with tabs between the cells."""

_SPACES = list(b" \t\r\n")
_THICKEST_LINE = 3.2
_EMPTIED_LINES = re.compile(r"(?:\r?\n *)+")


def plain_page(text: str) -> str:
    """What `PrintedPage` gave, as plain text."""
    return STRUCK.sub(r"[-\1-]", text).replace(TABLE_START, "").replace(TABLE_END, "")


def _ends_with(pieces: list[Piece], left: float, right: float) -> bool:
    """Whether a line starts and ends where the pieces do, as one through a whole row does."""
    first, last = min(pieces), max(pieces)
    return abs(first.left - left) < first.height and abs(last.right - right) < last.height


class PrintedPage:
    """The characters of one page, with where they stand. `pdf` makes one for each page that it reads."""

    def __init__(self, characters: "PdfTextPage", text: str, drawings: Drawings) -> None:
        from pypdfium2 import raw

        self._raw, self._handle, self._text = raw, characters.raw, text
        self._characters = characters
        self._is_indexed_alike = len(text) == characters.count_chars()
        samples = range(0, len(text), len(text) // 9 + 1)
        turns = Counter(map(self._turns, samples))
        self._quarter_turns = max(turns, key=turns.__getitem__, default=0)
        self._paths = list(map(self._upright, drawings.paths))
        self._spans = unbroken_spans(characters, text)
        self._is_changed = False
        self._letters = list(text)
        """What stands for each character of `text`: itself, nothing, or itself with a mark."""
        self._pieces = self._printed_once(list(self._find_pieces()))
        self._mark_struck(list(map(self._upright, drawings.struck_areas)))

    def shown(self, start: int, end: int) -> str:
        return "".join(self._letters[start:end])

    def text(self) -> str:
        """In the order in which it is written, with each table where its first cell is."""
        for start, _ in self._spans[1:]:
            self._letters[start] = " " + self._letters[start]
        pieces = (
            [piece._replace(text=self.shown(piece.start, piece.end).strip()) for piece in self._pieces]
            if self._is_changed or self._spans[1:]
            else self._pieces
        )
        rules = [
            Rule(y, left, right)
            for left, bottom, right, top in self._paths
            if right - left > 10
            for y in (bottom, top)
        ]
        for table in find_tables(join_phrases(pieces), rules):
            for piece in table.pieces:
                self._erase(piece)
            rows = "\n".join("\t".join(" ".join(cell.split()) for cell in row) for row in table.rows).replace(
                f"{BREAK} ", BREAK
            )
            self._letters[min(piece.start for piece in table.pieces)] = f"\n{TABLE_START}{rows}{TABLE_END}\n"
        text = "".join(self._letters)
        return _EMPTIED_LINES.sub("\n", text).strip(" ") if self._is_changed else text

    def _erase(self, piece: Piece) -> None:
        self._letters[piece.start : piece.end] = [""] * (piece.end - piece.start)
        self._is_changed = True

    def _index(self, at: int) -> int:
        return (
            at
            if self._is_indexed_alike
            else int(self._raw.FPDFText_GetCharIndexFromTextIndex(self._handle, at))
        )

    def _turns(self, at: int) -> int:
        """How many quarter turns a letter lies from upright."""
        return (
            round(float(self._raw.FPDFText_GetCharAngle(self._handle, self._index(at))) / (math.pi / 2)) % 4
        )

    def _upright(self, box: Box) -> Box:
        for _ in range(self._quarter_turns):
            box = -box[3], box[0], -box[1], box[2]
        return box

    def _find_pieces(self) -> Iterator[Piece]:
        """Every letter is measured, so this works on arrays."""
        import numpy as np

        codes = np.frombuffer(self._text.encode("utf-32-le", "surrogatepass"), np.uint32)
        places = np.flatnonzero(~np.isin(codes, _SPACES))
        boxes = np.zeros((len(places), 4), np.float32)
        indexes = places.tolist() if self._is_indexed_alike else map(self._index, places.tolist())
        page, first = ctypes.cast(self._handle, ADDRESS).value, boxes.ctypes.data
        measure = with_addresses("FPDFText_GetLooseCharBox", ctypes.c_int, ADDRESS, ctypes.c_int, ADDRESS)
        deque(map(measure, repeat(page), indexes, range(first, first + boxes.nbytes, 16)), maxlen=0)
        left, top, right, bottom = boxes.T
        for _ in range(self._quarter_turns):
            left, bottom, right, top = -top, left, -bottom, right
        height = np.maximum(top - bottom, 1)
        baseline = bottom + 0.2 * height
        gap, size = left[1:] - right[:-1], np.maximum(height[1:], height[:-1])
        width = right - left
        # In a typewriter face, a plain space is as wide as a letter. Dots may lead to a page's number.
        is_typed = (abs(width[1:] - width[:-1]) < 0.01) & (np.diff(places) == 2)
        space = (
            np.where(
                codes[places[1:]] == ord("."), 1.5, np.where(is_typed & (width[1:] > 0.5 * size), 0.8, 0.6)
            )
            * size
        )
        is_apart = (gap > space) | (left[1:] < left[:-1] - 0.5 * size) | (abs(np.diff(baseline)) > 0.6 * size)
        uprights = sorted(
            (x, low, high) for one, low, other, high in self._paths if high - low > 6 for x in (one, other)
        )
        for at in np.flatnonzero(~is_apart & (gap > 0.3 * size)).tolist() if uprights else ():
            between = uprights[bisect_left(uprights, (right[at],)) : bisect_left(uprights, (left[at + 1],))]
            is_apart[at] = any(low < baseline[at] < high - 0.5 * height[at] for _, low, high in between)
        starts = np.flatnonzero(np.concatenate(([True], is_apart)))
        ends = np.concatenate((starts[1:], [len(places)])) - 1
        columns = (
            left[starts],
            np.maximum.reduceat(right, starts),
            baseline[starts],
            height[starts],
            places[starts],
            places[ends] + 1,
        )
        for x, far_x, y, tall, start, end in zip(*(column.tolist() for column in columns), strict=True):
            # What runs up a margin comes letter by letter.
            if end - start > 3 or self._turns(start) == self._quarter_turns:
                yield Piece(x, far_x, y, tall, self._text[start:end], start, end)

    def _printed_once(self, pieces: list[Piece]) -> list[Piece]:
        """Bold type and shadows are faked by printing twice. PDFium sees that only in direct succession."""
        kept: list[Piece] = []
        seen: dict[tuple[str, int], list[Piece]] = defaultdict(list)
        counts = Counter(piece.text for piece in pieces)
        for piece in pieces:
            if counts[piece.text] == 1:
                kept.append(piece)
                continue
            band, reach = round(piece.baseline / 20), 0.25 * piece.height
            is_copy = any(
                abs(other.left - piece.left) < reach and abs(other.baseline - piece.baseline) < reach
                for near in (band - 1, band, band + 1)
                for other in seen.get((piece.text, near), ())
            )
            if is_copy:
                self._erase(piece)
            else:
                seen[piece.text, band].append(piece)
                kept.append(piece)
        return kept

    def _mark_struck(self, areas: list[Box]) -> None:
        lines = [box for box in self._paths if box[3] - box[1] < _THICKEST_LINE and box[2] - box[0] > 3]
        by_height = sorted(self._pieces, key=lambda piece: piece.baseline) if lines or areas else []
        struck: set[int] = set()
        for is_drawn, (left, bottom, right, top) in [
            *((True, box) for box in lines),
            *((False, box) for box in areas),
        ]:
            y = (bottom + top) / 2
            low, high = (
                bisect_left(by_height, edge, key=lambda piece: piece.baseline) for edge in (y - 30, y)
            )
            crossed = [
                piece
                for piece in by_height[low:high]
                if 0.12 < (y - piece.baseline) / piece.height < 0.45
                and piece.left < right
                and left < piece.right
            ]
            # A chart's grid or a table's rule runs on where there are no words.
            covered = sum(min(piece.right, right) - max(piece.left, left) for piece in crossed)
            if (
                not is_drawn
                or covered > 0.75 * (right - left)
                or (crossed[1:] and _ends_with(crossed, left, right))
            ):
                places = [
                    at
                    for piece in crossed
                    for at in range(piece.start, piece.end)
                    if self._is_between(at, left, right)
                ]
                if not is_drawn or self._runs_through(places, y):
                    struck.update(places)
        struck -= {at for at in struck if self._text[at].isspace() and not {at - 1, at + 1} <= struck}
        for at in struck:
            self._letters[at] = (
                STRUCK_START * (at - 1 not in struck)
                + self._letters[at]
                + STRUCK_END * (at + 1 not in struck)
            )
            self._is_changed = True

    def _runs_through(self, places: list[int], y: float) -> bool:
        """Whether a line meets the ink of most letters. The bar of a fraction only comes close."""
        letters = [at for at in places if self._text[at].isalnum()]
        inks = (self._upright(self._characters.get_charbox(self._index(at))) for at in letters)
        met = sum(
            bottom + 0.15 * (top - bottom) < y < top - 0.1 * (top - bottom) for _, bottom, _, top in inks
        )
        return met > 0.7 * len(letters) and (
            len({self._text[at] for at in letters}) > 1 or self._text[letters[0]].isdigit()
        )

    def _is_between(self, at: int, left: float, right: float) -> bool:
        box = self._upright(self._characters.get_charbox(self._index(at), loose=True))
        return left < (box[0] + box[2]) / 2 < right
