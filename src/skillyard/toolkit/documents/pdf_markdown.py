"""Finds the headings, lists and tables that a PDF's pages show."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from liteparse import LiteParse, ParseError

from skillyard import SkillExecutionError

from .blocks import STRUCK, STRUCK_END, STRUCK_START, Table, spans_of
from .pdf_page import TABLE_END, TABLE_START
from .render import escape, is_linkable, render

_TABLE = re.compile(f"{TABLE_START}([^{TABLE_END}]*){TABLE_END}")
_UNMARKED = dict.fromkeys(map(ord, STRUCK_START + STRUCK_END + TABLE_START + TABLE_END))
_NUMBER = re.compile(r"\d[\d.,]*\d|\d")
_TWO_NUMBERS = re.compile(r"(?<![\d.,])(?=((\d[\d.,]*)\s(\d+(?:[.,]\d+)*)))")
_WORD = re.compile(r"[^\W_]+")
_COMPOUND = re.compile(r"(?<![^\W_])(?=([^\W\d_]+)-([^\W\d_]+))")
_ADDRESS = r"\]\((?P<address><(?:\\.|[^<>\\])*>|[^\s()]*)\)"
_LINK = re.compile(rf"(?:\[(?P<words>(?:\\.|[^\[\]\\])*))?{_ADDRESS}")
_TAG = re.compile(r"</?(?:sup|sub|u)>")
_MARKUP = re.compile(
    r"(?P<kept>\\.|^```\w*\n(?s:.*?)\n```$)|(?P<start>^(?:#+ |>))"
    # Beside a formula or a larger type, LiteParse takes ordinary words and stops for raised ones.
    r"|(?<![^\s$])<su[bp]>(?P<level>[.,]|[^<\d&`~\[\]]{2,})</su[bp]>(?!\w)"
    # Between a letter and a tag, tildes do not strike.
    r"|~~(?P<struck><su[bp]>[\w,]+</su[bp]>)~~"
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
        keep_clipped_text=True,  # Or a number that overflows its cell would lose its last digits.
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


def page_as_markdown(markdown: str, text: str) -> str:
    """LiteParse's headings and lists, with the tables that we found in place of its own.

    Where that would lose words, or show struck words as live, the page has only its tables as markup.
    """
    if not markdown.strip():
        return _only_tables_as_markup(text)
    printed = text.translate(_UNMARKED)
    lines = checked_against(markdown, printed).split("\n")
    before = Counter(_words("\n".join(lines))) & Counter(_words(printed))
    is_placed = True
    for table in _TABLE.findall(text):
        start, end, found = _lines_with(lines, wanted := Counter(_words(table)))
        is_placed &= found >= 0.8 * wanted.total()
        # As one entry that no later table can match
        lines[start:end] = [f"{TABLE_START}\n{_table(table)}\n"]
    # LiteParse may have taken a table's border for a rule of its own.
    page = re.sub(f"\n*(?:(?<!\\S)---\n+)*{TABLE_START}\n", "\n\n", "\n".join(lines))
    page = re.sub(r"(?<=\|)\n\n+(?:---(?:\n+|$))*", "\n\n", page).strip()
    struck = " ".join("".join(each) for each in re.findall(r"~~(.+?)~~|<s>(.+?)</s>", page, re.DOTALL))
    is_struck = Counter(_words(" ".join(STRUCK.findall(text)))) <= Counter(_words(struck))
    if is_placed and is_struck and before <= Counter(_words(page)):
        return page
    return _only_tables_as_markup(text)


def _only_tables_as_markup(text: str) -> str:
    parts = (
        _table(part) if at % 2 else STRUCK.sub(r"<s>\1</s>", escape(part.strip()))
        for at, part in enumerate(_TABLE.split(text))
    )
    return "\n\n".join(filter(None, parts))


def _table(rows: str) -> str:
    return render([Table([list(map(spans_of, row.split("\t"))) for row in rows.split("\n")])], markdown=True)


def _lines_with(lines: list[str], wanted: Counter[str]) -> tuple[int, int, int]:
    """The start and end of the run of lines that best matches some words, and how many of them it has."""
    words = [[] if line.startswith(TABLE_START) else _words(line) for line in lines]
    best = 0, 0, 0, 0
    for start in (at for at, own in enumerate(words) if own and own[0] in wanted):
        missing, found, score = wanted.copy(), 0, 0
        for end in range(start, len(lines)):
            for word in words[end]:
                missing[word] -= 1
                found += missing[word] >= 0
                score += 1 if missing[word] >= 0 else -1
            if score < 0 or lines[end].startswith(TABLE_START):
                break
            # Of equal runs, the one that takes in the dashes under a table's header
            if score > best[0] or (score == best[0] and start == best[1] and lines[end].startswith("|")):
                best = score, start, end + 1, found
        if best[0] == wanted.total():
            break
    return best[1:]


def checked_against(markdown: str, text: str) -> str:
    """The page's Markdown, mended by its plain text."""
    if not markdown.strip():
        return escape(text)
    mended = markdown.strip()
    for mend in (_without_scripts, _numbers_parted, _hyphens_restored, _only_layout_as_markup):
        mended = mend(mended, text)
    return "\n\n".join(filter(None, [mended, escape("\n".join(_lost_lines(markdown, text)))]))


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", _TAG.sub("", text)))


