"""Puts the cells of a PPT file's tables, which office-oxide gives as loose lines, back in their rows."""

import io
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from olefile import OleFileIO

from .blocks import Block, Paragraph, Table, check_cells, flatten, has_text
from .ppt_records import (
    EXTRA_PROPERTIES,
    GROUP,
    NARROW_TEXT,
    PLACE_IN_GROUP,
    STREAM,
    WIDE_TEXT,
    records,
    text_of,
)

_IS_TABLE = struct.pack("<H", 0x039F)
_MOST_ALIKE = 20


class _Line(NamedTuple):
    """A paragraph of a cell."""

    letters: str
    row: int
    column: int


class SlideTables:
    """Knows each table by the words of its lines. `office97` passes each slide's blocks through it."""

    def __init__(self, content: bytes) -> None:
        self._by_first_line: dict[str, list[list[_Line]]] = defaultdict(list)
        with suppress(OSError, ValueError, struct.error), OleFileIO(io.BytesIO(content)) as container:
            for lines in filter(None, _tables(container.openstream(STREAM).read())):
                alike = self._by_first_line[lines[0].letters]
                if len(alike) < _MOST_ALIKE and lines not in alike:
                    alike.append(lines)

    def restore(self, blocks: list[Block]) -> Iterator[Block]:
        blocks = [each for each in blocks if isinstance(each, Table) or has_text(each.spans)]
        letters = [_letters_of(each) for each in blocks]
        at = 0
        while at < len(blocks):
            fitting = [
                lines
                for lines in self._by_first_line.get(letters[at], ())
                if letters[at : at + len(lines)] == [line.letters for line in lines]
            ]
            size = max(map(len, fitting), default=1)
            # Two tables with the same words in different places cannot be told apart.
            if len(longest := [lines for lines in fitting if len(lines) == size]) == 1:
                yield _table(longest[0], blocks[at : at + size])
            else:
                yield from blocks[at : at + size]
            at += size


def _letters_of(block: Block) -> str:
    return "".join("".join(span.text for span in block.spans).split()) if isinstance(block, Paragraph) else ""


def _table(lines: list[_Line], blocks: list[Block]) -> Table:
    cells = defaultdict(list)
    for line, block in zip(lines, blocks, strict=True):
        cells[line.row, line.column].append(block)
    rows, columns = (range(max(places) + 1) for places in zip(*cells, strict=True))
    check_cells(len(rows) * len(columns))
    return Table([[flatten(cells.get((row, column), ())) for column in columns] for row in rows])


def _tables(stream: bytes) -> Iterator[list[_Line]]:
    """A table is a group of shapes with a property that says so."""
    group_end = table_end = 0
    for kind, start, end in records(stream, GROUP, EXTRA_PROPERTIES):
        if kind == GROUP:
            group_end = end
        elif table_end < start < group_end and _IS_TABLE in _property_names(stream, start):
            table_end = group_end
            yield _lines(stream[end:table_end])


def _property_names(stream: bytes, start: int) -> list[bytes]:
    count = struct.unpack_from("<H", stream, start - 8)[0] >> 4
    return [stream[at : at + 2] for at in range(start, start + 6 * min(count, 100), 6)]


def _lines(shapes: bytes) -> list[_Line]:
    corners, texts = [], []
    for kind, start, end in records(shapes, PLACE_IN_GROUP, WIDE_TEXT, NARROW_TEXT):
        if kind == PLACE_IN_GROUP:
            left, top, right, bottom = struct.unpack_from("<4i", shapes, start)
            if left != right and top != bottom:  # A border is a shape too.
                corners.append((top, left))
        elif corners:
            texts += [
                ("".join(line.split()), *corners[-1]) for line in text_of(kind, shapes[start:end]).split("\r")
            ]
    rows, columns = (
        {edge: at for at, edge in enumerate(sorted({each[axis] for each in corners}))} for axis in (0, 1)
    )
    return [_Line(letters, rows[top], columns[left]) for letters, top, left in texts if letters]
