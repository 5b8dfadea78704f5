"""What calamine does not give of a sheet: formats, hidden rows, comments, links and unsaved formulas."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import TypeAlias
from xml.etree.ElementTree import Element, ParseError, iterparse

from skillyard import SkillValidationError
from skillyard.toolkit.archives import DAMAGE, parse_xml

from .number_formats import BUILT_IN

Place: TypeAlias = tuple[int, int]
"""A row and a column, counted from 0 at A1."""

Runs: TypeAlias = list[tuple[str, bool]]
"""The parts of a cell's text, and whether each is struck out."""

PADDED = re.compile("00+")
"""Only a format that pads with noughts changes what a value means: it makes it a code."""
_REFERENCE = re.compile(r"\$?([A-Z]{1,3})\$?([0-9]{1,7})")
# A table's values depend on details only where the sheet has one of these.
_MATTERS_TO_VALUES = re.compile(
    rb'hidden="[1t]|(?:f>|<(?:\w+:)?f [^>]*/>)\s*(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v>0?<|</(?:\w+:)?c>)'
)
_STRINGS = "xl/sharedStrings.xml"
_TABLE, _OFFICE, _STYLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office", "style", "text")
)


@dataclass
class Details:
    formats: dict[Place, str] = field(default_factory=dict)
    texts: dict[Place, str] = field(default_factory=dict)
    """What cells show, in a file that stores that."""
    unsaved: dict[Place, str] = field(default_factory=dict)
    """Formulas that the file has no value for, since a program wrote it that does not compute them."""
    comments: dict[Place, str] = field(default_factory=dict)
    links: dict[Place, str] = field(default_factory=dict)
    struck: dict[Place, Runs] = field(default_factory=dict)
    """The cells with something struck out. One that is struck as a whole has no runs."""
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)


def name_of(place: Place) -> str:
    letters, column = "", place[1] + 1
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{place[0] + 1}"


def _place(reference: str | None, otherwise: Place = (0, 0)) -> Place:
    if not (match := _REFERENCE.match(reference or "")):
        return otherwise
    column = sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(match[1])))
    return int(match[2]) - 1, column - 1


def _is_set(element: Element, attribute: str) -> bool:
    return element.get(attribute) in ("1", "true")


def _strikes(font: Element) -> bool:
    return any(strike.get("val", "1") in ("1", "true") for strike in font.iterfind("{*}strike"))


def _struck_in_xlsx(text: Element | None, is_cell_struck: bool) -> Runs | None:
    """A run with no font of its own has that of its cell."""
    runs = [
        (run.findtext("{*}t", ""), is_cell_struck if (font := run.find("{*}rPr")) is None else _strikes(font))
        for run in (() if text is None else text.iterfind("{*}r"))
    ]
    return runs if (any(is_struck for _, is_struck in runs) if runs else is_cell_struck) else None


def _relation_id(element: Element) -> str:
    return next((value for key, value in element.attrib.items() if key.endswith("}id")), "")


