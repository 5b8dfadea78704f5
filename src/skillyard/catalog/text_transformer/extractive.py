"""Summarises by choosing the text's own sentences.

A sentence scores by its cosine with the whole text's word weights, and by how early it stands. Each choice
lowers the weight of its words, so the next says something else. A long text is divided into as many
stretches as the summary has sentences, each weighed by its own words, so all of it has a say. The time is
linear in the text's length.
"""

import math
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import regex
from stopwordsiso import stopwords

from skillyard import Analyzer
from skillyard.catalog.shared.language.detection import detect_language
from skillyard.catalog.shared.language.sentences import split_pieces

from .lines import ENDED, LAID_OUT, UNSPACED, unwrap
from .pieces import MARKER, paragraphs
from .sources import Source

_LONGEST_SENTENCE = 700
_SENTENCES_OF_A_LONG_TEXT = 300
_ENOUGH_TERMS = 8
_MANY_TERMS = 22
_MANY_CHARACTERS = 260
_LETTER_SHARE = 0.7
_NO_LETTERS = regex.compile(r"[^\p{L}\p{M}]+")
_LEAD_BONUS = 1.5
_LEAD_SENTENCES = 4
_WEIGHT_ONCE_USED = 0.6
_OVERLAP_OF_A_REPEAT = 0.7
_LEAST_SCORE_OF_A_FILLER = 0.3
_QUERY_BONUS = 3
# Out of its place, such a sentence does not say whom it is about.
_DEPENDENT = re.compile(
    r"""(?:he|she|it|they|his|her|its|their|this|that|these|those|but|and|so|however|i)\b""",
    re.IGNORECASE,
)


class Sentence(NamedTuple):
    text: str
    source: Source
    terms: tuple[int, ...]
    prior: float
    """What its form and place are worth, whatever it is about."""


def usual_length(sentences: int) -> int:
    """Three sentences for an article, and twelve for a book."""
    return min(12, max(3, round(1.5 * math.log2(max(sentences, 1) / 20))))


