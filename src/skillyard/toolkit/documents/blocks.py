"""What the readers find in a document, whatever its format, and what they give back."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from skillyard import SkillLimitError

MAX_CELLS = 5_000_000
BULLET = "-"

Mark: TypeAlias = Literal["b", "i", "u", "s", "sup", "sub", "ins", "del", "code", "note"]
"""Named as in HTML. "note" is a reference such as [^1]."""


class Span(NamedTuple):
    text: str
    marks: frozenset[Mark] = frozenset()
    link: str = ""


@dataclass(slots=True)
class Paragraph:
    spans: list[Span]
    heading: int = 0
    marker: str = ""
    """A bullet, a number as the document shows it, or a note's label such as [^1]:"""
    depth: int = 0
    """How many lists it lies in."""
    quoted: bool = False
    verbatim: bool = False


@dataclass(slots=True)
class Table:
    rows: list[list[list[Span]]]
    """A merged cell has its text in its first place, and the others are empty."""


Block: TypeAlias = Paragraph | Table


class Page(NamedTuple):
    text: str
    number: int | None = None
    name: str = ""


@dataclass
class Document:
    pages: list[Page]
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return "\n\n".join(page.text for page in self.pages if page.text)


def paragraph(text: str, heading: int = 0) -> Paragraph:
    return Paragraph([Span(text)], heading)


def has_text(spans: Iterable[Span]) -> bool:
    return any(span.text.strip() for span in spans)


def flatten(blocks: Iterable[Block]) -> list[Span]:
    """Blocks as the lines of one cell or note."""
    spans: list[Span] = []
    for block in blocks:
        if isinstance(block, Table):
            for row in block.rows:
                spans += [Span("\n"), *[span for cell in row for span in (Span("; "), *cell)][1:]]
        elif has_text(block.spans):
            spans += [Span(f"\n{block.marker} " if block.marker else "\n"), *block.spans]
    return [Span(spans[0].text[1:]), *spans[1:]] if spans else []


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise SkillLimitError(f"The document has a table of more than {MAX_CELLS:,} cells. Split it.")
