"""Guards the places in HTML where escaping alone does not keep a value as text."""

import re
from collections.abc import Iterator
from typing import Any

from jinja2 import Environment
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from markupsafe import Markup

_IN_TAG = r"""(?:=\s*+"[^"]*+"|=\s*+'[^']*+'|=(?!\s*["'])|[^=>])*+"""
_FINISHED = re.compile(
    rf"(?:[^<]++|<!--.*?-->|<(?!!--)[!?][^>]*+>|<script\b.*?</script\s*>|<style\b.*?</style\s*>"
    rf"|<(?!script\b|style\b)/?[a-z]{_IN_TAG}>|<(?=[^a-z/!?]))*+",
    re.IGNORECASE | re.DOTALL,
)
_OPEN_TAG = re.compile(
    rf"<(?P<tag>/?[\w:-]*){_IN_TAG}(?:(?P<body>>)|=\s*(?P<quote>[\"'])(?P<value>.*))?", re.DOTALL
)
_ADDRESSES = ("href", "xlink:href", "src", "action", "formaction", "data")
_WORD = r"[\w.#%+-]*"
_RULES = {
    "tag": (_WORD, "in a tag, outside quotes. Put quotes around it"),
    "script": (_WORD, "in a script. Write it as NAME | tojson, with no quotes around it"),
    "style": (r"[\w .,#%+()-]*", "in a style, where it can only be a name, a number or a colour"),
    "address": (
        r"(?is)\s*(?:(?:https?|mailto|tel|sms|ftp|cid):|data:image/(?!svg)|[^:/?#]*+(?!:)).*",
        "at the start of an address, and its scheme is not http, https, mailto, tel, sms, ftp or cid",
    ),
}


class ContextGuard(Extension):
    """Sends each `{{ value }}` that stands in a tag, a script or a style through a check for that place."""

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        environment.filters["checked_for"] = _checked_for

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        unfinished = place = quote = ""
        for token in stream:
            if token.type == "data":
                unfinished += token.value
            elif token.type == "variable_end" and place:
                ending = [("rparen", ")"), ("pipe", "|"), ("name", "checked_for"), ("lparen", "(")]
                ending += [("string", place), ("comma", ","), ("string", quote), ("rparen", ")")]
                yield from (Token(token.lineno, *each) for each in ending)
            yield token
            if token.type == "variable_begin":
                unfinished = _FINISHED.sub("", unfinished, count=1)
                place, quote = _place_after(unfinished)
                if place:
                    yield Token(token.lineno, "lparen", "(")


def _place_after(unfinished: str) -> tuple[str, str]:
    """The kind of place that follows the start of a tag, and the quote that is open there."""
    if unfinished.startswith(("<!", "<?")) or not (tag := _OPEN_TAG.match(unfinished)):
        return "", ""
    if tag["body"]:
        return "style" if tag["tag"].lower() == "style" else "script", ""
    if not tag["quote"]:
        return "tag", ""
    name = re.split(r"[\s\"']", unfinished[: tag.start("quote")].rstrip("= \t\r\n"))[-1].lower()
    if name in _ADDRESSES and not re.search("[:/?#]", tag["value"]):
        return "address", tag["quote"]
    is_code = (
        name.startswith("on") or name == "srcdoc" or tag["value"].lstrip().lower().startswith("javascript:")
    )
    return "script" if is_code else "style" if name == "style" else "quoted", tag["quote"]


def _checked_for(value: Any, place: str, quote: str) -> Any:
    if isinstance(value, Markup) and place != "address":  # `tojson` leaves its double quotes as they are.
        return Markup(str(value).replace('"', "&#34;")) if quote == '"' else value
    if place in _RULES and not re.fullmatch(_RULES[place][0], str(value)):
        raise ValueError(f"the value {str(value)[:60]!r} would not stay text {_RULES[place][1]}")
    return value
