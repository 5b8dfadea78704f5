"""Reads files that are text already."""

import re
from collections.abc import Sequence
from typing import Any

from skillyard import SkillValidationError

# Anything else in angle brackets, as in List<String>, is the author's text.
_HTML_TAG = re.compile(
    r"<!--|</?(?:a|abbr|b|br|code|del|details|div|em|font|i|img|ins|kbd|mark|p|s|small|span|strong|sub|summary"
    r"|sup|u)(?:\s|/?>)"
)


def decode(content: bytes, name: str = "The file") -> str:
    from chardet import EncodingEra, detect

    era = EncodingEra.MODERN_WEB | EncodingEra.LEGACY_ISO
    found = detect(
        content, encoding_era=era, max_bytes=len(content) + 1, prefer_superset=True, compat_names=False
    )
    if not found["encoding"]:
        raise SkillValidationError(f"{name} is in no known text encoding. Save it as UTF-8.")
    return (
        content.decode(found["encoding"], "replace")
        .removeprefix("\ufeff")
        .replace("\r\n", "\n")
        .replace("\r", "\n")
    )


def markdown_as_text(source: str) -> str:
    from html import escape

    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock, reference

    from .html import read_html

    def link_target(state: StateBlock, start: int, end: int, silent: bool) -> bool:
        """A footnote of one word would pass for a link's target, and vanish."""
        is_footnote = state.src.startswith("[^", state.bMarks[start] + state.tShift[start])
        return not is_footnote and reference(state, start, end, silent)

    def tag(_: object, tokens: Sequence[Any], index: int, *__: object) -> str:
        written: str = tokens[index].content
        return written if _HTML_TAG.match(written) else escape(written)

    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    parser.block.ruler.at("reference", link_target)
    parser.add_render_rule("html_inline", tag)
    return read_html(parser.render(source)).text
