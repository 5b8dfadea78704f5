"""Turns the characters that PDFium reports into ordinary text."""

import re
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pypdfium2 import PdfTextPage

CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")

BREAK = "\ufffe"
"""PDFium's mark for a hyphen and the end of the line after it."""
WORD = re.compile(rf"[^ \t\r\n{BREAK}]+{BREAK}?|{BREAK}")
"""What is printed between spaces, on one line."""
_LETTERS = re.compile(r"[^\W_]+")
_COMPOUND = re.compile(r"(?<![^\W_])(?=([^\W_]+-[^\W_]+))")
_SPACE = re.compile(r"\s")
_NO_LETTER = re.compile(r"[\W_]")
_ADDRESS = re.compile(r"[@/]|www\.")
_NUMBER = re.compile(r"[0-9][0-9.,]*[0-9]")
_BEYOND_16_BITS = re.compile("[\U00010000-\U0010ffff]")


def indexed_text(characters: "PdfTextPage") -> str:
    """The text with PDFium's own indexes, which count an emoji as two. `clean` puts the halves together."""
    text: str = characters.get_text_range(errors="replace")
    return _BEYOND_16_BITS.sub(
        lambda wide: chr(0xD7C0 + (ord(wide[0]) >> 10)) + chr(0xDC00 + (ord(wide[0]) & 0x3FF)), text
    )


def unbroken_spans(characters: "PdfTextPage", text: str) -> list[tuple[int, int]]:
    """The text, cut where PDFium ran two numbers together: neighbouring cells, or a footnote's mark."""
    from pypdfium2 import raw

    handle, box = characters.raw, raw.FS_RECTF()

    def place(index: int) -> tuple[float, float, float, float]:
        """A digit's position along and across its line, and its width and height, however it is turned."""
        raw.FPDFText_GetLooseCharBox(handle, raw.FPDFText_GetCharIndexFromTextIndex(handle, index), box)
        width, height = box.right - box.left, box.top - box.bottom
        return (
            (box.left, box.bottom, width, height) if height > width else (box.bottom, box.left, height, width)
        )

    def apart(first: int, last: int) -> bool:
        (x, y, _, size), (last_x, last_y, width, height) = place(first), place(last)
        far = abs(last_x - x) > width * (last - first) + height or abs(last_y - y) > height * 0.6
        resized = (text[first] + text[last]).isdigit() and min(size, height) < max(size, height) * 0.8
        return width > 0 and (far or resized)

    suspects = (number for number in _NUMBER.finditer(text) if apart(number.start(), number.end() - 1))
    cuts = [at for number in suspects for at in range(number.start() + 1, number.end()) if apart(at - 1, at)]
    return list(pairwise([0, *cuts, len(text)]))


def clean(text: str) -> str:
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    # A control code stands for a glyph that its font does not name. Dropping it would hide the gap.
    text = CONTROL.sub("\N{REPLACEMENT CHARACTER}", text).replace("\N{SOFT HYPHEN}", "-")
    return "\n".join(map(str.rstrip, text.splitlines())).strip("\n")


def rejoin_broken_words(text: str, typeset: bool = False) -> str:
    """Mend 'pro-gramming' but keep 'well-known', by how the rest of the document spells its words."""
    pieces = text.split(BREAK)
    if len(pieces) == 1:
        return text
    spellings = set(text.lower().split())
    whole_words = set(_LETTERS.findall(" ".join(word for word in spellings if BREAK not in word)))
    compounds = set(_COMPOUND.findall(" ".join(word for word in spellings if "-" in word)))
    halves = [_halves(before, after) for before, after in pairwise(pieces)]
    # Word processors break lines only at real hyphens, so a typesetter's habit must show at least once.
    breaks_words = typeset or any(pair and "".join(pair) in whole_words for pair in halves)

    def joint(pair: tuple[str, str] | None) -> str:
        if pair is None or "-".join(pair) in compounds:
            return "-"
        known = [half in whole_words for half in pair]
        looks_compound = all(known) or (any(known) and min(map(len, pair)) > 3)
        return "" if "".join(pair) in whole_words or (breaks_words and not looks_compound) else "-"

    return pieces[0] + "".join(joint(pair) + piece for pair, piece in zip(halves, pieces[1:], strict=True))


def _halves(before: str, after: str) -> tuple[str, str] | None:
    """The two parts of a word, or None where the hyphen belongs to a name, a number or an address."""
    left, right = _SPACE.split(before[-100:])[-1], _SPACE.split(after[:100])[0]
    head, tail = _NO_LETTER.split(left)[-1], _NO_LETTER.split(right)[0]
    is_word = (head + tail).isalpha() and head[-1:].islower() == tail[:1].islower() and head and tail
    return (head.lower(), tail.lower()) if is_word and not _ADDRESS.search(left + right) else None
