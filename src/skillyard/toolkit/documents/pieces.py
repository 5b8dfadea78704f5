"""Pieces of text at their places on a page, from a PDF or from OCR, and the lines that they form."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple, TypeAlias

PROSE_LETTERS = 25
_FIGURE = re.compile(r"[^\w]{0,3}(?:[A-Z]{1,3} ?)?[^\w]?\d[\d\s.,:/'\u2019-]*(?:[^\w]{1,2}|[^\W\d]{1,3})?")
LIST_MARKER = re.compile(r"[^\w\s]|o|[(\[]?(?:\d{1,3}(?:\.\d+)*|[a-zA-Z]|[ivxIVX]{1,5})[.)\]]")


class Piece(NamedTuple):
    """Words on one line with plain spaces between them, seen the right way up. y grows upward."""

    left: float
    right: float
    baseline: float
    height: float
    text: str
    start: int = 0
    end: int = 0
    """Its place in the text of a PDF's page."""


Line: TypeAlias = list[Piece]
Box: TypeAlias = tuple[float, float, float, float]
"""Left, bottom, right and top, in points."""


def lines_of(pieces: Sequence[Piece]) -> list[Line]:
    """From the top down. A line takes in what is slightly raised or lowered, such as a footnote's mark."""
    lines: list[Line] = []
    anchor = None
    for piece in sorted(pieces, key=lambda piece: -piece.baseline):
        if anchor is None or anchor.baseline - piece.baseline > min(anchor.height, piece.height) * 0.6:
            lines.append([])
            anchor = piece
        elif piece.height > anchor.height * 1.2:
            anchor = piece
        lines[-1].append(piece)
    return list(map(sorted, lines))


def join_phrases(pieces: Sequence[Piece], is_ruled_off: Callable[[Piece, Piece], bool]) -> list[Piece]:
    """Close the gaps that part no cells: after a list's marker, and the wide spaces of justified prose."""
    lines = lines_of(pieces)
    numbers = {piece: number for number, line in enumerate(lines) for piece in line}

    def is_space(before: Piece, after: Piece) -> bool:
        number, gap = numbers[after], after.left - before.right
        if numbers[before] != number or not 0 < gap < 2 * after.height or is_ruled_off(before, after):
            return False
        if len(lines[number]) == 2 and LIST_MARKER.fullmatch(before.text):
            return not is_figure(after.text)
        # The lines around it have words where a gutter would be.
        middle, votes = before.right + gap / 2, 0
        for line in (*lines[max(number - 3, 0) : number], *lines[number + 1 : number + 4]):
            if abs(line[0].baseline - after.baseline) > 5 * after.height:
                continue
            at = bisect_left(line, (middle,))
            if at < len(line) and abs(line[at].left - after.left) < 0.1 * after.height:
                votes -= 3
            elif at:
                votes += 1 if middle < line[at - 1].right else -(at < len(line))
        return votes > 0 and not (is_figure(before.text) and is_figure(after.text))

    joined = list(pieces[:1])
    for before, after in pairwise(pieces):
        if is_space(before, after):
            joined[-1] = joined[-1]._replace(
                right=after.right, text=f"{joined[-1].text} {after.text}", end=after.end
            )
        else:
            joined.append(after)
    return joined


def is_figure(text: str) -> bool:
    return bool(_FIGURE.fullmatch(text[:60]))


def are_figures(texts: list[str]) -> bool:
    return sum(map(is_figure, texts)) * 2 > len(texts)


def are_wordy(texts: list[str]) -> bool:
    return median(map(len, texts)) >= PROSE_LETTERS
