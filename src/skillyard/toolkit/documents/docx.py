"""Reads a Word document."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias
from xml.etree.ElementTree import Element

from .blocks import Block, Document, Mark, Page, Paragraph, Span, Table, check_cells, flatten
from .docx_places import NOWHERE, Place
from .docx_styles import VALUE, ListDefinitions, Numbering, Settings, Styles, W, is_on, settings_of
from .ooxml import ALTERNATIVES, A, M, Part, R, formula, graphic_blocks, open_package, whole_number
from .render import render
from .shadows import Shadows
from .symbol_fonts import in_font, sign_of

Changes: TypeAlias = Literal["accept", "reject", "show"]

_CHANGES: dict[str, Mark] = {"ins": "ins", "moveTo": "ins", "del": "del", "moveFrom": "del"}
_MARKS: dict[str, Mark] = {"b": "b", "i": "i", "u": "u", "strike": "s", "dstrike": "s"}
_SCRIPTS: dict[str, Mark] = {"superscript": "sup", "subscript": "sub"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOTES = {"footnoteReference": "footnote", "endnoteReference": "endnote", "commentReference": "comment"}
_LINK_FIELD = re.compile(r'\s*HYPERLINK\s+"([^"]+)"')
_INDENTED_LIST = re.compile(r"list (?:bullet|number) ([2-5])")
_PLAIN = Span("")


@dataclass
class _Field:
    code: str = ""
    showing: bool = False


def read_docx(
    path: Path, markdown: bool = False, changes: Changes = "accept", about: bool = False
) -> Document:
    """Headers, the body, footers, then notes and comments. `about` adds the file's properties."""
    with open_package(path) as package:
        reader = _Reader(main := package.main(), changes)
        text = render(reader.read(), markdown)
        metadata: dict[str, Any] = {"format": "docx", **reader.counts}
        scans: dict[int | None, list[bytes]] = {} if text else {None: main.pictures()}
        return Document([Page(text)], metadata | (package.properties() if about else {}), scans)


