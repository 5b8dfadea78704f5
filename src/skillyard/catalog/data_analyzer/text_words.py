"""The results of text-analyzer in plain words."""

from collections.abc import Callable, Iterator

from skillyard.catalog.shared.analysis import Result
from skillyard.catalog.shared.results import counted

from .phrases import joined

_PLURALS = {"person": "People", "money": "Amounts", "percent": "Percentages", "name": "Other names"}
_PLURALS |= {"url": "Links", "email": "Email addresses"}


def _sentiment(result: Result) -> Iterator[str]:
    counts = result["sentences"]
    yield (
        f"The text is {result['label']} overall, with a score of {result['score']:.2g} "
        f"on a scale from -1 to 1 ({result['method']})."
    )
    if (total := sum(counts.values())) > 1:
        parts = [f"{n:,} {'is' if n == 1 else 'are'} {label}" for label, n in counts.items() if n]
        yield f"Of {counted(total, 'sentence')}, {joined(parts)}."
        for label in ("positive", "negative"):
            for quote in result[f"most_{label}"][:1]:
                yield f'The most {label} is: "{quote["text"]}"'


def _keywords(result: Result) -> Iterator[str]:
    words = [f'"{keyword["text"]}"' for keyword in result["keywords"]]
    yield f"The text's keywords are {joined(words, most=10)}." if words else "The text has no keywords."


def _entities(result: Result) -> Iterator[str]:
    total, by_type = result["total"], dict[str, list[str]]()
    yield f"{total:,} {'entity was' if total == 1 else 'entities were'} found ({result['method']})."
    for entity in result["entities"]:
        by_type.setdefault(entity["type"], []).append(entity["text"])
    for kind, names in by_type.items():
        yield f"{_PLURALS.get(kind, f'{kind.title()}s')}: {joined(names)}."


def _language(result: Result) -> Iterator[str]:
    found = result["languages"]
    if len(found) > 1:
        yield "The text is in " + joined([f"{each['name']} ({each['share']:.0%})" for each in found]) + "."
    elif found:
        yield f"The text {'is' if result['reliable'] else 'may be'} in {result['name']}."
    else:
        yield "The text's language is unknown."


def _readability(result: Result) -> Iterator[str]:
    yield (
        f"The text's reading level is {result['level']}: its Flesch reading ease is "
        f"{result['flesch_reading_ease']:g} and its Flesch-Kincaid grade is "
        f"{result['flesch_kincaid_grade']:g}. "
        f"It has {counted(result['words'], 'word')} in {counted(result['sentences'], 'sentence')}."
    )


TEXT_TELLERS: dict[str, Callable[[Result], Iterator[str]]] = {
    "sentiment": _sentiment,
    "keywords": _keywords,
    "entities": _entities,
    "language": _language,
    "readability": _readability,
}
