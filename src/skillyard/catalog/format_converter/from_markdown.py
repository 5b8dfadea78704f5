"""Parse Markdown into the writers' tree."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from markdown_it.token import Token
from mdit_py_plugins.footnote import footnote_plugin

from skillyard.toolkit.documents.blocks import Mark, Span
from skillyard.toolkit.documents.html import read_html
from skillyard.toolkit.documents.html_nodes import parse_html
from skillyard.toolkit.documents.markdown import LAYOUT_TAGS, markdown_parser
from skillyard.toolkit.documents.render import is_linkable

from .pictures import Album
from .tree import Block, Code, Grid, Inline, Items, Note, Quote, Rule, Text, words

_MARKS: dict[str, Mark] = {"strong": "b", "b": "b", "em": "i", "i": "i", "kbd": "code", "code": "code"}
_MARKS |= {"u": "u", "s": "s", "sup": "sup", "sub": "sub", "ins": "u", "del": "s"}
_TAG = re.compile(r"<(/?)([\w-]+)")
_LABEL = re.compile(r"(\d+(?:\.\d+)+\.?|\(\d+\)|\(?(?:[a-zA-Z]|[ivxlc]+|[IVXLC]+)[.)]) ")


def parse_markdown(source: str, album: Album, left_out: Counter[str], labelled: bool) -> list[Block]:
    """With `labelled`, a bullet before (a) or 2.1 only stands in for numbering that Markdown lacks."""
    return _Parser(album, left_out, labelled).document(source)


class _Parser:
    def __init__(self, album: Album, left_out: Counter[str], labelled: bool) -> None:
        self._album, self._left_out, self._labelled = album, left_out, labelled
        self._engine = markdown_parser().use(footnote_plugin, inline=False, move_to_end=False)
        # Addresses are judged where they are used, so that a refused link keeps its words.
        self._engine.validateLink = lambda url: True  # type: ignore[method-assign]
        self._notes: dict[str, list[Token]] = {}
        self._numbers: dict[str, int] = {}
        self._in_note = False

    def document(self, source: str) -> list[Block]:
        blocks = self._blocks(self._without_notes(self._engine.parse(source)))
        self._in_note = True
        for label, tokens in self._notes.items():
            if label not in self._numbers:
                blocks.append(Items([self._blocks(iter(tokens))], labels=[f"[{label.strip()}]"]))
        return blocks

    def _without_notes(self, tokens: list[Token]) -> Iterator[Token]:
        stack: list[list[Token]] = [[]]
        for token in tokens:
            if token.type == "footnote_reference_open":
                label = token.meta["label"]
                stack.append([])
                # The first definition counts, and no citation can name a label with a space.
                self._notes[f"{label} {len(self._notes)}" if label in self._notes else label] = stack[-1]
            elif token.type == "footnote_reference_close":
                stack.pop()
            else:
                stack[-1].append(token)
        return iter(stack[0])

    def _blocks(self, tokens: Iterator[Token]) -> list[Block]:
        """Up to the token that closes their container."""
        blocks: list[Block] = []
        for token in tokens:
            match token.type:
                case "paragraph_open" | "heading_open":
                    level = int(token.tag[1]) if token.type == "heading_open" else 0
                    blocks.append(Text(self._inlines(next(tokens)), level))
                    next(tokens)
                case "fence" | "code_block":
                    blocks.append(Code(token.content.removesuffix("\n")))
                case "blockquote_open":
                    blocks.append(Quote(self._blocks(tokens)))
                case "bullet_list_open" | "ordered_list_open":
                    blocks.append(self._list(token, tokens))
                case "table_open":
                    blocks.append(self._table(tokens))
                case "hr":
                    blocks.append(Rule())
                case "html_block":
                    blocks += self._html(token.content)
                case _:
                    break
        return blocks

    def _list(self, opening: Token, tokens: Iterator[Token]) -> Items:
        items = []
        while next(tokens).type == "list_item_open":
            items.append(self._blocks(tokens))
        if opening.type == "ordered_list_open":
            return Items(items, int(opening.attrs.get("start", 1)))
        firsts = [item[0].inlines for item in items if item and isinstance(item[0], Text)]
        found = [(inlines, label) for inlines in firsts if (label := _LABEL.match(words(inlines[:1])))]
        if not self._labelled or len(found) < len(items):
            return Items(items)
        for inlines, label in found:
            inlines[0] = Span(words(inlines[:1])[label.end() :], *inlines[0][1:])
        return Items(items, labels=[label[1] for _, label in found])

    def _table(self, tokens: Iterator[Token]) -> Grid:
        grid = Grid([], [])
        while (token := next(tokens)).type != "table_close":
            if token.type == "tr_open":
                grid.rows.append([])
            elif token.type == "th_open":
                grid.aligns.append(str(token.attrs.get("style", "")).removeprefix("text-align:"))
            elif token.type == "inline":
                grid.rows[-1].append(self._inlines(token))
        return grid

    def _html(self, source: str) -> list[Block]:
        """HTML that lays out text is read for it. Any other is shown as it is written."""
        if source.lstrip().startswith("<!--") and "-->" in source:
            source, count = re.subn(r"\A(?:\s*<!--.*?-->)+", "", source, flags=re.DOTALL)
            self._left_out["comments"] += count
        if not source.strip():
            return []
        if not LAYOUT_TAGS.match(source):
            return [Code(source.strip("\n"))]
        markdown = read_html(self._album.mark_html(source), markdown=True).text
        return self._blocks(iter(self._engine.parse(markdown)))

    def _inlines(self, parent: Token) -> list[Inline]:
        inlines: list[Inline] = []
        marks: Counter[Mark] = Counter()
        link = ""
        children = parent.children or []
        closed = {token.content.lower() for token in children if token.type == "html_inline"}
        for token in children:
            text, tag, closes = token.content, token.tag, token.nesting < 0
            if token.type == "html_inline" and (found := _TAG.match(text)):
                tag, closes = found[2].lower(), bool(found[1])
                # A lone <b> or <a> is more likely a placeholder than a tag.
                tag = tag if tag in ("br", "img") or f"</{tag}>" in closed else ""
            if token.type == "code_inline":
                inlines.append(Span(text, frozenset([*+marks, "code"]), link))
            elif tag in _MARKS:
                marks[_MARKS[tag]] = max(marks[_MARKS[tag]] + (-1 if closes else 1), 0)
            elif tag == "a":
                link = "" if closes else self._link(self._attributes(token).get("href") or "")
            elif tag == "img":
                attributes = self._attributes(token)
                description = attributes.get("alt") or words(self._inlines(token))
                inlines.append(self._album.picture(description, attributes.get("src") or ""))
            elif token.type == "footnote_ref":
                inlines.append(self._note(token.meta["label"]))
            elif token.type == "html_inline" and text.startswith("<!--"):
                self._left_out["comments"] += 1
            elif text := " " if token.type == "softbreak" else "\n" if tag == "br" else text:
                inlines += self._album.unmark(Span(text, frozenset(+marks), link))
        return inlines

    def _attributes(self, token: Token) -> dict[str, Any]:
        if token.type != "html_inline":
            return dict(token.attrs)
        element = parse_html(token.content).css_first("a, img")
        return dict(element.attributes) if element else {}

    def _link(self, address: str) -> str:
        if is_linkable(address) and not address.startswith("#"):
            return self._engine.normalizeLink(address)
        self._left_out["links"] += bool(address)
        return ""

    def _note(self, label: str) -> Inline:
        if self._in_note:
            return Span(f"[{self._numbers.get(label, label)}]")
        if label in self._numbers:
            return Note(self._numbers[label], None)
        self._numbers[label] = number = len(self._numbers) + 1
        self._in_note = True
        note = Note(number, self._blocks(iter(self._notes.get(label, []))))
        self._in_note = False
        return note
