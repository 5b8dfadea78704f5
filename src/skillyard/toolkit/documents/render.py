"""Writes blocks as plain text or as Markdown."""

import re
import string
from collections.abc import Iterable
from itertools import groupby
from urllib.parse import quote

from .blocks import BULLET, Block, Mark, Paragraph, Span, Table, check_cells, has_text
from .formulas import term

_RAISED = str.maketrans("0123456789+-\N{MINUS SIGN}", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_DIGITS = re.compile("[-+\N{MINUS SIGN}]?[0-9]+(?:(?:, ?|[-\N{EN DASH}])[0-9]+)* *")
_POWER = re.compile(r"[-+\N{MINUS SIGN}]\w\S*|(?=\w)\S*[0-9]\S*|[knx]")
_SPECIAL = re.compile(r"[\\`*\[\]~|]|<(?=\S|$)|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_OPENS_A_BLOCK = re.compile(r"^(?:\d{1,9}(?=[.)](?:\s|$))|(?=[#>=+:-]))", re.MULTILINE)
_MARKDOWN_MARKER = re.compile(r"-|\d{1,9}[.)]|\[\^[\w-]+\]:")
_LINKABLE = re.compile(r"(?:https?|ftp|mailto|tel):|[^:]*(?:[/?#]|$)", re.IGNORECASE)
_BARE_PIPE = re.compile(r"(?<!\\)\|")
_SAFE_IN_LINK = "".join(set(string.punctuation) - set('()<>\\|"`'))
_TAGS: tuple[Mark, ...] = ("u", "s", "sup", "sub", "ins", "del")
_STARS: tuple[Mark, ...] = ("i", "b")


def render(blocks: Iterable[Block], markdown: bool) -> str:
    pieces: list[str] = []
    open_items: list[tuple[int, int]] = []  # The depth of each, and the column at which its text starts
    for block in blocks:
        if isinstance(block, Table):
            if text := _table(block, markdown):
                pieces += ["\n\n", text]
                open_items.clear()
        elif has_text(block.spans):
            pieces += _paragraph(block, open_items, markdown)
    return "".join(pieces[1:])


def is_linkable(address: str) -> bool:
    """Whether it leads to a page or a person, rather than running a script or carrying a file."""
    return bool(address and _LINKABLE.match(address))


def escape(text: str) -> str:
    """Lines of text as Markdown that shows the same lines."""
    return "\n\n".join(_lines(_SPECIAL.sub(r"\\\g<0>", part)) for part in re.split(r"\n\s*\n", text))


def _paragraph(block: Paragraph, open_items: list[tuple[int, int]], markdown: bool) -> tuple[str, str]:
    """What parts it from the block before, and its text."""
    marker, spans, depth = block.marker, block.spans, 0 if block.heading else block.depth
    if marker and (block.heading or (markdown and not _MARKDOWN_MARKER.fullmatch(marker))):
        marker, spans = "" if block.heading else BULLET, [Span(f"{marker} "), *spans]
    was_open = len(open_items)
    while open_items and open_items[-1][0] > depth - bool(marker):
        open_items.pop()
    # In Markdown, a list that starts at another number than 1 cannot interrupt its parent's text.
    interrupts = markdown and was_open == len(open_items) and marker not in (BULLET, "1.")
    gap = "\n" if was_open and marker and depth and not interrupts else "\n\n"
    lead = " " * (open_items[-1][1] if open_items else 0) + (marker and f"{marker} ")
    if marker and depth:
        open_items.append((depth, len(lead)))
    text = _markdown_text(block, spans) if markdown else _plain(spans).rstrip().lstrip("\n")
    hanging = " " * (4 if marker and not depth else len(lead))
    text = lead + text.replace("\n", f"\n{hanging}")
    return gap, "> " + text.replace("\n", "\n> ") if markdown and block.quoted else text


def _markdown_text(block: Paragraph, spans: list[Span]) -> str:
    if block.verbatim:
        code = "".join(span.text for span in spans).strip("\n")
        fence = _fence(code, 3)
        return f"{fence}\n{code}\n{fence}"
    if block.heading:
        title = " ".join(_inline([span._replace(marks=span.marks - {"b"}) for span in spans]).split())
        return "#" * min(block.heading, 6) + " " + (f"{title[:-1]}\\#" if title.endswith("#") else title)
    return _lines(_inline(spans))


def _lines(text: str) -> str:
    text = "\n".join(filter(None, map(str.strip, text.split("\n"))))
    return _OPENS_A_BLOCK.sub(r"\g<0>\\", text).replace("\n", "\\\n")


def _table(table: Table, markdown: bool) -> str:
    rows = [row for row in table.rows if any(map(has_text, row))]
    if not markdown:
        lines = ("\t".join(" ".join(_plain(cell).split()) for cell in row) for row in rows)
        return "\n".join(line.rstrip("\t") for line in lines)
    if not rows:
        return ""
    width = max(map(len, rows))
    check_cells(width * len(rows))
    grid = [[*map(_markdown_cell, row), *[""] * (width - len(row))] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in (grid[0], ["---"] * width, *grid[1:]))


def _markdown_cell(cell: list[Span]) -> str:
    text = "<br>".join(filter(None, map(str.strip, _inline(cell).split("\n"))))
    return _BARE_PIPE.sub(r"\\|", text)


def _merged(spans: list[Span]) -> list[Span]:
    if len(spans) == 1:
        return spans
    groups = groupby((span for span in spans if span.text), lambda span: span[1:])
    return [Span("".join(span.text for span in group), *look) for look, group in groups]


def _plain(spans: list[Span]) -> str:
    pieces = [""]
    spans = _merged(spans)
    for at, (text, marks, _) in enumerate(spans, 1):
        if "sup" in marks and _DIGITS.fullmatch(text):
            text = text.translate(_RAISED)  # Or 10² would read as 102.
        elif "sup" in marks and "note" not in marks and _POWER.fullmatch(power := text.rstrip()):
            text = f"^{term(power)}{text[len(power) :]}"
        elif "sub" in marks and any(
            map(str.isdecimal, (pieces[-1][-1:], *(s.text[:1] for s in spans[at : at + 1])))
        ):
            text = text.translate(_LOWERED)  # H2O stays as people search for it.
        if struck := text if "del" in marks else text.strip() if "s" in marks else "":
            text = text.replace(struck, f"[-{struck}-]")
        pieces.append(f"{{+{text}+}}" if "ins" in marks else text)
    return "".join(pieces)


def _inline(spans: list[Span]) -> str:
    spans = _merged(spans)
    pieces = [" "]
    for span, following in zip(spans, [*spans[1:], Span(" ")], strict=False):
        if "note" in span.marks:
            pieces.append(span.text)
        elif not (span.marks or span.link) or not (core := span.text.strip()):
            text = _SPECIAL.sub(r"\\\g<0>", span.text)
            pieces.append(f"{text[:-1]}\\!" if following.link and text.endswith("!") else text)
        else:
            before, _, after = span.text.partition(core)
            stands_apart = (before or pieces[-1][-1:]).isspace() and (
                bool(after)
                or following.text[:1].isspace()
                or "note" in following.marks
                or (not following.marks and following.text[:1] in ".,;:!?)")
            )
            pieces.append(before + _marked(core, span, stands_apart) + after)
    return "".join(pieces[1:])


def _marked(text: str, span: Span, stands_apart: bool) -> str:
    if "code" in span.marks:
        fence, space = _fence(text, 1), " " * ("`" in text)
        text = fence + space + text.replace("\n", " ") + space + fence
    else:
        text = _SPECIAL.sub(r"\\\g<0>", text)
    for mark in _TAGS:
        if mark in span.marks and not (mark == "u" and span.link):
            text = f"<{mark}>{text}</{mark}>"
    for count, mark in enumerate(_STARS, 1):
        if mark in span.marks:
            # Stars mean emphasis only with the right neighbours.
            text = "*" * count + text + "*" * count if stands_apart else f"<{mark}>{text}</{mark}>"
    return f"[{text}]({quote(span.link, _SAFE_IN_LINK)})" if is_linkable(span.link) else text


def _fence(code: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", code))])
