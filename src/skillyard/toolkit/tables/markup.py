"""Read the tables of a web page or an XML workbook, which many programs export under the name .xls."""

import re
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

from skillyard import SkillLimitError, SkillValidationError
from skillyard.toolkit.archives import parse_xml
from skillyard.toolkit.decoding import decode

from .sheets import MAX_CELLS, Sheet
from .table import MAX_COLUMNS, Options, Report, check_width

_PAGE = re.compile(
    r"(?is)(?:\s|<\?.*?\?>|<!--.*?-->)*+"
    r"<(?:!doctype html|html|head|body|meta|style"
    # An export may be only a part of a page, with a title above its table.
    r"|(?:(?:h[1-6]|div|p|center|br|span|b|font|form)\b.*?<)?table[^>]*>\s*<(?:tr|thead|tbody|caption|col))"
)
_HIDDEN = re.compile(r"(?i)display\s*:\s*none")
# Or 1200 with footnote 1 would read as 12001, and a struck 90 before 100 as 90 100.
_INLINE = {"sup": "^{}", "s": "[-{}-]", "del": "[-{}-]", "strike": "[-{}-]", "span": "{}"}
_SPREADSHEET = "urn:schemas-microsoft-com:office:spreadsheet"


def read_markup(path: Path, options: Options, report: Report) -> list[Sheet] | None:
    """Give a sheet for each table, or None if the file is neither kind."""
    with path.open("rb") as file:
        head = decode(file.read(4096), cut=True).text
    if re.search(r"<(\w+:)?Workbook\b", head) and _SPREADSHEET in head:
        return _xml_sheets(path)
    if not _PAGE.match(head):
        return None
    report.metadata["format"], page = "html", _Page()
    text, report.metadata["encoding"] = decode(path.read_bytes(), path.name, options.encoding)
    page.feed(text)
    page.close()
    if not page.grids:
        raise SkillValidationError(f"{path.name} is a web page with no table in it.")
    return [grid.sheet(f"table_{number}") for number, grid in enumerate(page.grids, 1)]


class _Grid:
    """Places cells in rows, stepping over those that a merged cell covers."""

    def __init__(self) -> None:
        self.rows: list[list[Any]] = []
        self._merged: list[tuple[tuple[int, int], tuple[int, int]]] = []
        self._covered_until: dict[int, int] = {}
        self._width = 0

    def add_rows(self, count: int = 1) -> None:
        self._check(len(self.rows) + count)
        self.rows += ([] for _ in range(count))

    def add_cell(self, value: Any, across: int, down: int, column: int = 0) -> int:
        """Give the column that the cell is put in."""
        if not self.rows:
            self.add_rows()
        number, row = len(self.rows) - 1, self.rows[-1]
        column = max(column, len(row))
        while self._covered_until.get(column, -1) >= number:
            column += 1
        check_width(column + across)
        self._width = max(self._width, column + across)
        self._check(len(self.rows))
        row += [""] * (column - len(row)) + [value] + [""] * (across - 1)
        if down > 1:
            self._covered_until.update(dict.fromkeys(range(column, column + across), number + down - 1))
            self._merged.append(((number, column), (number + down - 1, column + across - 1)))
        return column

    def _check(self, height: int) -> None:
        if height * max(self._width, 1) > MAX_CELLS:
            raise SkillLimitError(f"The table spans more than {MAX_CELLS:,} cells. Save it as CSV.")

    def sheet(self, name: str) -> Sheet:
        sheet = Sheet(
            name, [row + [""] * (self._width - len(row)) for row in self.rows] if self._width else []
        )
        sheet.details.merged = self._merged
        return sheet


def _count(text: str | None, least: int) -> int:
    return max(int(text), least) if text and text.isdecimal() and len(text) < 8 else least


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.grids: list[_Grid] = []
        self._open: list[_Grid] = []
        self._cell: tuple[list[Any], int] | None = None
        self._texts: list[str] = []
        self._inline: list[tuple[str, int, str]] = []
        """The open tags in the cell, each with where its texts start and how they are shown."""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in ("table", "tr", "td", "th"):
            self._close_cell()
        if tag == "table":
            self.grids.append(grid := _Grid())
            self._open.append(grid)
        elif tag in ("br", "p", "div", "li"):
            self._texts.append(" ")
        elif tag in _INLINE and self._cell:
            is_hidden = _HIDDEN.search(dict(attrs).get("style") or "")
            self._inline.append((tag, len(self._texts), "" if is_hidden else _INLINE[tag]))
        elif tag == "tr" and self._open:
            self._open[-1].add_rows()
        elif tag in ("td", "th") and self._open:
            across, down = (_count(dict(attrs).get(span), 1) for span in ("colspan", "rowspan"))
            column = self._open[-1].add_cell("", min(across, MAX_COLUMNS), down)
            self._cell = self._open[-1].rows[-1], column

    def handle_endtag(self, tag: str) -> None:
        if tag in ("table", "tr", "td", "th"):
            self._close_cell()
        if tag == "table" and self._open:
            self._open.pop()
        elif self._inline and self._inline[-1][0] == tag:
            _, start, form = self._inline.pop()
            if form != "{}" and (text := "".join(self._texts[start:])):
                self._texts[start:] = [form.format(text)]

    def handle_data(self, data: str) -> None:
        if self._cell and not self.cdata_elem:
            self._texts.append(data)

    def _close_cell(self) -> None:
        if self._cell:
            row, column = self._cell
            row[column] = " ".join("".join(self._texts).split())
        self._cell, self._texts, self._inline = None, [], []


def _xml_sheets(path: Path) -> list[Sheet]:
    sheets, own = [], f"{{{_SPREADSHEET}}}"
    for sheet in parse_xml(path).iter(f"{own}Worksheet"):
        grid = _Grid()
        for row in sheet.iter(f"{own}Row"):
            grid.add_rows(max(_count(row.get(f"{own}Index"), 0) - len(grid.rows), 1))
            for cell in row.iterfind(f"{own}Cell"):
                data = cell.find(f"{own}Data")
                value: Any = "" if data is None else "".join(data.itertext())
                if (
                    data is not None
                    and data.get(f"{own}Type") == "Number"
                    and re.fullmatch(r"-?\d+\.\d+", value)
                ):
                    value = float(value)
                across, down = (1 + _count(cell.get(f"{own}Merge{way}"), 0) for way in ("Across", "Down"))
                grid.add_cell(value, across, down, _count(cell.get(f"{own}Index"), 1) - 1)
        sheets.append(grid.sheet(sheet.get(f"{own}Name", "")))
    return sheets
