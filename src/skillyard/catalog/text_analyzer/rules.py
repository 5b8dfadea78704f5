"""Entities that need no model: fixed patterns, and runs of capitalised words."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import regex
import stopwordsiso

from skillyard import fold
from skillyard.catalog.shared.language.sentences import ADDRESS, Span


class Mention(NamedTuple):
    start: int
    end: int
    kind: str


_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
_DAY, _YEAR = r"(?:[12]\d|3[01]|0?[1-9])(?:st|nd|rd|th)?", r"[12]\d{3}"
_NUMBER = r"(?<!\d[.,]?)\d++(?:[.,]\d++)*+"
_AMOUNT = rf"{_NUMBER}(?:\s(?:thousand|[mb]illion|trillion)\b|(?:bn|[kKmMB])\b)?"
_CURRENCY = "(?:USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR)"
_PATTERNS = regex.compile(
    rf"(?P<address>{ADDRESS.pattern})"
    rf"|(?P<money>(?:\p{{Sc}}|\b{_CURRENCY})\s?{_AMOUNT}"
    rf"|{_AMOUNT}\s?(?:\p{{Sc}}(?!\s?\d)|(?:{_CURRENCY}|dollars?|euros?|yen)\b))"
    rf"|(?P<percent>{_NUMBER}\s?(?:%|per\s?cent\b))"
    rf"|\b(?P<date>{_YEAR}-[01]\d-[0-3]\d|[0-3]?\d(?P<mark>[/.])[0-3]?\d(?P=mark){_YEAR}"
    rf"|(?:{_DAY}\s+(?:of\s+)?{_MONTH}|{_MONTH}\.?\s+{_DAY})(?:,?\s+{_YEAR})?|{_MONTH}\.?\s+{_YEAR})\b"
)
_CAPITAL = r"(?:(?:\p{Lu}\.)++|(?:[OD]['\u2019])?\p{Lu}[\p{L}\p{M}\p{N}]*+(?:[-&]\p{Lu}[\p{L}\p{M}]*+)*+)"
_SPACE = r"(?:[^\S\r\n\t]|\r?\n)"
# "Bank of England" is one name, and "Ann Lee of Acme" is two.
_LINK = rf"(?:(?<!\b(?!The)\p{{Lu}}\w*\s\S+\s)of(?:{_SPACE}the)?|de|van|von|&)"
_RUN = regex.compile(rf"(?<![\w'\u2019]){_CAPITAL}(?:{_SPACE}(?:{_LINK}{_SPACE})?{_CAPITAL}){{0,7}}")
_CALENDAR = regex.compile(rf"{_MONTH}|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|I|[AP]M")
_TITLES = r"(?:Mr|Mrs|Ms|Miss|Dr|Prof|Professor|Sir|Dame|President|Senator|Judge|Captain|King|Queen|CEO)"
_TITLE, _AFTER_TITLE = regex.compile(rf"{_TITLES}\b\s*"), regex.compile(rf"(?<=\b{_TITLES}\.?\s)")
_AFTER_IN = regex.compile(r"(?<=\b(?:[Ii]n|near)\s)")
_KINDS = {
    "organization": regex.compile(
        r"\b(?:Inc|Ltd|LLC|GmbH|AG|Corp|Corporation|Company|Group|Bank|University|College|School|Institute"
        r"|Association|Society|Council|Commission|Committee|Department|Ministry|Agency|Foundation|Party|Union"
        r"|Club|Airlines|Records|Army|Navy|Regiment|Nations)\b"
    ),
    "location": regex.compile(
        r"\b(?:River|Lake|Sea|Ocean|Bay|Islands?|Mount|Mountains|Valley|County|City|Province|District|Street"
        r"|Road|Avenue|Park|Africa|Asia|Europe|America)\b"
    ),
}


def patterns_in(text: str) -> Iterator[Mention]:
    for found in _PATTERNS.finditer(text):
        kind = next(name for name in ("address", "money", "percent", "date") if found[name])
        if kind == "address":
            kind = "url" if found[0].startswith(("http://", "https://", "www.")) else "email"
        yield Mention(*found.span(), kind)


def names_by_rule(text: str, sentences: list[Span]) -> Iterator[Mention]:
    """A name whose kind nothing shows is a `name`."""
    ordinary = stopwordsiso.stopwords("en") | {"yesterday", "tomorrow", "tonight", "contact", "call", "meet"}
    ordinary |= set(regex.findall(r"(?<![\w@./])\p{Ll}+(?![\w@])", text))
    found = []
    for first, last in sentences:
        for run in _RUN.finditer(text, first, last):
            start, opens = run.start(), not any(map(str.isalnum, text[first : run.start()]))
            if title := _TITLE.match(text, start, run.end()):
                start = title.end()
            elif opens and (word := run[0].split()[0]).lower() in ordinary and fold(run[0]) not in _places():
                start = (
                    rest.start() if (rest := _RUN.search(text, start + len(word), run.end())) else run.end()
                )
            if (name := " ".join(text[start : run.end()].split())) and not _CALENDAR.fullmatch(name):
                kind = _kind_of(name) or ("person" if _AFTER_TITLE.match(text, start) else "")
                kind = kind or ("location" if _AFTER_IN.match(text, start) else "")
                found.append(
                    (start, run.end(), name, kind, opens and start == run.start() and " " not in name)
                )
    kinds = {name: kind for _, _, name, kind, _ in found if kind}
    kinds |= {name.split()[-1]: kind for name, kind in kinds.items() if kind == "person"}
    # Any word has a capital at the start of a sentence.
    certain = {word for _, _, name, _, doubtful in found if not doubtful for word in name.split()}
    for start, end, name, _, doubtful in found:
        if not doubtful or name in certain or name in kinds or name.isupper():
            yield Mention(start, end, kinds.get(name, "name"))


def _kind_of(name: str) -> str:
    if fold(name) in _places():
        return "location"
    return next((kind for kind, words in _KINDS.items() if words.search(name)), "")


@cache
def _places() -> frozenset[str]:
    """The countries and cities of the time zone database."""
    folder = files("tzdata.zoneinfo")
    countries = regex.findall(r"(?m)^\w\w\t([^(\n]*\w)", (folder / "iso3166.tab").read_text("utf-8"))
    cities = regex.findall(r"(?m)^\w\w\t\S+\t\S+/(\w+)", (folder / "zone.tab").read_text("utf-8"))
    others = ["United Kingdom", "England", "Scotland", "Wales", "UK", "US", "USA", "U.S.", "U.K."]
    return frozenset(fold(name.replace("_", " ")) for name in (*countries, *cities, *others))
