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
    enclose_struck,
    flatten,
    has_text,
    spans_of,
)
from .doc_lists import ListMarkers
from .doc_text import examine
from .metafiles import drawn_text
from .ppt_records import prepared, with_struck_text_changed
from .ppt_tables import SlideTables
from .render import render
from .symbol_fonts import in_font
from .word95 import recode_if_word95

_Node: TypeAlias = dict[str, Any]

_MARKS: dict[str, Mark] = {"bold": "b", "italic": "i", "underline": "u", "strikethrough": "s"}
_SCRIPTS: dict[str, Mark] = {"superscript": "sup", "subscript": "sub"}


def read_office97(path: Path, kind: Literal["doc", "ppt"], markdown: bool) -> Document:
    if kind == "ppt":
        content, hidden_characters = prepared(path.read_bytes()), 0
        changed, is_complete = with_struck_text_changed(content)
    else:
        (content, changed, hidden_characters), is_complete = examine(path.read_bytes()), True
    tree = _tree(content, kind, path.name)
    notes = [f"Part of the file may be missing: {each}." for each in tree["metadata"].get("warnings") or []][
        :3
    ]
    if changed:
        is_complete &= _strike_differences(tree["sections"], _tree(changed, kind, path.name)["sections"])
    if not is_complete:
        notes.append(f"Some text is struck out but is not marked so here. Save the file as .{kind}x.")
    if kind == "doc" and (encoding := recode_if_word95(content, tree["sections"])):
        notes.append(
            f"This file of Word 6 or 95 was read as {encoding}, without its tables' rows and without marks "
            "on struck or deleted text. Save it as .docx."
        )
    markers = ListMarkers(content) if kind == "doc" else None
    tables = SlideTables(content) if kind == "ppt" else None
    sections, reader, document = tree["sections"], _Reader(markers), Document([])
    pages = [(at, [slide]) for at, slide in enumerate(sections, 1)] if kind == "ppt" else [(None, sections)]
    for number, parts in pages:
        blocks = tables.restore(list(reader.page(parts))) if tables else reader.page(parts)
        document.pages.append(Page(text := render(blocks, markdown), number))
        if not text:
            document.scans[number] = [b64decode(picture) for picture in reader.pictures]
    document.metadata.update(reader.counts + Counter(hidden_characters_left_out=hidden_characters))
    if kind == "ppt":
        document.metadata["page_count"] = len(sections)
        if hidden := [at for at, slide in enumerate(sections, 1) if slide.get("hidden")]:
            document.metadata["hidden_pages"] = hidden
    if markers and (missing := max(markers.count_unused(), reader.counts["list_markers_left_out"])):
        document.metadata["list_markers_left_out"] = missing
    if notes:
        document.metadata["notes"] = notes
    return document


def _tree(content: bytes, kind: Literal["doc", "ppt"], name: str) -> _Node:
    try:
        tree = office_oxide.Document.from_bytes(content, kind).to_ir()
    except office_oxide.OfficeOxideError as error:
        if "encrypted" in str(error):
            raise SkillValidationError(
                f"{name!r} is locked with a password. Save a copy without one."
            ) from None
        raise SkillValidationError(f"{name!r} is damaged: {error}. Save it as .{kind}x.") from None
    if not tree["sections"]:
        raise SkillValidationError(
            f"{name!r} is damaged, empty or older than Office 97: no content was found. Save it as .{kind}x."
        )
    return tree


def _strike_differences(node: Any, changed: Any) -> bool:
    """Note in a tree's texts where those of a second tree differ. False if the two do not match up."""
    if isinstance(node, list):
        is_alike = isinstance(changed, list) and len(node) == len(changed)
        return is_alike and all(list(map(_strike_differences, node, changed)))
    if not isinstance(node, dict) or not isinstance(changed, dict):
        return not isinstance(node, dict)
    if node.get("type") != "text":
        return _strike_differences(list(node.values()), list(changed.values()))
    text, other = node["text"], changed.get("text", "")
    if len(text) == len(other):
        places = {at for at, letter in enumerate(text) if letter != other[at] or letter == " "}
        enclose_struck(letters := list(text), places)
        node["text"] = "".join(letters)
    return len(text) == len(other)


class _Reader:
    """Turns the library's tree into blocks, and counts what they lack."""

    def __init__(self, markers: ListMarkers | None) -> None:
        self._markers = markers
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
        # A header that repeats a heading must not take its number.
        markers, self._markers = self._markers, None
        by_text = {render(each, False): each for each in (list(self._blocks(m["content"])) for m in margins)}
        self._markers = markers
        return [block for text, blocks in by_text.items() if not text.isdecimal() for block in blocks]

    def _blocks(self, nodes: list[_Node]) -> Iterator[Block]:
        for node in nodes:
            content = node.get("content") or []
            match node["type"]:
                case "paragraph" | "heading":
                    spans = [span for each in content for span in _spans(each)]
                    found = self._markers and self._markers.take("".join(span.text for span in spans))
                    marker, depth = found or ("", 0)
                    heading = node.get("level", 0)
                    yield Paragraph(spans, heading, "" if heading and marker == BULLET else marker, depth)
                case "list":
                    yield from self._list(node, 1)
                case "table":
                    yield self._table(node)
                case "image":
                    self.counts["pictures_left_out"] += 1
                    self.pictures += filter(None, [node.get("data")])
                    if node.get("format") in ("emf", "wmf"):
                        yield from drawn_text(b64decode(node.get("data") or ""))
                case "footnote" | "endnote":
                    label = (node.get("marker") or node["type"]).capitalize()
                    author = f"{node['author']}: " if node.get("author") else ""
                    yield Paragraph([Span(f"{label}: {author}"), *flatten(self._blocks(content))])
                case _:
                    yield from self._blocks(content)

    def _list(self, node: _Node, depth: int) -> Iterator[Block]:
        for item in node["items"]:
            blocks = list(self._blocks(item["content"]))
            if blocks and isinstance(blocks[0], Paragraph) and blocks[0].marker:
                yield from blocks
            else:
                # The library's own numbers are often wrong. No number is better than a wrong one.
                spans = flatten(blocks)
                self.counts["list_markers_left_out"] += bool(node.get("ordered")) and has_text(spans)
                yield Paragraph(spans, marker=BULLET, depth=depth)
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


def _spans(node: _Node) -> list[Span]:
    if node["type"] == "line_break":
        return [Span("\n")]
    marks = {mark for key, mark in _MARKS.items() if node.get(key) not in (None, False, "none")}
    if script := _SCRIPTS.get(node.get("vertical_align", "")):
        marks.add(script)
    link = node.get("hyperlink") or ""
    text = in_font(node.get("text", ""), node.get("font_name"))
    return [Span(part.text, part.marks | marks, link) for part in spans_of(text)]
