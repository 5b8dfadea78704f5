"""Finds a text box that lies on another with the same text, as a hand-made shadow or outline does."""

import re
from collections import defaultdict, deque
from collections.abc import Hashable

_MOST_COMPARED = 20
_LENGTH = re.compile(r"\s*(-?\d{0,9}\.?\d{1,20})([a-z]*)")
_POINTS = {"cm": 72 / 2.54, "mm": 72 / 25.4, "in": 72, "inch": 72, "pc": 12, "px": 0.75}


def points(length: str) -> float:
    """Of a length such as "2.5cm". It is 0 if there is none."""
    return float(found[1]) * _POINTS.get(found[2], 1) if (found := _LENGTH.match(length)) else 0


class Shadows:
    """The boxes of one slide, group or paragraph. A reader asks about each box as it meets it."""

    def __init__(self) -> None:
        self._corners: dict[Hashable, deque[complex]] = defaultdict(lambda: deque(maxlen=_MOST_COMPARED))

    def is_copy(self, content: Hashable, x: float, y: float, width: float, height: float) -> bool:
        """The reach is a share of the box's size, so any unit will do, as a group has one of its own."""
        corner, earlier = complex(x, y), self._corners[content]
        if any(abs(corner - other) < min(width, height) / 4 for other in earlier):
            return True
        earlier.append(corner)
        return False
