"""Write a draft as one HTML page."""

from base64 import b64encode
from html import escape
from pathlib import Path

from .pictures import bitmap, stand_in
from .tree import Block, Code, Draft, Grid, Inline, Items, Note, Picture, Quote, Text, is_right_to_left, words

_TAGS = {"code": "code", "i": "em", "b": "strong", "u": "u", "s": "s", "sup": "sup", "sub": "sub"}
_STYLE = """\
body { max-width: 46em; margin: 2em auto; padding: 0 1em }
body { font: 1rem/1.55 system-ui, sans-serif; overflow-wrap: break-word }
table { display: block; overflow-x: auto; border-collapse: collapse; margin: 1em 0 }
th, td { border: 1px solid #bbb; padding: .3em .6em; text-align: start; vertical-align: top }
th, pre { background: #f2f2f2 }
pre { padding: .7em; white-space: pre-wrap }
blockquote { margin-inline: 0; padding-inline-start: 1em; border-inline-start: 3px solid #bbb }
li > p { margin: .3em 0 }
.labelled { list-style: none }
img { max-width: 100% }"""


def write_html(draft: Draft, path: Path) -> None:
    writer = _Writer(draft)
    body = writer.blocks(draft.blocks)
    notes = f'<hr>\n<ol class="notes">\n{"".join(writer.notes)}</ol>\n' if writer.notes else ""
    path.write_text(
        '<!DOCTYPE html>\n<html>\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(draft.title)}</title>\n<style>\n{_STYLE}\n</style>\n</head>\n"
        f"<body>\n{body}{notes}</body>\n</html>\n",
        encoding="utf-8",
    )


def _direction(inlines: list[Inline]) -> str:
    return ' dir="rtl"' if is_right_to_left(words(inlines)) else ""


class _Writer:
    def __init__(self, draft: Draft) -> None:
        self._left_out = draft.left_out
        self.notes: list[str] = []

    def blocks(self, blocks: list[Block]) -> str:
        return "".join(f"{self._block(block)}\n" for block in blocks)

    def _block(self, block: Block) -> str:
        match block:
            case Text(inlines, heading):
                tag = f"h{heading}" if heading else "p"
                return f"<{tag}{_direction(inlines)}>{self._inlines(inlines)}</{tag}>"
            case Code(text):
                return f"<pre><code>{escape(text, quote=False)}</code></pre>"
            case Quote(blocks):
                return f"<blockquote>\n{self.blocks(blocks)}</blockquote>"
            case Items(items, start, labels):
                tag = "ul" if start is None else "ol"
                look = ' class="labelled"' if labels else "" if start in (None, 1) else f' start="{start}"'
                lines = "".join(map(self._item, items, labels or [""] * len(items)))
                return f"<{tag}{look}>\n{lines}</{tag}>"
            case Grid((header, *rows), aligns):
                head = self._row(header, aligns, "th")
                body = "".join(self._row(row, aligns, "td") for row in rows)
                return f"<table>\n<thead>\n{head}</thead>\n<tbody>\n{body}</tbody>\n</table>"
        return "<hr>"

    def _item(self, blocks: list[Block], label: str) -> str:
        first: list[Inline] = []
        if blocks and isinstance(blocks[0], Text) and not blocks[0].heading:
            first, blocks = blocks[0].inlines, blocks[1:]
        lead = escape(label and f"{label} ")
        return f"<li{_direction(first)}>{lead}{self._inlines(first)}{self.blocks(blocks)}</li>\n"

    def _row(self, cells: list[list[Inline]], aligns: list[str], tag: str) -> str:
        looks = (align and f' style="text-align: {align}"' for align in aligns)
        written = (
            f"<{tag}{look}{_direction(cell)}>{self._inlines(cell)}</{tag}>"
            for cell, look in zip(cells, looks, strict=True)
        )
        return f"<tr>{''.join(written)}</tr>\n"

    def _inlines(self, inlines: list[Inline]) -> str:
        return "".join(map(self._inline, inlines))

    def _inline(self, inline: Inline) -> str:
        if isinstance(inline, Note):
            if inline.blocks is not None:
                self.notes.append(f'<li id="note-{inline.number}">{self.blocks(inline.blocks)}</li>\n')
            return f'<sup><a href="#note-{inline.number}">{inline.number}</a></sup>'
        if isinstance(inline, Picture):
            about = f'alt="{escape(inline.description)}"'
            if image := bitmap(inline, (2000, 20_000)):
                source = f"data:image/{image.format};base64,{b64encode(image.content).decode()}"
                return f'<img src="{source}" {about} width="{image.width / 0.75:.0f}">'
            if inline.address:
                return f'<img src="{escape(inline.address)}" {about}>'
            inline = stand_in(inline, self._left_out)
        text = escape(inline.text, quote=False).replace("\n", "<br>\n")
        for mark, tag in _TAGS.items():
            if mark in inline.marks:
                text = f"<{tag}>{text}</{tag}>"
        return f'<a href="{escape(inline.link)}">{text}</a>' if inline.link else text
