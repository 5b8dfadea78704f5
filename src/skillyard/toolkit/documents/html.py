"""Reads the text that an HTML page shows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode

from .blocks import BULLET, Block, Document, Mark, Page, Paragraph, Span, Table, flatten
from .html_nodes import (
    BLOCKS,
    HEADINGS,
    PICTURE_OF_TEXT,
    children_of,
    formula,
    is_copy,
    is_hidden,
    item_numbers,
    parse_html,
    rows_of,
)
from .html_struck import is_struck, mark_struck
from .render import is_linkable, render

_CODE = ("script", "style")
_VERBATIM = ("pre", "textarea", *_CODE)
_UNSEEN = {
    *("head", "template", "svg", "iframe", "object", "canvas", "audio", "video", "datalist"),
    *("rp", "rt", "noembed", "noframes", *_CODE),
}
_MARKS: dict[str, Mark] = {"b": "b", "strong": "b", "i": "i", "em": "i", "u": "u", "sup": "sup", "sub": "sub"}
_MARKS |= {"code": "code", "kbd": "code", "samp": "code", "tt": "code"}
_EMPTY: list[Span] = []
_CONTROL = re.compile(r"[\0-\x1f]")
_SPACE = re.compile(r"[ \t\r\n\f\xa0]+")


class _Place(NamedTuple):
    """What an element passes on to all that it holds."""

    marks: frozenset[Mark] = frozenset()
    link: str = ""
    heading: int = 0
    depth: int = 0
    quoted: bool = False
    verbatim: bool = False
    markers: Iterator[str] | None = None


def read_html(
    source: str,
    markdown: bool = False,
    *,
    url: str = "",
    keep_scripts: bool = False,
    references: bool = False,
    main_content: bool = False,
    style_sheet: str = "",
) -> Document:
    """With `references`, each link is followed by a number, and the addresses are listed at the end."""
    page = parse_html(source)
    metadata: dict[str, Any] = {"format": "html"}
    if title := title_of(page):
        metadata["title"] = title
    if page.tags("base") and (base := page.css_first("base[href]")):
        url = _absolute(url, base.attrs.sget("href"))
    if "line-through" in (source + style_sheet).lower() or page.css_first("s, strike"):
        mark_struck(page, style_sheet)
    if main_content:
        from .article import article_of

        page = parse_html(article_of(page, markdown or references))
    reader = _Reader(url, keep_scripts, references)
    text = render(reader.blocks(page.root, _Place()) if page.root else [], markdown)
    listing = "\n".join(f"[{number}]: {address}" for address, number in reader.addresses.items())
    return Document([Page(f"{text}\n\n{listing}" if listing else text)], metadata)


def title_of(page: LexborHTMLParser) -> str:
    titles = children_of(page.head, "title") if page.head else []
    return " ".join(titles[0].text().split()) if titles else ""


def blocks_within(node: LexborNode) -> Iterator[Block]:
    """What an element holds, even if the element itself is hidden."""
    reader = _Reader("", keep_scripts=False, references=False)
    return reader.blocks(node, reader.inside(node, node.tag or "", _Place()))


def text_within(node: LexborNode) -> str:
    return render(blocks_within(node), markdown=False)


def _absolute(base: str, address: str) -> str:
    with suppress(ValueError):
        return urljoin(base, _CONTROL.sub("", address.strip()))
    return ""


class _Reader:
    def __init__(self, url: str, keep_scripts: bool, references: bool) -> None:
        self._url, self._references = url, references
        self._unseen = _UNSEEN - {"head", *_CODE} | {"title"} if keep_scripts else _UNSEEN
        self.addresses: dict[str, int] = {}

    def blocks(self, top: LexborNode, outer: _Place) -> Iterator[Block]:
        spans: list[Span] = []
        marker, after_space = "", True
        # Not recursive, since a page that never closes its tags nests deeper than Python does.
        stack = [(top.iter(include_text=True), outer, "body")]
        while stack:
            children, place, parent = stack[-1]
            node = next(children, None)
            tag = parent if node is None else node.tag or ""
            if node is not None and tag == "-text":
                text = (node.text_content or "").replace("\N{SOFT HYPHEN}", "")
                if not place.verbatim:
                    if "  " in text or not text.isprintable():
                        text = _SPACE.sub(" ", text)
                    text = text.removeprefix(" " * after_space)
                if text:
                    spans.append(Span(text, place.marks, place.link))
                    after_space = text.endswith(" ")
                continue
            if node is not None and not self._is_shown(node, tag):
                continue
            if tag in BLOCKS and spans:
                yield Paragraph(spans, place.heading, marker, place.depth, place.quoted, place.verbatim)
                spans, marker, after_space = [], "", True
            if node is None:
                stack.pop()
                if tag == "a" and place.link and self._references and spans:
                    number = self.addresses.setdefault(place.link, len(self.addresses) + 1)
                    spans.append(Span(f"[{number}] " if after_space else f" [{number}]"))
                marker = "" if tag == "li" else marker
            elif tag == "br":
                spans.append(Span("\n"))
                after_space = True
            elif tag == "table" and _holds_data(node):
                yield from self._table(node, place)
            elif tag in ("img", "math"):
                if words := " ".join((formula(node) if tag == "math" else self._name(node, place)).split()):
                    spans.append(Span(" " * (not after_space) + words))
                    after_space = False
            else:
                if tag == "li":
                    marker = next(place.markers, BULLET) if place.markers else BULLET
                elif tag == "button" and not after_space:
                    spans.append(Span(" "))
                    after_space = True
                stack.append((node.iter(include_text=True), self.inside(node, tag, place), tag))

    def _is_shown(self, node: LexborNode, tag: str) -> bool:
        if tag in self._unseen or not node.is_element_node:
            return False
        # Scripts reveal a page that starts hidden as a whole.
        return tag == "body" or not (is_hidden(node) or is_copy(node))

    def _name(self, image: LexborNode, place: _Place) -> str:
        """Of a picture that stands for words: a formula, an emoji, or the label of a listed link."""
        is_words = (place.link and self._references) or PICTURE_OF_TEXT.search(image.attrs.sget("class"))
        return image.attrs.sget("alt") if is_words else ""

    def inside(self, node: LexborNode, tag: str, place: _Place) -> _Place:
        if is_struck(node):
            place = place._replace(marks=place.marks | {"s"})
        if tag in _MARKS:
            return place._replace(marks=place.marks | {_MARKS[tag]})
        if tag == "a":
            target = node.attrs.sget("href")
            address = _absolute(self._url, target) if target.strip()[:1] not in ("", "#") else ""
            return place._replace(link=address if is_linkable(address) else "")
        if tag in ("ul", "ol", "menu"):
            return place._replace(markers=item_numbers(node) if tag == "ol" else None)
        if tag == "li":
            return place._replace(depth=min(place.depth + 1, 20))
        if tag == "blockquote":
            return place._replace(quoted=True)
        if tag in _VERBATIM:
            return place._replace(verbatim=True)
        return place._replace(heading=int(tag[1])) if tag in HEADINGS else place

    def _table(self, table: LexborNode, place: _Place) -> Iterator[Block]:
        for caption in children_of(table, "caption"):
            yield from self.blocks(caption, place)
        seen: set[int] = set()

        def once(cell: LexborNode | None) -> list[Span]:
            if cell is None or cell.mem_id in seen:
                return _EMPTY
            seen.add(cell.mem_id)
            row = self.inside(cell.parent or cell, "tr", place)
            return flatten(self.blocks(cell, self.inside(cell, "td", row)))

        yield Table([list(map(once, cells)) for _, cells in rows_of(table)])


def _holds_data(table: LexborNode) -> bool:
    """Older pages and most mail use tables to place their parts."""
    if table.attrs.get("role") == "presentation":
        return False
    inner = table.traverse()
    next(inner)
    if any(node.tag in ("table", "h1", "h2", "pre") for node in inner):
        return False
    return bool(table.css_first("th, td + td"))
