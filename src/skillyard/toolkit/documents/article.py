"""Picks the article out of a page."""

import re
import warnings
from collections import Counter

from selectolax.lexbor import LexborHTMLParser

from skillyard import SkillExecutionError

from .html_nodes import (
    BLOCKS,
    PICTURE_OF_TEXT,
    children_of,
    formula,
    is_hidden,
    item_numbers,
)
from .html_struck import STRUCK_ATTRIBUTE, is_struck

with warnings.catch_warnings(action="ignore"):  # Its downloader, which we do not use, misses PySocks.
    from trafilatura import extract, load_html

_TAG_AS_TEXT = re.compile("⸢(/?(?:sup|sub|code|s))⸣")
_OWN_NUMBERS = "ol:is([start], [reversed], [type], :has(> li[value]))"


def article_of(page: LexborHTMLParser, with_links: bool) -> str:
    """As HTML. The page is changed on the way."""
    _spell_out(page)
    tree = load_html(page.html or "")
    # Its parser silently ends the page at the first tag that lies 256 deep.
    if tree is not None and tree.xpath("/*" * 250):
        _make_shallow(page)
        tree = load_html(page.html or "")
    if tree is not None:
        for numbered in tree.xpath("//ol[@data-spelled-out]"):
            numbered.tag = "ul"
        if article := extract(tree, output_format="html", include_comments=False, include_links=with_links):
            return _TAG_AS_TEXT.sub(r"<\1>", article)
    raise SkillExecutionError("No article was found in the page. Leave out main_content for all its text.")


def _spell_out(page: LexborHTMLParser) -> None:
    """Trafilatura would show what is hidden, drop formulas, read 10² as 102 and count lists from 1."""
    # Inner elements come first, so that none is touched after its parent has gone.
    for node in reversed(page.css("body :is([hidden], [style], math, img[class][alt])")):
        if is_hidden(node):
            node.decompose()
        elif node.tag == "math":
            node.replace_with(formula(node))
        elif node.tag == "img" and PICTURE_OF_TEXT.search(node.attrs.sget("class")):
            node.replace_with(node.attrs.sget("alt"))
    struck = list(filter(is_struck, page.css(f"body :is(s, del, strike, [{STRUCK_ATTRIBUTE}])")))
    struck_texts = {
        text.mem_id: text
        for node in struck
        for text in node.traverse(include_text=True)
        if text.tag == "-text"
    }
    for words in struck_texts.values():
        words.replace_with(f"⸢s⸣{words.text_content}⸢/s⸣")
    for node in reversed(page.css("body :is(s, del, strike)")):
        node.unwrap()
    # Its own way to keep such tags loses the spaces between words, so they pass through it as text.
    for node in reversed(page.css("body :is(sup, sub, code):not(pre *)")):
        if (text := node.text().strip()) and "\n" not in text:
            node.insert_before(f"⸢{node.tag}⸣")
            node.insert_after(f"⸢/{node.tag}⸣")
            node.unwrap()
    for numbered in page.css(_OWN_NUMBERS):
        items, numbers = children_of(numbered, "li"), list(item_numbers(numbered))
        if numbers != [f"{at}." for at in range(1, len(items) + 1)]:
            numbered.attrs["data-spelled-out"] = "1"
            for item, number in zip(items, numbers, strict=True):
                texts = (
                    node for node in item.traverse(include_text=True) if (node.text_content or "").strip()
                )
                if first := next(texts, None):
                    first.insert_before(f"{number} ")


def _make_shallow(page: LexborHTMLParser) -> None:
    """Take out the wrappers that pile up where a repeated tag is never closed."""
    levels = [page.css("html")]
    while level := [child for node in levels[-1] for child in node.iter() if child.is_element_node]:
        levels.append(level)
    heights: dict[int, int] = {}
    for node in (node for level in reversed(levels) for node in level):
        if parent := node.parent:
            heights[parent.mem_id] = max(heights.get(parent.mem_id, 0), heights.get(node.mem_id, 0) + 1)
    tall = [
        (node, depth, (node.tag, node.attrs.get("class")))
        for depth, level in enumerate(levels)
        for node in level
        if heights.get(node.mem_id, 0) > 20
    ]
    counts = Counter(kind for _, _, kind in tall)
    for node in (node for node, depth, kind in tall if depth > 100 or counts[kind] > 20):
        if node.tag in BLOCKS:
            node.insert_before(page.create_node("br"))
            node.insert_after(page.create_node("br"))
        node.unwrap()
