"""Numbers as people write them."""

import re

import polars as pl


def _pattern(decimal: str, group: str) -> str:
    western = rf"[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+"
    indian = rf"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}"
    whole = f"[0-9]+|{western}|{indian}"
    number = rf"(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    return rf"^[+-]?(?:{number}|(?i:inf|infinity))$"


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
# Leading zeros, more digits than a float or a spreadsheet keeps, a telephone number, or a code like 12E345.
IDENTIFIER = r"^0[0-9]|^[+-]?[0-9]{16,}(\.[0-9]*)?$|^\+[0-9 ]{7,}$|^[0-9]+[eE][0-9]{3,}$"

_SIGNS = "$€£¥₹₩₽₺"
_UNITS = (
    "% ‰ ° °C °F mg g kg t lb lbs oz mm cm m km in ft mi ml l L ms s sec min h hrs days years km/h "
    "mph m/s m2 m² m3 m³ W kW kWh MWh V Hz Pa kPa hPa bar KB kB MB GB TB pcs units kr zł "
    "USD EUR GBP CHF JPY CNY INR CAD AUD"
)
UNIT = "|".join([f"[{_SIGNS}]", *sorted(_UNITS.split(), key=len, reverse=True)])
_DIGITS = r"[.,]?\d[\d.,'’\s]*?(?:[eE][+-]?\d+)?"  # noqa: RUF001
_LOOKS = re.compile(
    rf"[-+−(－]?(?P<before>[A-Z]{{0,2}}[{_SIGNS}]|USD|EUR|GBP|CHF)?\s*[-−(]?(?:{_DIGITS}|(?i:inf|infinity))"  # noqa: RUF001
    rf"\)?\s*(?P<after>{UNIT})?[-)]?"
)
_PLAIN_FORMS = {chr(0xFF10 + digit): str(digit) for digit in range(10)} | {
    "\N{MINUS SIGN}": "-",
    "\N{FULLWIDTH HYPHEN-MINUS}": "-",
    "\N{FULLWIDTH FULL STOP}": ".",
    "\N{FULLWIDTH COMMA}": ",",
    "\N{NO-BREAK SPACE}": " ",
    "\N{NARROW NO-BREAK SPACE}": " ",
    "\N{THIN SPACE}": " ",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
}
_TO_PLAIN = str.maketrans(_PLAIN_FORMS)


def _look(text: str) -> re.Match[str] | None:
    return _LOOKS.fullmatch(text.translate(_TO_PLAIN)) if len(text) < 64 else None


def looks_like_number(text: str) -> bool:
    return _look(text) is not None


def unit_of(text: str) -> str | None:
    match = _look(text)
    return match and (match["before"] or match["after"])


def bare(text: pl.Expr, unit: str | None) -> pl.Expr:
    """Take off the unit, and put the sign in front."""
    if unit:
        text = text.str.replace(rf"\s*{pl.escape_regex(unit)}\s*", "")
    return text.str.replace_many(_PLAIN_FORMS).str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}")


def parse(text: pl.Expr, decimal: str, dtype: type[pl.DataType] = pl.Float64) -> pl.Expr:
    """Give the value of a bare number that fits the pattern of `decimal`."""
    marks = {"." if decimal == "," else ",": "", " ": "", "'": "", decimal: "."}
    return text.str.replace_many(marks).cast(dtype, strict=False)
