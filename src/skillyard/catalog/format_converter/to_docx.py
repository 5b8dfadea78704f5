"""Write a draft as a Word document."""

import re
import zipfile
from html import escape
from itertools import count
from pathlib import Path
from typing import NamedTuple

from skillyard import SkillLimitError
from skillyard.toolkit.documents.blocks import Span

from . import docx_parts as parts
from .pictures import EMUS_PER_POINT, bitmap, stand_in
from .tree import (
    Block,
    Code,
    Draft,
    Grid,
    Inline,
    Items,
    Note,
    Picture,
    Quote,
    Text,
    column_widths,
    is_right_to_left,
    words,
)

# In twentieths of a point.
_PAPERS = {"a4": (11906, 16838), "letter": (12240, 15840)}
_MARGIN, _CHARACTER = 1240, 115
_MAX_COLUMNS = 63
_NOT_XML = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]")
_RIGHT_TO_LEFT = re.compile(
    "([\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc](?:[\\W\\d]*[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc])*)"
)
_NOTE_MARK = '<w:r><w:rPr><w:rStyle w:val="FootnoteReference"/></w:rPr>{}</w:r>'


class _Place(NamedTuple):
    style: str = ""
    indent: int = 0
    level: int = -1
    """Of the list that it lies in."""


def write_docx(draft: Draft, path: Path, paper: str) -> None:
    writer = _Writer(draft, *_PAPERS[paper])
    contents = {
        "document": f"<w:body>{writer.body()}</w:body>",
        "styles": parts.STYLES,
        "numbering": parts.LIST_KINDS + "".join(writer.lists),
        "settings": parts.SETTINGS,
        "footnotes": parts.SEPARATORS + "".join(writer.notes),
    }
    own = {(f"{parts.RELATIONSHIPS}/{name}", f"{name}.xml"): name for name in parts.WORD_PARTS}
    top = {
        (f"{parts.RELATIONSHIPS}/officeDocument", "word/document.xml"): "main",
        (f"{parts.SCHEMAS}/package/2006/relationships/metadata/core-properties", "docProps/core.xml"): "core",
    }
    files = {
        "[Content_Types].xml": parts.CONTENT_TYPES,
        "_rels/.rels": _relationships(top),
        "docProps/core.xml": f'<coreProperties xmlns="{parts.SCHEMAS}/package/2006/metadata/core-properties">'
        f'<title xmlns="http://purl.org/dc/elements/1.1/">{escape(draft.title)}</title></coreProperties>',
        "word/_rels/document.xml.rels": _relationships(own | writer.relations),
        "word/_rels/footnotes.xml.rels": _relationships(writer.relations),
    } | {
        f"word/{name}.xml": f"<w:{name} {parts.NAMESPACES}>{xml}</w:{name}>" for name, xml in contents.items()
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in files.items():
            xml, dropped = _NOT_XML.subn("", xml)
            draft.left_out["control_characters"] += dropped
            archive.writestr(name, f'<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n{xml}')
        for content, name in writer.media.items():
            archive.writestr(f"word/{name}", content, zipfile.ZIP_STORED)


def _relationships(relations: dict[tuple[str, str], str]) -> str:
    entries = "".join(
        f'<Relationship Id="{key}" Type="{kind}" Target="{escape(target)}"'
        + (' TargetMode="External"/>' if kind.endswith("hyperlink") else "/>")
        for (kind, target), key in relations.items()
    )
    return f'<Relationships xmlns="{parts.SCHEMAS}/package/2006/relationships">{entries}</Relationships>'


class _Writer:
    def __init__(self, draft: Draft, width: int, height: int) -> None:
        self._draft = draft
        tables = (block for block in draft.blocks if isinstance(block, Grid))
        self._landscape = any(
            sum(column_widths(grid, 0)) * _CHARACTER * 0.8 > width - 2 * _MARGIN for grid in tables
        )
        self._width, self._height = (height, width) if self._landscape else (width, height)
        self._drawings = count(1)
        self.lists: list[str] = []
        self.notes: list[str] = []
        self.media: dict[bytes, str] = {}
        self.relations: dict[tuple[str, str], str] = {}

    def body(self) -> str:
        turned = ' w:orient="landscape"' * self._landscape
        margins = " ".join(f'w:{side}="{_MARGIN}"' for side in ("top", "right", "bottom", "left"))
        return (self._blocks(self._draft.blocks, _Place()) or "<w:p/>") + (
            f'<w:sectPr><w:pgSz w:w="{self._width}" w:h="{self._height}"{turned}/>'
            f'<w:pgMar {margins} w:header="600" w:footer="600" w:gutter="0"/></w:sectPr>'
        )

    def _blocks(self, blocks: list[Block], place: _Place) -> str:
        return "".join(self._block(block, place) for block in blocks)

    def _block(self, block: Block, place: _Place) -> str:
        match block:
            case Text(inlines, heading):
                return self._paragraph(
                    inlines, place._replace(style=f"Heading{heading}") if heading else place
                )
            case Code(text):
                return self._paragraph([Span(text.expandtabs(4))], place._replace(style="SourceCode"))
            case Quote(blocks):
                return self._blocks(blocks, _Place("Quote", place.indent + parts.INDENT // 2, place.level))
            case Items():
                return self._list(block, place)
            case Grid():
                return self._table(block, place)
        return parts.RULE

    def _paragraph(
        self, inlines: list[Inline], place: _Place, numbering: str = "", lead: str = "", align: str = ""
    ) -> str:
        style = place.style and f'<w:pStyle w:val="{place.style}"/>'
        direction = "<w:bidi/>" * is_right_to_left(words(inlines))
        hanging = f' w:hanging="{parts.INDENT * 3 // 4}"' * bool(numbering)
        indent = f'<w:ind w:left="{place.indent}"{hanging}/>' * bool(place.indent)
        settings = style + numbering + direction + indent + (align and f'<w:jc w:val="{align}"/>')
        room = self._width - 2 * _MARGIN - place.indent
        runs = "".join(self._inline(inline, room) for inline in inlines)
        return f"<w:p><w:pPr>{settings}</w:pPr>{lead}{runs}</w:p>"

    def _led(self, blocks: list[Block], place: _Place, numbering: str = "", lead: str = "") -> str:
        """Blocks whose first paragraph bears a list's or a note's mark."""
        first, rest = (
            (blocks[0], blocks[1:]) if blocks and isinstance(blocks[0], Text) else (Text([]), blocks)
        )
        own = place._replace(style=f"Heading{first.heading}") if first.heading else place
        return self._paragraph(first.inlines, own, numbering, lead) + self._blocks(rest, place)

    def _list(self, block: Items, outer: _Place) -> str:
        place = _Place(outer.style or "ListParagraph", outer.indent + parts.INDENT, min(outer.level + 1, 8))
        if block.labels:
            return "".join(
                self._led(item, place, self._numbering(place.level, 1, label))
                for item, label in zip(block.items, block.labels, strict=True)
            )
        numbering = self._numbering(place.level, block.start)
        return "".join(self._led(item, place, numbering) for item in block.items)

    def _numbering(self, level: int, start: int | None, label: str = "") -> str:
        number = len(self.lists) + 1
        own = label and (
            f'<w:lvl w:ilvl="{level}"><w:numFmt w:val="decimal"/><w:lvlText w:val="{escape(label)}"/></w:lvl>'
        )
        restart = f'<w:lvlOverride w:ilvl="{level}"><w:startOverride w:val="{start}"/>{own}</w:lvlOverride>'
        kind = '<w:abstractNumId w:val="0"/>' if start is None else f'<w:abstractNumId w:val="1"/>{restart}'
        self.lists.append(f'<w:num w:numId="{number}">{kind}</w:num>')
        return f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{number}"/></w:numPr>'

    def _table(self, grid: Grid, place: _Place) -> str:
        if len(grid.aligns) > _MAX_COLUMNS:
            raise SkillLimitError(
                f"A table has {len(grid.aligns):,} columns, and Word holds {_MAX_COLUMNS}. Choose pdf."
            )
        room = max(self._width - 2 * _MARGIN - place.indent, 2000)
        shares = column_widths(grid, room / _CHARACTER)
        scale = min(1, round(room / _CHARACTER / sum(shares), 3))
        size = max(parts.SMALLEST_CELL_SIZE, int(parts.CELL_SIZE * scale))
        widths = [round(share * _CHARACTER * scale) for share in shares]
        rows = "".join(
            "<w:tr>"
            + "<w:trPr><w:tblHeader/></w:trPr>" * (not number)
            + "".join(
                f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/></w:tcPr>'
                f"{self._paragraph(cell, _Place(f'Table{size}'), align=align)}</w:tc>"
                for cell, width, align in zip(row, widths, grid.aligns, strict=True)
            )
            + "</w:tr>"
            for number, row in enumerate(grid.rows)
        )
        columns = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
        # Without a paragraph after it, a table would merge with the next.
        return (
            f'<w:tbl><w:tblPr><w:tblStyle w:val="TableGrid"/><w:tblW w:w="{sum(widths)}" w:type="dxa"/>'
            f'<w:tblInd w:w="{place.indent}" w:type="dxa"/><w:tblLook w:val="0020" w:firstRow="1"/>'
            f"</w:tblPr><w:tblGrid>{columns}</w:tblGrid>{rows}</w:tbl>"
            '<w:p><w:pPr><w:spacing w:after="0"/></w:pPr></w:p>'
        )

    def _relation(self, kind: str, target: str) -> str:
        return self.relations.setdefault((f"{parts.RELATIONSHIPS}/{kind}", target), f"r{len(self.relations)}")

    def _inline(self, inline: Inline, room: int) -> str:
        if isinstance(inline, Note):
            if inline.blocks is None:
                return _NOTE_MARK.format(f"<w:t>{inline.number}</w:t>")
            lead = _NOTE_MARK.format("<w:footnoteRef/>") + '<w:r><w:t xml:space="preserve"> </w:t></w:r>'
            note = self._led(inline.blocks, _Place("FootnoteText"), lead=lead)
            self.notes.append(f'<w:footnote w:id="{inline.number}">{note}</w:footnote>')
            return _NOTE_MARK.format(f'<w:footnoteReference w:id="{inline.number}"/>')
        if isinstance(inline, Picture):
            if image := bitmap(inline, (max(room, 2000) / 20, (self._height - 3 * _MARGIN) / 20)):
                name = self.media.setdefault(image.content, f"media/{len(self.media)}.{image.format}")
                size = (round(side * EMUS_PER_POINT) for side in (image.width, image.height))
                relation = self._relation("image", name)
                return parts.drawing(next(self._drawings), relation, escape(inline.description), *size)
            inline = stand_in(inline, self._draft.left_out)
        marks = inline.marks - {"sub"} if "sup" in inline.marks else inline.marks
        look = '<w:rStyle w:val="Hyperlink"/>' * bool(inline.link)
        look += "".join(xml for mark, xml in parts.MARKS.items() if mark in marks)
        pieces = enumerate(_RIGHT_TO_LEFT.split(inline.text))
        runs = "".join(_run(piece, look + "<w:rtl/>" * (at % 2)) for at, piece in pieces if piece)
        if not inline.link:
            return runs
        return f'<w:hyperlink r:id="{self._relation("hyperlink", inline.link)}">{runs}</w:hyperlink>'


def _run(text: str, look: str) -> str:
    start = '<w:t xml:space="preserve">'
    text = (
        escape(text, quote=False)
        .replace("\n", f"</w:t><w:br/>{start}")
        .replace("\t", f"</w:t><w:tab/>{start}")
    )
    return f"<w:r>{look and f'<w:rPr>{look}</w:rPr>'}{start}{text}</w:t></w:r>"
