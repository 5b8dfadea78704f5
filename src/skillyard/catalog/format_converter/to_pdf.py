"""Write a draft as a PDF, with Typst."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import typst

from skillyard import SkillExecutionError, SkillLimitError

from .fonts import string, substitutes, text_settings
from .pictures import bitmap, stand_in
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
    starts_right_to_left,
    words,
)

# In points.
_PAPERS = {"a4": (595.28, 841.89), "letter": (612, 792)}
_MARGIN, _TABLE_SIZE, _LEAST_SIZE = 62, 9.5, 7
_EMS_PER_CHARACTER = 0.53
# Typst takes about 17 KB of memory for each.
_MAX_CELLS = 100_000
_FUNCTIONS = {
    "code": "mono",
    "i": "emph",
    "b": "strong",
    "u": "underline",
    "s": "strike",
    "sup": "super",
    "sub": "sub",
}
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")
# Scripts that join their letters or need no spaces are left to Typst.
_LONG_WORD, _LONG_IN_CELL = (re.compile(f"[!-\u052f]{{{length},}}") for length in (50, 25))
# A font's own raised digits are as large as any others to what reads the PDF, which then takes 10² for 102.
_PREAMBLE = """
#set super(typographic: false)
#set sub(typographic: false)
#set par(spacing: 1.1em)
#set list(spacing: 0.75em, indent: 0.6em)
#set enum(spacing: 0.75em, indent: 0.6em)
#set table(stroke: 0.4pt + luma(170), inset: 0.45em, fill: (_, y) => if y == 0 { luma(240) })
#show heading: set block(above: 1.5em, below: 0.8em)
#let mono = text.with(font: "DejaVu Sans Mono", size: 0.82em)
#let code(body) = block(width: 100%, fill: luma(244), inset: 0.7em, mono(body))
#let quoted = block.with(stroke: (left: 2pt + luma(190)), inset: (left: 1em, y: 0.3em))
#let linked(address, body) = link(address, text(fill: rgb("#1a4f9c"), body))
#let leftward(body) = { set text(dir: rtl); body }
#let gap = box()
"""


def write_pdf(draft: Draft, path: Path, paper: str) -> None:
    if sum(len(grid.rows) * len(grid.aligns) for grid in draft.blocks if isinstance(grid, Grid)) > _MAX_CELLS:
        raise SkillLimitError(f"A PDF can take {_MAX_CELLS:,} table cells. Choose docx or html, or split it.")
    fonts = typst.Fonts()
    width, height = _PAPERS[paper]
    with TemporaryDirectory() as folder:
        body = _Writer(draft, Path(folder), width, height).document()
        names = substitutes(body, fonts)
        draft.left_out["symbols_without_a_font"] += sum(map(body.count, names))
        source = (
            f"#set document(title: {string(draft.title)})\n"
            f'#set page(width: {width}pt, height: {height}pt, margin: {_MARGIN}pt, numbering: "1")\n'
            f"#set text(size: 11pt, ligatures: false, {text_settings(body, fonts)}){_PREAMBLE}"
            + body.translate(str.maketrans(names))
        )
        (main := Path(folder, "main.typ")).write_text(source, encoding="utf-8")
        try:
            path.write_bytes(typst.compile(main, root=Path(folder), font_paths=fonts, format="pdf"))
        except typst.TypstError as error:
            raise SkillExecutionError(
                f"The PDF cannot be laid out: {error.message}. Choose docx or html."
            ) from None


class _Writer:
    """Each method gives Typst code, in which the document's text stands only as strings."""

    def __init__(self, draft: Draft, folder: Path, width: float, height: float) -> None:
        self._draft, self._folder = draft, folder
        self._room = (width - 2 * _MARGIN, height - 2 * _MARGIN - 30)
        self._paper = (width, height)
        self._long_word = _LONG_WORD
        self._files: dict[bytes, str] = {}

    def document(self) -> str:
        return "".join(f"#{self._block(block, top=True)}\n" for block in self._draft.blocks)

    def _blocks(self, blocks: list[Block]) -> str:
        return "[" + "".join(f"#{self._block(block)}" for block in blocks) + "]"

    def _block(self, block: Block, top: bool = False) -> str:
        match block:
            case Text(inlines, heading):
                content = self._inlines(inlines)
                code = f"heading(level: {heading}, {content})" if heading else f"par({content})"
                return f"leftward({code})" if is_right_to_left(words(inlines)) else code
            case Code(text):
                return f"code({self._text(text.expandtabs(4))})"
            case Quote(blocks):
                return f"quoted({self._blocks(blocks)})"
            case Items(items, start, labels):
                listed = ", ".join(map(self._blocks, items))
                if labels:
                    code = f"enum(numbering: n => ({', '.join(map(string, labels))},).at(n - 1), {listed})"
                else:
                    code = f"list({listed})" if start is None else f"enum(start: {start}, {listed})"
                return f"leftward({code})" if starts_right_to_left(items[0]) else code
            case Grid():
                return self._table(block, top)
        return "line(length: 100%, stroke: 0.5pt + luma(170))"

    def _table(self, grid: Grid, top: bool) -> str:
        """A table too wide for the page shrinks, and then gets a wider page."""
        room = self._room[0] if top else self._room[0] - 40
        needed = sum(column_widths(grid, 0)) * _EMS_PER_CHARACTER
        page = ""
        if top and needed * _LEAST_SIZE > room:
            width = min(max(self._paper[1], needed * _LEAST_SIZE + 2 * _MARGIN), 14_400)
            page, room = f"set page(width: {width:.2f}pt, height: {self._paper[0]}pt); ", width - 2 * _MARGIN
        size = min(_TABLE_SIZE, room / needed)
        widths = column_widths(grid, room / size / _EMS_PER_CHARACTER)
        columns = "".join(f"{width * size * _EMS_PER_CHARACTER:.2f}pt, " for width in widths)
        aligns = "".join(f"{align or 'start'}, " for align in grid.aligns)
        header = ", ".join(f"strong({self._cell(cell)})" for cell in grid.rows[0])
        # A header that fills the page cannot break, and would lose its end.
        if all(len(words(cell)) < 8 * width for cell, width in zip(grid.rows[0], widths, strict=True)):
            header = f"table.header({header})"
        rows = "".join(f"{', '.join(map(self._cell, row))},\n" for row in grid.rows[1:])
        table = f"table(columns: ({columns}), align: ({aligns}), {header},\n{rows})"
        return f"{{{page}set text(size: {size:.2f}pt); {table}}}"

    def _cell(self, inlines: list[Inline]) -> str:
        self._long_word = _LONG_IN_CELL
        code = self._inlines(inlines)
        self._long_word = _LONG_WORD
        return f"leftward({code})" if is_right_to_left(words(inlines)) else code

    def _inlines(self, inlines: list[Inline]) -> str:
        return _joined([self._inline(inline) for inline in inlines])

    def _inline(self, inline: Inline) -> str:
        if isinstance(inline, Note):
            if inline.blocks is None:
                return f'super("{inline.number}")'
            first, rest = inline.blocks[:1], inline.blocks[1:]
            if first and isinstance(first[0], Text):
                return f"footnote({_joined([self._inlines(first[0].inlines), self._blocks(rest)])})"
            return f"footnote({self._blocks(inline.blocks)})"
        if isinstance(inline, Picture):
            if image := bitmap(inline, self._room):
                if not (name := self._files.get(image.content)):
                    name = self._files[image.content] = f"{len(self._files)}.{image.format}"
                    (self._folder / name).write_bytes(image.content)
                picture = f"image({string(name)}, width: 100%, alt: {string(inline.description)})"
                return (
                    f"box(layout(room => box(width: calc.min(room.width, {image.width:.1f}pt), {picture})))"
                )
            inline = stand_in(inline, self._draft.left_out)
        code = self._text(inline.text.replace("\t", "\N{EM SPACE}"))
        for mark, function in _FUNCTIONS.items():
            if mark in inline.marks:
                code = f"{function}({code})"
        return f"linked({string(inline.link)}, {code})" if 0 < len(inline.link) <= 8000 else code

    def _text(self, text: str) -> str:
        text, count = _CONTROL.subn("", text)
        self._draft.left_out["control_characters"] += count
        # A word longer than its line would run off the page. A gap lets it break, and adds no character.
        text = self._long_word.sub(lambda word: "\0".join(re.findall(".{1,12}", word[0])), text)
        return _joined([code for piece in text.split("\0") for code in ("gap", string(piece))][1:])


def _joined(codes: list[str]) -> str:
    return codes[0] if len(codes) == 1 else "[" + "".join(f"#{code}" for code in codes) + "]"
