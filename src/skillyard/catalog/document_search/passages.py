"""Reads one document as passages of a size that can be quoted."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from skillyard import SkillError
from skillyard.toolkit.documents.reader import read_document

LONGEST = 900
SHORTEST = 300
MAX_CHARACTERS = 30_000_000

_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----(?:\s|\\n){1,9}(?:[\w+/]{40}|Proc-Type)")
_ENDS = [re.compile(f"(?s).*{end}") for end in (r"\n\n", r"(?:[.!?]\s|。)", r"\n", r"\s")]


class Reading(Struct):
    passages: list[tuple[int | None, str]]
    """Each with its page."""
    gap: str = ""
    """Why some or all of the file is missing."""


def read_passages(path: Path) -> Reading:
    try:
        document = read_document(path)
    except SkillError as error:
        return Reading(
            [], error.message.replace("Give it in the 'password' parameter", "Save a copy without one")
        )
    if sum(len(page.text) for page in document.pages) > MAX_CHARACTERS:
        return Reading([], f"It has more than {MAX_CHARACTERS:,} characters of text. Split it.")
    if document.metadata["format"] == "txt" and _PRIVATE_KEY.search(document.text):
        return Reading([], "It holds a private key.")
    passages = [(page.number, passage) for page in document.pages for passage in split(page.text)]
    if blank := document.metadata.get("pages_without_text"):
        listed = ", ".join(map(str, blank[:20])) + (f" and {len(blank) - 20} more" if len(blank) > 20 else "")
        return Reading(
            passages, f"These pages are blank or pictures, so they have no text to search: {listed}."
        )
    return Reading(passages, "" if passages else "It has no text.")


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