def choose(
    sources: list[Source], max_sentences: int | None, max_length: int | None, query: str | None
) -> tuple[list[Sentence], int]:
    """The summary's sentences in their order, and how many the text has."""
    language = detect_language(" ".join(source.text[:20_000] for source in sources[:50]))[0] or "en"
    analyze = Analyzer()
    common = set() if language == "en" else set(array("Q", analyze(" ".join(stopwords(language)))))

    def terms_of(text: str) -> tuple[int, ...]:
        return tuple(term for term in dict.fromkeys(array("Q", analyze(text))) if term not in common)

    sentences = [
        Sentence(text, source, terms := terms_of(text), form * _prior(text, len(terms), place))
        for source in sources
        for place, (text, form) in enumerate(_sentences(source.text, language))
    ]
    wanted = max_sentences or usual_length(len(sentences))
    # Stretches that the length has no room for would all be at the end.
    count = min(wanted, max_length // 150) if max_length else wanted
    is_long = len(sentences) > _SENTENCES_OF_A_LONG_TEXT and not query and count > 1
    edges = [len(sentences) * at // count for at in range(count + 1)] if is_long else [0, len(sentences)]
    stretches = [range(*pair) for pair in pairwise(edges)] * (1 if is_long else wanted)
    titles = set(terms_of(" ".join(source.title for source in sources)))
    picker = _Picker(sentences, titles, set(terms_of(query or "")))
    room = max_length + 1 if max_length else math.inf
    for stretch in stretches:
        if is_long:
            picker.attend_to(stretch)
        room -= picker.pick(stretch, room)
    if picker.chosen or not sentences:
        return [sentences[at] for at in sorted(picker.chosen)], len(sentences)
    picker.pick(range(len(sentences)), math.inf)
    return [sentences[picker.chosen[0]]], len(sentences)


def joined(sentences: list[Sentence]) -> str:
    """A fragment gets a line to itself, or it would read as the start of the next sentence."""
    texts = [each.text for each in sentences]
    ends = ("\n" if not ENDED.match(text) else "" if UNSPACED.match(text[-1]) else " " for text in texts)
    return "".join(text + end for text, end in zip(texts, ends, strict=True)).rstrip()


def _sentences(text: str, language: str) -> Iterator[tuple[str, float]]:
    """Each with what its form is worth: little for a heading, a table's row or code."""
    text = unwrap(text)
    for start, end in list(paragraphs(text)) or [(0, len(text))]:
        for line in text[start:end].split("\n"):
            form = 0.1 if LAID_OUT.search(line) else 1.0
            line = line[marker.end() :] if (marker := MARKER.match(line)) else line
            for left, right in split_pieces(line, _LONGEST_SENTENCE, language):
                yield " ".join(line[left:right].split()), form


def _prior(text: str, terms: int, place: int) -> float:
    size = min(
        1, (terms + 1) / _ENOUGH_TERMS, math.sqrt(_MANY_TERMS / (terms + 1)), _MANY_CHARACTERS / len(text)
    )
    form = 0.4 if not ENDED.match(text) else 0.7 if text.endswith(("?", "...", "\u2026")) else 1
    alone = 0.7 if _DEPENDENT.match(text) or text[0].islower() or not text[0].isalnum() else 1
    prose = min(1, len(_NO_LETTERS.sub("", text)) / len(text) / _LETTER_SHARE) ** 3
    return size * form * alone * prose * (1 + _LEAD_BONUS * math.exp(-place / _LEAD_SENTENCES))


class _Picker:
    """Chooses a summary's sentences one at a time, and keeps the word weights that each choice changes."""

    def __init__(self, sentences: list[Sentence], titles: set[int], query: set[int]) -> None:
        self._sentences = sentences
        self._counts = Counter(chain.from_iterable(each.terms for each in sentences))
        self._weights = {
            term: math.log(1 + count + (term in titles)) * math.log(1 + len(sentences) / count) ** 0.5
            for term, count in self._counts.items()
        }
        self._worth = [
            each.prior
            * (1 + _QUERY_BONUS * len(query.intersection(each.terms)))
            / math.sqrt(len(each.terms) or 1)
            for each in sentences
        ]
        self._spent: set[int] = set()
        self.chosen: list[int] = []

    def attend_to(self, stretch: range) -> None:
        """In a book, most frequent words are merely common. A stretch is about those that gather in it."""
        share = len(stretch) / len(self._sentences)
        counts = Counter(chain.from_iterable(self._sentences[at].terms for at in stretch))
        for term, count in counts.items():
            gathering = math.log((count + 1) / (share * self._counts[term] + 1))
            self._weights[term] = math.sqrt(count * min(1, max(0.1, gathering))) * math.log(
                1 + self._counts[term]
            )

    def pick(self, stretch: range, room: float) -> int:
        """Takes the best sentence that fits and is no repeat, if any. Gives the room that it took."""
        sentences, weigh = self._sentences, self._weights.__getitem__
        left = (at for at in stretch if at not in self._spent)
        scores = {at: self._worth[at] * sum(map(weigh, sentences[at].terms)) for at in left}
        floor = 0.0
        for at in sorted(scores, key=scores.__getitem__, reverse=True):
            if scores[at] < floor:
                break
            if len(sentences[at].text) >= room:  # Better no sentence than a scrap that happens to fit.
                floor = max(floor, _LEAST_SCORE_OF_A_FILLER * scores[at])
                continue
            self._spent.add(at)
            if not any(_repeats(sentences[at], sentences[other]) for other in self.chosen):
                self.chosen.append(at)
                for term in sentences[at].terms:
                    self._weights[term] *= _WEIGHT_ONCE_USED
                return len(sentences[at].text) + 1
        return 0


def _repeats(sentence: Sentence, chosen: Sentence) -> bool:
    shared = set(sentence.terms).intersection(chosen.terms)
    return sentence.text == chosen.text or len(shared) > _OVERLAP_OF_A_REPEAT * max(
        len(sentence.terms), _ENOUGH_TERMS / 2
    )
