"""Turns a page's tables into records."""

import re
from itertools import takewhile
from typing import Any, NamedTuple

from selectolax.lexbor import LexborNode

from skillyard import SkillLimitError, SkillValidationError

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
    caption = next((text_of(child) for child in table.iter() if child.tag == "caption"), "")
    records = [
        {name: row.cells.get(index) for index, name in enumerate(columns)} for row in rows[len(header) :]
    ]
    return {"caption": caption, "columns": list(columns), "rows": records}


def _rows(table: LexborNode, room: int) -> list[_Row]:
    """A merged cell is repeated in each place that it covers."""
    rows: list[_Row] = []
    width = 0
    for group in (child for child in table.iter() if child.tag in ("thead", "tbody", "tfoot")):
        lines = [line for line in group.iter() if line.tag == "tr"]
        above: dict[int, tuple[str, int]] = {}  # By column, a text and the line before which it ends
        for number, line in enumerate(lines):
            above = {column: cell for column, cell in above.items() if cell[1] > number}
            own, column = [cell for cell in line.iter() if cell.tag in ("td", "th")], 0
            for cell in own:
                while column in above:
                    column += 1
                start, column = column, column + (min(_span(cell, "colspan"), 1000) or 1)
                width = max(width, column)
                if width * (len(rows) + 1) > room:
                    break
                end = number + (_span(cell, "rowspan") or len(lines))
                above |= dict.fromkeys(range(start, column), (text_of(cell), end))
            if width * (len(rows) + 1) > room:
                raise SkillLimitError(f"The tables have over {MAX_CELLS:,} cells. Pick fewer with selector.")
            if above:
                # A header often starts with an empty corner.
                is_header = group.tag == "thead" or {cell.tag for cell in own if cell.text(strip=True)} == {
                    "th"
                }
                rows.append(_Row({column: text for column, (text, _) in above.items()}, is_header))
    return rows


def _span(cell: LexborNode, attribute: str) -> int:
    found = re.match(r"\s*(\d{1,9})", cell.attrs.sget(attribute))
    return int(found[1]) if found else 1
