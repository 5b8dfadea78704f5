"""What a call asks for, and what is drawn."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MAX_SERIES = 20
MAX_CATEGORIES = 100
DISTRIBUTIONS = ("histogram", "boxplot")


@dataclass
class Request:
    """The call's choices. Those that it leaves open are filled in from the data."""

    kind: str
    x: str | None = None
    y: list[str] | None = None
    group: str | None = None
    aggregate: str | None = None
    bins: int | None = None
    title: str | None = None
    x_label: str | None = None
    y_label: str | None = None


@dataclass
class Series:
    name: str
    x: Array
    """Numbers, datetime64, or places in the chart's categories."""
    y: Array
    """NaN where a value is missing."""


@dataclass
class Chart:
    """All that is to be drawn. `selection` fills it in, and `render` draws it."""

    kind: str
    series: list[Series] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    title: str = ""
    x_label: str = ""
    y_label: str = ""
    legend_title: str = ""
    bins: int | None = None
    caption: str = ""
    """What a reader who has only the picture must be told."""
    notes: list[str] = field(default_factory=list)

    @property
    def points(self) -> int:
        return sum(int(np.isfinite(series.y).sum()) for series in self.series)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
