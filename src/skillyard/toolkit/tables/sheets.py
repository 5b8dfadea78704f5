"""Read workbooks as grids of values."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, PasswordError, SheetVisibleEnum

from skillyard import SkillLimitError, SkillValidationError
from skillyard.toolkit.archives import check_zip

# Calamine holds the whole rectangle between a sheet's first and last cell.
MAX_CELLS = 20_000_000


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: list[list[Any]]
    hidden: bool
    first_row: int = 1


def read_sheets(path: Path, only: str | None = None) -> Iterator[Sheet]:
    with _open(path) as book:
        for about in book.sheets_metadata:
            if only in (None, about.name):
                sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
                if sheet.height * sheet.width > MAX_CELLS:
                    raise _too_large(path)
                rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
                for row in rows:
                    if CellError in map(type, row):
                        row[:] = [cell.value if isinstance(cell, CellError) else cell for cell in row]
                first_row = sheet.start[0] + 1 if sheet.start else 1
                yield Sheet(about.name, rows, about.visible != SheetVisibleEnum.Visible, first_row)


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
