"""Mends what PDFium gets wrong when it turns Arabic and Hebrew from drawing order into reading order."""

import re
import unicodedata
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING

from .blocks import enclose_struck
from .pdf_words import BREAK

if TYPE_CHECKING:
    from pypdfium2 import PdfDocument

_SCRIPTS = "\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
"""The letters and marks, for a character class. Arabic digits run from left to right."""

LETTERS = re.compile(f"[{_SCRIPTS}]+")
_PHRASE = re.compile(rf"[{_SCRIPTS}](?:[{_SCRIPTS}\d ,.:-]*[{_SCRIPTS}])?")
_PHRASE_PART = re.compile(rf"[{_SCRIPTS}]+|\d+(?:[,.:-]\d+)*|.")
_BACKWARD_BRACKET = re.compile(r"(?<!\S)[)\]](?=\w)|(?<=\w)[(\[](?=[\s.,:;\u060c]|$)")
_MIRROR = str.maketrans("()[]", ")(][")


def read_in_logical_order(document: "PdfDocument", number: int, struck: set[tuple[float, float]]) -> str:
    """`struck` holds the lower left corner of each glyph that is struck out."""
    drawn = _drawn_characters(document, number)
    glyphs = ("".join(letter for letter, _ in group) for _, group in groupby(drawn, lambda entry: entry[1]))
    text = "".join(LETTERS.sub(_ligature_in_order, glyph) for glyph in glyphs)

    order = list(range(len(text)))
    for phrase in _PHRASE.finditer(text):
        start, end = phrase.span()
        (first_x, first_y), (last_x, last_y) = drawn[start][1], drawn[end - 1][1]
        if last_x - first_x > abs(last_y - first_y):  # It runs to the right.
            parts = reversed(list(_PHRASE_PART.finditer(text, start, end)))
            order[start:end] = [at for part in parts for at in range(*part.span())]
    text = "".join(text[at] for at in order)
    letters = list(_BACKWARD_BRACKET.sub(lambda bracket: bracket[0].translate(_MIRROR), text))
    enclose_struck(
        letters, {place for place, at in enumerate(order) if drawn[at][1] in struck or text[place] == " "}
    )
    return "".join(letters)


def _drawn_characters(document: "PdfDocument", number: int) -> list[tuple[str, tuple[float, float]]]:
    """Each character, with the corner of the glyph that draws it."""
    from pypdfium2 import raw

    drawn = []
    # In a document that is marked right-to-left, PDFium reverses English lines too. A copy has no such mark.
    with document.new() as copy:
        copy.import_pages(document, [number - 1])
        characters = copy[0].get_textpage()
        for index in range(characters.count_chars()):
            code = raw.FPDFText_GetUnicode(characters, index)
            letter = BREAK if raw.FPDFText_IsHyphen(characters, index) == 1 else chr(min(code, 0x10FFFF))
            # Where one glyph carries the letters of a whole cluster, the others come as bare glyph numbers.
            if " " <= letter <= "~" or raw.FPDFText_HasUnicodeMapError(characters, index) != 1:
                drawn.append((letter, characters.get_charbox(index)[:2]))
    return drawn


def _ligature_in_order(letters: re.Match[str]) -> str:
    """PDFium reverses the letters within one glyph, unless it spelled out a presentation form itself."""
    forward, backward = letters[0], letters[0][::-1]
    return forward if forward in _presentation_forms() and backward not in _presentation_forms() else backward


@cache
def _presentation_forms() -> set[str]:
    return {unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB1D, 0xFEFD)}
