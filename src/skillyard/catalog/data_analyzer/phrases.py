"""Numbers, lists and any JSON value, in words."""

import math
from collections.abc import Sequence
from typing import Any

from skillyard.catalog.shared.results import counted

_MOST_ITEMS = 8
_MOST_FIELDS = 20
_DEEPEST = 3
_LONGEST_TEXT = 300
_LONGEST = 4000


def number(value: float) -> str:
    """Four significant digits, but never fewer than the whole part has."""
    if isinstance(value, int) or 1000 <= abs(value) < 1e15:
        return f"{round(value):,}"
    return f"{value:.4g}"


def chance(p_value: float) -> str:
    if p_value < 0.001:
        return "p < 0.001"
    return f"p = {p_value:.{4 if abs(p_value - 0.05) < 0.001 else 2}g}"


def joined(items: Sequence[str], total: int | None = None, most: int = _MOST_ITEMS) -> str:
    shown = list(items[:most])
    if rest := (len(items) if total is None else total) - len(shown):
        shown.append(f"{rest:,} more")
    return " and ".join([", ".join(shown[:-1]), shown[-1]]) if len(shown) > 1 else "".join(shown)


def describe(value: Any) -> str:
    """Says what a value holds, and draws no conclusion from it."""
    if isinstance(value, dict) and value:
        sentences = [
            f"{_label(key)}: {_phrase(item, 1)}." for key, item in list(value.items())[:_MOST_FIELDS]
        ]
        while len(sentences) > 1 and sum(map(len, sentences)) > _LONGEST:
            sentences.pop()
        rest = len(value) - len(sentences)
        text = " ".join(sentence[0].upper() + sentence[1:] for sentence in sentences)
        return text + f" Not shown: {counted(rest, 'more field')}." * bool(rest)
    return f"The result is {_phrase(value, 0)}."


def _label(key: str) -> str:
    return key.replace("_", " ")[:80]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def _phrase(value: Any, depth: int) -> str:
    if isinstance(value, str):
        cut = len(value) > _LONGEST_TEXT
        return f'"{value[:_LONGEST_TEXT]}…" (cut from {len(value):,} characters)' if cut else f'"{value}"'
    if value is None or value in ([], {}):
        return "empty"
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, dict | list):
        # It could be a year, a price or an identifier, which rounding or commas would falsify.
        return f"{value:.12g}" if isinstance(value, float) else str(value)
    if len(value) > _MOST_ITEMS and isinstance(value, list) and all(map(_is_number, value)):
        low, high, mean = _phrase(min(value), 0), _phrase(max(value), 0), math.fsum(value) / len(value)
        return f"{len(value):,} numbers from {low} to {high}, with a mean of {number(mean)}"
    size = counted(len(value), "field" if isinstance(value, dict) else "item")
    if depth >= _DEEPEST:
        return f"{size}, not shown"
    if isinstance(value, dict):
        parts = [
            f"{_label(key)} {_phrase(item, depth + 1)}" for key, item in list(value.items())[:_MOST_ITEMS]
        ]
    else:
        parts = [_phrase(item, depth + 1) for item in value[:_MOST_ITEMS]]
    while len(parts) > 1 and sum(map(len, parts)) > _LONGEST // (depth + 1):
        parts.pop()
    inner = joined(parts, len(value))
    return f"({inner})" if isinstance(value, dict) else f"{size} ({inner})"
