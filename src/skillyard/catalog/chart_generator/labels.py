"""Fits text and numbers to the room that they have."""

import textwrap
import unicodedata
from typing import Any

import regex
from matplotlib.ticker import ScalarFormatter

from .chart import Chart

_UNPRINTABLE = regex.compile(r"[\s\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]+")


def one_line(text: str) -> str:
    return unicodedata.normalize("NFC", _UNPRINTABLE.sub(" ", text).strip())


def width(text: str) -> int:
    """Of the longest line, in Latin letters."""
    return max(
        sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in line)
        for line in text.split("\n")
    )


def fit(chart: Chart, text: str, room: int, lines: int = 3) -> str:
    """Wrap a text. One that is too long loses its middle, since its ends tell it from its neighbours."""
    if not (text := one_line(text)):
        return text
    sample = text[:1000]
    room = max(2, room * len(sample) // width(sample))
    if len(text) > room * lines:
        half = (room * lines - room // 3) // 2
        start, end = regex.findall(r"\X", text[: half + 1])[:-1], regex.findall(r"\X", text[-half - 1 :])[1:]
        text = f"{''.join(start)}…{''.join(end)}"
        chart.note("Labels that are too long are shortened in the middle, at the …")
    return "\n".join(textwrap.wrap(text, room))


def number(value: float) -> str:
    text = f"{value:,.0f}" if 1000 <= abs(value) < 1e15 and value % 1 == 0 else f"{value:,.6g}"
    if 1e5 <= abs(value) < 1e15:
        text = f"{value:,.0f}"
    return text.replace("-", "\N{MINUS SIGN}")


class GroupedDigits(ScalarFormatter):
    """Thousands marks from where values cannot be years, and 25M for round millions."""

    def __init__(self) -> None:
        super().__init__(useOffset=False)
        self.set_powerlimits((-6, 16))

    def format_ticks(self, values: Any) -> list[str]:
        texts, largest = super().format_ticks(values), max(map(abs, values), default=0)
        if largest < 10_000:
            return texts
        for unit, letter in ((1e12, "T"), (1e9, "B"), (1e6, "M")):
            if (
                1e7 <= largest < 1e15
                and largest >= unit
                and all(value % (unit / 100) == 0 for value in values)
            ):
                return [number(value / unit) + letter * bool(value) for value in values]
        return [regex.sub(r"(?<!\.\d*)(?<=\d)(?=(\d{3})+\b)", ",", text) for text in texts]
