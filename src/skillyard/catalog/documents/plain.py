"""Reads files that are text already."""

from skillyard import SkillValidationError


def decode(content: bytes, name: str = "The file") -> str:
    from charset_normalizer import from_bytes

    if (best := from_bytes(content).best()) is None:
        raise SkillValidationError(f"{name} is in no known text encoding. Save it as UTF-8.")
    return str(best).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def markdown_as_text(source: str) -> str:
    from markdown_it import MarkdownIt

    from .html import read_html

    return read_html(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(source)).text