def _neighbours(found: re.Match[str], group: int = 0) -> set[tuple[str, str]]:
    """The letters on either side, by which a place is known in both the Markdown and the text."""
    start, end = found.span(group)
    before, after = found.string[max(start - 80, 0) : start], found.string[end : end + 80]
    return {("before", "".join(_words(before))[-8:]), ("after", "".join(_words(after))[:8])}


def _numbers_parted(markdown: str, text: str) -> str:
    """In headings, tables and code, LiteParse runs a footnote's mark into its number."""
    wholes, pairs = defaultdict(list), defaultdict(list)
    for number in _NUMBER.finditer(text):
        wholes[number[0]].append(number)
    for pair in _TWO_NUMBERS.finditer(text):
        pairs[pair[2] + pair[3]].append(pair)

    @cache
    def readings(digits: str) -> dict[tuple[str, str], str]:
        parted = {side: f"{pair[2]} {pair[3]}" for pair in pairs[digits] for side in _neighbours(pair, 1)}
        return parted | {side: digits for whole in wholes[digits] for side in _neighbours(whole)}

    def as_printed(found: re.Match[str]) -> str:
        if not pairs[digits := found[0]]:
            return digits
        here = {readings(digits).get(side) for side in _neighbours(found)} - {None}
        usual = digits if wholes[digits] else f"{pairs[digits][0][2]} {pairs[digits][0][3]}"
        return str(here.pop()) if len(here) == 1 else usual

    return _outside_addresses(_NUMBER, as_printed, markdown)


def _hyphens_restored(markdown: str, text: str) -> str:
    """LiteParse drops a hyphen at the end of a line, even that of well-known."""
    words = set(_WORD.findall(text))
    compounds = {
        head + tail: f"{head}-{tail}" for head, tail in _COMPOUND.findall(text) if head + tail not in words
    }
    return _outside_addresses(_WORD, lambda word: compounds.get(word[0], word[0]), markdown)


def _outside_addresses(pattern: re.Pattern[str], mend: Callable[[re.Match[str]], str], markdown: str) -> str:
    either = f"{_ADDRESS}|{pattern.pattern}"
    return re.sub(either, lambda found: mend(found) if found["address"] is None else found[0], markdown)


def _without_scripts(markdown: str, text: str) -> str:
    """A link that would run a script leaves only its words."""

    def checked(link: re.Match[str]) -> str:
        is_kept = is_linkable(link["address"].lstrip("<")) or f"]({link['address']})" in text
        return link[0] if is_kept else "]" if link["words"] is None else link["words"]

    return _LINK.sub(checked, markdown)


def _lost_lines(markdown: str, text: str) -> Iterator[str]:
    """The layout's reader drops some, such as those that run up a margin."""
    kept = _words(markdown)
    whole, joined = set(kept), "".join(kept)
    for line in text.split("\n"):
        words = [word for word in _words(line) if len(word) > 2]
        if sum(word not in whole and word not in joined for word in words) * 2 > len(words):
            yield line


def _layout_tags(markdown: str, printed: str) -> set[int]:
    """Where the tags start that LiteParse wrote. It does not escape those that the page shows."""
    shown = {(tag[0], side) for tag in _TAG.finditer(printed) for side in _neighbours(tag)}
    added = Counter(_TAG.findall(markdown)) - Counter(_TAG.findall(printed))
    return {
        tag.start()
        for tag in _TAG.finditer(markdown)
        if tag[0] in added and not any((tag[0], side) in shown for side in _neighbours(tag))
    }


def _only_layout_as_markup(markdown: str, printed: str) -> str:
    """Escape what looks like markup but is printed on the page, as in a manual that shows a tag."""
    signs = "".join(printed.split())
    starts = {line.strip()[:12] for line in printed.split("\n")}
    tags = _layout_tags(markdown, printed)

    def escaped(found: re.Match[str]) -> str:
        markup, at = found[0], found.start()
        if found["start"]:
            return "\\" * (markdown[at : at + 12].partition("\n")[0] in starts) + markup
        if at in tags:
            return found["level"] or markup
        if found["struck"] and found.start("struck") in tags:
            return f"<s>{found['struck']}</s>"
        telling = "`" if markup[0] == "`" else "".join(markup.split())
        is_printed = not found["kept"] and (telling in signs or markup == "<" or found["level"])
        return re.sub(r"(?<!\\)[<&`~\[\]]", r"\\\g<0>", markup) if is_printed else markup

    return _MARKUP.sub(escaped, markdown)
