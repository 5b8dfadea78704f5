"""How positive or negative English texts are."""

import html
import unicodedata
from functools import cache
from itertools import islice
from statistics import fmean
from typing import Any

from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from skillyard import Context

from .detection import foreign_language
from .local import Classifier, load, model_folder
from .sentences import ADDRESS, split_pieces

LEXICON = "VADER lexicon"
LEXICON_RELIABILITY = (
    "A word list judged this. It got 91% of polar tweets right, but only 56% of film reviews, and it "
    "misses opinions that use no emotive word. The DistilBERT model gets 89% of those reviews: install it "
    "with `skillyard deps model sentiment`, and text-analyzer.analyze_sentiment uses it."
)
LONGEST_PIECE = 500
"""VADER's time grows with the square of a sentence's length."""

# Chosen on the odd lines of the sets that benchmarks/language.py measures.
_SURE_LOGIT = 8
_LEXICON_EVIDENCE = 2.5
_LEAST_WEIGHT = 0.1
_LEAST_VALENCE = 0.05
# VADER reads an emoji by its name, and these names say nothing of the feeling, or the wrong thing.
_EMOJI = {"love": "❤💕💖💙💚💛💜😍🥰", "good": "👍👌👏🙌💯🎉", "angry": "😡🤬", "bad": "👎🙄🤮🤢💩"}


def sentiments(context: Context, texts: list[str]) -> tuple[list[dict[str, Any]], str]:
    """For each text its `label` (positive, neutral or negative) and `score` (-1 to 1); then the method.

    A text that is not in English is not judged: its `label` and `score` are None, and it has a `language`.
    A pack that calls this needs these lines in its pack.yaml:

        extra: language
        settings: {$ref: skillyard.catalog.shared.models}
        execution: {timeout: 300, memory_limit_mb: 1024}
    """
    languages = list(map(unknown_language, texts))
    groups = [
        [] if language else english_sentences(text)[0]
        for text, language in zip(texts, languages, strict=True)
    ]
    scores, method = score_sentences(context, [sentence for group in groups for sentence in group])
    remaining = iter(scores)
    return [
        {"label": None, "score": None, "language": language}
        if language
        else overall(list(islice(remaining, len(group))))
        for group, language in zip(groups, languages, strict=True)
    ], method


def caveat(method: str) -> dict[str, str]:
    """For a result: how far the lexicon alone can be trusted."""
    return {"reliability": LEXICON_RELIABILITY} if method == LEXICON else {}


def unknown_language(text: str) -> str | None:
    """The text's language, unless it is English or has none."""
    guessed = foreign_language(text, guess=True)
    # For a few words, such as "ok", one that the lexicon knows outweighs a guess.
    if guessed and len(text) <= LONGEST_PIECE and _valence(_plain(text)):
        return foreign_language(text)
    return guessed


def english_sentences(text: str) -> tuple[list[str], int]:
    """Those of a mainly English text that can be judged, and the number of others."""
    sentences = [text[start:end] for start, end in split_pieces(text, LONGEST_PIECE)]
    if len(sentences) == 1:
        return sentences, 0
    english = [sentence for sentence in sentences if not foreign_language(sentence)] or sentences
    return english, len(sentences) - len(english)


def score_sentences(
    context: Context, sentences: list[str], use_model: bool = True
) -> tuple[list[float], str]:
    """A neutral sentence scores 0."""
    plain = list(map(_plain, sentences))
    valences = list(map(_valence, plain))
    if not (folder := use_model and model_folder(context, "sentiment")):
        return [valence if abs(valence) >= _LEAST_VALENCE else 0.0 for valence in valences], LEXICON
    model, scores = load(Classifier, folder), []
    positive, negative = map(model.labels.index, ("POSITIVE", "NEGATIVE"))
    for sentence, valence, row in zip(plain, valences, model.judge(context, plain), strict=True):
        opinion, chat, odds = float(row[-2]), max(0, min(1, float(row[-1]))), row[positive] - row[negative]
        leaning = max(-1, min(1, float(odds) / _SURE_LOGIT)) * max(0, min(1, opinion + 0.5))
        # The lexicon was made for chat. In prose, a word such as war or award seldom shows a feeling.
        lexicon_weight = min(1 - _LEAST_WEIGHT, _LEAST_WEIGHT + chat)
        if not any(map(str.isalpha, sentence)):  # The model reads no emoji.
            scores.append(valence)
        elif opinion + _LEXICON_EVIDENCE * chat * abs(valence) > 0:
            scores.append(lexicon_weight * valence + (1 - lexicon_weight) * leaning)
        else:
            scores.append(0.0)
    return scores, f"{model.name} and {LEXICON}"


def overall(scores: list[float]) -> dict[str, Any]:
    """The more sentences, the surer it is that a few sound like opinions, so the wider the neutral band."""
    score = round(fmean(scores or [0]), 3) + 0.0
    band = min(0.1, 0.01 * (len(scores) - 1) ** 2)
    return {
        "label": "positive" if score > band else "negative" if score < -band else "neutral",
        "score": score,
    }


def _plain(sentence: str) -> str:
    """The lexicon sees no negation in a word with a typographic apostrophe."""
    text = unicodedata.normalize("NFKC", html.unescape(sentence)).replace("\u2019", "'")
    return " ".join(ADDRESS.sub(" ", text).split())


def _valence(sentence: str) -> float:
    return float(_lexicon().polarity_scores(sentence)["compound"])


@cache
def _lexicon() -> Any:
    lexicon = SentimentIntensityAnalyzer()
    # The space keeps what follows, such as a variation selector, out of the word.
    lexicon.emojis |= {emoji: f"{word} " for word, emojis in _EMOJI.items() for emoji in emojis}
    return lexicon
