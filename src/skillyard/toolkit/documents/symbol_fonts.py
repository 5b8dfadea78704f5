"""Gives the signs that a symbol font shows for its codes. In Symbol, "mg" is a microgram."""

import re

_PRIVATE_PAGE = 0xF000
"""Office moves a symbol font's codes here, where Unicode leaves their meaning open."""
_PRIVATE_CODES = re.compile("[\uf020-\uf0ff]+")
_UNKNOWN = "\N{REPLACEMENT CHARACTER}"
_SYMBOL = {
    **dict(enumerate(" !∀#∃%&∋()*+,-./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾", 0x20)),
    **dict(enumerate("αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}~", 0x61)),
    **dict(enumerate("ϒ′≤/∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…|—↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑", 0xA1)),  # noqa: RUF001
    **dict(enumerate("⟩∫", 0xF1)),
}
_WINGDINGS = dict(
    zip(
        b" (*JKLlmnopqrsuvx\x9f\xa7\xa8\xab\xd8\xdf\xe0\xe1\xe2\xe7\xe8\xef\xf0\xf3\xfb\xfc\xfd\xfe",
        " ☎✉☺😐☹●○■☐☐☐☐⬧◆❖☒•▪☐★➢←→↑↓←→⇦⇨⇔✗✓☒☑",
        strict=True,
    )
)
_WINGDINGS_2 = dict(zip(b" OPQRST\x97\xa3", " ✗✓☒☑☒☒•☐", strict=True))
_TABLES = {
    font: {
        page + code: signs.get(code, _UNKNOWN)
        for page in (0, _PRIVATE_PAGE)
        for code in range(0x20, 0x100)
        if page + code != 0xA0
    }
    for font, signs in {"symbol": _SYMBOL, "wingdings": _WINGDINGS, "wingdings 2": _WINGDINGS_2}.items()
}


def in_font(text: str, font: str | None) -> str:
    """Text as this font shows it. Any ordinary font leaves it as it is."""
    return text.translate(table) if font and (table := _TABLES.get(font.lower())) else text


def sign_of(code: int, font: str | None) -> str:
    """Of a code that is known to be a symbol font's, even if not which sign it has there."""
    return _TABLES.get((font or "").lower(), {}).get(code, _UNKNOWN)


def private_codes_in_font(text: str, font: str | None) -> str:
    """As `in_font`, where the font is meant only for the codes that Office has moved."""
    return _PRIVATE_CODES.sub(lambda codes: in_font(codes[0], font), text)
