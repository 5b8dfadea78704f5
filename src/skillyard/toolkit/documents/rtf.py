"""Reads Rich Text Format."""

import codecs
import re
from bisect import bisect_right
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

from skillyard import SkillLimitError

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
from .render import render
from .shadows import Shadows
from .symbol_fonts import in_font

MAX_DEPTH = 1000
_EDGE_TOLERANCE = 60  # Twips

_TOKEN = re.compile(
    rb"\\(?P<word>[a-zA-Z]{1,32})(?P<number>-?\d{1,10})? ?|\\'(?P<hex>[0-9a-fA-F]{2})|\\(?P<sign>.)"
    rb"|(?P<brace>[{}])|(?P<text>[^\\{}\r\n\0]+)",
    re.DOTALL,
)
_CHARACTERS = {
    "line": "\n",
    "tab": "\t",
    "emspace": " ",
    "enspace": " ",
    "qmspace": " ",
    "~": " ",
    "_": "-",
    "emdash": "\u2014",
    "endash": "\u2013",
    "bullet": "\u2022",
    "lquote": "\u2018",
    "rquote": "\u2019",
    "ldblquote": "\u201c",
    "rdblquote": "\u201d",
    "zwnj": "\u200c",
    "zwj": "\u200d",
    "nestcell": "; ",
    "nestrow": "\n",
}
_MARKS: dict[str, Mark] = {"b": "b", "i": "i", "ul": "u", "strike": "s", "striked": "s"}
_MARKS |= {"super": "sup", "sub": "sub", "deleted": "del"}
_MARKS_OFF = {"ulnone": {"u"}, "nosupersub": {"sup", "sub"}}
CODE_PAGES = {77: "mac-roman", 128: "cp932", 129: "cp949", 130: "johab", 134: "gbk", 136: "cp950"}
CODE_PAGES |= {161: "cp1253", 162: "cp1254", 163: "cp1258", 177: "cp1255", 178: "cp1256", 186: "cp1257"}
CODE_PAGES |= {204: "cp1251", 222: "cp874", 238: "cp1250", 254: "cp437", 255: "cp850"}
"""By the number that Windows gives to a font's character set."""
_CHARACTER_SETS = {"mac": "mac-roman", "pc": "cp437", "pca": "cp850"}
# The groups whose text does not stand in the running text, by where it goes. "" is nowhere.
_DESTINATIONS = {
    **dict.fromkeys(
        ("colortbl", "info", "pict", "nonshppict", "shprslt", "nonesttables", "sp", "xe", "tc"), ""
    ),
    **dict.fromkeys(("header", "headerl", "headerr", "headerf"), "header"),
    **dict.fromkeys(("footer", "footerl", "footerr", "footerf"), "footer"),
    **dict.fromkeys(("listtext", "pntext"), "marker"),
    **dict.fromkeys(("shptxt", "dptxbxtext"), "box"),
    "footnote": "footnote",
    "annotation": "comment",
    "atnauthor": "author",
    "fldinst": "field",
    "fonttbl": "fonts",
    "stylesheet": "styles",
}
_WRAPPERS = ("shpinst", "shppict", "do", "nesttableprops", "ud")
"""Marked as safe to skip, yet they hold text."""
_LEFT_OUT = {"pict": "pictures_left_out", "object": "embedded_files_left_out"}
_EDGES = ("shpleft", "shptop", "shpright", "shpbottom")
_LINK = re.compile(r'\s*HYPERLINK\s+"([^"]+)"')
_HEADING = re.compile(r"\s*(?:heading ([1-9])|title);?\s*", re.IGNORECASE)


@dataclass
class _Story:
    """A stream of text: the body, or a header, a note, a text box and so on."""

    kind: str
    blocks: list[Block] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    cells: list[list[Span]] = field(default_factory=list)
    cell_edges: list[int] = field(default_factory=list)
    """The right edge of each cell, as the latest row states them."""
    row_edges: list[list[int]] = field(default_factory=list)
    """Those of each row of the latest table."""
    marker: str = ""
    boxes: list[Block] = field(default_factory=list)
    shadows: Shadows = field(default_factory=Shadows)


@dataclass
class _Group:
    """What holds between a pair of braces."""

    story: _Story
    marks: frozenset[Mark] = frozenset()
    hidden: bool = False
    link: str = ""
    font: int | None = None
    stand_in_length: int = 1
    style: int = 0
    heading: int = 0
    list_level: int = 0
    in_table: bool = False
    is_nested_row: bool = False
    edges: tuple[int, ...] = (0, 0, 0, 0)
    """Of the shape that it lies in, in the order of `_EDGES`."""


