"""Reads the binary files of Word and PowerPoint 97-2003, through office-oxide."""

from base64 import b64decode
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypeAlias

import office_oxide

from skillyard import SkillValidationError

from .blocks import (
    BULLET,
    Block,
    Document,
    Mark,
    Page,
    Paragraph,
    Span,
    Table,
    check_cells,
    flatten,
    has_text,
)
from .emf import drawn_text
from .render import render

_Node: TypeAlias = dict[str, Any]

_MARKS: dict[str, Mark] = {"bold": "b", "italic": "i", "underline": "u", "strikethrough": "s"}
_SCRIPTS: dict[str, Mark] = {"superscript": "sup", "subscript": "sub"}


def read_office97(path: Path, kind: Literal["doc", "ppt"], markdown: bool) -> Document:
    try:
        tree = office_oxide.Document.from_bytes(path.read_bytes(), kind).to_ir()
    except office_oxide.OfficeOxideError as error:
        if "encrypted" in str(error):
            raise SkillValidationError(
                f"{path.name!r} is locked with a password. Save a copy without one."
            ) from None
        raise SkillValidationError(f"{path.name!r} is damaged: {error}. Save it as .{kind}x.") from None
    if not tree["sections"]:
        raise SkillValidationError(f"{path.name!r} is damaged: it has no content. Save it as .{kind}x.")
    sections, reader, document = tree["sections"], _Reader(), Document([])
    pages = [(at, [slide]) for at, slide in enumerate(sections, 1)] if kind == "ppt" else [(None, sections)]
    for number, parts in pages:
        document.pages.append(Page(text := render(reader.page(parts), markdown), number))
        if not text:
            document.scans[number] = [b64decode(picture) for picture in reader.pictures]
    document.metadata.update(reader.counts)
    if kind == "ppt":
        document.metadata["page_count"] = len(sections)
        if hidden := [at for at, slide in enumerate(sections, 1) if slide.get("hidden")]:
            document.metadata["hidden_pages"] = hidden
    if warnings := tree["metadata"].get("warnings"):
        document.metadata["notes"] = [f"Part of the file may be missing: {each}." for each in warnings[:3]]
    return document


class _Reader:
    """Turns the library's tree into blocks, and counts what they lack."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.pictures: list[str] = []
        """Those of the latest page, in base64."""

    def page(self, sections: list[_Node]) -> Iterator[Block]:
        self.pictures = []
        yield from self._margins(sections, "header")
        for section in sections:
            yield from self._blocks(section["elements"])
            if has_text(notes := flatten(self._blocks(section.get("speaker_notes") or []))):
                yield Paragraph([Span("Notes: "), *notes])
        yield from self._margins(sections, "footer")

    def _margins(self, sections: list[_Node], kind: str) -> list[Block]:
        """Each different header or footer once, unless it is only the page's number."""
        margins = (
            margin for each in sections for key, margin in each.items() if margin and key.endswith(kind)
        )
        by_text = {render(each, False): each for each in (list(self._blocks(m["content"])) for m in margins)}
        return [block for text, blocks in by_text.items() if not text.isdecimal() for block in blocks]

    def _blocks(self, nodes: list[_Node]) -> Iterator[Block]:
        for node in nodes:
            content = node.get("content") or []
            match node["type"]:
                case "paragraph" | "heading":
                    yield Paragraph(list(map(_span, content)), node.get("level", 0))
                case "list":
                    yield from self._list(node, 1)
                case "table":
                    yield self._table(node)
                case "image":
                    self.counts["pictures_left_out"] += 1
                    self.pictures += filter(None, [node.get("data")])
                    if node.get("format") == "emf":
                        yield from drawn_text(b64decode(node.get("data") or ""))
                case "footnote" | "endnote":
                    label = (node.get("marker") or node["type"]).capitalize()
                    author = f"{node['author']}: " if node.get("author") else ""
                    yield Paragraph([Span(f"{label}: {author}"), *flatten(self._blocks(content))])
                case _:
                    yield from self._blocks(content)

    def _list(self, node: _Node, depth: int) -> Iterator[Block]:
        # The library counts every list from 1, even one of bullets. No number is better than a wrong one.
        for item in node["items"]:
            self.counts["list_markers_left_out"] += bool(node.get("ordered"))
            yield Paragraph(flatten(self._blocks(item["content"])), marker=BULLET, depth=depth)
            if item.get("nested"):
                yield from self._list(item["nested"], depth + 1)

    def _table(self, node: _Node) -> Table:
        rows: list[list[list[Span]]] = []
        covered_until: dict[int, int] = {}  # By column, the first row below a merged cell
        size = 0
        for number, row in enumerate(node["rows"]):
            cells: list[list[Span]] = []
            for cell in row["cells"]:
                while covered_until.get(len(cells), 0) > number:
                    cells.append([])
                columns = range(len(cells), len(cells) + max(cell["col_span"], 1))
                check_cells(size + columns.stop)
                covered_until |= dict.fromkeys(columns, number + cell["row_span"])
                cells += [flatten(self._blocks(cell["content"])), *[[]] * (len(columns) - 1)]
            size += len(cells)
            rows.append(cells)
        return Table(rows)


def _span(node: _Node) -> Span:
    if node["type"] == "line_break":
        return Span("\n")
    marks = {mark for key, mark in _MARKS.items() if node.get(key) not in (None, False, "none")}
    if script := _SCRIPTS.get(node.get("vertical_align", "")):
        marks.add(script)
    return Span(node.get("text", ""), frozenset(marks), node.get("hyperlink") or "")
