"""Cuts a long text into pieces that a model can take, at the largest joints that will do."""

import re
from collections.abc import Iterable, Iterator

from skillyard.catalog.shared.language.sentences import Span, split_pieces

SMALLEST_PIECE = 200
CODE = re.compile(
    r"^[ \t]*+(`{3,}+|~{3,}+)[^`\n]*+\n.*?(?:^[ \t]*+\1[`~]*+[ \t]*+(?=\r?$)|\Z)", re.MULTILINE | re.DOTALL
)
MARKER = re.compile(r"[ \t]*+(?:(?:[-*+\u2022\u25e6\u25aa]|\d{1,3}[.)]|#{1,6})[ \t]+|>[ \t]*)++")
"""What opens a list item, a heading or a quotation."""
_PARAGRAPH = re.compile(r"\S[^\n]*+(?:\n[^\S\n]*+\S[^\n]*+)*+")


def paragraphs(text: str) -> Iterator[Span]:
    """Each paragraph outside fenced code, without the space around it."""
    edges = [0, *(edge for code in CODE.finditer(text) for edge in code.span()), len(text)]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        for found in _PARAGRAPH.finditer(text, start, end):
            yield found.start(), found.start() + len(found[0].rstrip())


def parts(text: str, span: Span, size: int) -> list[Span]:
    """The span in parts of about `size` bytes or less, cut between sentences, or else between words."""
    start, end = span
    if size_of(text[start:end]) <= size:
        return [span]
    units = [(start + left, start + right) for left, right in split_pieces(text[start:end], size // 4)]
    return [(run[0][0], run[-1][1]) for run in grouped(text, units, size)]


def grouped(text: str, spans: Iterable[Span], size: int) -> list[list[Span]]:
    """Neighbouring spans, as many as fit in `size` bytes with a blank line between them."""
    groups: list[list[Span]] = []
    room = -1
    for start, end in spans:
        needed = size_of(text[start:end])
        if needed > room:
            groups.append([])
            room = size
        groups[-1].append((start, end))
        room -= needed + 2
    return groups


def size_of(text: str) -> int:
    """Bytes follow a model's tokens across scripts more closely than characters do."""
    return len(text.encode())
