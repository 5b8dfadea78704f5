"""Works out which elements a page's styles strike out, as shops do with an old price."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

STRUCK_ATTRIBUTE = "data-struck-out"

_MOST_RULES = 200
"""Of those that strike, and of those that do not. Each costs a walk through the page."""
# The style sheets of Tailwind and Bootstrap are seldom within the page, but these classes are known.
_KNOWN_RULES = """
    .line-through { text-decoration: line-through }
    .text-decoration-line-through { text-decoration: line-through !important }
    .no-underline { text-decoration: none }
    .text-decoration-none { text-decoration: none !important }
"""
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_UP_TO_BRACE = re.compile(r"([^{}]*+)([{}]|\Z)")
_DECORATION = re.compile(r"(?<![\w-])text-decoration(?:-line)?\s*:([^;]*)", re.IGNORECASE)
_ALWAYS_ON_SCREEN = re.compile(r"\s*(?:(?:@media\s+)?(?:only\s+)?(?:all|screen)\s*|@layer\b.*|)", re.I | re.S)
_SELECTOR = re.compile(r"(?:[^,(\[]++|\([^)]*+\)*+|\[[^\]]*+)++")
_SIMPLE_SELECTOR = re.compile(r"\[[^\]]*+|:(?:not|is|has)\(|:where\([^)]*+|[#.:]?(?:[\w-]|\\.)++")
_INLINE = (1_000_000, 0, 0)


class _Decoration(NamedTuple):
    is_important: bool
    strikes: bool


def mark_struck(page: LexborHTMLParser, style_sheet: str = "") -> None:
    """Give `STRUCK_ATTRIBUTE` to each element that is struck out once all rules have had their say."""
    rules = [*_rules(_KNOWN_RULES), *_rules(style_sheet)]
    for node in page.tags("style"):
        rules += _rules(node.text(), bool(_ALWAYS_ON_SCREEN.fullmatch(node.attrs.sget("media"))))
    # By element, its strongest decoration so far, ranked by importance, specificity and order.
    winners: dict[int, tuple[tuple[bool, tuple[int, ...], int], bool, LexborNode]] = {}

    def offer(node: LexborNode, decoration: _Decoration, specificity: tuple[int, ...], order: int) -> None:
        rank = decoration.is_important, specificity, order
        if node.mem_id not in winners or winners[node.mem_id][0] <= rank:
            winners[node.mem_id] = rank, decoration.strikes, node

    for node in page.css("s, strike"):
        offer(node, _Decoration(is_important=False, strikes=True), (), 0)
    for node in page.css("[style*=text-decoration i]"):
        if decoration := _decoration(node.attrs.sget("style")):
            offer(node, decoration, _INLINE, 0)
    for strikes in (True, False):
        chosen = [(order, *rule) for order, rule in enumerate(rules) if rule[1].strikes == strikes]
        for order, selectors, decoration in chosen[-_MOST_RULES:]:
            for selector in _SELECTOR.findall(selectors):
                specificity = _specificity(selector)
                with suppress(SelectolaxError):
                    for node in page.css(selector):
                        offer(node, decoration, specificity, order)
        if strikes and not any(is_on for _, is_on, _ in winners.values()):
            return
    for _, strikes, node in winners.values():
        if strikes:
            node.attrs[STRUCK_ATTRIBUTE] = "1"
        elif node.tag in ("s", "strike"):  # A <del> says that its text is deleted, however it looks.
            node.attrs[STRUCK_ATTRIBUTE] = "0"


def _rules(sheet: str, always_holds: bool = True) -> Iterator[tuple[str, _Decoration]]:
    """The selectors of each rule that sets a decoration.

    A rule that holds only at times, as in print, may strike text out but never brings it back.
    """
    open_blocks: list[tuple[str, bool]] = [("", always_holds)]
    for text, brace in _UP_TO_BRACE.findall(_COMMENT.sub("", sheet)):
        selectors, holds = open_blocks[-1]
        body, _, head = text.rpartition(";") if brace == "{" else (text, "", "")
        if selectors and (decoration := _decoration(body)) and (holds or decoration.strikes):
            yield selectors, decoration
        if brace == "{":
            is_condition = head.lstrip().startswith("@")
            is_sure = bool(_ALWAYS_ON_SCREEN.fullmatch(head)) if is_condition else not selectors
            open_blocks.append(("" if is_condition else head, holds and is_sure))
        elif open_blocks[1:]:
            open_blocks.pop()


def _decoration(declarations: str) -> _Decoration | None:
    values = map(str.lower, _DECORATION.findall(declarations))
    found = [_Decoration("important" in value, "line-through" in value) for value in values]
    return max(reversed(found), key=lambda each: each.is_important, default=None)


def _specificity(selector: str) -> tuple[int, ...]:
    """How many ids it names, how many classes, attributes and states, and how many tags."""
    signs = [part[0] for part in _SIMPLE_SELECTOR.findall(selector) if "(" not in part or part[0] == "["]
    ids, classes = signs.count("#"), sum(map(signs.count, ".[:"))
    return ids, classes, len(signs) - ids - classes


def is_struck(node: LexborNode) -> bool:
    """By its own tag or by what `mark_struck` found."""
    return node.tag == "del" or node.attrs.get(STRUCK_ATTRIBUTE, "1" * (node.tag in ("s", "strike"))) == "1"
