"""Find the characters that no installed font can draw, which Typst would set as boxes without a word."""

import re
import unicodedata
from collections.abc import Iterator

import typst

from skillyard import SkillUnavailableError

_ESCAPED = re.compile('["\\\\\0-\x1f]')
_LANGUAGES = {"ja": "[\u3040-\u30ff]", "ko": "[\uac00-\ud7a3]", "zh": "[\u3400-\u9fff]"}
_HAN_FONTS = {"ja": "JP", "ko": "KR", "zh": "SC"}


def string(text: str) -> str:
    """A Typst string, the only form in which a document's text reaches Typst."""
    return '"' + _ESCAPED.sub(lambda found: f"\\u{{{ord(found[0]):x}}}", text) + '"'


def text_settings(source: str, fonts: typst.Fonts) -> str:
    """Han characters have other shapes in each language, and the fallback would pick any."""
    language = next((name for name, letters in _LANGUAGES.items() if re.search(letters, source)), "en")
    han = [f"Noto {style} CJK {_HAN_FONTS.get(language)}" for style in ("Serif", "Sans")]
    scripts = [
        "Noto Serif",
        "Noto Naskh Arabic",
        "Noto Serif Hebrew",
        "Noto Serif Devanagari",
        "Noto Serif Thai",
    ]
    installed = set(fonts.families())
    families = ["Libertinus Serif", *(name for name in (*han, *scripts) if name in installed)]
    return f"font: ({', '.join(map(string, families))},), lang: {string(language)}"


def substitutes(source: str, fonts: typst.Fonts) -> dict[str, str]:
    """Name each symbol that cannot be drawn. A letter that cannot be drawn is an error."""
    unusual = sorted(sign for sign in set(source) if sign > "\x7f")
    found = {sign: "\N{REPLACEMENT CHARACTER}" for sign in unusual if unicodedata.category(sign) == "Co"}
    for sign in _undrawable([sign for sign in unusual if sign not in found], fonts):
        name = unicodedata.name(sign, f"U+{ord(sign):04X}")
        if sign.isalpha():
            raise SkillUnavailableError(
                f"No installed font has {sign} ({name}), so the PDF would show boxes. Install one for "
                "the whole system, such as Debian's fonts-noto-core or fonts-noto-cjk, or choose docx."
            )
        found[sign] = f"[{name.lower()}]"
    return found


def _undrawable(signs: list[str], fonts: typst.Fonts) -> Iterator[str]:
    if not signs:
        return
    # PDF/A forbids missing glyphs, so Typst checks for them there.
    probe = f"#set document(date: datetime(year: 2000, month: 1, day: 1))\n#{string(' '.join(signs))}"
    try:
        typst.compile(probe.encode(), font_paths=fonts, pdf_standards=["a-2b"], pdf_tags=False)
    except typst.TypstError as error:
        if len(signs) > 1:
            yield from _undrawable(signs[: len(signs) // 2], fonts)
            yield from _undrawable(signs[len(signs) // 2 :], fonts)
        elif "could not be displayed" in error.message:
            yield signs[0]