class _Reader:
    def __init__(self, document: Part, changes: Changes) -> None:
        self._document = self._part = document
        self._dropped = {"accept": "del", "reject": "ins"}.get(changes)
        self._styles = Styles(document)
        self._labels: dict[tuple[str, str | None], str] = {}
        self._fields: list[_Field] = []
        self._floating: list[Block] = []
        self._shadows = Shadows()
        self._style: str | None = None
        self.counts: Counter[str] = Counter()

    @cached_property
    def _numbering(self) -> Numbering:
        return Numbering(ListDefinitions(self._document, self._styles).find)

    def read(self) -> Iterator[Block]:
        yield from self._margins("header")
        yield from self._story(self._document, self._document.root)
        yield from self._margins("footer")
        for kind in _NOTES.values():
            if any(cited == kind for cited, _ in self._labels):
                yield from self._notes(kind)

    def _story(self, part: Part, container: Element) -> Iterator[Block]:
        self._part, self._fields = part, []
        return self._blocks(container)

    def _margins(self, kind: str) -> Iterator[Block]:
        """Each different header or footer once, unless it is only the page's number."""
        seen = set()
        for part in self._document.related(kind):
            blocks = list(self._story(part, part.root))
            text = render(blocks, False)
            is_page_number = text.strip("-\t\n ").isdigit() and any(
                code.tag in (f"{W}instrText", f"{W}fldSimple", f"{W}pgNum") for code in part.root.iter()
            )
            if text not in seen and not is_page_number:
                seen.add(text)
                yield from blocks

    def _notes(self, kind: str) -> Iterator[Block]:
        for part in self._document.related(f"{kind}s"):
            notes = {note.get(f"{W}id"): note for note in part.root}
            for (cited, key), label in list(self._labels.items()):
                if cited == kind and (note := notes.get(key)) is not None:
                    author = note.get(f"{W}author")
                    spans = flatten(self._story(part, note))
                    first = next((at for at, span in enumerate(spans) if span.text.strip()), 0)
                    spans = [
                        *(span._replace(text=span.text.lstrip()) for span in spans[first : first + 1]),
                        *spans[first + 1 :],
                    ]
                    yield Paragraph([Span(f"{author}: " if author else ""), *spans], marker=f"{label}:")

    def _blocks(self, container: Element) -> Iterator[Block]:
        carried: list[Span] = []
        for element in self._children(container, "p", "tbl", "altChunk"):
            if element.tag != f"{W}p":
                yield Paragraph(carried)
                yield from [self._table(element)] if element.tag == f"{W}tbl" else self._merged_in(element)
                carried = []
                continue
            properties = element.find(f"{W}pPr")
            own = settings_of(properties)
            outer = self._floating, self._style, self._shadows
            self._floating, self._style, self._shadows = [], own.get("pStyle"), Shadows()
            self._inline(element, _PLAIN, carried)
            floating, (self._floating, self._style, self._shadows) = self._floating, outer
            # Where the paragraph's own mark is deleted, its words run on into the next.
            if properties is None or not self._is_dropped(properties.find(f"{W}rPr")):
                yield self._paragraph(carried, self._styles.resolve(own.get("pStyle"), "pPr") | own)
                carried = []
            yield from floating
        yield Paragraph(carried)

    def _merged_in(self, chunk: Element) -> list[Block]:
        """What Word merges in when it opens the file. Exports from web pages have all their text there."""
        from .docx_chunks import chunk_blocks

        package, name = self._part.package, self._part.address(chunk.get(f"{R}id"))
        blocks = chunk_blocks(name, package.read(name)) if name in package else None
        if blocks is None:
            self.counts["embedded_files_left_out"] += 1
        return blocks or []

    def _children(self, container: Element, *names: str) -> Iterator[Element]:
        """Also those inside wrappers, such as content controls."""
        for child in container:
            name = child.tag[len(W) :]
            if name in names:
                yield child
            elif child.tag == ALTERNATIVES:
                yield from (inner for choice in child[:1] for inner in self._children(choice, *names))
            elif len(child) and not name.endswith("Pr") and _CHANGES.get(name, "") != self._dropped:
                yield from self._children(child, *names)

    def _is_dropped(self, properties: Element | None) -> bool:
        return any(_CHANGES.get(name, "") == self._dropped for name in settings_of(properties))

    def _paragraph(self, spans: list[Span], settings: Settings) -> Paragraph:
        marker, depth = self._numbering.next_marker(settings) if "numId" in settings else ("", 0)
        level = whole_number(settings.get("outlineLvl"), 9) + 1
        style = settings.get("name", "")
        if depth and (indented := _INDENTED_LIST.fullmatch(style)):
            depth = max(depth, int(indented[1]))
        is_code = style in ("source code", "html preformatted")
        return Paragraph(spans, level if level < 10 else 0, marker, depth, style.endswith("quote"), is_code)

    def _table(self, table: Element) -> Table:
        rows, size = [], 0
        for row in self._children(table, "tr"):
            if self._is_dropped(properties := row.find(f"{W}trPr")):
                self.counts["tracked_changes"] += 1
                continue
            skipped = whole_number(settings_of(properties).get("gridBefore"))
            check_cells(size := size + skipped)
            cells: list[list[Span]] = [[]] * skipped
            for cell in self._children(row, "tc"):
                width = max(whole_number(settings_of(cell.find(f"{W}tcPr")).get("gridSpan")), 1)
                check_cells(size := size + width)
                cells += [flatten(self._blocks(cell)), *[[]] * (width - 1)]
            rows.append(cells)
        return Table(rows)

    def _inline(self, container: Element, look: Span, spans: list[Span]) -> None:
        for child in container:
            name = child.tag[len(W) :]
            if name == "r" and child.tag == f"{W}r":
                self._run(child, look, spans)
            elif change := _CHANGES.get(name):
                self.counts["tracked_changes"] += 1
                if change != self._dropped:
                    self._inline(
                        child, look if self._dropped else look._replace(marks=look.marks | {change}), spans
                    )
            elif name in ("hyperlink", "fldSimple"):
                in_field = _LINK_FIELD.match(child.get(f"{W}instr", ""))
                address = in_field[1] if in_field else self._part.address(child.get(f"{R}id"))
                if address and (anchor := child.get(f"{W}anchor")):
                    address += f"#{anchor}"
                self._inline(child, look._replace(link=address or look.link), spans)
            elif child.tag == f"{M}oMath":
                spans.append(look._replace(text=formula(child)))
            elif child.tag == ALTERNATIVES:
                for choice in child[:1]:
                    self._inline(choice, look, spans)
            elif not name.endswith("Pr"):
                self._inline(child, look, spans)

    def _run(self, run: Element, look: Span, spans: list[Span]) -> None:
        own = settings_of(run.find(f"{W}rPr"))
        settings = (
            self._styles.resolve(self._style, "rPr") | self._styles.resolve(own.get("rStyle"), "rPr") | own
        )
        marks = look.marks.union(
            mark for name, mark in _MARKS.items() if name in settings and is_on(settings, name)
        )
        if script := _SCRIPTS.get(settings.get("vertAlign", "")):
            marks |= {script}
        is_hidden = is_on(settings, "vanish")
        for child in run:
            name = child.tag[len(W) :]
            if name == "rPr":
                continue
            if name in _NOTES:
                spans.append(Span(self._label(_NOTES[name], child.get(f"{W}id")), frozenset(["note"])))
            elif not (text := self._content(name, child, settings.get("font"))) or not all(
                each.showing for each in self._fields
            ):
                continue
            elif is_hidden:
                self.counts["hidden_characters_left_out"] += len(text)
            else:
                in_field = _LINK_FIELD.match(self._fields[-1].code) if self._fields else None
                spans.append(Span(text, marks, in_field[1] if in_field else look.link))

    def _content(self, name: str, element: Element, font: str | None) -> str:
        if name in ("t", "delText"):
            return in_font(element.text or "", font)
        if name == "fldChar":
            return self._step_field(element)
        if name in ("instrText", "delInstrText") and self._fields:
            self._fields[-1].code = (self._fields[-1].code + (element.text or ""))[:4000]
        elif name == "sym":
            code = element.get(f"{W}char", "")[-2:]
            is_code = re.fullmatch("[0-9a-fA-F]{2}", code)
            return sign_of(int(code, 16) if is_code else 0, element.get(f"{W}font"))
        elif name == "ruby":
            return "".join(text.text or "" for text in element.findall(f"{W}rubyBase//{W}t"))
        elif len(element):
            self._drawing(element)
        return _CHARACTERS.get(name, "")

    def _step_field(self, mark: Element) -> str:
        """A field is a code and then its last result. A form's box or list keeps its value in the code."""
        step = mark.get(f"{W}fldCharType")
        if step == "begin":
            box, menu = mark.find(f"{W}ffData/{W}checkBox"), mark.find(f"{W}ffData/{W}ddList")
            state = settings_of(menu if box is None else box)
            self._fields.append(_Field(showing=box is not None or menu is not None))
            if box is not None:
                return "☒" if is_on(state, "checked" if "checked" in state else "default") else "☐"
            entries = [entry.get(VALUE, "") for entry in mark.iter(f"{W}listEntry")]
            return "".join(entries[whole_number(state.get("result", state.get("default"))) :][:1])
        if self._fields and step == "separate":
            self._fields[-1].showing = True
        elif self._fields:
            self._fields.pop()
        return ""

    def _drawing(self, element: Element, place: Place = NOWHERE) -> None:
        place = place.within(element)
        # Word stores each text box twice, the second time for older programs.
        for child in element[:1] if element.tag == ALTERNATIVES else element:
            if child.tag == f"{W}txbxContent":
                blocks = list(self._blocks(child))
                if not self._shadows.is_copy((place.origin, render(blocks, False)), *place.frame):
                    self._floating += blocks
                continue
            if child.tag == f"{A}graphicData":
                self._floating += graphic_blocks(self._part, child)
            elif child.tag.endswith(("}blip", "}imagedata")):
                self.counts["pictures_left_out"] += 1
                self._floating += self._part.drawn_text(child.get(f"{R}embed") or child.get(f"{R}id"))
            elif child.tag.endswith("}OLEObject"):
                self.counts["embedded_files_left_out"] += 1
            self._drawing(child, place)

    def _label(self, kind: str, key: str | None) -> str:
        if (kind, key) not in self._labels:
            self.counts[f"{kind}s"] += 1
            prefix = "" if kind == "footnote" else f"{kind}-"
            self._labels[kind, key] = f"[^{prefix}{self.counts[f'{kind}s']}]"
        return self._labels[kind, key]
