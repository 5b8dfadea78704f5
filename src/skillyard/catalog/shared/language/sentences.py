"""Where a text's sentences and words are."""

from collections.abc import Iterable, Iterator

import regex
import sentencex

Span = tuple[int, int]

WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:[-'\u2019.][\p{L}\p{N}][\p{L}\p{M}\p{N}]*)*")
ADDRESS = regex.compile(
    r"(?:\bhttps?://|\bwww\.)[^\s<>\"]*[^\s<>\".,;:!?')\]]|(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
)
"""A web or mail address."""
_WINDOW = 8000
"""The library's time grows with the square of the quotation marks that it is given at once."""
_TRIMMED = regex.compile(r"(?s)[^\s\ufeff](?:.*[^\s\ufeff])?")
# Words that sentencex takes for abbreviations, as they are before a number.
_PLAIN_WORD_END = regex.compile(r"\b(?:May|no|art|fig|miss|ill)\.(?=\s+\p{Lu}\p{Ll})")
_LIST_MARKER = regex.compile(r"\A\s*(?:\(?(?:\d{1,3}|\p{L}|[ivx]+)[.)]|[-*\u2022\u25e6\u25aa])(?=\s)")
_QUOTES = "\"'\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb"
_QUOTE = regex.compile(rf"(?<!\w)[{_QUOTES}]|[{_QUOTES}](?!\w)")
_LONGEST_QUOTATION = 300
_BREAKS = tuple(map(regex.compile, (r"(?r)\n", r"(?r)[;:,]\s|[\u3001\uff0c\uff1b]", r"(?r)\s")))


def split_sentences(text: str, language: str = "en") -> list[Span]:
    """Each sentence's start and end, in order. Only white space lies outside them.

    `language` says which abbreviations do not end a sentence.
    """
    same_length = text.replace("\r\n", " \n").replace("\r", "\n")
    ends, start = list[int](), 0
    while start < len(text):
        found = sentencex.get_sentence_boundaries(language, same_length[start : start + _WINDOW])
        # The last one may go on past the window, so the next window starts with it.
        inner = [start + sentence["end_index"] for sentence in found[:-1]]
        ends += inner
        start = inner[-1] if inner and inner[-1] > start + _WINDOW // 2 else start + _WINDOW
    for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
        ends += (start + inner for inner in _ends_within(same_length[start:end], language))
    if language == "en":
        ends += (found.end() for found in _PLAIN_WORD_END.finditer(text))
    ends.sort()
    return list(_trimmed(text, zip([0, *ends], [*ends, len(text)], strict=True)))


def split_pieces(text: str, longest: int, language: str = "en") -> list[Span]:
    """As `split_sentences`, but one of over `longest` characters is divided at lines, clauses or words."""
    spans = []
    for start, end in split_sentences(text, language):
        while end - start > longest:
            breaks = (pattern.search(text, start + longest // 3, start + longest) for pattern in _BREAKS)
            cut = next((found.end() for found in breaks if found), start + longest)
            spans.append((start, cut))
            start = cut
        spans.append((start, end))
    return list(_trimmed(text, iter(spans)))


def replaced(text: str, spans: Iterable[Span], replacements: Iterable[str]) -> str:
    """The text with each span replaced, and all that lies between them as it was."""
    kept: list[str] = []
    at = 0
    for (start, end), replacement in zip(spans, replacements, strict=True):
        kept += text[at:start], replacement
        at = end
    return "".join(kept) + text[at:]


def _ends_within(sentence: str, language: str) -> Iterator[int]:
    """The library ends no sentence in a list item, or between what it takes for two quotation marks."""
    bare = _LIST_MARKER.sub(lambda marker: " " * len(marker[0]), sentence)
    if len(sentence) > _LONGEST_QUOTATION:
        bare = _QUOTE.sub(" ", bare)
    for found in sentencex.get_sentence_boundaries(language, bare)[:-1] if bare != sentence else ():
        end = found["end_index"]
        if found["text"].strip():
            yield end - (sentence[end - 1] in _QUOTES and sentence[end - 2].isspace())


def _trimmed(text: str, spans: Iterator[Span]) -> Iterator[Span]:
    return (found.span() for start, end in spans if (found := _TRIMMED.search(text, start, end)))
