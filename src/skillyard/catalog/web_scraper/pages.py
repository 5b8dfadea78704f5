"""A parsed page, and the records that selectors pick from it."""

import re
from contextlib import suppress
from typing import Any, NamedTuple, Self
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from skillyard import Context, SkillError, SkillValidationError
from skillyard.toolkit.documents.html import text_within
from skillyard.toolkit.documents.html_nodes import parse_html
from skillyard.toolkit.web.addresses import parse_url
from skillyard.toolkit.web.client import Client
from skillyard.toolkit.web.response import HTML_TYPES, Response

PAGE_TYPES = ("", *HTML_TYPES)
# Scrapy's ::text and ::attr(name) are read too, since many know them.
_FIELD = re.compile(r"(.*?)(?:::text|@([\w:-]+)|::attr\(([\w:-]+)\))?", re.DOTALL)
_ADDRESSES = ("href", "src", "action", "poster")


class Page:
    """A fetched and parsed page, with the base that its links are relative to."""

    def __init__(self, response: Response) -> None:
        self.url, self.tree = response.location, parse_html(response.text)
        self.robots = response.head.headers.getall("X-Robots-Tag", [])
        self.base = self.url
        if base := self.tree.css_first("base[href]"):
            with suppress(SkillError):
                self.base = parse_url(base.attrs.sget("href"), self.url)

    def require(self, selector: str) -> Self:
        if not self.tree.css_first(checked(selector)):
            raise SkillValidationError(
                f"Nothing on {self.url} matches {selector!r}. Scripts do not run here: see the page's source "
                "with content-fetcher.fetch and raw=true."
            )
        return self


async def load(url: str, context: Context) -> Page:
    async with Client(context) as client, client.open("GET", url) as response:
        if response.status < 300 and response.content_type not in PAGE_TYPES:
            raise SkillValidationError(
                f"{response.url} is {response.content_type}, not a web page. Use content-fetcher.fetch."
            )
        return Page((await client.read(response)).require_success())


def checked(selector: str) -> str:
    try:
        LexborHTMLParser("").css(selector)
    except SelectolaxError:
        raise SkillValidationError(
            f"{selector!r} is not a CSS selector. Write one like 'div.item a'."
        ) from None
    return selector


def text_of(node: LexborNode) -> str:
    """What it shows, on one line."""
    return " ".join((node.text() if next(node.iter(), None) is None else text_within(node)).split())


class _Field(NamedTuple):
    selector: str
    attribute: str | None
    is_list: bool


class Extractor:
    """Picks records from pages by the caller's selectors, and notes the fields that never matched."""

    def __init__(self, selector: str, fields: dict[str, str | list[str]]) -> None:
        self._selector = checked(selector)
        self._fields = {name: _field(name, written) for name, written in fields.items()}
        self._found: set[str] = set()

    def records(self, page: Page) -> list[dict[str, Any]]:
        return [
            {name: self._value(name, record, page) for name in self._fields}
            for record in page.tree.css(self._selector)
        ]

    def never_found(self) -> list[str]:
        return [name for name in self._fields if name not in self._found]

    def _value(self, name: str, record: LexborNode, page: Page) -> str | list[str] | None:
        selector, attribute, is_list = self._fields[name]
        nodes = record.css(selector) if selector else [record]
        if attribute:
            nodes = [node for node in nodes if attribute in node.attrs]
        elif selector:  # A record that is a div has a field "div" only if one is inside it.
            nodes = [node for node in nodes if node.mem_id != record.mem_id]
        values = [_read(node, attribute, page) for node in (nodes if is_list else nodes[:1])]
        if values:
            self._found.add(name)
        return values if is_list else values[0] if values else None


def _field(name: str, written: str | list[str]) -> _Field:
    if isinstance(written, list) and len(written) != 1:
        raise SkillValidationError(f'For all matches, give the field {name!r} one selector, as in ["li"].')
    parts = _FIELD.fullmatch((written if isinstance(written, str) else written[0]).strip())
    assert parts
    selector, attribute = parts[1].strip(), parts[2] or parts[3]
    return _Field(selector and checked(selector), attribute and attribute.lower(), isinstance(written, list))


def _read(node: LexborNode, attribute: str | None, page: Page) -> str:
    if not attribute:
        return text_of(node)
    value = node.attrs.sget(attribute)
    if attribute in _ADDRESSES:
        with suppress(ValueError):
            return urljoin(str(page.base), value.strip())
    return value
