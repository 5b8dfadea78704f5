"""Tells the line breaks that a text's author made from those that only fit it to a page."""

import re
from collections.abc import Iterator
from itertools import pairwise

import regex

from skillyard.catalog.shared.language.sentences import Span, replaced
from skillyard.toolkit.documents.pdf_words import BREAK, rejoin_broken_words

from .pieces import MARKER, paragraphs

ENDED = regex.compile(r"(?r)[\p{STerm}\u2026][\p{Pe}\p{Pf}\p{Pi}\"'*_]*(?:\[[\^\w]{1,9}\])*\Z")
"""For `match`: a text that ends as a sentence does."""
UNSPACED = regex.compile(r"[\p{Han}\p{scx=Hira}\p{scx=Kana}\uff00-\uff65]")
LAID_OUT = re.compile(r"\A\s*(?:#{1,6} |\||[-=*_]{3,}\s*\Z)|\S(?:\t| {3})")
"""A heading, a rule, or a table's row."""
_CONTINUES = regex.compile(r"\s*[\p{Ll}\p{Lo}]")
_PAGE_WIDTHS = range(30, 141)
_LONG_HEADING = 60
_FULL = 0.85
_COMPOUNDING = re.compile(
    r"\b(?:well|self|non|half|high|low|long|short|real|cross|all|full|open|third|large|small|so)-\Z",
    re.IGNORECASE,
)


def written_lines(text: str) -> Iterator[Span]:
    """Each line as its author wrote it, which the page may have broken into several."""
    for start, end in paragraphs(text):
        lines = text[start:end].split("\n")
        lengths = sorted(map(len, lines))
        width = lengths[len(lines) * 9 // 10] if _is_wrapped(lines) else 0
        at = start
        for line, following in zip(lines, [*lines[1:], ""], strict=True):
            at += len(line) + 1
            if not (following and _is_broken(line, following, width)):
                yield start, at - 1 - (len(line) - len(line.rstrip()))
                start = at + len(following) - len(following.lstrip())


def unwrap(text: str) -> str:
    spans = list(written_lines(text))
    joined = replaced(text, spans, (_joined(text[start:end]) for start, end in spans))
    return rejoin_broken_words(joined, typeset=True)


def _is_wrapped(lines: list[str]) -> bool:
    if any(_runs_on(line, following) for line, following in pairwise(lines)):
        return True
    # Each line may start with a name. Then prose shows by ending a sentence only after more than a heading.
    unended = sum(len(line) for line in lines if not ENDED.match(line.rstrip()))
    return bool(ENDED.match(lines[-1])) and unended > _LONG_HEADING


def _runs_on(line: str, following: str) -> bool:
    line = line.strip()
    is_phrase = " " in line or line.endswith(("-", "\xad")) or len(line) > 20
    is_address = following.lstrip().startswith(("http:", "https:", "www.")) or "@" in following.split()[0]
    return bool(is_phrase and _CONTINUES.match(following) and not is_address and not ENDED.match(line))


def _is_broken(line: str, following: str, width: int) -> bool:
    if MARKER.match(following) or LAID_OUT.search(line) or LAID_OUT.search(following):
        return False
    if ENDED.match(line.rstrip()) and len(following) < _FULL * width and following.rstrip()[-1].isalnum():
        return False  # A heading follows.
    is_full = width in _PAGE_WIDTHS and _FULL * width <= len(line) + 1 + len(following.split()[0])
    # In a script with no capitals, a line's first letter says nothing.
    return is_full or (
        _runs_on(line, following) and (following.lstrip()[0].islower() or len(line) >= _FULL * width)
    )


def _joined(lines: str) -> str:
    parts = [line.strip() for line in lines.split("\n")]
    return "".join(_with_joint(line, following) for line, following in pairwise(parts)) + parts[-1]


def _with_joint(line: str, following: str) -> str:
    if line.endswith("\xad"):
        return line[:-1]
    if (
        line.endswith("-")
        and line[-2:-1].isalnum()
        and following.split()[0] not in ("and", "or", "und", "oder")
    ):
        return line if _COMPOUNDING.search(line[-20:]) else line[:-1] + BREAK
    return line if UNSPACED.match(line[-1]) and UNSPACED.match(following) else f"{line} "
