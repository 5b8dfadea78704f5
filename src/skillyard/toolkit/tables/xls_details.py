"""The details of an Excel 97-2003 file's sheets, through xlrd."""

import io
from itertools import pairwise
from pathlib import Path
from typing import Any

import xlrd  # type: ignore[import-untyped]
from olefile import OleFileIO

from .number_formats import BUILT_IN
from .sheet_details import PADDED, Details

# xlrd gives American stand-ins for the short dates, which follow the reader's own country.
_BY_COUNTRY = (14, 22)


def details_of_xls(path: Path, for_display: bool) -> dict[str, Details]:
    """By each sheet's name. There are none if xlrd cannot read what calamine could.

    Without `for_display`, there are only those of a file with codes or struck cells, since xlrd is slow.
    """
    try:
        # xlrd's own reader of the container never ends on some damaged files.
        with OleFileIO(io.BytesIO(path.read_bytes())) as container:
            stream = container.openstream("Workbook" if container.exists("Workbook") else "Book").read()
        book = xlrd.open_workbook(
            file_contents=stream,
            logfile=io.StringIO(),
            formatting_info=True,
            ragged_rows=True,
            on_demand=True,
        )
        codes = _format_codes(book)
        if not for_display:
            codes = {key: code for key, code in codes.items() if PADDED.fullmatch(code)}
            if not (codes or any(font.struck_out for font in book.font_list)):
                return {}
        return {sheet.name: _details(book, sheet, codes) for sheet in book.sheets()}
    except MemoryError:
        raise
    except Exception:  # xlrd reports damage by assertions, and by whatever else goes wrong.
        return {}


def _format_codes(book: Any) -> dict[int, str]:
    own = {
        key: each.format_str
        for key, each in book.format_map.items()
        if each.format_str and key not in _BY_COUNTRY
    }
    return own | BUILT_IN


def _details(book: Any, sheet: Any, codes: dict[int, str]) -> Details:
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
