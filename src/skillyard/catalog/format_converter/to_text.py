"""Write the tree as plain text."""

from collections import Counter
from collections.abc import Iterator
from itertools import count, repeat

from skillyard.toolkit.documents import blocks as flat
from skillyard.toolkit.documents.render import render

from .pictures import stand_in
from .tree import Block, Code, Grid, Inline, Items, Note, Picture, Quote, Text


def plain_text(blocks: list[Block], left_out: Counter[str]) -> str:
    notes: list[flat.Block] = []

    def span(inline: Inline) -> flat.Span:
        if isinstance(inline, Note):
            if inline.blocks is not None:
                notes.append(flat.Paragraph(flat.flatten(lay(inline.blocks)), marker=f"[{inline.number}]"))
            return flat.Span(f"[{inline.number}]")
        if isinstance(inline, Picture):
            return stand_in(inline, left_out)
        left_out["links"] += inline.link not in ("", inline.text)
        return inline

    def lay(blocks: list[Block], depth: int = 0, marker: str = "") -> Iterator[flat.Block]:
        for block in blocks:
            if marker and not isinstance(block, Text | Code | Quote):
                yield flat.Paragraph([flat.Span(marker)], depth=depth - 1)
            match block:
                case Text(inlines):
                    yield flat.Paragraph(list(map(span, inlines)), marker=marker, depth=depth)
                case Code(text):
                    yield flat.Paragraph([flat.Span(text)], marker=marker, depth=depth, verbatim=True)
                case Quote(inner):
                    yield from lay(inner, depth, marker)
                case Items(items, start, labels):
                    markers = repeat(flat.BULLET) if start is None else (f"{at}." for at in count(start))
                    for item, label in zip(items, labels or markers, strict=False):
                        yield from lay(item, depth + 1, label)
                case Grid(rows):
                    yield flat.Table([[list(map(span, cell)) for cell in row] for row in rows])
            marker = ""

    return render([*lay(blocks), *notes], markdown=False)
