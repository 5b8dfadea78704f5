"""Extractive summaries against sumy: their quality, their speed, and how the time grows with the text.

    python benchmarks/writing.py FOLDER [--speed-only]

Each `.jsonl` file in the folder is a set, whose lines are {"text": ..., "references": [...], "sentences": N}.
Each `.txt` file is a book. The score is ROUGE F1 with stemming, against the reference that fits best.
sumy gets Skillyard's sentence splitter, since its own needs a download. Times are CPU times in one process.
"""

import json
import re
import sys
import time
from pathlib import Path
from statistics import mean

from rouge_score.rouge_scorer import RougeScorer
from sumy.nlp.stemmers import Stemmer
from sumy.parsers.plaintext import PlaintextParser
from sumy.summarizers.lex_rank import LexRankSummarizer
from sumy.summarizers.lsa import LsaSummarizer
from sumy.summarizers.luhn import LuhnSummarizer
from sumy.summarizers.text_rank import TextRankSummarizer
from sumy.utils import get_stop_words
from timing import figure, report

from skillyard.catalog.shared.language.sentences import split_sentences
from skillyard.catalog.text_transformer.extractive import choose, joined
from skillyard.catalog.text_transformer.sources import sources_in

DOCUMENTS = 100
SCORER = RougeScorer(["rouge1", "rouge2"], use_stemmer=True)


class Tokenizer:
    language = "english"

    def to_sentences(self, text):
        return [text[start:end] for start, end in split_sentences(text)]

    def to_words(self, sentence):
        return re.findall(r"[^\W\d_]+(?:['-][^\W\d_]+)*", sentence)


def ours(text, count):
    return joined(choose(sources_in(text), count, None, None)[0])


def opening(text, count):
    return " ".join(Tokenizer().to_sentences(text)[:count])


def sumy(kind):
    summarizer = kind(Stemmer("english"))
    summarizer.stop_words = get_stop_words("english")
    return lambda text, count: " ".join(
        map(str, summarizer(PlaintextParser.from_string(text, Tokenizer()).document, count))
    )


RIVALS = {
    "Skillyard": ours,
    "first sentences": opening,
    "sumy LexRank": sumy(LexRankSummarizer),
    "sumy TextRank": sumy(TextRankSummarizer),
    "sumy LSA": sumy(LsaSummarizer),
    "sumy Luhn": sumy(LuhnSummarizer),
}


def timed(summarize, text, count):
    started = time.process_time()
    return summarize(text, count), time.process_time() - started


def compare(path, with_quality):
    count = DOCUMENTS if with_quality else DOCUMENTS // 5
    cases = [json.loads(line) for line in path.read_text().splitlines()[:count]]
    seconds = {}
    for name, summarize in RIVALS.items():
        summarize(cases[0]["text"], 1)
        summaries, times = zip(
            *(timed(summarize, case["text"], case["sentences"]) for case in cases), strict=True
        )
        if summarize is not opening:
            seconds[name] = mean(times)
        if with_quality:
            scores = list(map(SCORER.score_multi, (case["references"] for case in cases), summaries))
            for kind in ("rouge1", "rouge2"):
                figure(f"{path.stem}, {name}, {kind}", 100 * mean(one[kind].fmeasure for one in scores), "%")
    report(f"A summary, {path.stem}", seconds, 2)


def grow(path):
    book = path.read_text(encoding="utf-8-sig")
    times = {name: timed(RIVALS[name], book[:50_000], 10)[1] for name in RIVALS if name != "first sentences"}
    report("A summary of 50,000 characters", times, 2)
    for size in (len(book) // 4, len(book)):
        figure(f"A summary of {size:,} characters of {path.stem}", timed(ours, book[:size], 10)[1], "s")


if __name__ == "__main__":
    for each in sorted(Path(sys.argv[1]).glob("*.jsonl")):
        compare(each, "--speed-only" not in sys.argv)
    for each in sorted(Path(sys.argv[1]).glob("*.txt")):
        grow(each)
