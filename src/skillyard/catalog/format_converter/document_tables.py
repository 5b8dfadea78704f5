"""Take the tables out of a document, for a format that holds only tables."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from skillyard import SkillValidationError
from skillyard.toolkit.tables.reader import read_table
from skillyard.toolkit.tables.table import Report
from skillyard.toolkit.tables.workbook import write_sheets
from skillyard.toolkit.tables.writer import batches, write_table

from .to_text import plain_text
from .tree import Block, Draft, Grid, Inline, Items, Note, Quote, Text

_Rows = list[list[str]]

_TABLE_NOTES = ("pages_read_by_ocr", "pages_without_text", "pages_not_read", "notes", "format", "encoding")


def write_tables(
    draft: Draft, name: str, output: Path, target: str, options: dict[str, Any]
) -> dict[str, Any]:
    """A workbook gets a sheet for each table, and another format the first or the chosen one."""
    found = _joined([_cells(grid) for grid in _grids(draft.blocks)], draft.metadata["format"] == "pdf")
    if not found:
        raise SkillValidationError(
            f"No table was found in {name!r}, and {target} holds only a table. "
            "Choose among pdf, docx, html, md, txt."
        )
    numbers = _chosen(options.get("sheet"), len(found), target)
    metadata = {key: draft.metadata[key] for key in _TABLE_NOTES if key in draft.metadata}
    notes = metadata["notes"] = list(metadata.get("notes", []))
    # A total is a row of the document's table like any other.
    settings = {"header_row": 1, "footer_rows": 0} | {
        key: value for key, value in options.items() if value is not None
    }
    settings |= {"sheet": None, "delimiter": ",", "encoding": "utf-8"}
    with TemporaryDirectory() as folder:
        tables = {}
        for number in numbers:
            with (path := Path(folder, f"table {number}.csv")).open(
                "w", encoding="utf-8", newline=""
            ) as file:
                csv.writer(file, quoting=csv.QUOTE_ALL).writerows(found[number - 1])
            tables[f"Table {number}"] = table = read_table(path, settings, typed=target not in ("csv", "tsv"))
            notes += table.metadata.get("notes", [])
        if target == "xlsx":
            sheets = {title: (list(each.types), batches(each.frame)) for title, each in tables.items()}
            write_sheets(sheets, output, report := Report({}))
            notes += report.metadata.get("notes", [])
        else:
            notes += write_table(table.frame, output, target).get("notes", [])
    if len(numbers) < len(found):
        metadata["left_out"] = {"tables": len(found) - len(numbers)}
        notes.append(
            f"This is table {numbers[0]} of {len(found)}. Choose another with read_options.sheet, "
            "or convert to xlsx for all."
        )
    return metadata | {"tables": len(found), "rows": sum(each.rows for each in tables.values())}


def _chosen(sheet: str | None, count: int, target: str) -> list[int]:
    if sheet is None:
        return list(range(1, count + 1)) if target == "xlsx" else [1]
    number = sheet.lower().removeprefix("table").strip()
    if number not in map(str, range(1, count + 1)):
        raise SkillValidationError(
            f"There is no table {sheet!r}. Set read_options.sheet to a number from 1 to {count}."
        )
    return [int(number)]


def _grids(blocks: list[Block]) -> Iterator[Grid]:
    for block in blocks:
        match block:
            case Grid():
                yield block
            case Quote(inner):
                yield from _grids(inner)
            case Items(items):
                yield from _grids([inner for item in items for inner in item])


def _cells(grid: Grid) -> _Rows:
    def text(cell: list[Inline]) -> str:
        return plain_text([Text([inline for inline in cell if not isinstance(inline, Note)])], Counter())

    return [list(map(text, row)) for row in grid.rows]


def _joined(tables: list[_Rows], has_pages: bool) -> list[_Rows]:
    """A table goes on over the next page under the same header, or with a row like its last."""
    joined: list[_Rows] = []
    for rows in tables:
        if has_pages and joined and (rests := _beyond_header(rows[0], joined[-1][0])) is not None:
            joined[-1][-1] = [
                f"{cell} {rest}".strip() for cell, rest in zip(joined[-1][-1], rests, strict=True)
            ]
            joined[-1] += rows[1:]
        elif has_pages and joined and any(_figures(rows[0])) and _goes_on(joined[-1], rows[0]):
            joined[-1] += rows
        else:
            joined.append(rows)
    return joined


def _beyond_header(row: list[str], header: list[str]) -> list[str] | None:
    """What a repeated header took in of a row that the page cut in two. None if it is another header."""
    if len(row) != len(header):
        return None
    pairs = list(zip(row, header, strict=True))
    rests = [cell.removeprefix(name).strip() for cell, name in pairs]
    is_repeated = all(f"{cell} ".startswith(f"{name} ") for cell, name in pairs)
    # A year or a unit after a name makes the header of another table.
    has_rest = [rest for rest in rests if rest]
    is_prose = all(re.match(r"[^\W\d]", rest) and not rest.isupper() for rest in has_rest)
    return rests if is_repeated and is_prose and len(has_rest) * 3 < len(row) else None


def _goes_on(table: _Rows, row: list[str]) -> bool:
    return _figures(row) in map(_figures, table[1:][-20:]) and _figures(row) != _figures(table[0])


def _figures(row: list[str]) -> list[bool]:
    return [sum(map(str.isdigit, cell)) > sum(map(str.isalpha, cell)) for cell in row]
