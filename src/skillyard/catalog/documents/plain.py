"""Reads files that are text already."""

from skillyard import SkillValidationError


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
    from markdown_it import MarkdownIt

    from .html import read_html

    return read_html(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(source)).text
