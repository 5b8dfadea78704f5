"""Quality and speed of text-analyzer.

    python benchmarks/language.py CORPUS [polarity] [neutrality] [entities] [speed]

CORPUS holds sentiment/*_GroundTruth.txt, from cjhutto/vaderSentiment, and ner/wikigold.conll.txt. Install the
models first: skillyard deps model sentiment entities. --every N takes each Nth item, for a quicker run.

Neutrality is also measured on wikigold's articles, this Python's language reference and Debian's licence
texts. Nobody rated those: each sentence is taken to be neutral, though the articles do hold some opinions.
"""

import argparse
import asyncio
import re
import time
from pathlib import Path
from pydoc_data.topics import topics
from types import SimpleNamespace

from timing import figure, not_run, race

from skillyard import Runtime, SkillsConfig
from skillyard.catalog.shared.language.sentiment import english_sentences, sentiments
from skillyard.catalog.text_analyzer.entities import find_mentions
from skillyard.skills.pack_settings import builtin_values

TYPES = {"PER": "person", "ORG": "organization", "LOC": "location", "MISC": "name"}
HALVES = ("odd items, used for tuning", "even items, held out")
LICENCES = ("Apache-2.0", "MPL-2.0", "GFDL-1.3", "GPL-3")


def contexts(config):
    """Without the models, and with them."""
    models = builtin_values(config, "text-analyzer")["language_models"]
    assert models.keys() >= {"sentiment", "entities"}, __doc__
    choices = [{}, {"language_models": models}]
    return [SimpleNamespace(settings=each, progress=lambda *_: None) for each in choices]


def articles(corpus):
    """Each one's text, and its names as (start, end, type)."""
    for article in (corpus / "ner/wikigold.conll.txt").read_text().split("-DOCSTART- O"):
        text, names, previous = "", [], "O"
        for line in article.strip().splitlines():
            word, tag = line.split() or ("", "O")
            if tag != "O":
                start = names.pop()[0] if tag == previous else len(text)
                names.append((start, len(text) + len(word), TYPES[tag[2:]]))
            text, previous = text + word + " " * bool(word), tag
        if text:
            yield text, names


def plain_documents(corpus):
    paragraphs = (each for topic in topics.values() for each in topic.split("\n\n"))
    return {
        "encyclopedia": [text for text, _ in articles(corpus)],
        "manual": list(
            dict.fromkeys(each for each in paragraphs if re.fullmatch(r"(?s)[A-Z].*[a-z]\.", each))
        ),
        "licences": [Path("/usr/share/common-licenses", name).read_text() for name in LICENCES],
    }


def share(hits):
    return f"{sum(hits) / len(hits):.3f} of {len(hits)}"


def polarity(corpus, context, every):
    """A neutral answer, or none, to a rated text counts as wrong."""
    for file in sorted(corpus.glob("sentiment/*_GroundTruth.txt")):
        rows = [line.split("\t") for line in file.read_text().splitlines()]
        for first, half in enumerate(HALVES):
            taken = rows[first :: 2 * every]
            found, method = sentiments(context, [row[2] for row in taken])
            pairs = [(float(row[1]), each["label"]) for row, each in zip(taken, found, strict=True)]
            print(f"{method}, {file.name.split('_')[0]}, {half}:")
            for least in (1, 0.5, 0.05):
                right = [
                    label == ("positive" if rating > 0 else "negative")
                    for rating, label in pairs
                    if abs(rating) >= least
                ]
                print(f"    right: {share(right)} rated {least} or more")
            faint = [label == "neutral" for rating, label in pairs if abs(rating) <= 0.25]
            print(f"    neutral: {share(faint)} rated 0.25 or less")


def neutrality(corpus, context, every):
    for kind, documents in plain_documents(corpus).items():
        for first, half in enumerate(HALVES):
            whole = [" ".join(text.split()) for text in documents[first :: 2 * every]]
            sentences = [each for text in whole for each in english_sentences(text)[0]]
            for unit, texts in (("sentences", sentences), ("whole texts", whole)):
                found, method = sentiments(context, texts)
                neutral = share([each["label"] == "neutral" for each in found])
                print(f"{method}, {kind}, {half}: neutral: {neutral} {unit}")


def entities(corpus, context, every):
    """A name is right if its start, end and type are."""
    for first, half in enumerate(HALVES):
        right = placed = total = 0
        for text, names in list(articles(corpus))[first :: 2 * every]:
            mentions, method, _ = find_mentions(context, text, None, True)
            found = {mention for mention in mentions if mention.kind in TYPES.values()}
            right += len(found & set(names))
            placed += len({each[:2] for each in found} & {each[:2] for each in names})
            total += len(found) + len(names)
        print(f"{method}, {half}: F1 {2 * right / total:.3f}, or {2 * placed / total:.3f} ignoring types")


async def speed(corpus, config):
    if {"sentiment", "entities"} - builtin_values(config, "text-analyzer")["language_models"].keys():
        not_run("The local models", "skillyard deps model sentiment entities")
        return
    long = "\n\n".join(text for text, _ in articles(corpus))[:30_000]
    for name in ("text-analyzer.analyze_sentiment", "text-analyzer.extract_entities"):
        async with Runtime(config) as runtime:

            async def call(text="Ada Lovelace loved her visit to Turin.", name=name, runtime=runtime):
                started = time.perf_counter()
                (await runtime.executor.execute(name, {"text": text})).unwrap()
                return time.perf_counter() - started

            first, warm = await call(), (await race({"warm": call}, 0.1))["warm"]
            figure(f"{name}, the first call", first, "s")
            figure(f"{name}, a sentence", warm, "s")
            figure(f"{name}, {len(long):,} characters", await call(long), "s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("parts", nargs="*", default=["polarity", "neutrality", "entities", "speed"])
    parser.add_argument("--every", type=int, default=1)
    args = parser.parse_args()
    config = SkillsConfig(enable_builtin=True, builtin_skills=["text-analyzer"])
    for measure in (polarity, neutrality, entities):
        for context in contexts(config) if measure.__name__ in args.parts else ():
            measure(args.corpus, context, args.every)
    if "speed" in args.parts:
        asyncio.run(speed(args.corpus, config))