class Workbook:
    """The XML of an XLSX or ODS file that `archives.check_zip` has passed. `sheets.read_sheets` asks it."""

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self._name, self._archive = path.name, archive
        self._members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        self._parsed: dict[str, Element] = {}

    @property
    def has_details(self) -> bool:
        return "xl/workbook.xml" in self._members or "content.xml" in self._members

    def details(self, sheet: str, last: Place, for_display: bool) -> Details:
        """Give those up to the `last` cell. Without `for_display`, only what changes a table counts."""
        try:
            if "xl/workbook.xml" in self._members:
                return self._of_xlsx(sheet, for_display)
            return self._of_ods(sheet, last) if "content.xml" in self._members else Details()
        except (*DAMAGE, ParseError, ValueError) as error:
            raise SkillValidationError(f"{self._name} is a damaged workbook: {error}.") from None

    def _read(self, part: str) -> bytes:
        return (
            self._archive.read(self._members[part.lower()]) if part.lower() in self._members else b"<none/>"
        )

    def _root(self, part: str) -> Element:
        if part not in self._parsed:
            self._parsed[part] = parse_xml(self._read(part), f"The part {part} of {self._name}")
        return self._parsed[part]

    def _relations(self, part: str) -> dict[str, tuple[str, str]]:
        """Give the kind and the target of each, by its id."""
        folder, file = posixpath.split(part)
        relations = {}
        for entry in self._root(f"{folder}/_rels/{file}.rels"):
            target = entry.get("Target", "")
            if entry.get("TargetMode") != "External":
                target = posixpath.normpath(posixpath.join("/", folder, target.replace("\\", "/")))[1:]
            relations[entry.get("Id", "")] = entry.get("Type", "").rpartition("/")[2], target
        return relations

    def _format_codes(self) -> list[str]:
        styles = self._root("xl/styles.xml")
        own = {
            int(each.get("numFmtId", 0)): each.get("formatCode", "")
            for each in styles.iterfind("{*}numFmts/*")
        }
        codes = BUILT_IN | own
        return [codes.get(int(style.get("numFmtId", 0)), "") for style in styles.iterfind("{*}cellXfs/*")]

    def _struck_styles(self) -> set[int]:
        styles = self._root("xl/styles.xml")
        fonts = {str(at) for at, font in enumerate(styles.iterfind("{*}fonts/*")) if _strikes(font)}
        return {
            at for at, style in enumerate(styles.iterfind("{*}cellXfs/*")) if style.get("fontId") in fonts
        }

    def _of_xlsx(self, sheet: str, for_display: bool) -> Details:
        book, details, codes = self._root("xl/workbook.xml"), Details(), self._format_codes()
        ids = {each.get("name"): _relation_id(each) for each in book.iterfind("{*}sheets/*")}
        _, part = self._relations("xl/workbook.xml").get(ids.get(sheet, ""), ("", ""))
        content, struck_styles, strings = self._read(part), self._struck_styles(), list[Element]()
        if for_display and (struck_styles or b"strike" in self._read(_STRINGS)):
            strings = self._root(_STRINGS).findall("{*}si")
        may_strike = bool(struck_styles or strings or (for_display and b"strike" in content))
        if not for_display:
            codes = [code if PADDED.fullmatch(code) else "" for code in codes]
            if not (any(codes) or may_strike) and not _MATTERS_TO_VALUES.search(content):
                return details
        relations, noughts, has_results, row = self._relations(part), {}, False, -1
        for _, element in iterparse(io.BytesIO(content)):
            tag = element.tag.rpartition("}")[2]
            if tag == "row":
                row, column = int(element.get("r", row + 2)) - 1, -1
                if _is_set(element, "hidden"):
                    details.hidden_rows.add(row)
                for cell in element:
                    _, column = place = _place(cell.get("r"), (row, column + 1))
                    if code := "".join(codes[(style := int(cell.get("s", 0))) : style + 1]):
                        details.formats[place] = code
                    if may_strike and len(cell):
                        at = int(cell.findtext("{*}v") or 0) if cell.get("t") == "s" else -1
                        text = strings[at] if 0 <= at < len(strings) else cell.find("{*}is")
                        if (runs := _struck_in_xlsx(text, style in struck_styles)) is not None:
                            details.struck[place] = runs
                    if len(cell) and cell[0].tag.rpartition("}")[2] == "f":
                        saved, formula = cell.findtext("{*}v"), f"={cell[0].text or '(a shared formula)'}"
                        if saved == "0":
                            noughts[place] = formula
                        elif (
                            saved
                            or (saved is not None and cell.get("t") == "str")
                            or cell.find("{*}is") is not None
                        ):
                            has_results = True
                        else:
                            details.unsaved[place] = formula
                element.clear()
            elif tag == "col" and _is_set(element, "hidden"):
                details.hidden_columns.update(
                    range(max(int(element.get("min", 1)) - 1, 0), min(int(element.get("max", 0)), 16_384))
                )
            elif tag == "hyperlink" and (link := relations.get(_relation_id(element))):
                details.links[_place(element.get("ref"))] = link[1]
        # XlsxWriter saves 0 for every formula, and asks the spreadsheet to compute them on opening.
        if not has_results and any(_is_set(each, "fullCalcOnLoad") for each in book.iterfind("{*}calcPr")):
            details.unsaved |= noughts
        details.comments = dict(self._comments(list(relations.values()))) if for_display else {}
        return details

    def _comments(self, relations: list[tuple[str, str]]) -> Iterator[tuple[Place, str]]:
        """A thread comes last, since it replaces the note that stands in for it in older programs."""
        for part in (target for kind, target in relations if kind == "comments"):
            for comment in self._root(part).iterfind("{*}commentList/*"):
                yield (
                    _place(comment.get("ref")),
                    "".join(text.text or "" for text in comment.iterfind(".//{*}t")),
                )
        threads: dict[Place, list[str]] = {}
        for part in (target for kind, target in relations if kind == "threadedComment"):
            for comment in self._root(part).iterfind("{*}threadedComment"):
                threads.setdefault(_place(comment.get("ref")), []).append(comment.findtext("{*}text", ""))
        yield from ((place, " / ".join(texts)) for place, texts in threads.items())

    def _ods_strikes(self) -> dict[str | None, bool]:
        """Whether each style strikes text out, if it or its parent says so. Parents come first."""
        strikes: dict[str | None, bool] = {}
        for style in (
            each
            for part in ("styles.xml", "content.xml")
            for each in self._root(part).iterfind(f"*/{_STYLE}style")
        ):
            lines = [
                each.get(f"{_STYLE}text-line-through-{key}") for each in style for key in ("style", "type")
            ]
            if line := next(filter(None, lines), None):
                strikes[style.get(f"{_STYLE}name", "")] = line != "none"
            elif (parent := style.get(f"{_STYLE}parent-style-name")) in strikes:
                strikes[style.get(f"{_STYLE}name", "")] = strikes[parent]
        return strikes

    def _of_ods(self, sheet: str, last: Place) -> Details:
        details, strikes, column_styles = Details(), self._ods_strikes(), dict[int, str | None]()
        may_strike = any(strikes.values())
        tables = self._root("content.xml").iter(f"{_TABLE}table")
        table = next((each for each in tables if each.get(f"{_TABLE}name") == sheet), Element(""))
        for columns, element in _repeated(table.iter(f"{_TABLE}table-column"), "columns", last[1]):
            if element.get(f"{_TABLE}visibility", "visible") != "visible":
                details.hidden_columns.update(columns)
            column_styles |= dict.fromkeys(columns, element.get(f"{_TABLE}default-cell-style-name"))
        for rows, row in _repeated(table.iter(f"{_TABLE}table-row"), "rows", last[0]):
            if row.get(f"{_TABLE}visibility", "visible") != "visible":
                details.hidden_rows.update(rows)
            for columns, cell in _repeated(iter(row), "columns", last[1]):
                place, text = (rows[0], columns[0]), _paragraphs(cell)
                if cell.get(f"{_OFFICE}value-type", "string") != "string" and text:
                    details.texts.update(dict.fromkeys(product(rows, columns), text))
                if cell.get(f"{_OFFICE}value-type") == "float" and re.fullmatch("0[0-9]+", text):
                    details.formats.update(dict.fromkeys(product(rows, columns), "0" * len(text)))
                if may_strike and text:
                    style_name = cell.get(f"{_TABLE}style-name") or column_styles.get(columns[0])
                    runs = _ods_runs(cell, strikes.get(style_name, False), strikes)
                    if any(is_struck for _, is_struck in runs):
                        details.struck.update(dict.fromkeys(product(rows, columns), runs))
                if (note := cell.find(f"{_OFFICE}annotation")) is not None:
                    details.comments[place], details.texts[place] = _paragraphs(note), text
                if (link := cell.find("{*}p/{*}a")) is not None:
                    details.links[place] = link.get("{http://www.w3.org/1999/xlink}href", "")
                if (
                    (formula := cell.get(f"{_TABLE}formula"))
                    and cell.find("{*}p") is None
                    and not cell.get(f"{_OFFICE}value")
                ):
                    details.unsaved[place] = formula.removeprefix("of:")
                with suppress(KeyError):
                    down, across = (
                        int(cell.attrib[f"{_TABLE}number-{way}-spanned"]) for way in ("rows", "columns")
                    )
                    details.merged.append((place, (place[0] + down - 1, place[1] + across - 1)))
        return details


def _paragraphs(element: Element) -> str:
    return "\n".join("".join(paragraph.itertext()) for paragraph in element.iterfind("{*}p"))


def _ods_runs(cell: Element, is_struck: bool, strikes: dict[str | None, bool]) -> Runs:
    runs: Runs = []
    for paragraph in cell.iterfind("{*}p"):
        runs += [("\n" * bool(runs), False), (paragraph.text or "", is_struck)]
        for span in paragraph:
            # An element with no text stands for spaces or a tab.
            text = "".join(span.itertext()) or " "
            runs += [
                (text, strikes.get(span.get(f"{_TEXT}style-name"), is_struck)),
                (span.tail or "", is_struck),
            ]
    return [run for run in runs if run[0]]


def _repeated(elements: Iterator[Element], way: str, last: int) -> Iterator[tuple[range, Element]]:
    """Give the rows or columns that each element stands for. ODS repeats an empty one to the sheet's edge."""
    start = 0
    for element in elements:
        count = max(int(element.get(f"{_TABLE}number-{way}-repeated", 1)), 1)
        yield range(start, max(min(start + count, last + 1), start + 1)), element
        start += count
