"""Mends what PDFium gets wrong when it turns Arabic and Hebrew from drawing order into reading order."""

import re
import unicodedata
from functools import cache
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

from .blocks import enclose_struck
from .pdf_page import PrintedPage, table_text, without_emptied_lines
from .pdf_words import BREAK
from .pieces import Box, Piece, lines_of

if TYPE_CHECKING:
    from pypdfium2 import PdfDocument

_SCRIPTS = "\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
"""The letters and marks, for a character class. Arabic digits run from left to right."""

LETTERS = re.compile(f"[{_SCRIPTS}]+")
_PHRASE = re.compile(rf"[{_SCRIPTS}](?:[{_SCRIPTS}\d ,.:-]*[{_SCRIPTS}])?")
_PHRASE_PART = re.compile(rf"[{_SCRIPTS}]+|\d+(?:[,.:-]\d+)*|.")
_BACKWARD_BRACKET = re.compile(r"(?<!\S)[)\]](?=\w)|(?<=\w)[(\[](?=[\s.,:;\u060c]|$)")
_MIRROR = str.maketrans("()[]", ")(][")


class _Character(NamedTuple):
    letter: str
    corner: tuple[float, float]
    """The lower left one of the ink of the glyph that draws it."""
    box: Box
    """As high as its font, and as wide as the step to the next glyph."""


def read_in_logical_order(document: "PdfDocument", number: int, page: PrintedPage) -> str:
    """The page's text, with its tables and what is struck out."""
    drawn, struck = _drawn_characters(document, number), page.struck_corners()
    glyphs = ("".join(each.letter for each in group) for _, group in groupby(drawn, lambda each: each.corner))
    text = "".join(LETTERS.sub(_ligature_in_order, glyph) for glyph in glyphs)

    order = list(range(len(text)))
    for phrase in _PHRASE.finditer(text):
        start, end = phrase.span()
        (first_x, first_y), (last_x, last_y) = drawn[start].corner, drawn[end - 1].corner
        if last_x - first_x > abs(last_y - first_y):  # It runs to the right.
            parts = reversed(list(_PHRASE_PART.finditer(text, start, end)))
            order[start:end] = [at for part in parts for at in range(*part.span())]
    text = "".join(text[at] for at in order)
    letters = list(_BACKWARD_BRACKET.sub(lambda bracket: bracket[0].translate(_MIRROR), text))
    enclose_struck(
        letters, {place for place, at in enumerate(order) if drawn[at].corner in struck or text[place] == " "}
    )
    return _with_tables(letters, [page.upright(drawn[at].box) for at in order], page)


def _with_tables(letters: list[str], boxes: list[Box], page: PrintedPage) -> str:
    """A table that is mostly in these scripts starts with its rightmost column."""
    places = _pieces(letters, boxes, page)
    tables = page.tables_among(sorted(places, key=lambda piece: piece.start))
    for table in tables:
        cells = [cell for row in table.rows for cell in row if any(map(str.isalpha, cell))]
        step = -1 if sum(bool(LETTERS.search(cell)) for cell in cells) * 2 > len(cells) else 1
        for at in (at for piece in table.pieces for at in places[piece]):
            letters[at] = ""
        letters[min(piece.start for piece in table.pieces)] = table_text([row[::step] for row in table.rows])
    return without_emptied_lines("".join(letters)) if tables else "".join(letters)


def _pieces(letters: list[str], boxes: list[Box], page: PrintedPage) -> dict[Piece, list[int]]:
    """Each piece, with the places of its letters. Those that stand together may lie apart in the text."""
    glyphs = [
        Piece(left, right, bottom + 0.2 * (top - bottom), max(top - bottom, 1), letter, at, at + 1)
        for at, (letter, (left, bottom, right, top)) in enumerate(zip(letters, boxes, strict=True))
        if not letter.isspace()
    ]
    pieces = {}
    for line in lines_of(glyphs):
        runs = [line[:1]]
        for before, after in pairwise(line):
            gap, height = after.left - before.right, max(before.height, after.height)
            if gap > 0.6 * height or (gap > 0.1 * height and page.is_ruled_off(before, after)):
                runs.append([])
            runs[-1].append(after)
        for run in runs:
            places = sorted(glyph.start for glyph in run)
            text = "".join(
                letters[at] + " " * (following > at + 1) for at, following in pairwise([*places, 0])
            )
            tallest = max(run, key=lambda glyph: glyph.height)
            right = max(glyph.right for glyph in run)
            piece = Piece(
                run[0].left, right, tallest.baseline, tallest.height, text, places[0], places[-1] + 1
            )
            pieces[piece] = places
    return pieces


def _drawn_characters(document: "PdfDocument", number: int) -> list[_Character]:
    from pypdfium2 import raw

    drawn: list[_Character] = []
    # In a document that is marked right-to-left, PDFium reverses English lines too. A copy has no such mark.
    with document.new() as copy:
        copy.import_pages(document, [number - 1])
        characters = copy[0].get_textpage()
        for index in range(characters.count_chars()):
            code = raw.FPDFText_GetUnicode(characters, index)
            letter = BREAK if raw.FPDFText_IsHyphen(characters, index) == 1 else chr(min(code, 0x10FFFF))
            # Where one glyph carries the letters of a whole cluster, the others come as bare glyph numbers.
            if " " <= letter <= "~" or raw.FPDFText_HasUnicodeMapError(characters, index) != 1:
                ink, box = characters.get_charbox(index), characters.get_charbox(index, loose=True)
                # LibreOffice may name the flat stroke that stretches justified Arabic as a digit or a letter.
                is_flat = ink[3] - ink[1] < 0.4 * (ink[2] - ink[0]) and ink[3] - ink[1] < 0.2 * (
                    box[3] - box[1]
                )
                if not (
                    is_flat
                    and letter.isascii()
                    and letter.isalnum()
                    and drawn
                    and LETTERS.match(drawn[-1].letter)
                ):
                    drawn.append(_Character(letter, ink[:2], box))
    return drawn


def _ligature_in_order(letters: re.Match[str]) -> str:
    """PDFium reverses the letters within one glyph, unless it spelled out a presentation form itself."""
    forward, backward = letters[0], letters[0][::-1]
    return forward if forward in _presentation_forms() and backward not in _presentation_forms() else backward


@cache
def _presentation_forms() -> set[str]:
    return {unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB1D, 0xFEFD)}