def read_rtf(content: bytes, markdown: bool) -> Document:
    reader = _Reader()
    text = render(reader.read(content), markdown)
    # Characters beyond 16 bits are written as two halves.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    metadata = {"notes": ["The file is cut short, so its end is missing."]} if reader.is_cut_short else {}
    return Document([Page(text)], {**reader.counts, **metadata})


class _Reader:
    """Follows a file's control words, with a `_Group` for each brace that is open."""

    def __init__(self) -> None:
        self._groups = [_Group(_Story("body"))]
        self._encoding, self._default_font = "cp1252", 0
        self._font_encodings: dict[int | None, str] = {}
        self._font_names: dict[int | None, str] = {}
        self._headings: dict[int, int] = {}
        self._margins: dict[str, dict[str, list[Block]]] = {"header": {}, "footer": {}}
        self._notes: list[Block] = []
        self._author = ""
        self._undecoded = bytearray()
        self._to_skip = 0
        self.counts: Counter[str] = Counter()
        self.is_cut_short = True

    def read(self, content: bytes) -> list[Block]:
        at, is_optional = 0, False
        while self.is_cut_short and (token := _TOKEN.search(content, at)):
            at, sign = token.end(), token["sign"]
            if token["text"] or token["hex"] or sign in (b"\\", b"{", b"}"):
                data = token["text"] or sign or bytes.fromhex(token["hex"].decode())
                self._undecoded += data[self._to_skip :]
                self._to_skip = max(self._to_skip - len(data), 0)
                continue
            self._decode()
            if token["brace"]:
                self._open() if token["brace"] == b"{" else self._close()
            elif token["word"] == b"bin":
                at += max(int(token["number"] or 0), 0)
            elif sign != b"*":
                word = (token["word"] or sign).decode("latin-1")
                self._obey(word, int(token["number"] or 1), is_optional)
            # The star marks a whole group as safe to skip, but only at the group's start.
            is_optional = sign == b"*" and content[max(at - 6, 0) : at - 2].rstrip().endswith(b"{")
        self._decode()
        header, footer = (
            [block for each in kind.values() for block in each] for kind in self._margins.values()
        )
        return [*header, *self._finish(self._groups[0]), *footer, *self._notes]

    def _open(self) -> None:
        if len(self._groups) > MAX_DEPTH:
            raise SkillLimitError(f"The RTF nests more than {MAX_DEPTH:,} groups deep. Save it again.")
        self._groups.append(replace(self._groups[-1]))

    def _close(self) -> None:
        self._to_skip = 0
        group = self._groups.pop()
        outer, kind = self._groups[-1], group.story.kind
        if len(self._groups) == 1:
            self._groups, self.is_cut_short = [replace(group, story=outer.story)], False
        if group.story is outer.story or not kind:
            return
        blocks = self._finish(group)
        text = "".join(span.text for span in flatten(blocks)).strip()
        if kind in self._margins and not text.isdecimal():
            self._margins[kind][text] = blocks
        elif kind == "box":
            left, top, right, bottom = group.edges
            if not outer.story.boxes:
                outer.story.shadows = Shadows()
            if not outer.story.shadows.is_copy(text, left, top, right - left, bottom - top):
                outer.story.boxes += blocks
        elif kind == "marker":
            outer.story.marker = text if re.search(r"\d|\w[.)]", text) else BULLET
        elif kind == "author":
            self._author = text
        elif kind == "field" and (link := _LINK.match(text)):
            outer.link = link[1]
        elif kind in ("footnote", "comment"):
            self.counts[f"{kind}s"] += 1
            label = f"[^{'comment-' * (kind == 'comment')}{self.counts[f'{kind}s']}]"
            author = f"{self._author}: " if kind == "comment" and self._author else ""
            outer.story.spans.append(Span(label, frozenset(["note"])))
            self._notes.append(Paragraph([Span(author), *flatten(blocks)], marker=f"{label}:"))

    def _obey(self, word: str, number: int, is_optional: bool) -> None:
        group = self._groups[-1]
        if not group.story.kind:
            return
        if word in _LEFT_OUT:
            self.counts[_LEFT_OUT[word]] += 1
        if word in _DESTINATIONS or (is_optional and word not in _WRAPPERS):
            self._groups[-1] = replace(
                group,
                story=_Story(_DESTINATIONS.get(word, "")),
                marks=frozenset(),
                hidden=False,
                in_table=False,
            )
        elif word == "u":
            self._write(chr(number % 0x10000))
            self._to_skip = group.stand_in_length
        elif word in _CHARACTERS:
            self._write(_CHARACTERS[word])
        elif word in ("par", "sect", "page", "\n", "\r"):
            self._write("\n") if group.in_table else self._end_paragraph(group)
        elif word in ("cell", "row"):
            self._end_cell(group.story) if word == "cell" else self._end_row(group.story)
        elif word in _MARKS:
            group.marks = group.marks | {_MARKS[word]} if number else group.marks - {_MARKS[word]}
        else:
            self._set(group, word, number)

    def _set(self, group: _Group, word: str, number: int) -> None:
        match word:
            case "ulnone" | "nosupersub":
                group.marks -= _MARKS_OFF[word]
            case "plain":
                group.marks, group.hidden, group.font = frozenset(), False, None
            case "pard":
                group.heading, group.list_level, group.in_table = 0, 0, False
            case "v":
                group.hidden = bool(number)
            case "trowd" if not group.is_nested_row:
                group.story.cell_edges = []
            case "cellx" if not group.is_nested_row:
                group.story.cell_edges.append(number)
            case "nesttableprops":
                group.is_nested_row = True
            case "intbl":
                group.in_table = True
            case "ilvl":
                group.list_level = min(max(number, 0), 8)
            case "s":
                group.style, group.heading = number, self._headings.get(number, 0)
            case "outlinelevel":
                group.heading = number + 1 if 0 <= number < 9 else 0
            case "shp" | "shpgrp":  # The shapes within a group state their places in another way.
                group.edges = (0, 0, 0, 0)
            case _ if word in _EDGES:
                group.edges = tuple(
                    number if each == word else old for each, old in zip(_EDGES, group.edges, strict=True)
                )
            case "uc":
                group.stand_in_length = max(number, 0)
            case "f":
                group.font = number
            case "deff":
                self._default_font = number
            case "fcharset" if number in CODE_PAGES:
                self._font_encodings[group.font] = CODE_PAGES[number]
            case "mac" | "pc" | "pca":
                self._encoding = _CHARACTER_SETS[word]
            case "ansicpg":
                with suppress(LookupError):
                    self._encoding = codecs.lookup(f"cp{number}").name

    def _decode(self) -> None:
        if self._undecoded:
            font = self._groups[-1].font
            encoding = self._font_encodings.get(self._default_font if font is None else font, self._encoding)
            self._write(self._undecoded.decode(encoding, "replace"))
            self._undecoded.clear()

    def _write(self, text: str) -> None:
        group = self._groups[-1]
        if group.story.kind == "fonts":
            self._font_names[group.font] = text.partition(";")[0].strip() or self._font_names.get(
                group.font, ""
            )
        elif group.story.kind == "styles":
            if heading := _HEADING.fullmatch(text):
                self._headings[group.style] = int(heading[1] or 1)
        elif not group.story.kind:
            return
        elif "del" in group.marks:
            self.counts["tracked_changes"] += 1
        elif group.hidden:
            self.counts["hidden_characters_left_out"] += len(text)
        else:
            shown = in_font(text, self._font_names.get(group.font))
            group.story.spans.append(Span(shown, group.marks, group.link))

    def _end_paragraph(self, group: _Group) -> None:
        story = group.story
        self._end_row(story)
        _align_last_table(story)
        depth = group.list_level + 1 if story.marker else 0
        story.blocks += [Paragraph(story.spans, group.heading, story.marker, depth), *story.boxes]
        story.spans, story.marker, story.boxes = [], "", []

    def _end_cell(self, story: _Story) -> None:
        story.cells.append(flatten([Paragraph(story.spans, marker=story.marker), *story.boxes]))
        story.spans, story.marker, story.boxes = [], "", []

    def _end_row(self, story: _Story) -> None:
        if story.cells:
            if not (story.blocks and isinstance(table := story.blocks[-1], Table)):
                story.blocks.append(table := Table([]))
            table.rows.append(story.cells)
            story.row_edges.append(story.cell_edges[:])
            story.cells = []

    def _finish(self, group: _Group) -> list[Block]:
        if has_text(group.story.spans) or group.story.cells or group.story.boxes:
            self._end_paragraph(group)
        _align_last_table(group.story)
        return group.story.blocks


def _align_last_table(story: _Story) -> None:
    """A cell that spans columns is only wider. Follow it with an empty one for each edge that it passes."""
    row_edges, story.row_edges = story.row_edges, []
    if not (row_edges and isinstance(table := story.blocks[-1], Table)):
        return
    finest = max(row_edges, key=len)
    columns = sorted(finest)
    check_cells(len(columns) * len(row_edges))
    for row, edges in zip(table.rows[-len(row_edges) :], row_edges, strict=True):
        if len(row) == len(edges) < len(columns):
            cells, row[:] = row[:], []
            for cell, edge in zip(cells, edges, strict=True):
                row.append(cell)
                row += [[]] * (bisect_right(columns, edge + _EDGE_TOLERANCE) - len(row))
