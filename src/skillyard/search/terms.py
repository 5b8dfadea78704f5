"""Turn text into terms: hashes of folded, stemmed words."""

import string
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

import regex
from Stemmer import Stemmer  # type: ignore[import-not-found]

TERM_BYTES = 8
# A term's low bits are zero, so that indexing can note there where it occurred, and sort once.
SPARE_BITS = 16
_TERM_MASK = (1 << 64) - (1 << SPARE_BITS)

# Function words and the phrasing of a request. Words that tell two tools apart (up, off, before) stay out.
_STOP_TEXT = """
    a about across actually again all almost along already also although always am among an and another any
    anybody anyone anything are aren around as at be because been being between both but by can cannot could
    couldn d did didn do does doesn doing don during each either else etc even ever every few for from
    further had hadn has hasn have haven having he hello her here hers herself hey hi him himself his how
    however i if in into is isn it its itself just kindly let ll m many may maybe me might mine more most
    much must my myself need needs neither no nor not of on once only onto or other others our ours
    ourselves own per perhaps please quite rather re really regarding s shall she should shouldn since so
    some somebody someone something such t than thank thanks that the their theirs them themselves then
    there therefore these they this those though through thus to too toward towards unless until upon us ve
    very via want wants was wasn we were weren what whatever when whenever where whether which while who
    whom whose why will with within would wouldn yet you your yours yourself yourselves
"""
_STOP_WORDS = frozenset(_STOP_TEXT.split())

_SEPARATORS = string.punctuation.replace("+", "").replace("#", "").encode()  # C++ and C# are words.
_TO_SPACES = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))
_UNSPACED = r"[\p{Han}\p{scx=Hira}\p{scx=Kana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTER = r"[\p{L}\p{M}\p{N}]"
_WORD = regex.compile(
    rf"(?V1)([{_LETTER}&&{_UNSPACED}]+)|(\p{{L}}(?:\+\+|#)(?!\w)|[\p{{L}}\p{{N}}][{_LETTER}--{_UNSPACED}]*)"
)
_NAME_WORD = regex.compile(rf"(?V1)[{_LETTER}+#]+")
_WORD_PART = regex.compile(
    r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})|(?<=\d)(?=\p{L}{2})|(?<=\p{L}{2})(?=\d)"
)
# Marks that people often leave out when they type. In other scripts a mark is part of the spelling.
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}])\p{Mn}+")
# The stemmer knows only the endings -ize and -yze.
_BRITISH_S = regex.compile(r"(?<=[a-z]{2}[dglmnrt]i|[a-z]{3}y)s(?=(?:e|ed|er|ement|ing|ation)s?$)")
_LANGUAGES = {"CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic", "DEVANAGARI": "hindi"}
_MAX_CACHED_WORDS = 200_000
_MAX_CACHED_BYTES = 40


def fold(word: str) -> str:
    """The word without case, accents or width."""
    if word.isascii():
        return word.lower()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", word).casefold()))


def spell_out(name: str) -> str:
    """An identifier as words: `pdf.fillForm` gives `pdf fill Form`."""
    return " ".join(part for word in _NAME_WORD.findall(name) for part in _WORD_PART.split(word))


def _words(text: str) -> Iterator[str]:
    if text.isascii() and text.isalpha() and text[1:].islower():
        yield text.lower()
        return
    for unspaced, word in _WORD.findall(unicodedata.normalize("NFKC", text)):
        if unspaced:
            # With no dictionary to find the words, characters and their pairs stand in for them.
            yield from unspaced
            yield from map("".join, pairwise(unspaced))
        else:
            yield fold(word)
            if len(parts := _WORD_PART.split(word)) > 1:
                yield from map(fold, parts)


class Analyzer(dict[bytes, bytes]):
    """Gives a text's terms as packed 64-bit integers, which hold within this process only.

    It is a dict of the words met so far, so that a known word costs no Python call.
    """

    def __init__(self, *, stop_words: bool = False) -> None:
        """With `stop_words`, give only the terms that are otherwise left out."""
        self._stop_words = stop_words
        self._english = Stemmer("english", 0)
        self._stemmers = {script: Stemmer(language, 0) for script, language in _LANGUAGES.items()}

    def __call__(self, text: str) -> bytes:
        return b"".join(map(self.__getitem__, text.encode(errors="replace").translate(_TO_SPACES).split()))

    def __missing__(self, chunk: bytes) -> bytes:
        terms = b"".join(
            (hash(self._stem(word)) & _TERM_MASK).to_bytes(TERM_BYTES, "little")
            for word in _words(chunk.decode())
            if (word in _STOP_WORDS) == self._stop_words
        )
        if len(chunk) <= _MAX_CACHED_BYTES:
            if len(self) >= _MAX_CACHED_WORDS:
                self.clear()
            self[chunk] = terms
        return terms

    def _stem(self, word: str) -> str:
        script = "" if word.isascii() else unicodedata.name(word[0], "").partition(" ")[0]
        stem: str = self._stemmers.get(script, self._english).stemWord(_BRITISH_S.sub("z", word))
        return stem
