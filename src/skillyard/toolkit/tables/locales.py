"""The names of months, weekdays and currencies in other languages, from Unicode's CLDR as Babel ships it."""

import pickle
from collections.abc import Collection, Iterator
from typing import Any

from babel.core import get_global
from babel.localedata import resolve_locale_filename

# English comes first, since it wins a tie.
_LANGUAGES = "en de fr es pt it nl sv da no fi is pl cs sk hu ro tr ru uk bg el hr sl et lv lt ca id"
# These add only the symbols of their own currencies, such as Rs or RM.
_REGIONS = "en_ZA en_PK en_MY en_KE es_PE"


def _load(locale: str) -> dict[str, Any]:
    """`babel.Locale` would merge each locale with its parents and keep it, at several times the cost."""
    with open(resolve_locale_filename(locale), "rb") as file:
        data: dict[str, Any] = pickle.load(file)
    return {key: data.get(key, {}) for key in ("months", "days", "currency_symbols")}


def _names(forms: dict[str, Any]) -> Iterator[tuple[str, int]]:
    for widths in forms.values():
        for names in (widths.get("wide"), widths.get("abbreviated")):
            # Where one form is the same as another, an alias stands in its place.
            if isinstance(names, dict):
                yield from ((name.lower().rstrip("."), number) for number, name in names.items())


def _months(data: dict[str, Any]) -> dict[str, int]:
    """Give a language's names, and their first three letters where those tell the month."""
    names = {name: number for name, number in _names(data["months"]) if name.isalpha()}
    short = {(name[:3], number) for name, number in names.items()}
    starts = [start for start, _ in short]
    return {start: number for start, number in short if starts.count(start) == 1} | names


_DATA = {locale: _load(locale) for locale in f"{_LANGUAGES} {_REGIONS}".split()}
_MONTHS = [_months(_DATA[language]) for language in _LANGUAGES.split()]
ENGLISH_MONTHS = _MONTHS[0] = _MONTHS[0] | {"sept": 9}
# Spreadsheets in German write Mrz, which CLDR does not list.
_MONTHS[1]["mrz"] = 3
MONTH_NAMES = frozenset(name for months in _MONTHS for name in months)
WEEKDAYS = frozenset(name for data in _DATA.values() for name, _ in _names(data["days"])) | {
    "tues",
    "thur",
    "thurs",
}

_IN_USE = {
    code
    for currencies in get_global("territory_currencies").values()
    for code, _, until, is_tender in currencies
    if is_tender and (until is None or until[0] > 2020)
}
_SYMBOLS = {
    symbol for data in _DATA.values() for code, symbol in data["currency_symbols"].items() if code in _IN_USE
}
# Everyday spellings that CLDR does not give as symbols.
_EVERYDAY = "Euro Fr SFr TL lei đ 円 元 원 บาท грн \u0440\u0443\u0431"
CURRENCIES = frozenset(
    _IN_USE | _SYMBOLS | {symbol.rstrip(".") for symbol in _SYMBOLS} | {*_EVERYDAY.split()}
)
IN_THOUSANDTHS = frozenset(
    code for code, (digits, *_) in get_global("currency_fractions").items() if digits > 2
)


def months_among(names: Collection[str]) -> dict[str, int] | None:
    """Number the months of the language that has most of these lower-case names.

    Give None if languages disagree, as Polish and Croatian do on listopad.
    """
    readings = [{name: months[name] for name in names if name in months} for months in _MONTHS]
    best = max(readings, key=len)
    rivals = [reading for reading in readings if reading.keys() == best.keys() and reading != best]
    return None if rivals and best is not readings[0] else best
