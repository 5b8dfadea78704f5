"""BM25 search over the Markdown and text files in data/, which are read afresh for each call."""

import math
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

from skillyard import SkillValidationError, skill, skill_param

DATA = Path(__file__).parent / "data"
SATURATION = 1.2
LENGTH_WEIGHT = 0.75
STOP_WORDS = frozenset(
    re.findall(r"\w+", "a an and are as at by do for how in is it of on or the to what with")
)


@skill(read_only=True, idempotent=True)
@skill_param("top_k", minimum=1, maximum=1000)
def search(query: str, top_k: int = 5) -> dict[str, Any]:
    """Find the documents that best match a query. Scores run from 0 to 1.

    Args:
        query: The words to look for.
        top_k: The most documents to return.
    """
    documents = _read_documents()
    scores = _scores(set(_terms(query)), [Counter(_terms(each["content"])) for each in documents])
    ranked = sorted(zip(scores, documents, strict=True), key=lambda pair: -pair[0])
    results = [{"document": each, "score": round(score, 4)} for score, each in ranked[:top_k] if score]
    return {"query": query, "top_k": top_k, "results": results, "count": len(results)}


def _read_documents() -> list[dict[str, Any]]:
    documents = []
    for file in sorted(DATA.rglob("*")):
        if file.suffix.lower() in (".md", ".txt") and not file.name.startswith(".") and file.is_file():
            name = file.relative_to(DATA)
            try:
                content = file.read_text(encoding="utf-8-sig").strip()
            except UnicodeDecodeError as error:
                raise SkillValidationError(f"data/{name} is not UTF-8 text. Save it as that.") from error
            documents.append(
                {"id": str(name.with_suffix("")), "content": content, "metadata": {"file": name}}
            )
    return documents


def _terms(text: str) -> list[str]:
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())
    return [_stem(word) for word in words if word not in STOP_WORDS]


def _stem(word: str) -> str:
    """Enough for "query" to find "queries", and "store" to find "stored"."""
    return re.sub(r"(?<=\w{3})(ies|ied|ing|ed|es|(?<!s)s|e|y)$", "", word)


def _scores(wanted: set[str], counts: list[Counter[str]]) -> list[float]:
    """BM25, as a share of the most that these terms could score."""
    holders = {term: sum(term in count for count in counts) for term in wanted}
    rarity = {term: math.log(1 + (len(counts) - n + 0.5) / (n + 0.5)) for term, n in holders.items() if n}
    if not rarity:
        return [0.0] * len(counts)
    usual_length = sum(count.total() for count in counts) / len(counts)
    scores = []
    for count in counts:
        damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * count.total() / usual_length)
        gained = sum(weight * count[term] / (count[term] + damping) for term, weight in rarity.items())
        scores.append(gained / sum(rarity.values()))
    return scores
