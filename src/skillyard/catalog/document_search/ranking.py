"""Ranks the passages of a folder for a query."""

import os
from pathlib import Path
from typing import Any

from skillyard import Context, Document, SearchIndex

from .listing import is_picture, list_files
from .stored_readings import current_readings

MAX_GAPS = 50


def search_folder(query: str, top: Path, limit: int, context: Context) -> dict[str, Any]:
    readings = current_readings(list_files(top), context)
    folder = top if top.is_dir() else top.parent
    index = SearchIndex()
    passages: list[dict[str, Any]] = []
    gaps = []
    for path, reading in readings.items():
        file = _printable(path.relative_to(folder))
        for at, (page, text) in enumerate(reading.passages):
            index.add(str(len(passages)), Document("", description=text, body=file.removesuffix(path.suffix)))
            passages.append({"file": file, "page": page, "text": text, **reading.origins.get(at, {})})
        if reading.gap:
            gaps.append({"file": file, "reason": reading.gap})
    best = [passages[int(key)] for key in index.search(query, limit + 1)]
    searched = sum(bool(reading.passages) for reading in readings.values())
    # A folder of photographs must not crowd out the one locked report.
    gaps.sort(key=lambda gap: is_picture(Path(gap["file"])) or "binary file" in gap["reason"])
    notes = [f"More than {limit} passages match. Raise limit for more."] * (len(best) > limit)
    notes += [f"Only {MAX_GAPS} of {len(gaps):,} files with gaps are listed."] * (len(gaps) > MAX_GAPS)
    return {
        "folder": _printable(folder),
        "passages": best[:limit],
        "files_searched": searched,
        "files_not_searched": len(readings) - searched,
        "gaps": gaps[:MAX_GAPS],
    } | ({"notes": notes} if notes else {})


def _printable(path: Path) -> str:
    return os.fsencode(path).decode(errors="replace")
