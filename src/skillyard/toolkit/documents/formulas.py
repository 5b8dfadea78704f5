"""Sets the parts of a formula on one line, for MathML and for Office's equations."""

import re
from collections.abc import Iterable
from itertools import pairwise

_ONE_TERM = re.compile(r"[\d.]*|[^\W\d]+|.|\([^()]*\)")


def term(text: str) -> str:
    return text if _ONE_TERM.fullmatch(text) else f"({text})"


def side_by_side(parts: Iterable[tuple[str, bool]]) -> str:
    """Each part comes with whether it is stacked, as a fraction is. Two and a half must not read as 21/2."""
    line = []
    for (before, was_stacked), (text, is_stacked) in pairwise([("", False), *(p for p in parts if p[0])]):
        ends = before[-1:] + text[0]
        runs_in = (was_stacked and ends.isalnum()) or (is_stacked and before and ends.isdigit())
        line.append(f" {text}" if runs_in else text)
    return "".join(line)
