"""The classic readability formulas, which were fitted to English prose."""

import math
from collections import Counter

import regex
import syllapy

from skillyard import SkillValidationError, fold
from skillyard.catalog.shared.analysis import Result
from skillyard.catalog.shared.language.detection import foreign_language
from skillyard.catalog.shared.language.sentences import ADDRESS, WORD, split_sentences

from .languages import left_out, require_english, require_text

_LEVELS = {
    90: "very easy",
    80: "easy",
    70: "fairly easy",
    60: "standard",
    50: "fairly difficult",
    30: "difficult",
}
_FEWEST_WORDS = 100
# The library counts these as in "wanted" and "boxes", also in "walked" and "makes".
_SILENT_ENDING = regex.compile(r"(?:(?<![aeiouytd])ed|(?<![aeiouyszxcg]|[cs]h)es)$(?<![^aeiouylrw][lr]e.)")


def readability_of(text: str, language: str | None) -> Result:
    require_text(text)
    require_english(language or foreign_language(text, guess=True), "Readability")
    prose = ADDRESS.sub("", text)
    every = [sentence for start, end in split_sentences(prose) if WORD.search(sentence := prose[start:end])]
    english = [sentence for sentence in every if not foreign_language(sentence)] or every
    counts = Counter(word for sentence in english for word in WORD.findall(sentence))
    if not any(map(str.isalpha, prose)):
        raise SkillValidationError("text has no words. Pass some prose.")
    sentences, words = len(english), counts.total()
    sizes = {word: syllables_in(word) for word in counts}
    syllables = sum(sizes[word] * count for word, count in counts.items())
    long_words = sum(count for word, count in counts.items() if sizes[word] >= 3)
    letters = sum(sum(map(str.isalnum, fold(word))) * count for word, count in counts.items())
    length, ease = words / sentences, 206.835 - 1.015 * words / sentences - 84.6 * syllables / words
    scores = {
        "flesch_reading_ease": ease,
        "flesch_kincaid_grade": 0.39 * length + 11.8 * syllables / words - 15.59,
        "gunning_fog": 0.4 * (length + 100 * long_words / words),
        "smog": 1.043 * math.sqrt(30 * long_words / sentences) + 3.1291,
        "coleman_liau": 5.88 * letters / words - 29.6 / length - 15.8,
        "automated_readability": 4.71 * letters / words + 0.5 * length - 21.43,
    }
    short = [f"Scores are rough for under {_FEWEST_WORDS} words."] * (words < _FEWEST_WORDS)
    return {
        "analysis": "readability",
        "level": next((level for least, level in _LEVELS.items() if ease >= least), "very difficult"),
        **{name: round(score, 1) for name, score in scores.items()},
        "sentences": sentences,
        "words": words,
        "syllables": syllables,
        "method": "readability formulas, with syllables estimated from spelling",
        "notes": short + left_out(len(every) - sentences),
    }


def syllables_in(word: str) -> int:
    """A number counts as one."""
    parts = regex.findall(r"\p{L}+", regex.sub(r"['\u2019]", "", fold(word)))
    return sum(map(_syllables, parts)) or 1


def _syllables(word: str) -> int:
    silent = word not in syllapy.WORD_DICT and bool(_SILENT_ENDING.search(word))
    return max(1, int(syllapy.count(word)) - silent)
