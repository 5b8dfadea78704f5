"""Reads one document as passages of a size that can be quoted."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field

from skillyard import SkillError
from skillyard.toolkit.documents import read_document
from skillyard.toolkit.documents.notes import notes_of

LONGEST = 900
SHORTEST = 300
MAX_CHARACTERS = 30_000_000
OCR_SECONDS = 120

_GAPS = ("pages_without_text", "pages_not_read", "illegible_lines_left_out", "notes")
_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----(?:\s|\\n){1,9}(?:[\w+/]{40}|Proc-Type)")
_ENDS = [re.compile(f"(?s).*{end}") for end in (r"\n\n", r"(?:[.!?]\s|。)", r"\n", r"\s")]


class Reading(Struct):
    passages: list[tuple[int | None, str]]
    """Each with its page."""
    gap: str = ""
    """Why some or all of the file is missing."""
    origins: dict[int, dict[str, str | bool]] = field(default_factory=dict)
    """By a passage's place in `passages`: its attachment, and whether OCR read it."""


def read_passages(path: Path) -> Reading:
    try:
        document = read_document(path, ocr_seconds=OCR_SECONDS)
    except SkillError as error:
        return Reading(
            [], error.message.replace("Give it in the 'password' parameter", "Save a copy without one")
        )
    if sum(len(page.text) for page in document.pages) > MAX_CHARACTERS:
        return Reading([], f"It has more than {MAX_CHARACTERS:,} characters of text. Split it.")
    is_mail = document.metadata["format"] in ("eml", "msg")
    if (is_mail or document.metadata["format"] == "txt") and _PRIVATE_KEY.search(document.text):
        return Reading([], "It holds a private key.")
    reading = Reading([])
    for page in document.pages:
        origin: dict[str, str | bool] = {"attachment": page.name} if is_mail and page.name else {}
        origin |= {"ocr": True} if page in document.recognised else {}
        for passage in split(page.text):
            if origin:
                reading.origins[len(reading.passages)] = origin
            reading.passages.append((page.number, passage))
    gaps = notes_of({key: value for key, value in document.metadata.items() if key in _GAPS})
    reading.gap = " ".join(gaps).replace("Ask for the rest with page_range", "Split the file")
    reading.gap = reading.gap or ("" if reading.passages else "It has no text.")
    return reading


def split(text: str) -> Iterator[str]:
    """Cut after a paragraph if one ends in reach, or else after a sentence, a line or a word."""
    start = 0
    while start < len(text):
        stop = start + LONGEST
        if stop < len(text):
            ends = (end.match(text, start + SHORTEST, stop) for end in _ENDS)
            stop = next((found.end() for found in ends if found), stop)
        if passage := text[start:stop].strip():
            yield passage
        start = stop
