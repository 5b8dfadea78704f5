"""Read workbooks as grids of values."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook, SheetVisibleEnum


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: list[list[Any]]
    hidden: bool


def read_sheets(path: Path) -> Iterator[Sheet]:
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        for about in book.sheets_metadata:
            rows = book.get_sheet_by_name(about.name).to_python()
            yield Sheet(about.name, rows, about.visible != SheetVisibleEnum.Visible)
