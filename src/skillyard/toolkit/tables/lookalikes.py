"""Columns that are not what they seem: numbers that are codes, and text that stands for quantities."""

import re
from collections.abc import Sequence

import polars as pl

from . import locales
from .table import gather

CODE_NAME = re.compile(
    r"(?i:(?<![a-z])(code|id|no|nr|ref|sku|version|ver|release|section|chapter|clause|article|wbs|icd\d*)\.?$)"
    r"|[a-z](Code|Id|ID|Version)$"
)
_MOST_COMPARED = 100_000
_SECTION = re.compile(r"[0-9]+(\.[0-9]+)?")
_EXPONENT = re.compile(r"[0-9]+E[0-9]+")
_AMOUNT = r"[-+\u2212(]?[0-9][0-9.,:/'\u2019 \u00a0\u202f]*"
_WORD = r"[^\s0-9]{1,12}"
_QUANTITY = re.compile(
    # An amount or a range. A bound or a currency may come before it, and units within or after.
    rf"(?:[<>\u2264\u2265~\u2248]=? ?)?(?P<before>{_WORD} ?)?{_AMOUNT}"
    rf"(?:{_WORD} ?{_AMOUNT}){{0,3}}(?:{_WORD})?"
)
# Telephone numbers, postcodes, addresses of hosts, ISBNs and part numbers.
_IDENTIFIER = re.compile(
    r"^0[0-9x]|^\+[0-9]+ |^\([0-9]+\) |[0-9](-[0-9]+){2}|[0-9](\.[0-9]+){3}|^[0-9]{5}-|[0-9][A-Z]+[0-9]"
)
_PERIOD = re.compile(
    r"(?i)(q[1-4]|h[12]|(w|kw|cw|week) ?[0-9]{1,2})[-/ '](fy ?)?([0-9]{2}){1,2}|[0-9]{4}[mw][0-9]{1,2}"
    # A year of an era, as in Japan and Taiwan.
    r"|[^\W0-9]{1,4}[0-9]{0,3}年[0-9]{1,2}月([0-9]{1,2}日)?"
)
_YEAR_LAST = re.compile(r"[0-9]{1,2}([-./])[0-9]{1,2}\1([0-9]{2}){1,2}\b,? +[0-9]{1,2}[:.h][0-9]{2}")
_MONEY_NAME = re.compile(r"(?i)price|cost|amount|total|fee|paid|balance|value|rate")


def are_codes(name: str, texts: Sequence[str]) -> bool:
    """Tell whether reading these as numbers would lose a spelling that matters, as 1.10 and 2E3 would."""
    if any(map(_EXPONENT.fullmatch, texts)) and "." not in "".join(texts):
        return True
    if CODE_NAME.search(name):
        return any(re.fullmatch(r"[0-9]+(\.[0-9]*[1-9]0+|[eE][0-9]+)", text) for text in texts)
    if _MONEY_NAME.search(name):
        return False
    # Programs write a fixed number of decimals, or as few as they can. Both 1.9 and 1.10 is neither.
    fractions = {text.partition(".")[2] for text in texts} - {""}
    is_padded = any(fraction.endswith("0") and fraction[0] != "0" for fraction in fractions)
    if not (is_padded and len(set(map(len, fractions))) > 1 and all(map(_SECTION.fullmatch, texts))):
        return False
    values, sections = list(map(float, texts)), [tuple(map(int, text.split("."))) for text in texts]
    counts_on = sections == sorted(sections) and values != sorted(values) and len(texts) > 2
    follows_nine = any((*section[:1], 9) in sections for section in sections if section[1:] == (10,))
    return (counts_on and follows_nine) or len(set(values)) < len(set(texts))


def _is_date(text: str) -> bool:
    """Tell whether this is a date that does not start with its year, such as 15JAN2024 or a log's stamp."""
    words = re.findall(r"[^\W\d_]+", text)
    months = [word for word in words if word.lower() in locales.MONTH_NAMES]
    others = [word for word in words if word not in months and word.lower() not in locales.WEEKDAYS]
    # What else a date holds is AM, PM or a zone.
    is_spelt = len(months) == 1 and all(
        word in ("AM", "PM") or (word.isupper() and len(word) <= 4 and ":" in text) for word in others
    )
    return len(text) <= 40 and bool(_YEAR_LAST.match(text) or (is_spelt and re.search("[0-9]", text)))


def _is_quantity(text: str) -> bool:
    if _PERIOD.fullmatch(text) or text.lower().rstrip(".") in locales.MONTH_NAMES:
        return True
    if len(text) > 40 or (_IDENTIFIER.search(text) and not re.search("[:/]| [^ 0-9(]{3}", text)):
        return False
    match = _QUANTITY.fullmatch(text)
    before = ((match and match["before"]) or "").strip(" -(")
    is_money = (before.rstrip(".") in locales.CURRENCIES and len(before.rstrip(".")) > 1) or (
        not before[-1:].isalnum() and before[-1:] not in "#_./"
    )
    # A sign that was decoded wrongly, as Ł for £, is a letter that no code starts with.
    return bool(match) and (not before or is_money or (len(before) == 1 and "\x7f" < before < "\u0250"))


def missorts(sample: Sequence[str], values: pl.LazyFrame) -> bool:
    """Tell whether the `text` of `values` looks like quantities that the alphabet puts in the wrong order."""
    if len(set(sample)) < 2 or "".join(sample).isdecimal():
        return False
    if sum(map(_is_date, sample)) * 4 >= len(sample) * 3:
        return True
    if sum(map(_is_quantity, sample)) * 4 < len(sample) * 3:
        return False
    text = pl.col("text")
    shape = text.str.replace_all("[0-9]", "0")
    if len({re.sub("[0-9]", "0", each) for each in sample}) > 1:
        return True
    # Texts of one shape sort rightly, unless they are negative or end in their year.
    backwards = text.str.contains(r"^[-(]|[^0-9](19|20)[0-9]{2}$|^[QqHh][1-4]") & ~text.str.contains(
        "^[0-9]{4}"
    )
    values = values.head(_MOST_COMPARED).select(text.unique())
    return bool(gather(values, wrong=(shape != shape.first()).any() | backwards.all())["wrong"])
