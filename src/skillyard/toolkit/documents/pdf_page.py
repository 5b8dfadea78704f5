"""Reads a PDF's page as a person sees it: with its tables, what is struck out, and doubled text once."""

import ctypes
import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING

from .blocks import STRUCK, enclose_struck
from .grids import Grid, find_tables
from .pdf_drawings import ADDRESS, Drawings, is_slanted, with_addresses
from .pdf_words import BREAK, unbroken_spans
from .pieces import Box, Piece, join_phrases

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from pypdfium2 import PdfTextPage

TABLE_START, TABLE_END = "\ufdd2", "\ufdd3"
"""Enclose a table in a page's text. Its rows are lines, with tabs between the cells."""

_THICKEST_LINE = 3.2
_WORD = re.compile(r"[^\W\d_]{3}")
_EMPTIED_LINES = re.compile(r"(?:\r?\n *)+")


def plain_page(text: str) -> str:
    """What `PrintedPage` gave, as plain text."""
    return STRUCK.sub(r"[-\1-]", text).replace(TABLE_START, "").replace(TABLE_END, "")


def table_text(rows: list[list[str]]) -> str:
    text = "\n".join("\t".join(" ".join(cell.split()) for cell in row) for row in rows)
    return f"\n{TABLE_START}{text.replace(f'{BREAK} ', BREAK)}{TABLE_END}\n"


