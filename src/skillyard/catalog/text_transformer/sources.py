"""Finds the prose in a text, which may be the JSON that an earlier skill gave."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from skillyard import SkillValidationError
from skillyard.catalog.shared.language.sentences import ADDRESS

_TITLES = ("title", "name", "headline")
_DATELINE = re.compile(
    r"\A(?:\w{3,9}\.? \d\d?, \d{4}|\d\d? \w{3,9}\.? \d{4}|\d+ \w+ ago) (?:[-\u2014\u00b7]|\.{3}) "
)


class Source(NamedTuple):
    text: str
    title: str = ""
    url: str = ""


def sources_in(text: str) -> list[Source]:
    """The text itself, or one source for each record of its JSON that holds words."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    found = [Source(text)] if text.strip() else []
    if text.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            found = list(_records(msgspec.json.decode(text)))
    if not found:
        raise SkillValidationError("There is nothing to summarise: the text is empty, or JSON with no prose.")
    return found


def _records(value: Any) -> Iterator[Source]:
    if isinstance(value, list):
        for item in value:
            yield from _records(item)
    elif isinstance(value, dict):
        texts = {key: item for key, item in value.items() if isinstance(item, str)}
        title = next((texts.pop(key) for key in _TITLES if key in texts), "")
        body = "\n\n".join(_DATELINE.sub("", item) for item in texts.values() if _is_prose(item))
        if body or _is_prose(title):
            yield Source(body or title, title if body else "", texts.get("url", ""))
        yield from _records([item for item in value.values() if isinstance(item, list | dict)])
    elif isinstance(value, str) and _is_prose(value):
        yield Source(value)


def _is_prose(text: str) -> bool:
    """As opposed to an address, a date or an id."""
    words = ADDRESS.sub("", text[:2000])
    return (
        sum(any(map(str.isalpha, word)) for word in words.split()) > 1 or sum(c > "\u0dff" for c in words) > 5
    )
