"""Changes a text's case, spacing and lines."""

import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial

import regex
from anyascii import anyascii

from skillyard import fold, spell_out
from skillyard.catalog.shared.language.sentences import ADDRESS, replaced, split_sentences

from .lines import LAID_OUT, unwrap, written_lines
from .pieces import MARKER, paragraphs

_WORD = regex.compile(rf"({ADDRESS.pattern}|`[^`\n]+`)|[\p{{L}}\p{{N}}]\w*(?:['\u2019.]\w+)*")
_MINOR = frozenset("a an and as at but by for in nor of on or per the to via vs".split())  # noqa: SIM905
_PRONOUN = re.compile(r"[iI](?:['\u2019]\w+)?")
_APOSTROPHE = re.compile(r"(?<=\w)['\u2019](?=\w)")
_NUMBER = re.compile(r"[-+]?(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?")
_QUOTES = str.maketrans("\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u201f", "''''\"\"\"\"")


def apply(text: str, operations: Iterable[str], width: int) -> str:
    known: dict[str, Callable[[str], str]] = {
        "upper": str.upper,
        "lower": str.lower,
        "title": partial(_recased, title=True),
        "sentence": partial(_recased, title=False),
        "snake": _by_line(lambda line: "_".join(_name_words(line))),
        "kebab": _by_line(lambda line: "-".join(_name_words(line))),
        "camel": _by_line(lambda line: (name := _pascal(line))[:1].lower() + name[1:]),
        "pascal": _by_line(_pascal),
        "slug": _by_line(_slug),
        "ascii": anyascii,
        "straight_quotes": lambda text: text.translate(_QUOTES),
        "whitespace": _tidied,
        "dedent": textwrap.dedent,
        "unwrap": unwrap,
        "wrap": partial(_wrapped, width=width),
        "sort_lines": _of_lines(_sorted),
        "unique_lines": _of_lines(dict.fromkeys),
    }
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    for name in operations:
        text = known[name](text)
    return text


def _of_lines(change: Callable[[list[str]], Iterable[str]]) -> Callable[[str], str]:
    return lambda text: "\n".join(change(text.removesuffix("\n").split("\n"))) + "\n" * text.endswith("\n")


def _by_line(change: Callable[[str], str]) -> Callable[[str], str]:
    return _of_lines(lambda lines: map(change, lines))


def _recased(text: str, title: bool) -> str:
    spans = list(written_lines(text))
    return replaced(text, spans, (_recased_line(text[start:end], title) for start, end in spans))


def _recased_line(line: str, title: bool) -> str:
    """A word such as NASA or iPhone keeps its case, unless the whole line is in capitals."""
    line = line.lower() if line.isupper() else line
    spans = split_sentences(line.title())
    return replaced(line, spans, (_recased_sentence(line[start:end], title) for start, end in spans))


def _recased_sentence(sentence: str, title: bool) -> str:
    marker = MARKER.match(sentence)
    words = list(_WORD.finditer(sentence, marker.end() if marker else 0))
    # Among small words, a capital marks a name. Where nearly all have one, it says nothing.
    keeps_names = any(word[0].islower() and word[0] not in _MINOR for word in words)

    def recased(index: int) -> str:
        word, start = words[index][0], words[index].start()
        if words[index][1] or word[1:] != word[1:].lower():
            return word
        is_edge = index == len(words) - 1 or ":" in sentence[max(0, start - 3) : start]
        is_major = title and (is_edge or word.lower() not in _MINOR)
        if index == 0 or is_major or _PRONOUN.fullmatch(word):
            return word.capitalize()
        return word if keeps_names and not title else word.lower()

    return replaced(sentence, [word.span() for word in words], map(recased, range(len(words))))


def _name_words(line: str) -> list[str]:
    return regex.findall(r"\w+", spell_out(_APOSTROPHE.sub("", line)).lower())


def _pascal(line: str) -> str:
    return "".join(map(str.capitalize, _name_words(line)))


def _slug(line: str) -> str:
    letters = regex.sub(r"[^\p{L}\p{M}\p{N}]+", " ", _APOSTROPHE.sub("", unicodedata.normalize("NFC", line)))
    return "-".join(
        filter(None, (re.sub("[^a-z0-9]", "", word) for word in anyascii(letters).lower().split()))
    )


def _tidied(text: str) -> str:
    lines = (" ".join(line.split()) for line in re.sub("[\u200b\ufeff]", "", text).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def _wrapped(text: str, width: int) -> str:
    def wrapped(line: str) -> str:
        if len(line) <= width or LAID_OUT.search(line):
            return line
        lead = marker[0] if (marker := MARKER.match(line)) else line[: len(line) - len(line.lstrip())]
        hanging = re.sub(r"[^>\s]", " ", lead[: width // 2])
        return textwrap.fill(
            line, width, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
        )

    spans = [(text.rfind("\n", 0, start) + 1, end) for start, end in paragraphs(text)]
    return replaced(text, spans, (_by_line(wrapped)(text[start:end]) for start, end in spans))


def _sorted(lines: list[str]) -> list[str]:
    """Only where every line is a number are a dash and a dot sure to be a sign and a decimal point."""
    if all(_NUMBER.fullmatch(line.strip()) for line in lines if line.strip()):
        return sorted(lines, key=lambda line: Decimal(line.replace(",", "").strip() or "-Infinity"))
    return sorted(lines, key=_natural_order)


def _natural_order(line: str) -> list[tuple[int, str]]:
    """`item 2` comes before `Item 10`."""
    parts = enumerate(re.split(r"([0-9]+)", fold(line)))
    return [(len(digits := part.lstrip("0")), digits) if index % 2 else (0, part) for index, part in parts]
