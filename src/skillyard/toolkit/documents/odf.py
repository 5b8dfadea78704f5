"""Reads OpenDocument text and presentations."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from skillyard import SkillLimitError, SkillValidationError

from .blocks import (
    BULLET,
    MAX_CELLS,
    Block,
    Document,
    Mark,
    Page,
    Paragraph,
    Span,
    Table,
    flatten,
    has_text,
)
from .docx_styles import NUMBER_FORMS, spell_number
from .ooxml import Package, local_name, open_package, whole_number
from .render import render
from .shadows import Shadows, points
from .symbol_fonts import in_font

_MAX_INHERITANCE = 30
_MAX_SPACES = 200
_LEAST_BOX_HEIGHT = 24
_NUMBERED_FONT = re.compile(r"(?<=[a-z])\d+$")  # A font that is declared twice is named as in "Symbol1".
_CHARACTERS = {"tab": "\t", "line-break": "\n"}
# Deleted text lies in "tracked-changes", and "number" repeats a list's marker.
_UNSEEN = {"tracked-changes", "number", "forms", "title", "desc", "ruby-text", "page-number", "binary-data"}
_FURNITURE = ("page-number", "date-time", "footer", "header", "page")


def read_odf(path: Path, kind: str, markdown: bool) -> Document:
    with open_package(path) as package:
        if "META-INF/manifest.xml" in package and b"encryption-data" in package.read("META-INF/manifest.xml"):
            raise SkillValidationError(f"{path.name!r} is locked with a password. Save a copy without one.")
        reader = _Reader(package)
        document = Document([])
        slides = list(_named(reader.content, "body", "presentation", "page"))
        for number, slide in enumerate(slides, 1) if kind == "odp" else [(None, reader.content)]:
            blocks = reader.slide(slide) if number else reader.text()
            text = render([*blocks, *reader.take_notes()], markdown)
            shared = render(reader.master_text(slide), markdown) if number else ""
            document.pages.append(Page("\n\n".join(filter(None, [text, shared])), number))
            if not text:
                addresses = (_get(each, "href") for each in slide.iter() if local_name(each) == "image")
                document.scans[number] = package.read_pictures(addresses)
        document.metadata.update(reader.counts)
        if kind == "odp":
            document.metadata["page_count"] = len(slides)
            if hidden := [at for at, slide in enumerate(slides, 1) if reader.is_hidden(slide)]:
                document.metadata["hidden_pages"] = hidden
        return document


def _attributes(element: Element) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.attrib.items()}


def _get(element: Element, name: str) -> str:
    return _attributes(element).get(name, "")


def _named(parent: Element, name: str, *deeper: str) -> Iterator[Element]:
    """The elements at a path of names, whatever their namespaces."""
    for child in parent:
        if local_name(child) == name:
            yield from _named(child, *deeper) if deeper else [child]


def _once(elements: Iterable[Element]) -> Iterator[Element]:
    shadows = Shadows()
    return (element for element in elements if not _is_copy(element, shadows))


def _is_copy(shape: Element, shadows: Shadows) -> bool:
    if ":drawing:" not in shape.tag or "x" not in (given := _attributes(shape)):
        return False
    if given.get("anchor-type") == "as-char" or not (text := "".join(shape.itertext()).strip()):
        return False
    frame = [points(given.get(name, "")) for name in ("x", "y", "width", "height")]
    # A box that grows with its text states only its least height.
    frame[3] = frame[3] or _LEAST_BOX_HEIGHT
    return shadows.is_copy((text, given.get("anchor-type"), given.get("anchor-page-number")), *frame)


class _Reader:
    """Walks one file. It holds the styles, the lists' counters and the notes that have been cited so far."""

    def __init__(self, package: Package) -> None:
        self.content = package.part("content.xml").root
        self._shared = package.part("styles.xml").root if "styles.xml" in package else Element("")
        self._styles = self._styles_of(self._shared) | self._styles_of(self.content)
        self._looks: dict[str, dict[str, str]] = {}
        self._counters: dict[str, dict[int, int]] = {}
        self._notes: list[Block] = []
        self._footers: set[str] = set()
        self._masters: set[str] = set()
        self._copied = 0
        self.counts: Counter[str] = Counter()

    @staticmethod
    def _styles_of(root: Element) -> dict[str, Element]:
        groups = (*_named(root, "styles"), *_named(root, "automatic-styles"))
        return {_get(style, "name"): style for group in groups for style in group}

    def text(self) -> Iterator[Block]:
        yield from self._margins("header")
        for body in _named(self.content, "body"):
            yield from self._blocks(body)
        yield from self._margins("footer")

    def slide(self, slide: Element) -> Iterator[Block]:
        for shape in _once(sorted(slide, key=lambda shape: _get(shape, "class") != "title")):
            blocks = self._blocks([shape])
            if _get(shape, "class") == "title":
                yield Paragraph(flatten(blocks), heading=1)
            elif local_name(shape) != "notes":
                yield from blocks
            elif has_text(spans := flatten(blocks)):
                yield Paragraph([Span("Notes: "), *spans])
        for footer in _named(self.content, "body", "presentation", "footer-decl"):
            if _get(footer, "name") == _get(slide, "use-footer-name") and footer.text not in self._footers:
                self._footers.add(footer.text or "")
                yield Paragraph([Span(footer.text or "")])

    def master_text(self, slide: Element) -> Iterator[Block]:
        """What the master prints on its slides, such as "Confidential", where it first shows."""
        has_footer = self._look(_get(slide, "style-name")).get("display-footer") == "true"
        for master in _named(self._shared, "master-styles", "master-page"):
            if (name := _get(master, "name")) == _get(
                slide, "master-page-name"
            ) and name not in self._masters:
                self._masters.add(name)
                for shape in master:
                    if _get(shape, "class") in ("", "footer" * has_footer) and local_name(shape) != "notes":
                        yield from self._blocks(shape.iterfind(".//{*}p"))

    def take_notes(self) -> list[Block]:
        notes, self._notes = self._notes, []
        return notes

    def is_hidden(self, element: Element) -> bool:
        look = self._look(_get(element, "style-name")) | _attributes(element)
        return look.get("display") == "none" or look.get("visibility") == "hidden"

    def _margins(self, kind: str) -> list[Block]:
        """Each different header or footer once. They have automatic styles of their own."""
        outer = self._styles, self._looks
        self._styles, self._looks = self._styles_of(self._shared), {}
        pages = _named(self._shared, "master-styles", "master-page")
        margins = [list(self._blocks(each)) for page in pages for each in page if kind in local_name(each)]
        self._styles, self._looks = outer
        return [block for each in {render(each, False): each for each in margins}.values() for block in each]

    def _look(self, style_name: str) -> dict[str, str]:
        """A style's properties, with all that it inherits."""
        if style_name not in self._looks:
            look: dict[str, str] = {}
            name = style_name
            for _ in range(_MAX_INHERITANCE):
                if not name or (style := self._styles.get(name)) is None:
                    break
                for properties in style:
                    look = _attributes(properties) | look
                name = _get(style, "parent-style-name")
            self._looks[style_name] = look
        return self._looks[style_name]

    def _blocks(self, elements: Iterable[Element], list_style: str = "", depth: int = 0) -> Iterator[Block]:
        for element in _once(elements):
            name = local_name(element)
            if name == "tracked-changes" and len(element):
                self.counts["tracked_changes"] += len(element)
            if name in _UNSEEN or _get(element, "class") in _FURNITURE:
                continue
            if name in ("p", "h"):
                spans: list[Span] = []
                floating: list[Block] = []
                self._inline(element, {}, "", spans, floating)
                level = whole_number(_get(element, "outline-level"), 1) if name == "h" else 0
                yield Paragraph(spans, level or int(_get(element, "style-name") == "Title"), depth=depth)
                yield from floating
            elif name == "section" and self.is_hidden(element):
                self.counts["hidden_characters_left_out"] += len("".join(element.itertext()))
            elif name == "list":
                yield from self._list(element, _get(element, "style-name") or list_style, depth + 1)
            elif name == "table":
                yield Table(self._rows(element))
            elif name == "annotation":
                yield Paragraph([Span("Comment: "), *self._comment(element)])
            elif name == "frame" and len(element):
                # The other children of a frame are stand-ins for its first, or describe it.
                yield from self._blocks(element[:1], list_style, depth)
            else:
                if name in ("image", "object", "object-ole"):
                    self.counts["pictures_left_out" if name == "image" else "embedded_files_left_out"] += 1
                yield from self._blocks(element, list_style, depth)

    def _list(self, element: Element, style: str, depth: int) -> Iterator[Block]:
        counts = self._counters.setdefault(style, {})
        if (
            depth == 1
            and _get(element, "continue-numbering") != "true"
            and not _get(element, "continue-list")
        ):
            counts.clear()
        levels = {
            whole_number(_get(each, "level")): _attributes(each) for each in self._styles.get(style, ())
        }
        level = levels.get(depth, {})
        for item in element:
            marker = ""
            if local_name(item) == "list-item" and len(item) and local_name(item[0]) != "list":
                following = (
                    counts[depth] + 1 if depth in counts else whole_number(level.get("start-value"), 1)
                )
                counts[depth] = whole_number(_get(item, "start-value"), following)
                for deeper in [each for each in counts if each > depth]:
                    del counts[deeper]
                shown = range(max(depth - whole_number(level.get("display-levels"), 1), 0) + 1, depth + 1)
                number = ".".join(
                    spell_number(
                        counts.get(at, 1), NUMBER_FORMS.get(levels.get(at, {}).get("num-format", ""), "")
                    )
                    for at in shown
                )
                numbered = level.get("num-prefix", "") + number + level.get("num-suffix", "")
                marker = numbered if level.get("num-format") else BULLET
            for block in self._blocks(item, style, depth):
                if marker and isinstance(block, Paragraph):
                    block.marker, marker = "" if block.heading and marker == BULLET else marker, ""
                yield block

    def _rows(self, group: Element) -> list[list[list[Span]]]:
        rows: list[list[list[Span]]] = []
        for row in group:
            if local_name(row) != "table-row":
                rows += self._rows(row)
                continue
            cells: list[list[Span]] = []
            for cell in row:
                spans = flatten(self._blocks(cell))
                cells += [spans] * self._repeats([spans], _get(cell, "number-columns-repeated"))
            rows += [cells] * (self._repeats(cells, _get(row, "number-rows-repeated")) if any(cells) else 1)
        return rows

    def _repeats(self, cells: list[list[Span]], stated: str) -> int:
        """A few bytes can ask for any number of copies, so those of the whole file are counted."""
        if (times := whole_number(stated, 1)) > 1:
            self._copied += (times - 1) * sum(1 + sum(len(span.text) for span in cell) for cell in cells)
            if self._copied > MAX_CELLS:
                raise SkillLimitError(
                    f"The document's tables repeat more than {MAX_CELLS:,} cells and letters. Split it."
                )
        return times

    def _inline(
        self, element: Element, outer: dict[str, str], link: str, spans: list[Span], floating: list[Block]
    ) -> None:
        look = outer | self._look(_get(element, "style-name"))
        marks = _marks(look)
        font = _NUMBERED_FONT.sub("", look.get("font-name", ""))

        def add(text: str | None) -> None:
            if text and look.get("display") == "none":
                self.counts["hidden_characters_left_out"] += len(text)
            elif text:
                spans.append(Span(in_font(text, font), marks, link))

        add(element.text and element.text.replace("\n", " "))
        shadows = Shadows()
        for child in element:
            name = local_name(child)
            if name in ("note", "annotation"):
                spans.append(self._cite(child))
            elif name == "s":
                add(" " * min(whole_number(_get(child, "c"), 1), _MAX_SPACES))
            elif name in _CHARACTERS:
                add(_CHARACTERS[name])
            elif ":drawing:" in child.tag:
                floating += () if _is_copy(child, shadows) else self._blocks([child])
            elif name not in _UNSEEN or (":text:" in child.tag and name == "title"):
                self._inline(child, look, _get(child, "href") if name == "a" else link, spans, floating)
            add(child.tail and child.tail.replace("\n", " "))

    def _cite(self, note: Element) -> Span:
        is_comment = local_name(note) == "annotation"
        kind = "comment" if is_comment else "endnote" if _get(note, "note-class") == "endnote" else "footnote"
        self.counts[f"{kind}s"] += 1
        label = f"[^{'' if kind == 'footnote' else f'{kind}-'}{self.counts[f'{kind}s']}]"
        spans = self._comment(note) if is_comment else flatten(self._blocks(_named(note, "note-body")))
        self._notes.append(Paragraph(spans, marker=f"{label}:"))
        return Span(label, frozenset(["note"]))

    def _comment(self, annotation: Element) -> list[Span]:
        authors = [Span(f"{author.text}: ") for author in _named(annotation, "creator") if author.text]
        return [*authors, *flatten(self._blocks(annotation))]


def _marks(look: dict[str, str]) -> frozenset[Mark]:
    height = look.get("text-position", "0")
    found: dict[Mark, bool] = {
        "b": look.get("font-weight") in ("bold", "600", "700", "800", "900"),
        "i": look.get("font-style") in ("italic", "oblique"),
        "u": look.get("text-underline-style", "none") != "none",
        "s": look.get("text-line-through-style", look.get("text-line-through-type", "none")) != "none",
        "sub": height.startswith(("sub", "-")),
        "sup": not height.startswith(("sub", "-", "0")),
    }
    return frozenset(mark for mark, is_on in found.items() if is_on)
