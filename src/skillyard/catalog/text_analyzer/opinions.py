"""The sentiment of one text, sentence by sentence."""

from skillyard import Context
from skillyard.catalog.shared.analysis import Result
from skillyard.catalog.shared.language.sentiment import (
    caveat,
    english_sentences,
    overall,
    score_sentences,
    unknown_language,
)

from .languages import left_out, require_english, require_text

_MOST_QUOTES = 3


def sentiment_of(context: Context, text: str, language: str | None, use_model: bool) -> Result:
    require_text(text)
    require_english(language or unknown_language(text), "Sentiment")
    sentences, foreign = english_sentences(text)
    scores, method = score_sentences(context, sentences, use_model)
    labels = [overall([score])["label"] for score in scores]
    ranked = sorted(zip(sentences, scores, labels, strict=True), key=lambda each: -abs(each[1]))

    def strongest(wanted: str) -> list[Result]:
        quotes = {" ".join(sentence.split()): score for sentence, score, label in ranked if label == wanted}
        return [{"text": quote, "score": round(quotes[quote], 3)} for quote in list(quotes)[:_MOST_QUOTES]]

    return {
        "analysis": "sentiment",
        **overall(scores),
        "sentences": {label: labels.count(label) for label in ("positive", "neutral", "negative")},
        "most_positive": strongest("positive"),
        "most_negative": strongest("negative"),
        **caveat(method),
        "method": method,
        "notes": left_out(foreign),
    }
