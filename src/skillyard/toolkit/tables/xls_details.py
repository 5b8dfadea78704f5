"""The details of an Excel 97-2003 file's sheets, through xlrd."""

import io
from itertools import pairwise
from pathlib import Path
from typing import Any

import xlrd  # type: ignore[import-untyped]

from .number_formats import BUILT_IN
from .sheet_details import Details

# Below it, xlrd gives American stand-ins for the formats that follow the reader's own country.
_FIRST_OWN_FORMAT = 50


def details_of_xls(path: Path) -> dict[str, Details]:
    """By each sheet's name. There are none if xlrd cannot read what calamine could."""
    try:
        book = xlrd.open_workbook(
            file_contents=path.read_bytes(), logfile=io.StringIO(), formatting_info=True, ragged_rows=True
        )
        return {sheet.name: _details(book, sheet) for sheet in book.sheets()}
    except MemoryError:
        raise
    except Exception:  # xlrd reports damage by assertions, and by whatever else goes wrong.
        return {}


def _details(book: Any, sheet: Any) -> Details:
    own = {
        key: each.format_str
        for key, each in book.format_map.items()
        if key >= _FIRST_OWN_FORMAT or 5 <= key <= 8 or 41 <= key <= 44
    }
    codes = BUILT_IN | own
    details = Details(
        comments={place: note.text for place, note in sheet.cell_note_map.items()},
        links={place: link.url_or_path for place, link in sheet.hyperlink_map.items() if link.type == "url"},
        hidden_rows={row for row, about in sheet.rowinfo_map.items() if about.hidden},
        hidden_columns={column for column, about in sheet.colinfo_map.items() if about.hidden},
    )
    for row in range(sheet.nrows):
        for column, cell in enumerate(sheet.row(row)):
            if cell.value == "":
                continue
            style, place = book.xf_list[cell.xf_index], (row, column)
            if code := codes.get(style.format_key):
                details.formats[place] = code
            if changes := sheet.rich_text_runlist_map.get(place):
                runs = [
                    (cell.value[start:end], bool(book.font_list[font].struck_out))
                    for (start, font), (end, _) in pairwise([(0, style.font_index), *changes, (None, 0)])
                ]
                if any(text and is_struck for text, is_struck in runs):
                    details.struck[place] = runs
            elif book.font_list[style.font_index].struck_out:
                details.struck[place] = []
    return details
