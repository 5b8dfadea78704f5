"""Keeps results small, and fit for JSON."""

from typing import Any

from skillyard.catalog.shared.results import shown

from .entries import SECRET, SPECIAL


def with_reasons(reasons: dict[str, str]) -> list[dict[str, str]]:
    """Secrets come first, so that a cut list still names them."""
    names = sorted(reasons, key=lambda name: (reasons[name] not in (SECRET, SPECIAL), name))
    return [{"name": shown(name), "reason": shown(reasons[name])} for name in names]


def bounded(limit: int, **lists: list[Any]) -> dict[str, Any]:
    cut = {key: len(items) - limit for key, items in lists.items() if len(items) > limit}
    return {**{key: items[:limit] for key, items in lists.items()}, "truncated": bool(cut), "not_listed": cut}
