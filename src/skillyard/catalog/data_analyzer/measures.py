"""Descriptive statistics of a list, on the standard library alone, so that a call starts at once."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from skillyard import SkillValidationError
from skillyard.catalog.shared.analysis import Result
from skillyard.catalog.shared.results import counted

_MOST_MODES = 20


def measure(data: Sequence[float | None], wanted: Sequence[str], metadata: dict[str, Any]) -> Result:
    values = [value for value in data if value is not None and value == value]
    if not values:
        raise SkillValidationError("data holds no numbers. Give at least one.")
    if not wanted:
        raise SkillValidationError(
            "statistics is empty. Name some, or leave it out for mean, median and std."
        )
    count, notes = len(values), []
    low, high = min(values), max(values)
    if max(-low, high) > 1e150:
        raise SkillValidationError(
            "data holds a number beyond 1e150, too large to square. Use a larger unit."
        )
    ordered = cache(lambda: sorted(values))

    def quantile(share: float) -> float:
        index, part = divmod(share * (count - 1), 1)
        below = ordered()[int(index)]
        return below + (ordered()[int(index) + 1] - below) * part if part else below

    def mean() -> float:
        return low if low == high else math.fsum(values) / count

    @cache
    def variance() -> float | None:
        if count == 1:
            notes.append("One value has no std or variance.")
            return None
        # Whole numbers past 2**53 keep their differences only if those are taken before any float.
        offsets = [value - low for value in values]
        centre = math.fsum(offsets) / count
        return math.fsum([(offset - centre) ** 2 for offset in offsets]) / (count - 1)

    def mode() -> float:
        counts = Counter(values)
        most = max(counts.values())
        modes = sorted(value for value, times in counts.items() if times == most)
        if len(modes) > 1:
            metadata["modes"] = modes[:_MOST_MODES]
            notes.append(f"{len(modes):,} values each occur {counted(most, 'time')}. mode is the smallest.")
        return modes[0]

    measures: dict[str, Callable[[], Any]] = {
        "mean": mean,
        "median": lambda: quantile(0.5),
        "mode": mode,
        "std": lambda: (squared := variance()) and math.sqrt(squared),
        "variance": variance,
        "min": lambda: low,
        "max": lambda: high,
        "quartiles": lambda: [quantile(0.25), quantile(0.5), quantile(0.75)],
    }
    result = {name: measures[name]() for name in dict.fromkeys(wanted)}
    metadata |= {"count": count, "missing": len(data) - count} | ({"notes": notes} if notes else {})
    return result
