"""Numbers as people write them."""

import re
import unicodedata
from collections.abc import Iterable

import polars as pl

from .locales import CURRENCIES, IN_THOUSANDTHS


def _pattern(decimal: str, group: str) -> str:
    western = rf"[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+"
    indian = rf"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}"
    whole = f"[0-9]+|{western}|{indian}"
    number = rf"(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    return rf"^[+-]?(?:{number}|(?i:inf|infinity))$"


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
# Leading zeros, more digits than a float or a spreadsheet keeps, a telephone number, or a code like 12E345.
IDENTIFIER = r"^0[0-9]|^[+-]?[0-9]{16,}(\.[0-9]*)?$|^\+[0-9 ]{7,}$|^[0-9]+[eE][0-9]{3,}$"

_MEASURES = (
    "% ‰ ° °C °F mg g kg t lb lbs oz mm cm m km in ft mi ml l L ms s sec min h hrs hours days years km/h "
    "mph m/s m2 m² m3 m³ W kW kWh MWh V Hz Pa kPa hPa bar KB kB MB GB TB pcs units"
)
_WHOLE_TENS = re.compile(r"\D*[1-9][0-9]{1,2}\D*")
_WITHOUT_CENTS = ("₫", "đ", "₩", "원", "円", "Rp", "Ft", "VND", "KRW", "JPY", "IDR", "CLP")
_UNITS = frozenset(_MEASURES.split())
_DIGITS = r"[.,]?\d[\d.,'\s]*?(?:[eE][+-]?\d+|(?<=[.,])-|/-)?"
_LOOKS = re.compile(
    rf"[-+(]?(?P<before>[^\d\s+(-]{{1,5}}?)??(?P<gap>\s*)[-(]?(?P<digits>{_DIGITS}|(?i:inf|infinity)|-)"
    r"\)?\s*(?P<after>[^\d\s.,)-][^\s)-]{0,4})?[-)]?"
)
# Full-width, Arabic, Persian and Devanagari digits.
_NOUGHTS = (0xFF10, 0x660, 0x6F0, 0x966)
_PLAIN_FORMS = {chr(nought + digit): str(digit) for nought in _NOUGHTS for digit in range(10)} | {
    "\N{ARABIC DECIMAL SEPARATOR}": ".",
    "\N{ARABIC THOUSANDS SEPARATOR}": ",",
    "\N{MINUS SIGN}": "-",
    "\N{EN DASH}": "-",
    "\N{FULLWIDTH HYPHEN-MINUS}": "-",
    "\N{FULLWIDTH FULL STOP}": ".",
    "\N{FULLWIDTH COMMA}": ",",
    "\N{NO-BREAK SPACE}": " ",
    "\N{NARROW NO-BREAK SPACE}": " ",
    "\N{THIN SPACE}": " ",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
}
_TO_PLAIN = str.maketrans(_PLAIN_FORMS)


def is_currency(text: str) -> bool:
    has_sign = unicodedata.category(text[-1]) == "Sc" and len(text) <= 3 and text == text.upper()
    return has_sign or text.rstrip(".") in CURRENCIES


def is_unit(text: str) -> bool:
    # A lone capital after a number more often means thousands, a size or a flat than a currency.
    return text in _UNITS or (bool(text) and is_currency(text) and not (len(text) == 1 and text.isupper()))


def groups_thousands(unit: str, mark: str, texts: Iterable[str]) -> bool:
    """Tell whether the mark before three digits, as in $1,200, must be that of thousands.

    Money has three decimals only in rates and fuel prices, and those do not stand beside whole tens.
    """
    if not is_currency(unit) or unit in IN_THOUSANDTHS:
        return False
    has_no_cents, has_decimal_point = unit in _WITHOUT_CENTS, unit[-1] in "$£¥￥₹₪元"
    return (
        has_no_cents
        or (mark == "," and has_decimal_point)
        or any(_WHOLE_TENS.fullmatch(text) for text in texts)
    )


def _look(text: str) -> re.Match[str] | None:
    match = _LOOKS.fullmatch(text.translate(_TO_PLAIN)) if len(text) < 64 else None
    if match is None:
        return None
    before, after, digits = match.group("before", "after", "digits")
    if not before:
        return match if (is_unit(after) if after else digits != "-") else None
    # Letters before a bare whole number, as in R2 or TOP10, make a code.
    is_code = before.isalpha() and digits.isdecimal() and (len(before) == 1 or not match["gap"])
    return match if is_currency(before) and not after and not is_code else None


def looks_like_number(text: str) -> bool:
    return _look(text) is not None


def unit_of(text: str) -> str | None:
    match = _look(text)
    return match and (match["before"] or match["after"])


def bare(text: pl.Expr, unit: str | None) -> pl.Expr:
    """Take off the unit, and put the sign in front."""
    text = text.str.replace_many(_PLAIN_FORMS)
    if unit:
        # Between digits, as in 1h30 or 12€50, it stays, so that the value does not pass for 130 or 1250.
        sign = rf"\s*{pl.escape_regex(unit)}\s*"
        text = text.str.replace(rf"^([-+(]*){sign}|{sign}([-)]*)$", "${1}${2}")
    # Accounts write nought as `$ -`, and price tags write no cents as `12,-`, or in India as `12/-`.
    text = text.str.replace(r"^-$|([0-9][.,])-$", "${1}0").str.strip_suffix("/-")
    return text.str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}")


def parse(text: pl.Expr, decimal: str, dtype: type[pl.DataType] = pl.Float64) -> pl.Expr:
    """Give the value of a bare number that fits the pattern of `decimal`."""
    marks = {"." if decimal == "," else ",": "", " ": "", "'": "", decimal: "."}
    return text.str.replace_many(marks).cast(dtype, strict=False)
