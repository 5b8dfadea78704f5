"""Reads a language as people write it: `de`, `German`, `Deutsch`, `pt-BR`, `French (Canada)`."""

import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from babel import Locale, localedata
from babel.core import get_global, parse_locale

from skillyard import SkillValidationError, did_you_mean, fold

_ENGLISH = Locale("en")
_OTHER_NAMES = {"farsi": "fa", "mandarin": "zh", "mandarin chinese": "zh", "bengali": "bn", "slovene": "sl"}
_OTHER_REGIONS = {"uk": "GB", "usa": "US"}


class Language(NamedTuple):
    code: str
    script: str | None = None
    region: str | None = None

    @property
    def tag(self) -> str:
        return "-".join(filter(None, self))

    @property
    def name(self) -> str:
        details = _ENGLISH.scripts.get(self.script or ""), _ENGLISH.territories.get(self.region or "")
        name = _ENGLISH.languages.get(self.code, self.code)
        return f"{name} ({', '.join(filter(None, details))})" if any(details) else name


def read_language(written: str, parameter: str) -> Language:
    words = " ".join(fold(written).split())
    if found := _from_words(words):
        return found
    if (parts := re.fullmatch(r"(.+?) ?[(,_-] ?(.+?)\)?", words)) and (base := _from_words(parts[1])):
        if script := _by_name(_ENGLISH.scripts).get(parts[2]):
            return base._replace(script=script)
        if region := (_by_name(_ENGLISH.territories) | _OTHER_REGIONS).get(parts[2]):
            return base._replace(region=region)
    if code := _native_names().get(words):
        return Language(code)
    raise SkillValidationError(
        f"{parameter}: {written!r} is no known language.{did_you_mean(written, _ENGLISH.languages.values())} "
        "Give a name or a code, such as German, de or pt-BR."
    )


def _from_words(words: str) -> Language | None:
    # "Ga" is a language's name, but as a code it is Irish.
    tag = words if words in _ENGLISH.languages else _english_names().get(words, words.replace("-", "_"))
    try:
        code, region, script, variant, *_ = parse_locale(get_global("language_aliases").get(tag, tag))
    except ValueError:
        return None
    known = code in _ENGLISH.languages and region in (None, *_ENGLISH.territories)
    return (
        Language(code, script, region)
        if known and not variant and script in (None, *_ENGLISH.scripts)
        else None
    )


def _by_name(names: Mapping[str, str]) -> dict[str, str]:
    return {fold(name): code for code, name in names.items()}


@cache
def _english_names() -> dict[str, str]:
    return _by_name(_ENGLISH.languages) | _OTHER_NAMES


@cache
def _native_names() -> dict[str, str]:
    codes = [code for code in localedata.locale_identifiers() if len(code) == 2]
    return _by_name({code: Locale(code).language_name or code for code in codes})
