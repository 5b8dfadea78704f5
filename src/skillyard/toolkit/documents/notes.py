"""Says in words what a document's text lacks, so that nobody has to look for it in the metadata."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

OCR_REACH = "OCR reads printed Latin, Greek, Chinese and Japanese letters."

_MOST_SPANS = 12
_ABOUT_PAGES = {
    "pages_read_by_ocr": "Read by OCR, so check names and numbers: {}.",
    "pages_without_text": "No text was found on {}.",
    "pages_not_read": "OCR had no time for {}. Ask for the rest with page_range.",
}


def notes_of(metadata: dict[str, Any]) -> Iterator[str]:
    """A sentence for each thing that was left out or may be wrong."""
    for key, sentence in _ABOUT_PAGES.items():
        if numbers := metadata.get(key):
            yield sentence.format(name_pages(numbers))
    counts = [
        _counted(count, key.removesuffix("_left_out").replace("_", " "))
        for key, count in metadata.items()
        if key.endswith("_left_out") and count and isinstance(count, int)
    ]
    if counts:
        yield f"Left out: {', '.join(counts)}."
    if metadata.get("illegible_lines_left_out"):
        yield OCR_REACH
    yield from metadata.get("notes", [])


def name_pages(numbers: list[int]) -> str:
    """As in "pages 2, 5-9"."""
    runs = groupby(enumerate(sorted(numbers)), lambda entry: entry[1] - entry[0])
    spans = [[number for _, number in run] for _, run in runs]
    named = [f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans[:_MOST_SPANS]]
    more = sum(map(len, spans[_MOST_SPANS:]))
    return f"page{'s' * (len(numbers) > 1)} {', '.join(named)}" + f" and {more} more" * bool(more)


def _counted(count: int, plural: str) -> str:
    return f"{count:,} {plural.removesuffix('s') if count == 1 else plural}"
