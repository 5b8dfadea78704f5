"""Keywords by frequency: the words that a text repeats, and the phrases that hold them."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache

import regex
import stopwordsiso
from Stemmer import Stemmer  # type: ignore[import-not-found]

from skillyard import Analyzer, SkillValidationError
from skillyard.catalog.shared.analysis import Result
from skillyard.catalog.shared.language.detection import detect_language, language_name, likely_language
from skillyard.catalog.shared.language.sentences import ADDRESS, WORD

from .languages import require_text

Phrase = tuple[str, ...]

_LONGEST_PHRASE = 4
_LONGEST_WORD = 60
_UNSPACED = ("zh", "ja", "th")
# Search keeps these, since they can tell two tools apart.
_MORE_STOP_WORDS = regex.compile(
    "above|after|against|before|below|down|like|off|out|over|said|says|told|under|up"
)
_POSSESSIVE = regex.compile(r"'s\b")
_TOKEN = regex.compile(rf"({WORD.pattern}(?:\+\+|#)?)|\n\s*\n|\S")


def keywords_of(text: str, limit: int, language: str | None) -> Result:
    require_text(text)
    language = language or _language_of(text)
    if language in _UNSPACED or not stopwordsiso.has_lang(language):
        raise SkillValidationError(
            f"Keywords cannot be found in {language_name(language)}, which the text seems to be in. "
            "Translate it or, if it is in another language, pass that as `language`."
        )
    common, stem = stopwordsiso.stopwords(language), _stemmer(language)
    spellings: defaultdict[Phrase, Counter[str]] = defaultdict(Counter)
    stands_alone: set[Phrase] = set()
    for run in _runs(text, _stop_test(language, common)):
        stems = tuple(stem(word.lower()) for word in run)
        telling = [word.lower() not in common or word.isupper() for word in run]
        if all(telling) or all(word[0].isupper() for word in run):
            stands_alone.add(stems)
        for start in range(len(run)):
            for end in range(start + 1, min(start + _LONGEST_PHRASE, len(run)) + 1):
                if any(telling[start:end]):
                    spellings[stems[start:end]][" ".join(run[start:end])] += 1
    counts = Counter({phrase: spelt.total() for phrase, spelt in spellings.items()})
    scores = {
        phrase: count * sum(math.log(2 + counts[(word,)]) for word in phrase) * (0.6 if count == 1 else 1)
        for phrase, count in counts.items()
        if len(phrase) == 1 or count > 1 or phrase in stands_alone
    }
    chosen = _distinct(sorted(scores, key=lambda phrase: -scores[phrase]), counts, limit)
    keywords = [
        {
            "text": spellings[phrase].most_common(1)[0][0],
            "count": counts[phrase],
            "score": round(scores[phrase] / scores[chosen[0]], 3),
        }
        for phrase in chosen
    ]
    method = "phrase frequency, without common words"
    return {"analysis": "keywords", "keywords": keywords, "language": language, "method": method, "notes": []}


def _language_of(text: str) -> str:
    """A mere guess for a few Latin words is no reason to refuse them."""
    guess = likely_language(text) or "en"
    return guess if detect_language(text)[0] or stopwordsiso.has_lang(guess) or not text.isascii() else "en"


def _stemmer(language: str) -> Callable[[str], str]:
    try:
        return cache(Stemmer(language, 0).stemWord)
    except KeyError:
        return str


def _stop_test(language: str, common: set[str]) -> Callable[[str], bool]:
    """The English list also holds words such as "system", which may be part of a phrase."""
    if language != "en":
        return common.__contains__
    terms = Analyzer()
    return lambda word: not terms(word) or bool(_MORE_STOP_WORDS.fullmatch(word))


def _runs(text: str, is_stop: Callable[[str], bool]) -> Iterator[list[str]]:
    """The stretches of words between punctuation, numbers and function words."""
    run: list[str] = []
    plain = _POSSESSIVE.sub(",", ADDRESS.sub(",", unicodedata.normalize("NFKC", text)).replace("\u2019", "'"))
    for word in _TOKEN.findall(plain):
        if 1 < len(word) <= _LONGEST_WORD and any(map(str.isalpha, word)) and not is_stop(word.lower()):
            run.append(word)
        elif run:
            yield run
            run = []
    yield run


def _distinct(ranked: list[Phrase], counts: Counter[Phrase], limit: int) -> list[Phrase]:
    """Leaves out a phrase that shares a word with a better one, if they mostly occur together."""
    chosen: list[Phrase] = []
    by_word: defaultdict[str, list[Phrase]] = defaultdict(list)
    for phrase in ranked:
        if not any(_repeats(phrase, other, counts) for word in phrase for other in by_word.get(word, ())):
            chosen.append(phrase)
            for word in phrase:
                by_word[word].append(phrase)
        if len(chosen) == limit:
            break
    return chosen


def _repeats(first: Phrase, second: Phrase, counts: Counter[Phrase]) -> bool:
    shared = tuple(word for word in first if word in second)
    return 3 * min(counts[first], counts[second]) >= 2 * counts[shared] > 0
