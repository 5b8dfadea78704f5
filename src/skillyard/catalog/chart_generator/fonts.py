"""Finds fonts for the letters that matplotlib's own font lacks."""

import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress

import regex
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

BUNDLED = "DejaVu Sans"
_INVISIBLE = regex.compile(r"[\s\p{Cc}\p{Default_Ignorable_Code_Point}]")


def fonts_for(texts: Iterable[str]) -> tuple[list[str], list[str]]:
    """Give the families to draw with, in order, and the characters that none of them has."""
    letters = set(_INVISIBLE.sub("", "".join(texts)))
    missing = letters - _covered(font_manager.get_font(font_manager.findfont(BUNDLED)), letters)
    families = [BUNDLED]
    if not missing:
        return families, []
    # Chinese, Japanese and Korean share characters, and write them differently.
    scripts = {unicodedata.name(letter, "").partition(" ")[0] for letter in missing}
    region = "JP" if scripts & {"HIRAGANA", "KATAKANA"} else "KR" if "HANGUL" in scripts else "SC"
    offers = []
    for path, index, font in _installed():
        if covered := _covered(font, missing):
            words = font.family_name.split()
            rank = (font.style_name in ("Regular", "Book"), "Sans" in words, region in words, -len(words))
            offers.append((covered, rank, font_manager.ttfFontProperty(font).name, path, index))
    while offers := [offer for offer in offers if offer[0] & missing]:
        covered, _, name, path, index = max(offers, key=lambda offer: (len(offer[0] & missing), offer[1]))
        missing -= covered
        # The list that matplotlib made at import may be out of date, or name a copy that is unreadable.
        entry = font_manager.FontEntry(path, index=index, name=name, weight=400, size="scalable")
        if entry not in font_manager.fontManager.ttflist:
            font_manager.fontManager.ttflist.insert(0, entry)
        families.append(name)
    return families, sorted(missing)


def _covered(font: FT2Font, letters: set[str]) -> set[str]:
    return {letter for letter in letters if font.get_char_index(ord(letter))}


def _installed() -> Iterator[tuple[str, int, FT2Font]]:
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError):  # A font may be damaged, a bitmap, or outside the sandbox.
            first = FT2Font(path)
            # A last-resort font has every character, as a box.
            if first.scalable and "lastresort" not in first.family_name.replace(" ", "").lower():
                yield path, 0, first
                for index in range(1, first.num_faces):
                    yield path, index, FT2Font(path, face_index=index)
