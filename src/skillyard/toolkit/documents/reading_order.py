"""Puts pieces of text that have only their places, as from OCR, into the order in which a person reads."""

from collections.abc import Iterator
from statistics import median

from .blocks import Block, Paragraph, spans_of
from .grids import find_tables
from .pieces import Piece, lines_of


def blocks_of(pieces: list[Piece]) -> Iterator[Block]:
    """Paragraphs and tables in reading order, with one column of prose after another."""
    for column in _columns(pieces):
        ordered = [piece for line in lines_of(column) for piece in line]
        tables = {piece: table for table in find_tables(ordered) for piece in table.pieces}
        text, above = "", None
        for line in lines_of(column):
            for piece in line:
                if (table := tables.get(piece)) and piece == table.pieces[0]:
                    yield from (Paragraph(spans_of(text)), table.as_block())
                    text = ""
            if words := " ".join(piece.text for piece in line if piece not in tables):
                if above and above.baseline - line[0].baseline > 2 * min(above.height, line[0].height):
                    yield Paragraph(spans_of(text))
                    text = ""
                text, above = f"{text}\n{words}", line[0]
        yield Paragraph(spans_of(text))


def _columns(pieces: list[Piece]) -> list[list[Piece]]:
    """Cut the page at a gutter with prose on both sides. A title that lies across it starts a new band."""
    prose = [piece for piece in pieces if len(piece.text) > 25]
    if len(prose) < 8:
        return [pieces]

    def balance(x: float) -> int:
        return min(sum(piece.right <= x for piece in prose), sum(piece.left > x for piece in prose))

    gutter = max((piece.right for piece in prose), key=balance)
    if balance(gutter) < max(4, len(pieces) / 8):
        return [pieces]
    gutter = (gutter + min(piece.left for piece in prose if piece.left > gutter)) / 2
    slack = median(piece.height for piece in prose)
    parts: list[list[Piece]] = [[], [], []]
    for line in lines_of(pieces):
        if any(piece.left + slack < gutter < piece.right - slack for piece in line):
            if parts[-2] or parts[-1]:
                parts += [[], [], []]
            parts[-3] += line
        else:
            for piece in line:
                parts[-2 if piece.left + piece.right < 2 * gutter else -1].append(piece)
    return [
        column for part in parts if part for column in (_columns(part) if len(part) < len(pieces) else [part])
    ]
