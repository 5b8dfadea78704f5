"""Finds the headings, lists and tables that a PDF's pages show."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from liteparse import LiteParse, ParseError

from skillyard import SkillExecutionError

from .render import escape

_NUMBER = re.compile(r"\d[\d.,]*\d|\d")
_WORD = re.compile(r"[^\W_]+")
_MARKUP = re.compile(
    r"(?P<kept>\\.|^```\w*\n(?s:.*?)\n```$)|(?P<start>^(?:#+ |>))"
    r"|<br>|<|&#?\w+;|`[^`\n]+`|`|~~|\[\^|\]:|\]\([^\s()]{0,200}",
    re.MULTILINE,
)


def marked_up_pages(path: Path, password: str | None, count: int) -> dict[int, str]:
    parser = LiteParse(
        ocr_enabled=False,
        max_pages=count,
        output_format="markdown",
        image_mode="off",
        keep_headers_footers=True,
        preserve_very_small_text=True,
        password=password,
        quiet=True,
    )
    # Given a path, LiteParse goes by its suffix, and hands some files to other programs.
    source = path if path.suffix == ".pdf" else b"".join(path.read_bytes().partition(b"%PDF")[1:])
    try:
        return {page.page_num: page.markdown or "" for page in parser.parse(source).pages}
    except ParseError as error:
        raise SkillExecutionError(
            f"The layout of {path.name!r} cannot be read: {error}. Ask for plain text."
        ) from None


def checked_against(markdown: str, text: str) -> str:
    """The page's Markdown, with numbers that ran into a footnote's mark parted as they are in its text."""
    numbers = set(_NUMBER.findall(text))
    pairs = {
        first + second: f"{first} {second}"
        for first, second in re.findall(r"(?<![\d.,])(\d[\d.,]*)\s(?=(\d+))", text)
    }
    mended = _NUMBER.sub(
        lambda found: found[0] if found[0] in numbers else pairs.get(found[0], found[0]), markdown
    )
    if not mended.strip():
        return escape(text)
    parts = _only_layout_as_markup(mended.strip(), text), escape("\n".join(_lost_lines(mended, text)))
    return "\n\n".join(filter(None, parts))


def _lost_lines(markdown: str, text: str) -> Iterator[str]:
    """The layout's reader drops some, such as those that run up a margin."""
    kept = _WORD.findall(unicodedata.normalize("NFKC", markdown))
    whole, joined = set(kept), "".join(kept)
    for line in text.split("\n"):
        words = [word for word in _WORD.findall(unicodedata.normalize("NFKC", line)) if len(word) > 2]
        if sum(word not in whole and word not in joined for word in words) * 2 > len(words):
            yield line


def _only_layout_as_markup(markdown: str, printed: str) -> str:
    """Escape what looks like markup but is printed on the page, as in a manual that shows a tag."""
    signs = "".join(printed.split())
    starts = {line.strip()[:12] for line in printed.split("\n")}

    def escaped(found: re.Match[str]) -> str:
        markup = found[0]
        if found["start"]:
            return (
                "\\" * (found.string[found.start() : found.start() + 12].partition("\n")[0] in starts)
                + markup
            )
        telling = "`" if markup[0] == "`" else "".join(markup.split())
        is_printed = not found["kept"] and (telling in signs or markup == "<")
        return re.sub(r"(?<!\\)[<&`~\[\]]", r"\\\g<0>", markup) if is_printed else markup

    return _MARKUP.sub(escaped, markdown)
