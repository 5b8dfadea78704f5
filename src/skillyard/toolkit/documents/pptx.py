"""Reads a PowerPoint presentation."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from .blocks import BULLET, Block, Document, Mark, Page, Paragraph, Span, Table, flatten, has_text
from .docx_styles import spell_number
from .ooxml import (
    ALTERNATIVES,
    A,
    Part,
    R,
    drawn_lines,
    formula,
    frame_of,
    graphic_blocks,
    local_name,
    open_package,
    whole_number,
)
from .render import render
from .shadows import Shadows
from .symbol_fonts import in_font, private_codes_in_font

P = "{http://schemas.openxmlformats.org/presentationml/2006/main}"

_LEAST_BOX_SIZE = 24 * 12_700  # 24 points
_TITLES = ("title", "ctrTitle")
_FURNITURE = ("sldNum", "dt", "ftr", "hdr", "sldImg")
_LEFT_OUT = {f"{P}pic": "pictures_left_out", f"{P}oleObj": "embedded_files_left_out"}
_MARKS: dict[str, Mark] = {"b": "b", "i": "i", "u": "u", "strike": "s"}
_NUMBER_FORMS = {
    "alphaL": "lowerLetter",
    "alphaU": "upperLetter",
    "romanL": "lowerRoman",
    "romanU": "upperRoman",
}


def read_pptx(path: Path, markdown: bool = False) -> Document:
    pages, hidden = [], []
    margins: set[str] = set()
    scans: dict[int | None, list[bytes]] = {}
    left_out: Counter[str] = Counter()
    with open_package(path) as package:
        presentation = package.main()
        listed = dict.fromkeys(
            each.get(f"{R}id") for each in presentation.root.findall(f"{P}sldIdLst/{P}sldId")
        )
        for number, slide in enumerate(map(presentation.follow, listed), 1):
            own = render(_slide(slide, margins), markdown)
            shared = render(_from_master(slide, margins), markdown)
            pages.append(Page("\n\n".join(filter(None, [own, shared])), number))
            if not own:
                scans[number] = slide.pictures()
            left_out.update(_left_out(slide.root))
            if slide.root.get("show") in ("0", "false"):
                hidden.append(number)
    metadata = {"format": "pptx", "page_count": len(pages), **left_out}
    return Document(pages, metadata | ({"hidden_pages": hidden} if hidden else {}), scans)


def _left_out(container: Element) -> Iterator[str]:
    for child in container[:1] if container.tag == ALTERNATIVES else container:
        if child.tag in _LEFT_OUT:
            yield _LEFT_OUT[child.tag]
        elif child.tag != f"{P}sp":
            yield from _left_out(child)


def _slide(slide: Part, margins: set[str]) -> Iterator[Block]:
    """The title, the other shapes in their reading order, the speaker's notes and the comments."""
    for shape in sorted(_shapes(slide.root), key=lambda shape: _role(shape) not in _TITLES):
        if _role(shape) != "ftr":
            yield from _shape(slide, shape)
        elif (footer := "\n".join(drawn_lines(shape))) not in margins:
            margins.add(footer)
            yield from _paragraphs(slide, shape, False)
    shown = set()
    # PowerPoint 2007 keeps the picture of an embedded file in a drawing of its own.
    for part in (slide, *_old_drawings(slide)):
        for relation_id in {
            each.target: key for key, each in part.relations.items() if each.kind == "image"
        }.values():
            blocks = part.drawn_text(relation_id)
            if (text := render(blocks, False)) not in shown:
                shown.add(text)
                yield from blocks
    for notes in slide.related("notesSlide"):
        spans = flatten(
            block for shape in _shapes(notes.root) for block in _shape(notes, shape, bulleted=False)
        )
        if has_text(spans):
            yield Paragraph([Span("Notes: "), *spans])
    for comments in slide.related("comments"):
        for line in (*drawn_lines(comments.root), *(each.text for each in comments.root.iter(f"{P}text"))):
            yield Paragraph([Span(f"Comment: {line}" if line else "")])


def _old_drawings(slide: Part) -> list[Part]:
    """Only their relations, since VML is often not well-formed."""
    names = (each.target for each in slide.relations.values() if each.kind == "vmlDrawing")
    return [Part(slide.package, Element(""), slide.package.relations(name)) for name in names]


