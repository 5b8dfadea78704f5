"""Mends what PDFium gets wrong when it turns Arabic and Hebrew from drawing order into reading order."""

import re
import unicodedata
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING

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


def read_in_logical_order(document: "PdfDocument", number: int) -> str:
    drawn = _drawn_characters(document, number)
    glyphs = ("".join(letter for letter, _ in group) for _, group in groupby(drawn, lambda entry: entry[1]))
    text = "".join(LETTERS.sub(_ligature_in_order, glyph) for glyph in glyphs)

    def phrase_in_order(phrase: re.Match[str]) -> str:
        (first_x, first_y), (last_x, last_y) = drawn[phrase.start()][1], drawn[phrase.end() - 1][1]
        runs_rightward = last_x - first_x > abs(last_y - first_y)
        return "".join(reversed(_PHRASE_PART.findall(phrase[0]))) if runs_rightward else phrase[0]

    text = _PHRASE.sub(phrase_in_order, text)
    return _BACKWARD_BRACKET.sub(lambda bracket: bracket[0].translate(_MIRROR), text)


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
