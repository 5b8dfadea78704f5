"""Read workbooks as grids of values."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from skillyard import SkillLimitError, SkillValidationError
from skillyard.toolkit.archives import check_zip

from .formats import detect_format
from .number_formats import shown
from .sheet_details import Details, Place, Workbook

# Calamine holds the whole rectangle between a sheet's first and last cell.
MAX_CELLS = 20_000_000
_DURATION = re.compile(r"(-?)PT([0-9]{2,8})H([0-9]{2})M([0-9]{2}(?:\.[0-9]+)?)S")


@dataclass(frozen=True)
class Sheet:
    """The rectangle of a sheet that holds values, with "" for an empty cell and "#DIV/0!" for an error."""

    name: str
    rows: list[list[Any]]
    hidden: bool = False
    corner: Place = (0, 0)
    details: Details = field(default_factory=Details)
    has_details: bool = True
    """XLSB gives no details but its merged cells."""

    @property
    def width(self) -> int:
        return len(self.rows[0]) if self.rows else 0

    def shown(self, place: Place) -> str:
        """Give a cell as a spreadsheet shows it."""
        if (text := self.details.texts.get(place)) is not None:
            return text
        value = self.rows[place[0] - self.corner[0]][place[1] - self.corner[1]]
        return shown(value, self.details.formats.get(place, ""))


def read_sheets(path: Path, only: str | None = None, for_display: bool = False) -> Iterator[Sheet]:
    """A formula with no saved value is given as its text. `for_display` adds formats, comments and links."""
    with _open(path) as book, ExitStack() as stack:
        kind = detect_format(path)
        parts = Workbook(path, stack.enter_context(zipfile.ZipFile(path))) if kind != "xls" else None
        of_xls = {}
        if kind == "xls":
            from .xls_details import details_of_xls

            of_xls = details_of_xls(path, for_display)
        for about in book.sheets_metadata:
            if only not in (None, about.name):
                continue
            has_merges = about.typ == SheetTypeEnum.WorkSheet and kind != "ods"
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=has_merges)
            if sheet.height * sheet.width > MAX_CELLS:
                raise _too_large(path)
            rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
            for row in rows:
                if CellError in map(type, row):
                    row[:] = [cell.value if isinstance(cell, CellError) else cell for cell in row]
                if kind == "ods":
                    row[:] = map(_with_duration_read, row)
            details = (
                parts.details(about.name, sheet.end or (0, 0), for_display)
                if parts
                else of_xls.get(about.name, Details())
            )
            if has_merges:
                details.merged = sheet.merged_cell_ranges
            corner = sheet.start or min(details.unsaved, default=(0, 0))
            if details.unsaved:
                rows, corner = _with_formulas(path, rows, corner, details.unsaved)
            is_hidden = about.visible != SheetVisibleEnum.Visible
            has_details = parts.has_details if parts else bool(of_xls)
            yield Sheet(about.name, rows, is_hidden, corner, details, has_details)


def _with_duration_read(cell: Any) -> Any:
    """Calamine leaves a time of 24 hours or more in an ODS file as it is stored."""
    if isinstance(cell, str) and (found := _DURATION.fullmatch(cell)):
        length = timedelta(hours=int(found[2]), minutes=int(found[3]), seconds=float(found[4]))
        return -length if found[1] else length
    return cell


def _with_formulas(
    path: Path, rows: list[list[Any]], corner: Place, formulas: dict[Place, str]
) -> tuple[list[list[Any]], Place]:
    """Put the formulas into their cells, which may lie outside the rectangle of the values."""
    last = (corner[0] + max(len(rows) - 1, 0), corner[1] + (len(rows[0]) - 1 if rows else 0))
    downs, acrosses = zip(corner, last, *formulas, strict=True)
    top, left = min(downs), min(acrosses)
    height, width = max(downs) + 1 - top, max(acrosses) + 1 - left
    if height * width > MAX_CELLS:
        raise _too_large(path)
    grid: list[list[Any]] = [[""] * width for _ in range(height)]
    for line, row in zip(grid[corner[0] - top :], rows, strict=False):
        line[corner[1] - left : corner[1] - left + len(row)] = row
    for (down, across), formula in formulas.items():
        grid[down - top][across - left] = formula
    return grid, (top, left)


def sheet_names(path: Path) -> list[str]:
    """List the sheets, with the hidden ones last."""
    with _open(path) as book:
        sheets = sorted(book.sheets_metadata, key=lambda about: about.visible != SheetVisibleEnum.Visible)
        return [about.name for about in sheets]


def _too_large(path: Path) -> SkillLimitError:
    return SkillLimitError(
        f"A sheet of {path.name} spans more than {MAX_CELLS:,} cells. Delete stray cells far from the table, "
        "or save it as CSV."
    )


@contextmanager
def _open(path: Path) -> Iterator[CalamineWorkbook]:
    with path.open("rb") as file:
        if file.read(2) == b"PK":
            check_zip(path)
        file.seek(0)
        try:
            with CalamineWorkbook.from_filelike(file) as book:
                yield book
        except CalamineError as error:
            if "limit exceeded" in str(error):
                raise _too_large(path) from None
            if (
                isinstance(error, PasswordError)
                or "EncryptedPackage".encode("utf-16-le") in path.read_bytes()
            ):
                raise SkillValidationError(
                    f"{path.name} is locked with a password. Save a copy without one."
                ) from None
            raise SkillValidationError(f"{path.name} is no readable workbook: {error}.") from None
