"""Parses Markdown without the losses that CommonMark allows."""

import re
from collections.abc import Sequence
from html import escape

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, reference
from markdown_it.rules_block.table import escapedSplit
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

from skillyard import SkillLimitError

from .html import read_html

LAYOUT_TAGS = re.compile(
    r"\s*</?(?:a|blockquote|br|center|d[dlt]|details|div|figure|h[1-6r]|img|li|[ou]l|p|picture|pre|section"
    r"|summary|t(?:able|body|head|[dhr]))[\s/>]",
    re.IGNORECASE,
)
"""A block of HTML that starts otherwise, as with <script> or <YOUR_KEY>, is the author's text."""
# Anything else in angle brackets, as in List<String>, is text too.
_INLINE_TAGS = re.compile(
    r"<!--|</?(?:a|abbr|b|br|code|del|details|div|em|font|i|img|ins|kbd|mark|p|s|small|span|strong|sub|summary"
    r"|sup|u)(?:\s|/?>)"
)
# The parser silently drops what lies deeper. A list takes two levels.
_MAX_LEVELS = 44


def markdown_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": _MAX_LEVELS + 2}).enable(["table", "strikethrough"])
    parser.core.ruler.after("block", "surplus_cells", _keep_surplus_cells)
    parser.core.ruler.after("block", "depth", _refuse_deep_nesting)
    return parser


def markdown_as_text(source: str) -> str:
    return read_html(_TO_HTML.render(source)).text


def _renderer() -> MarkdownIt:
    def link_target(state: StateBlock, start: int, end: int, silent: bool) -> bool:
        """A footnote of one word would pass for a link's target, and vanish."""
        is_footnote = state.src.startswith("[^", state.bMarks[start] + state.tShift[start])
        return not is_footnote and reference(state, start, end, silent)

    def written(_: object, tokens: Sequence[Token], index: int, *__: object) -> str:
        kind, text = tokens[index].type, tokens[index].content
        if kind != "html_block":
            return text if kind == "html_inline" and _INLINE_TAGS.match(text) else escape(text)
        is_markup = LAYOUT_TAGS.match(text) or _INLINE_TAGS.match(text.lstrip())
        return text if is_markup else f"<pre>{escape(text)}</pre>"

    parser = markdown_parser()
    parser.block.ruler.at("reference", link_target)
    for kind in ("html_inline", "html_block", "image"):
        parser.add_render_rule(kind, written)
    return parser


def _refuse_deep_nesting(state: StateCore) -> None:
    if any(token.level > _MAX_LEVELS for token in state.tokens):
        raise SkillLimitError(f"The document nests more than {_MAX_LEVELS // 2 - 1} lists deep. Flatten it.")


def _keep_surplus_cells(state: StateCore) -> None:
    """Join the cells of a row that is wider than its header, which the parser would drop."""
    lines, cells = state.src.split("\n"), list[Token]()
    for token in state.tokens:
        if token.type == "tr_open":
            cells = []
        elif token.type == "inline":
            cells.append(token)
        elif token.type == "td_close":
            cells[-1].meta["in_body"] = True
        elif token.type == "tr_close" and cells[-1].meta and cells[-1].map:
            written = escapedSplit(lines[cells[-1].map[0]].lstrip("> \t").rstrip().removeprefix("|"))
            if "".join(written[len(cells) :]).strip():
                cells[-1].content = "|".join(written[len(cells) - 1 :]).strip("| ")


_TO_HTML = _renderer()
