"""Parses HTML, and tells how a browser would show its tables and formulas."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from skillyard import SkillLimitError

from .blocks import check_cells
from .docx_styles import NUMBER_FORMS, spell_number
from .formulas import side_by_side, term

HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
BLOCKS = {
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "dialog"),
    *("div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hgroup", "hr"),
    *("legend", "li", "main", "menu", "nav", "ol", "option", "p", "pre", "section", "summary", "table"),
    *("td", "textarea", "th", "tr", "ul", "script", "style", *HEADINGS),
}
PICTURE_OF_TEXT = re.compile("math|latex|equation|emoji", re.IGNORECASE)

_MAX_DEPTH = 5000
_STRETCH = re.compile(rb"(?:<[^<]*+){1,%d}" % _MAX_DEPTH)
_HIDDEN = re.compile(r"(?<![\w-])display\s*:\s*none", re.IGNORECASE)
_NUMBER = re.compile(r"\s*(\d{1,9})")
_SIGNS = {"mfrac": "/", "msup": "^", "msub": "_", "msubsup": "_^", "munder": "_", "munderover": "_^"}
_NO_BAR = re.compile(r"0(?:\.0*)?[a-z]*")
_MAX_FORMULA_DEPTH = 100


def parse_html(source: str) -> LexborHTMLParser:
    content = source.removeprefix("\ufeff").encode(errors="replace")
    if content.count(b"<") > _MAX_DEPTH:
        _check_depth(content)
    return _parse(content)


def _parse(content: bytes) -> LexborHTMLParser:
    # With events, each option of a menu costs a walk past all the others.
    return LexborHTMLParser(content, options=LexborDocumentOptions.WO_EVENTS)


def _check_depth(content: bytes) -> None:
    """Parsing takes time by the square of the depth, and only the parser knows which tags close others.

    So it is tried on one stretch at a time, each within the tags that the last one left open.
    """
    still_open: list[str] = []
    for stretch in _STRETCH.finditer(content):
        # The parser puts a template wherever it stands, even between the rows of a table.
        page = _parse(b"<body>%b%b<template stretch-end>" % ("".join(still_open[::-1]).encode(), stretch[0]))
        node = page.css_first("template[stretch-end]")
        if node is None:  # It became text, as in a script.
            node = page.root
            while node and node.last_child:
                node = node.last_child
        still_open = []
        while node and (node := node.parent) and node.is_element_node:
            # What strays into a table is moved in front of it.
            still_open.append("<table>" * bool(node.next and node.next.tag == "table") + f"<{node.tag}>")
        if len(still_open) > _MAX_DEPTH + 2:  # <html> and <body> are always there.
            raise SkillLimitError(f"The page nests more than {_MAX_DEPTH:,} tags deep. Close its tags.")


def is_hidden(node: LexborNode) -> bool:
    attributes = node.attributes
    if attributes.get("hidden", "until-found") != "until-found":
        # React streams the parts of a page as hidden elements, and a script moves them into place.
        return not (attributes.get("id") or "").startswith("S:")
    return bool((style := attributes.get("style")) and _HIDDEN.search(style))


def is_copy(node: LexborNode) -> bool:
    """Whether it repeats its neighbour for an effect. Pages hide such a copy from screen readers."""
    if node.attrs.get("aria-hidden") != "true":
        return False
    for side in ("prev", "next"):
        other = getattr(node, side)
        if other and other.is_text_node and not other.text().strip():
            other = getattr(other, side)
        if (
            other
            and (other.is_text_node or other.is_element_node)
            and other.text().split() == node.text().split() != []
        ):
            # Of several copies that are all hidden so, the first stays.
            is_text = other.is_text_node
            if is_text or (
                not is_hidden(other) and (side == "prev" or other.attrs.get("aria-hidden") != "true")
            ):
                return True
    return False


def number_in(node: LexborNode, attribute: str, default: int) -> int:
    found = _NUMBER.match(node.attrs.sget(attribute))
    return int(found[1]) if found else default


def children_of(parent: LexborNode, *tags: str, hidden: bool = False) -> list[LexborNode]:
    return [child for child in parent.iter() if child.tag in tags and (hidden or not is_hidden(child))]


def item_numbers(ordered_list: LexborNode) -> Iterator[str]:
    items = children_of(ordered_list, "li")
    step = -1 if "reversed" in ordered_list.attrs else 1
    number = number_in(ordered_list, "start", len(items) if step < 0 else 1)
    for item in items:
        number = number_in(item, "value", number)
        yield spell_number(number, NUMBER_FORMS.get(ordered_list.attrs.sget("type"), "")) + "."
        number += step


def rows_of(table: LexborNode, hidden: bool = False) -> Iterator[tuple[LexborNode, list[LexborNode | None]]]:
    """Each row, with the cell at each of its places. A merged cell is at all that it covers."""
    size = 0
    groups = children_of(table, "thead", "tbody", "tfoot", hidden=hidden)
    for group in sorted(groups, key=lambda group: group.tag == "tfoot"):
        rows = children_of(group, "tr", hidden=hidden)
        taken: dict[int, tuple[LexborNode, int]] = {}  # By column, a cell and the row before which it ends
        for number, row in enumerate(rows):
            taken, column = {at: cell for at, cell in taken.items() if cell[1] > number}, 0
            for cell in children_of(row, "td", "th", hidden=hidden):
                while column in taken:
                    column += 1
                start, column = column, column + (min(number_in(cell, "colspan", 1), 1000) or 1)
                check_cells(size + column)
                end = number + (number_in(cell, "rowspan", 1) or len(rows))
                taken |= dict.fromkeys(range(start, column), (cell, end))
            if taken:
                check_cells(size := size + (width := max(taken) + 1))
                yield row, [taken[at][0] if at in taken else None for at in range(width)]


def formula(node: LexborNode, depth: int = 0) -> str:
    """MathML on one line, as in (a+b)/2."""
    if depth > _MAX_FORMULA_DEPTH:
        raise SkillLimitError(f"A formula nests more than {_MAX_FORMULA_DEPTH} levels deep. Close its tags.")
    children = [
        child
        for child in node.iter()
        if child.is_element_node and not (child.tag or "").startswith(("annotation", "mphantom"))
    ]
    if not (parts := [formula(child, depth + 1) for child in children]):
        return node.text().strip()
    if node.tag == "mfenced":
        given = {"open": "(", "close": ")", "separators": ","} | node.attributes
        return (given["open"] or "") + (given["separators"] or "")[:1].join(parts) + (given["close"] or "")
    if node.tag in ("mtable", "mtr"):
        return ("; " if node.tag == "mtable" else ",").join(parts)
    if node.tag == "mfrac" and _NO_BAR.fullmatch(node.attrs.sget("linethickness")):
        return "; ".join(parts)  # A binomial coefficient is no quotient.
    terms = list(map(term, parts))
    if signs := _SIGNS.get(node.tag or ""):
        return terms[0] + "".join(signs[at % len(signs)] + each for at, each in enumerate(terms[1:]))
    if node.tag == "mroot":
        return f"{terms[0]}^(1/{terms[-1]})"
    row = side_by_side(zip(parts, map(_is_stacked, children), strict=True))
    return f"√{term(row)}" if node.tag == "msqrt" else row


def _is_stacked(node: LexborNode) -> bool:
    return bool(node.css_first(", ".join([*_SIGNS, "msqrt", "mroot"])))
