"""Finds the tables among pieces of text, from where they stand on a page. It serves PDF and OCR alike."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from .blocks import Table, spans_of
from .pieces import LIST_MARKER, PROSE_LETTERS, Box, Line, Piece, are_figures, are_wordy, is_figure, lines_of

_MATHEMATICS = re.compile(
    r"(?<!\S)=(?!\S)|[\u2190-\u2211\u2213-\u2263\u2266-\u23ad\uf8e0-\uf8ff\x00-\x08\x0e-\x1f]"
)
_PROSE_LINES = 6
_THICKEST_RULE = 3
_RIGHT_EDGE = itemgetter(1)


class Grid(NamedTuple):
    rows: list[list[str]]
    pieces: list[Piece]

    def as_block(self) -> Table:
        return Table([list(map(spans_of, row)) for row in self.rows])


_Column: TypeAlias = tuple[float, float]


def find_tables(pieces: Sequence[Piece], shapes: Sequence[Box] = ()) -> list[Grid]:
    """`pieces` come in the order in which they are written, by which columns of prose are known.

    `shapes` are what is drawn on the page. Their upper and lower edges may part rows.
    """
    order = {piece: at for at, piece in enumerate(pieces)}
    found = []
    waiting = [_without_prose(pieces)]
    while waiting:
        frames = (part for lines in _stretches(lines_of(waiting.pop())) for part in _frames(lines, shapes))
        for lines in (part for frame in frames for part in _under_own_headers(frame)):
            for part, columns in _with_columns(lines):
                members = sorted((piece for line in part for piece in line), key=order.__getitem__)
                if len(flows := _side_by_side(members, columns)) > 1:
                    waiting += flows
                elif _is_table(part, columns):
                    found.append(Grid(_rows(part, columns, shapes), members))
    return [grid for grid in found if len(grid.rows) > 1]


def _side_by_side(pieces: list[Piece], columns: list[_Column]) -> list[list[Piece]]:
    """A table is written row by row. What is written to its end before its neighbour starts stands alone."""
    places = [_column_of(piece, columns) for piece in pieces] if columns else []
    steps = [0] * (len(columns) + 1)
    for one, other in pairwise(places):
        steps[min(one, other)] += 1
        steps[max(one, other)] -= 1
    crossings = list(accumulate(steps))[: len(columns) - 1]
    cells: list[list[Piece]] = [[] for _ in columns]
    for piece, place in zip(pieces, places, strict=False):
        cells[place].append(piece)
    cuts = [at for at, count in enumerate(crossings) if count <= 2 and not _belong_together(cells, at)]
    flows: dict[int, list[Piece]] = {}
    for piece, place in zip(pieces, places, strict=False):
        flows.setdefault(bisect_left(cuts, place), []).append(piece)
    return list(flows.values())


def _belong_together(columns: list[list[Piece]], at: int) -> bool:
    """Some programs write a table column by column. Its cells are short or figures, and exactly level."""
    left, right = columns[at : at + 2]
    fewer, across = (left, columns[at + 1 :]) if len(left) < len(right) else (right, columns[: at + 1])
    if len(fewer) < 2:
        return not fewer or len(fewer[0].text) < PROSE_LETTERS
    levels = {
        round(piece.baseline) + offset for column in across for piece in column for offset in (-1, 0, 1)
    }
    is_level = sum(round(piece.baseline) in levels for piece in fewer) >= 0.8 * len(fewer)
    texts = [[piece.text for piece in side] for side in (left, right)]
    return is_level and (any(map(are_figures, texts)) or not any(map(are_wordy, texts)))


def _without_prose(pieces: Sequence[Piece]) -> list[Piece]:
    """Prose is many long lines, each written straight after the one above."""
    runs: list[list[Piece]] = []
    for piece in pieces:
        last = runs[-1][-1] if runs else None
        if not (
            last
            and last.baseline - piece.baseline > 0
            and piece.left < last.right
            and last.left < piece.right
        ):
            runs.append([])
        runs[-1].append(piece)
    kept = []
    for at, run in enumerate(runs):
        if len(run) < _PROSE_LINES or not are_wordy([piece.text for piece in run]):
            kept += run
            continue
        # The ends of a run may be the last cell of one table and the first of the next.
        ends = ((run[0], runs[at - 1][-1]), (run[-1], runs[(at + 1) % len(runs)][0]))
        kept += [
            end for end, neighbour in ends if end != neighbour and abs(end.baseline - neighbour.baseline) < 2
        ]
    return kept


def _stretches(lines: list[Line]) -> Iterator[list[Line]]:
    """Lines that follow each other closely."""
    stretch: list[Line] = []
    for line in lines:
        if stretch and _drop(stretch[-1], line) > 3.5 * max(stretch[-1][0].height, line[0].height):
            yield stretch
            stretch = []
        stretch.append(line)
    yield stretch


def _frames(lines: list[Line], shapes: Sequence[Box]) -> Iterator[list[Line]]:
    """Cut where the upright rules of one table end, and those of one with other columns begin."""
    rows = [at for at, line in enumerate(lines) if len(line) > 1]
    rules = sorted(
        (bottom, top, left)
        for left, bottom, right, top in (shapes if rows[3:] else ())
        if right - left < _THICKEST_RULE and top - bottom > 6
    )
    bottoms: list[float] = []
    tops: list[float] = []
    sides: list[set[int]] = []
    for bottom, top, left in rules:
        if not tops or bottom > tops[-1] + _THICKEST_RULE:
            bottoms.append(bottom)
            tops.append(top)
            sides.append(set())
        tops[-1] = max(tops[-1], top)
        sides[-1].add(round(left))
    start, last, floor = 0, None, -math.inf

    def framed(part: list[Line]) -> list[Line]:
        """Without the caption or the note below its frame."""
        while len(part) > 1 and len(part[-1]) == 1 and part[-1][0].baseline < floor:
            part.pop()
        return part

    for at in rows if rules else ():
        level = lines[at][0].baseline
        if (frame := bisect_right(bottoms, level) - 1) >= 0 and level < tops[frame] and len(sides[frame]) > 2:
            # A group of rows may have a frame of its own, with some of the same rules.
            if last is not None and not (sides[frame] <= last or last <= sides[frame]):
                yield framed(lines[start:at])
                start = at
            last, floor = sides[frame], bottoms[frame]
        else:
            floor = -math.inf
    yield framed(lines[start:])


def _under_own_headers(lines: list[Line]) -> Iterator[list[Line]]:
    """Cut where figures are followed by a caption and a header that has a column where they have none."""
    start = 0
    for at in range(3, len(lines) - 2):
        above, caption, header, below = lines[at - 2 : at + 2]
        if len(caption) > 1 or len(header) < 3 or at - start < 3:
            continue
        if [any(is_figure(piece.text) for piece in line) for line in (above, header, below)] != [1, 0, 1]:
            continue
        earlier = [piece for line in lines[start : at - 1] for piece in line]
        if any(all(cell.right < each.left or each.right < cell.left for each in earlier) for cell in header):
            yield lines[start : at - 1]
            start = at
    yield lines[start:]


def _drop(upper: Line, lower: Line) -> float:
    return upper[0].baseline - lower[0].baseline


def _with_columns(lines: list[Line]) -> Iterator[tuple[list[Line], list[_Column]]]:
    """Cut where a lone line runs across the columns around it, and give each part with its own columns."""
    parts: list[list[Line]] = [[]]
    several = [at for at, line in enumerate(lines) if len(line) > 1]
    for at, line in enumerate(lines if several else []):
        place = bisect_left(several, at)
        nearby = [lines[each] for each in several[max(place - 1, 0) : place + 1]]
        crosses = (
            line[0].left < before.right and after.left < line[0].right
            for other in nearby
            for before, after in pairwise(other)
        )
        if len(line) == 1 and any(crosses):
            parts.append([])
        elif len(line) > 1 or parts[-1]:
            parts[-1].append(line)
    for part in parts:
        rows = [at for at, line in enumerate(part) if len(line) > 1]
        if len(rows) < 2:
            continue
        end = rows[-1] + 1
        # A last line under a later column, or set closer than the rows are, is the rest of a cell.
        pitch = min(_drop(part[upper], part[lower]) for upper, lower in pairwise(rows))
        # Where lines are set wide apart, the cells that wrap further up show how wide.
        wraps = [_drop(part[at - 1], part[at]) for at in range(1, end) if len(part[at]) == 1]
        reach = 1.05 * min(wraps, default=0)
        while end < len(part):
            if (drop := _drop(part[end - 1], part[end])) >= max(1.5 * part[end][0].height, reach):
                break
            if part[end][0].left < part[rows[-1]][0].right and drop > 0.9 * pitch:
                break
            end += 1
        yield part[:end], _columns(part[:end])


def _columns(lines: list[Line]) -> list[_Column]:
    """The stretches of x that the cells cover, leaving aside cells that span a gap in many other lines."""
    gaps = sorted((before.right, after.left) for line in lines for before, after in pairwise(line))
    nearest_end = list(accumulate((end for _, end in reversed(gaps)), min))[::-1]
    pieces = sorted(piece for line in lines for piece in line)
    columns: list[_Column] = []
    for piece in pieces:
        at = bisect_left(gaps, (piece.left, 0))
        if at < len(gaps) and nearest_end[at] < piece.right:
            continue
        if columns and piece.left < columns[-1][1]:
            columns[-1] = columns[-1][0], max(columns[-1][1], piece.right)
        else:
            columns.append((piece.left, piece.right))
    # Two columns are one if a wide space in a few cells made them, or if a heading stands beside its cells.
    while len(columns) > 1:
        lefts = [left for left, _ in columns]
        used: list[set[int]] = [set() for _ in columns]
        crossings = [0] * len(columns)
        for number, line in enumerate(lines):
            for piece in line:
                used[at := _column_of(piece, columns)].add(number)
                for crossed in range(at, bisect_left(lefts, piece.right) - 1):
                    crossings[crossed] += 1
        joinable = [
            (columns[at + 1][0] - columns[at][1], at)
            for at, (one, other) in enumerate(pairwise(used))
            if crossings[at] > 2 * len(one & other) or _heads(one, other) or _heads(other, one)
        ]
        if not joinable:
            break
        _, at = min(joinable)
        columns[at : at + 2] = [(columns[at][0], columns[at + 1][1])]
    return columns


def _heads(one: set[int], other: set[int]) -> bool:
    """Whether a column has cells only in the top lines, and its neighbour only below them."""
    return max(one, default=0) < min([3, *other])


def _column_of(piece: Piece, columns: list[_Column]) -> int:
    """The first that it reaches into."""
    return min(bisect_right(columns, piece.left, key=_RIGHT_EDGE), len(columns) - 1)


def _is_table(lines: list[Line], columns: list[_Column]) -> bool:
    """Lists, formulas, the labels of a figure and prose in columns also stand side by side."""
    rows = [line for line in lines if len(line) > 1]
    if len(columns) < 2 or len(rows) * len(columns) < 6:
        return False
    cells: list[list[Piece]] = [[] for _ in columns]
    for piece in (piece for line in lines for piece in line):
        cells[_column_of(piece, columns)].append(piece)
    count = sum(map(len, cells))
    texts = [[piece.text for piece in column] for column in cells if column]
    if sum(bool(_MATHEMATICS.search(text)) for column in texts for text in column) * 8 > count:
        return False
    if sum(map(len, rows)) < 0.35 * len(rows) * len(columns):
        return False
    if sum(map(_aligned, cells)) < 0.6 * count or sum(len(column) > 1 for column in cells) < 2:
        return False
    is_wordy, has_figures = list(map(are_wordy, texts)), any(map(are_figures, texts[1:]))
    is_numbered = all(text.isdecimal() or LIST_MARKER.fullmatch(text) for text in texts[0])
    return has_figures or not (is_numbered or all(is_wordy) or (len(columns) == 2 and any(is_wordy)))


def _aligned(cells: list[Piece]) -> int:
    """How many share their left edge, their right edge or their middle with another."""
    best = 0
    for share in (0, 0.5, 1) if cells else ():
        edges = sorted(cell.left + share * (cell.right - cell.left) for cell in cells)
        close = [False, *(b - a < 0.3 * cells[0].height for a, b in pairwise(edges)), False]
        best = max(best, sum(map(any, pairwise(close))))
    return best


def _rows(lines: list[Line], columns: list[_Column], shapes: Sequence[Box]) -> list[list[str]]:
    """A row for each line, unless the line holds the rest of cells that were too long for theirs."""
    left, right = columns[0][0], columns[-1][1]
    heights = sorted(
        y
        for start, bottom, end, top in shapes
        if end - start > 10 and start < right and left < end
        for y in (bottom, top)
    )
    bands = [bisect_left(heights, line[0].baseline + 0.25 * line[0].height) for line in lines]
    # Rules under the header and above the total alone do not tell the rows apart.
    is_ruled = len(set(bands)) > max(2, len(lines) / 6)
    drops = [_drop(*pair) for pair in pairwise(lines)]
    row_pitch = sorted(drops)[len(drops) * 3 // 4]
    rows: list[list[str]] = []
    for at, line in enumerate(lines):
        cells = [""] * len(columns)
        for piece in line:
            column = _column_of(piece, columns)
            cells[column] = f"{cells[column]} {piece.text}".lstrip()
        if at and not (is_ruled and bands[at] != bands[at - 1]):
            stacked = [
                (upper, lower) for upper, lower in zip(rows[-1], cells, strict=True) if upper and lower
            ]
            is_record = any(
                is_figure(lower) and (is_figure(upper) or len(line) > 1) for upper, lower in stacked
            )
            is_close = drops[at - 1] < 0.85 * row_pitch and drops[at - 1] < 1.4 * line[0].height
            is_hanging = not cells[0] and len(stacked) == sum(map(bool, cells)) <= len(cells) / 2
            is_hanging = is_hanging and not (at < len(drops) and drops[at] < 0.85 * drops[at - 1])
            is_shorter = not all(cells) or not all(rows[-1])
            is_in_one_band = is_ruled and (is_shorter or len(set(bands)) > 3)
            is_heading = len(rows) == 1 and 1 < len(line) == len(stacked) < len(cells) and at + 1 < len(lines)
            is_heading = (
                is_heading
                and not any(map(is_figure, cells))
                and any(is_figure(each.text) for each in lines[at + 1])
            )
            if not is_record and (is_in_one_band or is_hanging or is_heading or (is_close and is_shorter)):
                rows[-1] = [f"{upper}\n{lower}".strip() for upper, lower in zip(rows[-1], cells, strict=True)]
                continue
        rows.append(cells)
    return [[cell.replace("\n", " ") for cell in row] for row in rows]
