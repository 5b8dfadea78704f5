"""Reads a workbook as a page for each sheet."""

from datetime import datetime, time
from pathlib import Path
from typing import Any

from skillyard.toolkit.tables.sheets import read_sheets

from .blocks import Document, Page, Span, Table, paragraph
from .render import render


def read_workbook(path: Path, markdown: bool) -> Document:
    pages, hidden = [], []
    for number, sheet in enumerate(read_sheets(path), 1):
        grid = render([Table([[[Span(_shown(value))] for value in row] for row in sheet.rows])], markdown)
        title = render([paragraph(sheet.name, heading=1)], markdown)
        pages.append(Page(grid and f"{title}\n\n{grid}", number, sheet.name))
        if sheet.hidden:
            hidden.append(number)
    metadata: dict[str, Any] = {"sheets": [page.name for page in pages]}
    return Document(pages, metadata | ({"hidden_pages": hidden} if hidden else {}))


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 2**53 else f"{value:.15g}"
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)
