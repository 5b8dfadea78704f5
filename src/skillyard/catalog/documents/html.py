"""Reads the text that an HTML page shows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode

from skillyard import SkillExecutionError, SkillLimitError

from .blocks import BULLET, Block, Document, Mark, Page, Paragraph, Span, Table, check_cells, flatten
from .docx_styles import spell_number
from .render import is_linkable, render

MAX_DEPTH = 2000

_UNSEEN = frozenset(
    [
        "head",
        "template",
        "svg",
        "iframe",
        "object",
        "canvas",
        "audio",
        "video",
        "datalist",
        "rp",
        "rt",
        "annotation",
        "noembed",
        "noframes",
    ]
)
_CODE = ("script", "style")
_BLOCKS = frozenset(
    [
        "address",
        "article",
        "aside",
        "blockquote",
        "body",
        "caption",
        "center",
        "dd",
        "details",
        "dialog",
        "div",
        "dl",
        "dt",
        "fieldset",
        "figcaption",
        "figure",
        "footer",
        "form",
        "h1",
        "h2",
        "h3",
        "h4",
        "h5",
        "h6",
        "header",
        "hgroup",
        "hr",
        "legend",
        "li",
        "main",
        "menu",
        "nav",
        "ol",
        "option",
        "p",
        "pre",
        "section",
        "summary",
        "table",
        "td",
        "textarea",
        "th",
        "tr",
        "ul",
        "script",
        "style",
    ]
)
_MARKS: dict[str, Mark] = {
    "b": "b",
    "strong": "b",
    "i": "i",
    "em": "i",
    "u": "u",
    "sup": "sup",
    "sub": "sub",
    "s": "s",
    "strike": "s",
    "del": "s",
    "code": "code",
    "kbd": "code",
    "samp": "code",
    "tt": "code",
}
_NUMBER_FORMS = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
_HIDDEN = re.compile(r"(?<![\w-])display\s*:\s*none", re.IGNORECASE)
_CONTAINER = re.compile(
    r"<(/?)(?:div|[oud]l|section|article|blockquote|center|nav|aside)[\s>]", re.IGNORECASE
)
_TOO_DEEP = f"The page nests more than {MAX_DEPTH:,} tags deep. Close its tags."
_SPACE = re.compile(r"[ \t\r\n\f\xa0]+")


@dataclass(frozen=True, slots=True)
class _Place:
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
) -> Document:
    """With `references`, each link is followed by a number, and the addresses are listed at the end."""
    _refuse_endless_nesting(source)
    page = LexborHTMLParser(source.removeprefix("\ufeff").encode(errors="replace"))
    metadata: dict[str, Any] = {"format": "html"}
    if (title := page.css_first("head title")) and (words := " ".join(title.text().split())):
        metadata["title"] = words
    if base := page.css_first("base[href]"):
        url = _absolute(url, base.attrs.sget("href"))
    if main_content:
        page = LexborHTMLParser(_article(source, markdown or references))
    reader = _Reader(url, keep_scripts, references)
    text = render(reader.blocks(page.root, _Place()) if page.root else [], markdown)
    listing = "\n".join(f"[{number}]: {address}" for address, number in reader.addresses.items())
    return Document([Page(f"{text}\n\n{listing}" if listing else text)], metadata)


def _refuse_endless_nesting(source: str) -> None:
    """Before it is parsed, which takes time by the square of the depth. Scripts can mislead this count."""
    depth = 0
    for closing in _CONTAINER.findall(source):
        depth = max(depth - 1, 0) if closing else depth + 1
        if depth > 5 * MAX_DEPTH:
            raise SkillLimitError(_TOO_DEEP)


def _article(source: str, with_links: bool) -> str:
    from trafilatura import extract

    whole = source if re.search("<html", source, re.IGNORECASE) else f"<html><body>{source}</body></html>"
    article = extract(whole, output_format="html", include_comments=False, include_links=with_links)
    if not article:
        raise SkillExecutionError(
            "No article was found in the page. Leave out main_content for all its text."
        )
    return article


def _absolute(base: str, address: str) -> str:
    with suppress(ValueError):
        return urljoin(base, re.sub(r"[\0-\x1f]", "", address.strip()))
    return ""


class _Reader:
    def __init__(self, url: str, keep_scripts: bool, references: bool) -> None:
        self._url, self._references = url, references
        self._unseen = _UNSEEN - {"head"} | {"title"} if keep_scripts else _UNSEEN.union(_CODE)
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
                    text = _SPACE.sub(" ", text).removeprefix(" " * after_space)
                if text:
                    spans.append(Span(text, place.marks, place.link))
                    after_space = text.endswith(" ")
                continue
            if node is not None and not self._is_shown(node, tag):
                continue
            if tag in _BLOCKS and spans:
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
            elif (
                tag == "img" and place.link and self._references and (name := node.attrs.sget("alt").strip())
            ):
                spans.append(Span(" " * (not after_space) + name))
                after_space = False
            elif len(stack) > MAX_DEPTH:
                raise SkillLimitError(_TOO_DEEP)
            else:
                if tag == "li":
                    marker = next(place.markers, BULLET) if place.markers else BULLET
                stack.append((node.iter(include_text=True), self._inside(node, tag, place), tag))

    def _is_shown(self, node: LexborNode, tag: str) -> bool:
        if tag in self._unseen or not node.is_element_node:
            return False
        attributes = node.attributes
        # Scripts reveal a page that starts hidden as a whole.
        hidden = attributes.get("hidden", "until-found") != "until-found" or _HIDDEN.search(
            attributes.get("style") or ""
        )
        return tag == "body" or not hidden

    def _inside(self, node: LexborNode, tag: str, place: _Place) -> _Place:
        if tag in _MARKS:
            return replace(place, marks=place.marks | {_MARKS[tag]})
        if tag == "a":
            target = node.attrs.sget("href")
            address = _absolute(self._url, target) if target.strip()[:1] not in ("", "#") else ""
            return replace(place, link=address if is_linkable(address) else "")
        if tag in ("ul", "ol", "menu"):
            return replace(place, markers=_numbers(node) if tag == "ol" else None)
        if tag == "li":
            return replace(place, depth=min(place.depth + 1, 20))
        if tag == "blockquote":
            return replace(place, quoted=True)
        if tag in ("pre", "textarea", *_CODE):
            return replace(place, verbatim=True)
        if tag in ("h1", "h2", "h3", "h4", "h5", "h6"):
            return replace(place, heading=int(tag[1]))
        return place

    def _table(self, table: LexborNode, place: _Place) -> Iterator[Block]:
        for caption in table.css("caption"):
            yield from self.blocks(caption, place)
        rows: list[list[list[Span]]] = []
        covered: dict[int, int] = {}  # By column, the first row that a cell from above leaves free
        size, group = 0, None
        for row in table.css("tr"):
            if not (row.parent and self._is_shown(row, "tr") and self._is_shown(row.parent, "tbody")):
                continue
            if group != (group := row.parent.mem_id):
                covered.clear()
            cells: list[list[Span]] = []
            for cell in row.iter():
                if cell.tag not in ("td", "th") or not self._is_shown(cell, "td"):
                    continue
                while covered.get(len(cells), 0) > len(rows):
                    cells.append([])
                width, height = min(_number(cell, "colspan", 1), 1000) or 1, _number(cell, "rowspan", 1)
                if height != 1:
                    until = len(rows) + (height or 65534)
                    covered.update(dict.fromkeys(range(len(cells), len(cells) + width), until))
                cells += [flatten(self.blocks(cell, place)), *[[]] * (width - 1)]
                check_cells(size + len(cells))
            size += len(cells)
            rows.append(cells)
        yield Table(rows)


def _holds_data(table: LexborNode) -> bool:
    """Older pages and most mail use tables to place their parts."""
    if table.attrs.get("role") == "presentation":
        return False
    inner = table.traverse()
    next(inner)
    if any(node.tag in ("table", "h1", "h2", "pre") for node in inner):
        return False
    return bool(table.css_first("th, td + td"))


def _number(node: LexborNode, attribute: str, default: int) -> int:
    found = re.match(r"\s*(\d{1,9})", node.attrs.sget(attribute))
    return int(found[1]) if found else default


def _numbers(ordered_list: LexborNode) -> Iterator[str]:
    items = [item for item in ordered_list.iter() if item.tag == "li"]
    step = -1 if "reversed" in ordered_list.attrs else 1
    number = _number(ordered_list, "start", len(items) if step < 0 else 1)
    for item in items:
        number = _number(item, "value", number)
        yield spell_number(number, _NUMBER_FORMS.get(ordered_list.attrs.sget("type"), "")) + "."
        number += step
