"""What the readers find in a document, whatever its format, and what they give back."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from skillyard import SkillLimitError

from .notes import notes_of

MAX_CELLS = 5_000_000
BULLET = "-"
STRUCK_START, STRUCK_END = "\ufdd0", "\ufdd1"
"""Enclose what is struck out in a PDF's text. Unicode keeps these codes for a program's own use."""
STRUCK = re.compile(f"{STRUCK_START}([^{STRUCK_END}]*){STRUCK_END}?")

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
    """A page, slide, sheet or chapter, counted from 1. Where a type has none, `number` is None."""

    text: str
    number: int | None = None
    name: str = ""
    """Of its sheet, or of the attachment that it belongs to."""


@dataclass
class Document:
    """What `read_document` found in a file."""

    pages: list[Page]
    metadata: dict[str, Any] = field(default_factory=dict)
    scans: dict[int | None, list[bytes]] = field(default_factory=dict, repr=False)
    """A reader's request for OCR: the numbers of pages that need it, each with its embedded pictures."""
    recognised: set[Page] = field(default_factory=set, repr=False)
    """The pages whose text comes from OCR."""

    @property
    def text(self) -> str:
        return "\n\n".join(page.text for page in self.pages if page.text)

    @property
    def notes(self) -> list[str]:
        """A sentence for each thing that the text lacks or may have wrong."""
        return list(notes_of(self.metadata))

    @property
    def text_with_notes(self) -> str:
        """The text, and a last line in brackets if there are notes."""
        notes = " ".join(self.notes)
        return "\n\n".join(filter(None, [self.text, notes and f"[Note: {notes}]"]))


def spans_of(text: str) -> list[Span]:
    """Of text that may hold `STRUCK` passages."""
    return [Span(part, frozenset(["s"] if at % 2 else [])) for at, part in enumerate(STRUCK.split(text))]


def enclose_struck(letters: list[str], places: set[int]) -> None:
    """Add the marks of `STRUCK` to the letters at these places. A space counts only between two of them."""
    inked = {at for at in places if not letters[at].isspace()}
    struck = inked | {at for at in places if at - 1 in inked and at + 1 in inked}
    for at in struck:
        opening, closing = STRUCK_START * (at - 1 not in struck), STRUCK_END * (at + 1 not in struck)
        letters[at] = opening + letters[at] + closing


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
                if filled := [at for at, cell in enumerate(row) if has_text(cell)]:
                    cells = row[: filled[-1] + 1]
                    spans += [Span("\n"), *[span for cell in cells for span in (Span("; "), *cell)][1:]]
        elif has_text(block.spans):
            spans += [Span(f"\n{block.marker} " if block.marker else "\n"), *block.spans]
    return [Span(spans[0].text[1:]), *spans[1:]] if spans else []


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise SkillLimitError(f"The document has a table of more than {MAX_CELLS:,} cells. Split it.")
