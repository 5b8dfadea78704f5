"""Which language a text is in."""

import pycld2
import regex

from .sentences import ADDRESS

METHOD = "CLD2"
# Where CLD2's code is not today's ISO 639-1. It takes informal English for Scots.
_CODES = {"iw": "he", "jw": "jv", "zh-Hant": "zh", "sr-ME": "sr", "sco": "en"}
_NAMES: dict[str, str] = {code: name.replace("_", " ").title() for name, code in pycld2.LANGUAGES}
_NAMES |= {"he": "Hebrew", "jv": "Javanese"}
_WORD, _LATIN = regex.compile(r"\p{L}{2}"), regex.compile(r"\p{Latin}")
_NAME = regex.compile(r"(?<=\S\s{1,2})\p{Lu}\p{Ll}\S*|[#@]\w+")
_REFUSED = regex.compile(r"[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]")


def languages_in(text: str, *, guess: bool = False) -> dict[str, float]:
    """Up to three languages by their share of the text, largest first.

    A few words are too little evidence, and give nothing unless `guess` is set.
    """
    plain = _REFUSED.sub(" ", ADDRESS.sub(" ", text))
    shares: dict[str, float] = {}
    for _, code, percent, _ in pycld2.detect(plain, isPlainText=True, bestEffort=guess)[2]:
        if code != "un" and not code.startswith("xx") and percent:
            code = _CODES.get(code, code)
            shares[code] = shares.get(code, 0) + percent / 100
    return dict(sorted(shares.items(), key=lambda entry: -entry[1]))


def detect_language(text: str) -> tuple[str | None, float]:
    """The main language's code (ISO 639-1 if it has one) and its share of the text, or `(None, 0.0)`."""
    return next(iter(languages_in(text).items()), (None, 0.0))


def likely_language(text: str) -> str | None:
    """As `detect_language`, but it guesses for a few words."""
    return next(iter(languages_in(text) or languages_in(text, guess=True)), None)


def foreign_language(text: str, *, guess: bool = False) -> str | None:
    """The text's language, unless it is English or unknown. Another script is always guessed at."""
    in_other_script = _WORD.search(text) and not _LATIN.search(text)
    language = likely_language(text) if guess or in_other_script else detect_language(text)[0]
    # A name such as São Paulo can outweigh the rest of a short sentence.
    if language in ("en", None) or likely_language(_NAME.sub(" ", text)) == "en":
        return None
    return language


def language_name(code: str) -> str:
    return _NAMES.get(code, code)
