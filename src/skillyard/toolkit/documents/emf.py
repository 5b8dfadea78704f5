"""Reads the words in an EMF drawing, which is how Office shows an embedded workbook or document."""

import struct
from collections.abc import Iterator
from contextlib import suppress

from .blocks import Block
from .pieces import Piece
from .reading_order import blocks_of

# As in Microsoft's [MS-EMF]
_TEXT_RECORD, _GLYPH_NUMBERS, _TWO_ADVANCES = 84, 0x10, 0x2000
_TEXT_FIELDS = struct.Struct("<36x2i3I16xI")


def drawn_text(content: bytes) -> list[Block]:
    """Nothing for a picture of another type."""
    pieces: list[Piece] = []
    with suppress(struct.error):  # What comes before the damage still counts.
        for run in _runs(content) if content[40:44] == b" EMF" else ():
            last = pieces[-1] if pieces else None
            if last and last.baseline == run.baseline and abs(run.left - last.right) < 0.3 * run.height:
                pieces[-1] = last._replace(right=run.right, text=last.text + run.text)
            else:
                pieces.append(run)
    return list(
        blocks_of([piece._replace(text=text) for piece in pieces if (text := " ".join(piece.text.split()))])
    )


def _runs(content: bytes) -> Iterator[Piece]:
    at = 0
    while at < len(content):
        kind, size = struct.unpack_from("<2I", content, at)
        record, at = content[at : at + size], at + max(size, 8)
        if kind != _TEXT_RECORD:
            continue
        x, y, count, text_offset, options, advances_offset = _TEXT_FIELDS.unpack_from(record)
        if count and not options & (_GLYPH_NUMBERS | _TWO_ADVANCES):
            width = (
                sum(struct.unpack_from(f"<{count}i", record, advances_offset)) if advances_offset else count
            )
            text = record[text_offset : text_offset + 2 * count].decode("utf-16-le", "replace")
            # A letter is about half as wide as its line is high.
            yield Piece(x, x + max(width, 1), -y, max(2 * width / count, 1), text)