def _from_master(slide: Part, seen: set[str]) -> Iterator[Block]:
    """What a layout or a master prints on its slides, such as "Confidential", where it first shows."""
    part = slide
    for kind in ("slideLayout", "slideMaster"):
        names = [each.target for each in part.relations.values() if each.kind == kind]
        if (
            part.root.get("showMasterSp") in ("0", "false")
            or not names
            or names[0] in seen
            or names[0] not in part.package
        ):
            return
        seen.add(names[0])
        part = part.package.part(names[0])
        for shape in _shapes(part.root):
            if not _role(shape) and (text := "\n".join(drawn_lines(shape))) not in seen:
                seen.add(text)
                if not any(field.get("type") == "slidenum" for field in shape.iter(f"{A}fld")):
                    yield from _shape(part, shape)


def _shapes(container: Element) -> Iterator[Element]:
    """Without a box that lies on one with the same text, as a hand-made shadow does."""
    # A box that does not wrap may state any size, but within a group, sizes have a scale of their own.
    least = _LEAST_BOX_SIZE if container.tag == f"{P}spTree" else 0
    shadows = Shadows()
    for child in container[:1] if container.tag == ALTERNATIVES else container:
        if child.tag not in (f"{P}sp", f"{P}graphicFrame"):
            yield from _shapes(child)
            continue
        if (frame := frame_of(child)) and not _role(child):
            x, y, width, height = frame
            if shadows.is_copy(tuple(drawn_lines(child)), x, y, max(width, least), max(height, least)):
                continue
        yield child


def _role(shape: Element) -> str:
    placeholder = shape.find(f"*/{P}nvPr/{P}ph")
    return "" if placeholder is None else placeholder.get("type", "content")


def _shape(part: Part, shape: Element, bulleted: bool = True) -> Iterator[Block]:
    if (role := _role(shape)) in _TITLES:
        yield Paragraph(flatten(_paragraphs(part, shape, False)), heading=1)
    elif shape.tag == f"{P}sp" and role not in _FURNITURE:
        yield from _paragraphs(part, shape, bulleted and role == "content")
    for graphic in shape.iter(f"{A}graphicData"):
        rows = graphic.findall(f"{A}tbl/{A}tr")
        yield Table(
            [[flatten(_paragraphs(part, cell, False)) for cell in row.findall(f"{A}tc")] for row in rows]
        )
        yield from graphic_blocks(part, graphic)


def _paragraphs(part: Part, shape: Element, bulleted: bool) -> Iterator[Paragraph]:
    counts: dict[int, int] = {}
    for line in shape.iter(f"{A}p"):
        if not has_text(spans := [_span(part, child) for child in line]):
            continue
        settings = next(line.iter(f"{A}pPr"), Element(""))
        depth = whole_number(settings.get("lvl")) + 1
        previous = counts.get(depth)
        counts = {level: count for level, count in counts.items() if level < depth}
        if (numbered := settings.find(f"{A}buAutoNum")) is not None:
            counts[depth] = previous + 1 if previous else whole_number(numbered.get("startAt"), 1)
            form = numbered.get("type", "")
            marker = spell_number(counts[depth], _NUMBER_FORMS.get(form[:6], "")) + (
                ")" if "Paren" in form else "."
            )
        else:
            has_bullet = settings.find(f"{A}buChar") is not None
            marker = BULLET if has_bullet or (bulleted and settings.find(f"{A}buNone") is None) else ""
        yield Paragraph(spans, marker=marker, depth=depth if marker else 0)


def _span(part: Part, run: Element) -> Span:
    if (name := local_name(run)) == "br":
        return Span("\n")
    if name == "m":
        return Span("".join(map(formula, run)))
    look = next(run.iter(f"{A}rPr"), Element(""))
    marks = {
        mark for key, mark in _MARKS.items() if look.get(key, "0") not in ("0", "false", "none", "noStrike")
    }
    if (baseline := look.get("baseline", "0")).strip("0%"):
        marks.add("sub" if baseline.startswith("-") else "sup")
    links = (each.get(f"{R}id") for each in look.iter(f"{A}hlinkClick") if not each.get("action"))
    fonts = {each.tag: each.get("typeface") for each in look}
    text = private_codes_in_font(run.findtext(f"{A}t", ""), fonts.get(f"{A}sym"))
    text = in_font(text, fonts.get(f"{A}latin"))
    return Span(text, frozenset(marks), part.address(next(links, None)))