def without_emptied_lines(text: str) -> str:
    return _EMPTIED_LINES.sub("\n", text).strip(" ")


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
        self._address = ctypes.cast(characters.raw, ADDRESS).value
        self._is_indexed_alike = len(text) == characters.count_chars()
        samples = range(0, len(text), len(text) // 9 + 1)
        turns = Counter(map(self._turns, samples))
        self._quarter_turns = max(turns, key=turns.__getitem__, default=0)
        self._paths = list(map(self.upright, drawings.paths)) if self._quarter_turns else drawings.paths
        self._path_addresses = drawings.path_addresses
        self._spans = unbroken_spans(characters, text)
        self._is_changed = False
        self._letters = list(text)
        """What stands for each character of `text`: itself, nothing, or itself with a mark."""
        self._pieces = self._printed_once(self._find_pieces())
        self._struck = self._find_struck(list(map(self.upright, drawings.struck_areas)))
        enclose_struck(self._letters, self._struck)
        self._is_changed |= bool(self._struck)

    def struck_corners(self) -> set[tuple[float, float]]:
        """The lower left corner of each glyph that is struck out."""
        letters = (at for at in self._struck if not self._text[at].isspace())
        return {self._characters.get_charbox(self._index(at))[:2] for at in letters}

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
        for table in self.tables_among(join_phrases(pieces, self.is_ruled_off)):
            for piece in table.pieces:
                self._erase(piece)
            self._letters[min(piece.start for piece in table.pieces)] = table_text(table.rows)
        text = "".join(self._letters)
        return without_emptied_lines(text) if self._is_changed else text

    def tables_among(self, pieces: list[Piece]) -> list[Grid]:
        found = find_tables(pieces, self._paths)
        return [table for table in found if not self._labels_a_figure(table)]

    def _labels_a_figure(self, table: Grid) -> bool:
        """Whether it has hardly a word, even at its top, and curves or slopes are drawn among its cells."""
        top_words = sum(bool(_WORD.search(cell)) for cell in table.rows[0])
        words = sum(bool(_WORD.search(piece.text)) for piece in table.pieces)
        if top_words * 2 >= len(table.rows[0]) or words * 5 > len(table.pieces):
            return False
        start, end = min(table.pieces).left, max(piece.right for piece in table.pieces)
        levels = sorted(piece.baseline for piece in table.pieces)
        return any(
            left < end and start < right and bottom < levels[-1] and levels[0] < top and is_slanted(address)
            for (left, bottom, right, top), address in zip(self._paths, self._path_addresses, strict=True)
        )

    @cached_property
    def _uprights(self) -> list[tuple[float, float, float, bool]]:
        """The sides of what is drawn, from the left: x, the two ends, and whether it is a thin line's."""
        return sorted(
            (x, bottom, top, right - left < _THICKEST_LINE)
            for left, bottom, right, top in self._paths
            if top - bottom > 6
            for x in (left, right)
        )

    def _has_border(self, start: float, end: float, baseline: float, height: float) -> bool:
        """Whether a cell ends in a gap. A shape's side counts only where the gap is wider than a space."""
        sides = self._uprights[bisect_left(self._uprights, (start,)) : bisect_left(self._uprights, (end,))]
        return any(
            low < baseline < high - 0.5 * height and (is_line or end - start > 0.3 * height)
            for _, low, high, is_line in sides
        )

    def is_ruled_off(self, before: Piece, after: Piece) -> bool:
        return self._has_border(before.right, after.left, before.baseline, before.height)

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
        angle_of = with_addresses("FPDFText_GetCharAngle", ctypes.c_float, ADDRESS, ctypes.c_int)
        return round(angle_of(self._address, self._index(at)) / (math.pi / 2)) % 4

    def upright(self, box: Box) -> Box:
        for _ in range(self._quarter_turns):
            box = -box[3], box[0], -box[1], box[2]
        return box

    def _measure(self, places: "NDArray[np.intp]") -> "NDArray[np.float32]":
        """The left, right, baseline and height of some letters, a row for each of the four."""
        import numpy as np

        boxes = np.zeros((len(places), 4), np.float32)
        indexes = places.tolist() if self._is_indexed_alike else map(self._index, places.tolist())
        rows = range(boxes.ctypes.data, boxes.ctypes.data + boxes.nbytes, 16)
        measure = with_addresses("FPDFText_GetLooseCharBox", ctypes.c_int, ADDRESS, ctypes.c_int, ADDRESS)
        deque(map(measure, repeat(self._address), indexes, rows), maxlen=0)
        left, top, right, bottom = boxes.T
        for _ in range(self._quarter_turns):
            left, bottom, right, top = -top, left, -bottom, right
        height = np.maximum(top - bottom, 1)
        return np.array([left, right, bottom + 0.2 * height, height])

    def _measure_words(
        self, is_letter: "NDArray[np.bool]", is_break: "NDArray[np.bool]"
    ) -> "tuple[NDArray[np.intp], NDArray[np.float32]]":
        """The places of the letters at which a piece may start or end, and their measures.

        Each letter costs a call. PDFium puts a space into nearly every gap, so a word's ends are enough,
        unless they stand so that a gap or another line may lie between them.
        """
        import numpy as np

        is_inner = np.zeros_like(is_letter)
        is_plain = is_letter & ~is_break
        is_inner[1:-1] = is_plain[:-2] & is_plain[1:-1] & is_plain[2:]
        for start, _ in self._spans[1:]:
            is_inner[start - 1 : start + 1] = False
        places = np.flatnonzero(is_letter & ~is_inner)
        left, right, baseline, height = measures = self._measure(places)
        inner_width, inner_count = left[1:] - right[:-1], places[1:] - places[:-1] - 1
        is_odd = is_inner[places[:-1] + 1] & (
            (inner_width > (0.55 * inner_count + 0.3) * height[1:])
            | (inner_width < 0)
            | (abs(baseline[1:] - baseline[:-1]) > 0.6 * height[1:])
        )
        if not is_odd.any():
            return places, measures
        # The letters between the two ends of each such word
        more = (
            np.flatnonzero(np.repeat(is_odd, inner_count + 1) & is_inner[places[0] : places[-1]]) + places[0]
        )
        places = np.concatenate((places, more))
        order = places.argsort(kind="stable")
        return places[order], np.concatenate((measures, self._measure(more)), axis=1).take(order, axis=1)

    def _find_pieces(self) -> list[Piece]:
        """A page has thousands of letters, so this works on arrays."""
        import numpy as np

        codes = np.frombuffer(self._text.encode("utf-32-le", "surrogatepass"), np.uint32)
        is_letter = (codes != ord(" ")) & (codes != ord("\t")) & (codes != ord("\r")) & (codes != ord("\n"))
        places, (left, right, baseline, height) = self._measure_words(is_letter, codes == ord(BREAK))
        gap, size = left[1:] - right[:-1], np.maximum(height[1:], height[:-1])
        # Where letters were passed over, they fill the gap.
        gap[(np.diff(places) > 1) & is_letter[places[:-1] + 1]] = 0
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
        if self._uprights:
            sides = np.array([side[0] for side in self._uprights])
            is_at_side = np.searchsorted(sides, right[:-1]) < np.searchsorted(sides, left[1:])
            for at in np.flatnonzero(is_at_side & ~is_apart & (gap > 0.1 * size)).tolist():
                is_apart[at] = self._has_border(
                    *map(float, (right[at], left[at + 1], baseline[at], size[at]))
                )
        starts = np.flatnonzero(np.concatenate(([True], is_apart)))
        ends = np.concatenate((starts[1:], [len(places)])) - 1
        columns = (
            np.minimum.reduceat(left, starts),
            np.maximum.reduceat(right, starts),
            baseline[starts],
            height[starts],
            places[starts],
            places[ends] + 1,
        )
        lefts, rights, baselines, heights, firsts, lasts = (column.tolist() for column in columns)
        texts = [self._text[start:end] for start, end in zip(firsts, lasts, strict=True)]
        pieces = map(Piece, lefts, rights, baselines, heights, texts, firsts, lasts)
        # What runs up a margin comes letter by letter.
        return [
            each for each in pieces if len(each.text) > 3 or self._turns(each.start) == self._quarter_turns
        ]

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

    def _find_struck(self, areas: list[Box]) -> set[int]:
        """The places of the letters that a drawn line or one of a reviewer's `areas` strikes out."""
        lines = [
            (left, bottom, right, top)
            for left, bottom, right, top in self._paths
            if right - left > 3 and top - bottom < max(_THICKEST_LINE, (right - left) / 4)
        ]
        by_height = sorted(self._pieces, key=lambda piece: piece.baseline) if lines or areas else []
        baselines = [piece.baseline for piece in by_height]
        reach = 0.45 * max((piece.height for piece in by_height), default=0)
        struck: set[int] = set()
        for is_drawn, (left, bottom, right, top) in [
            *((True, box) for box in lines),
            *((False, box) for box in areas),
        ]:
            y = (bottom + top) / 2
            crossed = [
                piece
                for piece in by_height[bisect_left(baselines, y - reach) : bisect_left(baselines, y)]
                if piece.left < right
                and left < piece.right
                and 0.12 < (y - piece.baseline) / piece.height < 0.45
                # Large type has a thick line, but one that is thicker still is a highlight.
                and (not is_drawn or top - bottom < max(_THICKEST_LINE, 0.3 * piece.height))
            ]
            if not crossed:
                continue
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
        return struck

    def _runs_through(self, places: list[int], y: float) -> bool:
        """Whether a line meets the ink of most letters. The bar of a fraction only comes close."""
        letters = [at for at in places if self._text[at].isalnum()]
        inks = (self.upright(self._characters.get_charbox(self._index(at))) for at in letters)
        met = sum(
            bottom + 0.15 * (top - bottom) < y < top - 0.1 * (top - bottom) for _, bottom, _, top in inks
        )
        if met <= 0.7 * len(letters):
            return False
        # In a diagram, the dots on a line may be one letter of a font of symbols. "a" in a sentence is not.
        first, last = letters[0], letters[-1]
        around = self._text[max(first - 12, 0) : first], self._text[last + 1 : last + 13]
        is_word = not (around[0][-1:] + around[1][:1]).strip(" .,;:") and any(map(_WORD.search, around))
        return len({self._text[at] for at in letters}) > 1 or self._text[first].isdigit() or is_word

    def _is_between(self, at: int, left: float, right: float) -> bool:
        box = self.upright(self._characters.get_charbox(self._index(at), loose=True))
        return left < (box[0] + box[2]) / 2 < right
