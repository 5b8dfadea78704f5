"""A document as the writers take it. All its text is only text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from skillyard.toolkit.documents.blocks import Span

_LETTER = re.compile(r"[^\W\d_]")
_LONGEST_WORD, _LONGEST_LINE = 24, 60


class Picture(NamedTuple):
    description: str
    address: str = ""
    """Where a picture lies that the document only points to."""
    content: bytes = b""
    width: float = 0
    """In points, if the document says."""


class Note(NamedTuple):
    number: int
    blocks: "list[Block] | None"
    """None where the note is cited again."""


Inline: TypeAlias = Span | Picture | Note


class Text(NamedTuple):
    inlines: list[Inline]
    heading: int = 0


class Code(NamedTuple):
    text: str


class Quote(NamedTuple):
    blocks: "list[Block]"


class Items(NamedTuple):
    items: "list[list[Block]]"
    start: int | None = None
    """None for bullets."""
    labels: list[str] | None = None
    """In place of bullets, such as (a) or 2.1."""


class Grid(NamedTuple):
    rows: list[list[list[Inline]]]
    """The first is the header, and all are as wide."""
    aligns: list[str]


class Rule(NamedTuple):
    pass


Block: TypeAlias = Text | Code | Quote | Items | Grid | Rule


@dataclass
class Draft:
    title: str
    metadata: dict[str, Any]
    left_out: Counter[str] = field(default_factory=Counter)
    blocks: list[Block] = field(default_factory=list)
    text: str = ""
    """The whole result in place of blocks, where the target is Markdown or plain text."""


def words(inlines: Iterable[Inline]) -> str:
    return "".join(inline.text for inline in inlines if isinstance(inline, Span))


def is_right_to_left(text: str) -> bool:
    """Whether the first letter is."""
    letter = _LETTER.search(text)
    return letter is not None and unicodedata.bidirectional(letter[0]) in ("R", "AL")


def starts_right_to_left(blocks: list[Block]) -> bool:
    return any(isinstance(first, Text) and is_right_to_left(words(first.inlines)) for first in blocks[:1])


def column_widths(grid: Grid, room: float) -> list[float]:
    """Share out room, in characters. The sum passes it where the columns' longest words do."""
    least, most = [], []
    for column in zip(*grid.rows, strict=True):
        text = "\n".join(map(words, column))
        pictured = any(isinstance(inline, Picture) for cell in column for inline in cell)
        longest = max(map(_width, {*text.split(), "x" * (12 if pictured else 1)}))
        least.append(min(longest, _LONGEST_WORD) + 2)
        most.append(max(min(max(map(_width, set(text.split("\n")))), _LONGEST_LINE) + 2, least[-1]))
    share = min(max(room - sum(least), 0) / max(sum(most) - sum(least), 1), 1)
    return [low + (high - low) * share for low, high in zip(least, most, strict=True)]


def _width(text: str) -> float:
    return len(text) + sum(
        0.9 if sign > "\u2e7f" else 0.3 for sign in text if sign > "\u2e7f" or sign.isupper()
    )
