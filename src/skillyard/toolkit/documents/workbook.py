"""Reads a workbook as a page for each sheet, with its cells as a spreadsheet shows them."""

from collections import Counter
from pathlib import Path
from typing import Any

from skillyard.toolkit.tables.sheet_details import Place, name_of
from skillyard.toolkit.tables.sheets import Sheet, read_sheets

from .blocks import Block, Document, Page, Paragraph, Span, Table, paragraph
from .render import render


def read_workbook(path: Path, markdown: bool) -> Document:
    pages, hidden, counts, comments, lacks_details = [], [], Counter[str](), 0, False
    for number, sheet in enumerate(read_sheets(path, for_display=True), 1):
        blocks = _blocks(sheet, counts, comments + 1, spells_links=not markdown)
        comments += len(blocks) - 1
        body = render(blocks, markdown)
        title = render([paragraph(sheet.name, heading=1)], markdown)
        pages.append(Page(body and f"{title}\n\n{body}", number, sheet.name))
        lacks_details |= not sheet.has_details
        if sheet.hidden:
            hidden.append(number)
    notes = []
    if unsaved := counts.pop("unsaved", 0):
        notes.append(f"Formulas with no saved value are given as formulas: {unsaved:,}.")
    if lacks_details:
        notes.append(
            "In this file, number formats and comments are not read, and hidden rows and struck-out text "
            "are included without a mark."
        )
    metadata: dict[str, Any] = {"sheets": [page.name for page in pages], **+counts}
    return Document(
        pages, metadata | ({"hidden_pages": hidden} if hidden else {}) | ({"notes": notes} if notes else {})
    )


def _blocks(sheet: Sheet, counts: Counter[str], first_comment: int, spells_links: bool) -> list[Block]:
    """Give the table of the visible cells, and then a note for each comment."""
    details, (top, left) = sheet.details, sheet.corner
    all_rows, all_columns = range(top, top + len(sheet.rows)), range(left, left + sheet.width)
    rows = [row for row in all_rows if row not in details.hidden_rows]
    columns = [column for column in all_columns if column not in details.hidden_columns]
    counts["hidden_rows_left_out"] += len(all_rows) - len(rows)
    counts["hidden_columns_left_out"] += len(all_columns) - len(columns)
    counts["unsaved"] += len(details.unsaved)
    marks, notes = {}, list[Block]()
    for place, comment in sorted(details.comments.items()):
        if place[0] not in details.hidden_rows and place[1] not in details.hidden_columns:
            marks[place] = [Span(f"[^{first_comment + len(notes)}]", frozenset({"note"}))]
            text = f"Comment on {name_of(place)}: {' '.join(comment.split())}"
            notes.append(Paragraph([Span(text)], marker=f"{marks[place][0].text}:"))
    if spells_links:
        for place, link in details.links.items():
            is_in_table = place[0] in all_rows and place[1] in all_columns
            if is_in_table and link.removeprefix("mailto:").rstrip("/") != sheet.shown(place).rstrip("/"):
                marks[place] = [Span(f" <{link}>"), *marks.get(place, ())]
    cells = [
        [[*_spans(sheet, (row, column)), *marks.get((row, column), ())] for column in columns] for row in rows
    ]
    return [Table(cells), *notes]


def _spans(sheet: Sheet, place: Place) -> list[Span]:
    link = sheet.details.links.get(place, "")
    runs = sheet.details.struck.get(place) or [(sheet.shown(place), place in sheet.details.struck)]
    return [Span(text, frozenset(["s"] if is_struck else []), link) for text, is_struck in runs]
