"""What the tests share."""

from collections.abc import Sequence

import numpy as np

from skillyard.catalog.shared.results import counted


def holm(p_values: Sequence[float]) -> list[float]:
    """Raises p-values so that the chance of any false finding among them is that of a single test."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(p_value)) for p_value in adjusted]


def effect(name: str, value: float, bounds: tuple[float, float, float]) -> dict[str, str | float]:
    """An effect size, with Cohen's word for it. `bounds` are where small, medium and large begin."""
    size = ("negligible", "small", "medium", "large")[sum(abs(value) >= bound for bound in bounds)]
    return {"name": name, "value": float(value), "size": size}


def left_out(count: int) -> list[str]:
    return [f"Left out {counted(count, 'row')} with a missing value."] if count else []
