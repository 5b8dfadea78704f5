"""Turns a page's tables into records."""

from itertools import takewhile
from typing import Any, NamedTuple

from selectolax.lexbor import LexborNode

from skillyard import SkillLimitError, SkillValidationError
from skillyard.toolkit.documents.html_nodes import children_of, rows_of

from .pages import Page, text_of

MAX_CELLS = 1_000_000


class _Row(NamedTuple):
    cells: dict[int, str]
    is_header: bool


def tables_in(page: Page, selector: str) -> list[dict[str, Any]]:
    matches = page.require(selector).tree.css(selector)
    found = {table.mem_id: table for node in matches for table in node.css("table")}
    if not found:
        raise SkillValidationError(f"{selector!r} matches no table, and nothing that holds one.")
    tables, room = [], MAX_CELLS
    for node in found.values():
        tables.append(table := _read(node, room))
        room -= len(table["columns"]) * (len(table["rows"]) + 1)
    return tables


def _read(table: LexborNode, room: int) -> dict[str, Any]:
    rows = _rows(table, room)
    header = list(takewhile(lambda row: row.is_header, rows))
    if len(header) == len(rows):  # Some tables are all <th>.
        header = header[:1]
    columns: dict[str, None] = {}
    for index in range(max((max(row.cells) + 1 for row in rows), default=0)):
        name = " ".join(dict.fromkeys(filter(None, (row.cells.get(index) for row in header))))
        name = name or f"column_{index + 1}"
        while name in columns:
            name = f"{name}_{index + 1}"
        columns[name] = None
    caption = next(map(text_of, children_of(table, "caption")), "")
    records = [
        {name: row.cells.get(index) for index, name in enumerate(columns)} for row in rows[len(header) :]
    ]
    return {"caption": caption, "columns": list(columns), "rows": records}


def _rows(table: LexborNode, room: int) -> list[_Row]:
    """Hidden rows count, since pages hide those that a button reveals."""
    rows: list[_Row] = []
    texts: dict[int, str] = {}
    width = 0
    for row, cells in rows_of(table, hidden=True):
        if (width := max(width, len(cells))) * (len(rows) + 1) > room:
            raise SkillLimitError(f"The tables have over {MAX_CELLS:,} cells. Pick fewer with selector.")
        own = children_of(row, "td", "th", hidden=True)
        texts |= {cell.mem_id: text_of(cell) for cell in own}
        # A header often starts with an empty corner.
        is_header = {cell.tag for cell in own if texts[cell.mem_id]} == {"th"}
        rows.append(
            _Row(
                {at: texts[cell.mem_id] for at, cell in enumerate(cells) if cell},
                is_header or (row.parent is not None and row.parent.tag == "thead"),
            )
        )
    return rows
