"""From the entity model's label for each word to whole names."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import accumulate

import numpy as np
import regex

from skillyard import Context
from skillyard.catalog.shared.language.local import Classifier, Floats
from skillyard.catalog.shared.language.sentences import Span

from .rules import Mention

_TOKEN = regex.compile(r"[\p{L}\p{M}\p{N}]+|\S")
_TYPES = {"PER": "person", "ORG": "organization", "LOC": "location", "MISC": "name"}
_JOINERS = ("-", ".", "&", "'", "\u2019")
# Probabilities, chosen on the odd articles of the set that benchmarks/language.py measures.
_PART_OF_A_NAME = 0.3
_STARTS_ANOTHER = 0.9
_LEAST_BELIEF = 0.5


def names_by_model(context: Context, model: Classifier, text: str, spans: list[Span]) -> Iterator[Mention]:
    kinds = sorted({label[2:] for label in model.labels} - {""})
    of_kind = np.array([[label[2:] == kind for kind in kinds] for label in model.labels])
    begins = np.array([label.startswith("B") for label in model.labels])
    names: list[tuple[int, int, Floats]] = []
    for words, chances in _labelled_words(context, model, text, spans):
        names += _names(text, words, chances @ of_kind, chances @ begins)
    # A name mostly means one thing throughout a text, so its other mentions have a say in its kind.
    beliefs = defaultdict(list)
    for start, end, belief in names:
        beliefs[text[start:end]].append(belief)
    usual = {name: np.mean(each, axis=0) for name, each in beliefs.items()}
    for start, end, own in names:
        belief = (own + 2 * usual[text[start:end]]) / 3
        if belief.max() >= _LEAST_BELIEF and any(map(str.isalnum, text[start:end])):
            kind = kinds[belief.argmax()]
            yield Mention(start, end, _TYPES.get(kind, kind.lower()))


def _labelled_words(
    context: Context, model: Classifier, text: str, spans: list[Span]
) -> Iterator[tuple[list[Span], Floats]]:
    """Each sentence's words, and each word's probability of each label."""
    tokens_of = cache(lambda word: model.tokens_of(unicodedata.normalize("NFC", word.replace("\u2019", "'"))))
    sentences = [
        {word.span(): tokens for word in _TOKEN.finditer(text, *span) if (tokens := tokens_of(word[0]))}
        for span in spans
    ]
    rows = [[token for tokens in words.values() for token in tokens] for words in sentences]
    for words, logits in zip(sentences, model.tag(context, rows), strict=True):
        # The model was trained to label a word by its first token.
        odds = np.exp(logits[list(accumulate(map(len, words.values()), initial=0))[:-1]])
        yield list(words), odds / odds.sum(axis=1, keepdims=True)


def _names(text: str, words: list[Span], kinds: Floats, begins: Floats) -> list[tuple[int, int, Floats]]:
    """Each name of a sentence, with its probability of each kind."""
    named, runs = kinds.sum(axis=1), list[list[int]]()
    for at in map(int, np.flatnonzero(named > _PART_OF_A_NAME)):
        start = words[at][0]
        gap = text[words[runs[-1][-1]][1] : start] if runs else None
        follows = (
            bool(runs) and runs[-1][-1] == at - 1 and (not gap or begins[at] < _STARTS_ANOTHER * named[at])
        )
        if follows or (gap in _JOINERS and text[start].isupper()):
            runs[-1].append(at)
        else:
            runs.append([at])
    return [(words[run[0]][0], words[run[-1]][1], kinds[run].mean(axis=0)) for run in runs]
