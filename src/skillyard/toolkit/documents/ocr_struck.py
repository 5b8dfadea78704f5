"""Finds the words that a straight line strikes out in the picture of one line of text."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .blocks import enclose_struck

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# As shares of the picture's height. Underlines and the tops of small letters lie outside this band.
_BAND = 0.42, 0.66
_SHORTEST = 0.8
_CLEARANCE = 0.1
_WORD = re.compile(r"\w+")


def with_struck_marked(text: str, strip: "NDArray[np.uint8]", words: Any) -> str:
    """`words` is RapidOCR's account of where along the strip it saw each letter."""
    inked = [at for at, letter in enumerate(text) if not letter.isspace()]
    columns = [column for word in words.word_cols for column in word]
    if len(inked) != len(columns):
        return text
    centres = [(column + 0.5) / words.line_txt_len * strip.shape[1] for column in columns]
    struck: set[int] = set()
    for left, right in _lines_through(strip[..., 0]):
        crossed = {at for at, x in zip(inked, centres, strict=True) if left <= x <= right}
        # Ink that has run joins a few letters within a word, and a dash is such a line by itself.
        whole = [word for word in _WORD.finditer(text) if crossed.issuperset(range(*word.span()))]
        if len({letter for word in whole for letter in word[0]}) > 1:
            struck.update(range(whole[0].start(), whole[-1].end()))
    enclose_struck(letters := list(text), struck)
    return "".join(letters)


def _lines_through(grey: "NDArray[np.uint8]") -> Iterator[tuple[int, int]]:
    """The ends of each level line that shows alone between the letters, as ink that has run does not."""
    import numpy as np

    height, paper = len(grey), float(np.median(grey))
    distance = abs(grey - paper)
    is_ink = distance > 0.4 * distance.max()
    clearance = max(round(_CLEARANCE * height), 2)
    for row in range(
        max(int(_BAND[0] * height), clearance), min(int(_BAND[1] * height), height - clearance - 1)
    ):
        # Two rows together, since a scan is never quite level.
        edges = np.flatnonzero(np.diff(is_ink[row] | is_ink[row + 1], prepend=False, append=False))
        for left, right in edges.reshape(-1, 2).tolist():
            if right - left > _SHORTEST * height:
                is_alone = ~is_ink[:, left:right][: row - clearance + 1].any(axis=0)
                is_alone &= ~is_ink[row + 1 + clearance :, left:right].any(axis=0)
                if is_alone.mean() > 0.08:
                    yield left, right
