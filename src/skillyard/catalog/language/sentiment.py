"""How positive or negative English texts are."""

from functools import cache
from typing import Any

from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from skillyard import Context

from .detection import detect_language
from .sentences import split_pieces


def sentiments(context: Context, texts: list[str]) -> tuple[list[dict[str, Any]], str]:
    """For each text its `label` (positive, neutral or negative) and `score` (-1 to 1); then the method.

    A text that is not in English is not judged: its `label` and `score` are None, and it has a `language`.
    A pack that calls this needs these lines in its pack.yaml:

        extra: language
        models: [sentiment]
        execution: {timeout: 300, memory_limit_mb: 1024}
    """
    return [_judge(text) for text in texts], "VADER lexicon"


def _judge(text: str) -> dict[str, Any]:
    if (language := detect_language(text)[0]) not in ("en", None):
        return {"label": None, "score": None, "language": language}
    scores = [_lexicon().polarity_scores(text[a:b])["compound"] for a, b in split_pieces(text, 500)]
    score = sum(scores) / (len(scores) or 1)
    return {
        "label": "neutral" if abs(score) < 0.05 else "positive" if score > 0 else "negative",
        "score": score,
    }


_lexicon = cache(SentimentIntensityAnalyzer)
