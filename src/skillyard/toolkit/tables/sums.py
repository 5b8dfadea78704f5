"""The arithmetic of totals: which rows equal the sum of a run of others, and at what odds."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from . import clocks, numbers
from .table import cell_text

WORDS = (
    "totals?|totale|totaal|totalt|totaux|totales|totais|sum|summe|summa|suma|soma|somme|gesamt|insgesamt|razem|"
    "ogółem|celkem|spolu|összesen|yhteensä|i alt|toplam|ukupno|jumlah|итого|всего|разом|σύνολο|"
    "итог|усього|общо|skupaj|kopā|iš viso|samtals|gesamtergebnis|"
    'tổng(?: cộng)?|المجموع|الإجمالي|סה["״]כ|รวม|कुल'
)
_PREFIXES = "(?:grand |sub-? ?|sous-|zwischen|gesamt|end|del)?"
TOTAL = re.compile(rf"(?i)(?:{_PREFIXES}(?:{WORDS})\b|[合总總小][計计]|[총합소]계)")
IN_LABEL = rf"(?i)(?:^|\W){_PREFIXES}(?:{WORDS})(?:$|\W)|[合总總小][計计]|[총합소]계"
# In a longer table, only the last rows and those with a word or an empty cell can close a group.
MOST_ROWS_FOR_BARE_SUMS = 5000
# The odds against chance at which arithmetic alone proves a total.
_PROOF = 2000
# And those at which it raises a doubt.
HINT = 100
_WINDOW = 256
_LONG_RUN = 10
_NEAR_ROWS = 4096
# Stands as the unit of a column of hours and minutes.
CLOCK = ":"

_Array = NDArray[Any]


@dataclass
class Match:
    """A row that equals the sum of some before it."""

    place: int
    columns: _Array
    parts: int
    odds: float


class Sums:
    """The amounts of some rows, with what their labels show. `find` looks for the totals among them."""

    def __init__(self, rows: pl.DataFrame, amounts: dict[str, str | None], labels: list[str]) -> None:
        self.rows, self.amounts, self.label_names = rows, amounts, labels
        self.values = parsed(rows, amounts)
        texts = rows.select(cell_text(name).alias(str(place)) for place, name in enumerate(labels))
        if not labels:
            texts = pl.repeat("", rows.height, eager=True).to_frame()
        self.labels = texts.select(pl.concat_str(pl.all(), separator=" ").str.strip_chars()).to_series()
        self.has_word = self.labels.str.contains(IN_LABEL).to_numpy()
        empty = texts.select(pl.all() == "").to_numpy()
        self.has_gap = np.asarray(empty[:, empty.mean(axis=0) <= 0.5].any(axis=1))
        self.gaps = int(self.has_gap.sum())

    @cached_property
    def _steps(self) -> _Array:
        """The unit that each column counts in, such as 0.01 or 10."""
        cents = np.rint(np.abs(self.values[:, :1000]).clip(max=1e12) * 10_000).astype(np.int64)
        steps: _Array = np.maximum(np.gcd.reduce(cents, axis=1), 1) / 10_000
        return steps

    def find(self, bare_rows: int) -> list[Match]:
        """Go through the rows in order. The last `bare_rows` need no word or gap to be tried."""
        values, found = self.values, list[Match]()
        tried = self.has_word | self.has_gap
        tried[len(tried) - bare_rows :] = True
        # The sums and counts of the rows so far that are no totals, and what they were after each open group.
        running = np.zeros((2, *values[:, :1].shape))
        starts, place = [running], 0
        while place < len(self.rows):
            window = values[:, place : place + _WINDOW]
            steps = np.stack([window, window != 0])
            before = running + np.cumsum(steps, axis=2) - steps
            # Right after a total may come one for several groups.
            follows = bool(found) and found[-1].place == place - 1
            options = [
                (depth, 1 if 0 < depth < len(starts) - 1 else _WINDOW)
                for depth in range(len(starts))
                if follows or depth in (0, len(starts) - 1)
            ]
            matches = [
                (match, depth)
                for depth, reach in reversed(options[:1] + options[1:][-_WINDOW:])
                if (match := self._first(place, (before - starts[depth])[:, :, :reach], tried))
            ]
            if not matches:
                running, place = before[:, :, -1:] + steps[:, :, -1:], place + _WINDOW
                continue
            match, depth = min(matches, key=lambda pair: pair[0].place)
            running = before[:, :, match.place - place, None]
            starts, place = [*starts[: depth + 1], running], match.place + 1
            found.append(match)
        return found

    def _first(self, start: int, parts: _Array, tried: _Array) -> Match | None:
        """Give the first row from `start` on that equals its `parts`, which are sums and their counts."""
        (sums, counts), span = parts, slice(start, start + parts.shape[2])
        stated, has_word = self.values[:, span], self.has_word[span, None]
        size = np.abs(stated)
        # Under a word, the parts may have been rounded.
        step = np.minimum(self._steps[:, None], 1)
        rounding = np.clip(counts * step / 2, size * 1e-3, size * 0.02)
        # Otherwise only a float's error is allowed, which is less than one unit even of a large amount.
        slack = np.where(has_word & (counts > 1), rounding, np.minimum(size * 1e-9, step / 2))
        equal = (stated != 0) & (np.abs(sums - stated) <= slack) & (counts >= 1)
        agreeing, given = equal.any(axis=0).sum(axis=1), (stated != 0).any(axis=0).sum(axis=1)
        most_parts = np.where(equal, counts, 0).max(axis=(0, 2))
        # Shares and averages beside the sums do not add up, and so half of the columns are enough.
        is_likely = (agreeing * 2 >= given) & (most_parts >= 2 - (self.has_gap[span] & (agreeing == given)))
        for row in np.flatnonzero(tried[span] & (agreeing > 0) & (has_word[:, 0] | is_likely))[:1]:
            units = np.where(equal[:, row], size[:, row] / self._steps, np.inf).min(axis=0)
            columns, count = np.isfinite(units), int(most_parts[row])
            odds = float(np.minimum(units[columns][:10], 1e6).prod()) * 2.0 ** min(count - 2, 40)
            return Match(start + int(row), columns, count, odds if count > 1 else 1)
        return None

    def judge(self) -> tuple[list[Match], bool]:
        """Give the totals, and whether they are sure. The last row must be one, or it is no table of sums."""
        last, unsure = len(self.rows) - 1, list[Match]()
        # The last row is also tried alone, since a sum by chance above it, as in 1, 2, 3, would hide it.
        for bare_rows in (0, last + 1 if last < MOST_ROWS_FOR_BARE_SUMS else 2, 1):
            found = self.find(bare_rows)
            if not found or found[-1].place < last - (bare_rows > 1):
                continue
            if found[-1].place < last:
                # An average or the like, in a language that we do not know, may follow the total.
                is_plain = len(found) == 1 and not self.has_word[found[0].place]
                unsure = unsure or (
                    found if is_plain and found[0].parts > 2 and found[0].odds >= HINT else []
                )
                continue
            places = [match.place for match in found]
            own = self.labels.gather(places)
            is_marked = (self.has_word | self.has_gap)[places].all()
            # A label that other rows have too is that of a record.
            if not is_marked and self.label_names and self.labels.is_in(own.implode()).sum() > len(places):
                continue
            parts = max(match.parts for match in found)
            # Groups that each end in the same gap, with no such gap elsewhere, are a layout.
            is_layout = (
                self.has_gap[places].all()
                and self.gaps == len(places)
                and (parts > 2 or (parts > 1 and len(found) > 1))
            )
            odds = np.prod([min(match.odds, _PROOF) for match in found[:20]])
            if self.has_word[last] or is_layout or (odds >= _PROOF and (parts > 2 or len(found) > 1)):
                return found, True
            # Among two parts, only the likes of 1, 2, 3 and 10, 20, 30 are too common to raise a doubt.
            if parts > 2 or (parts > 1 and (odds > 3 or len(found) > 1 or is_marked)):
                unsure = unsure or found
        if not unsure:
            # Rows with the word are totals also where the last group has none.
            # So is one that leaves a cell empty and closes a long run.
            least = np.where(self.has_word, 2, _LONG_RUN)
            return [match for match in self.find(0) if match.parts >= least[match.place]], True
        return unsure, False

    def headings(self) -> list[Match]:
        """Give a pivot table's subtotals, which stand above their rows, if its last row bears them out."""
        last = len(self.rows) - 1
        upwards = Sums(self.rows[:-1].reverse(), self.amounts, self.label_names)
        found = [replace(match, place=last - 1 - match.place) for match in upwards.find(bare_rows=last)]
        rest = np.delete(self.values[:, :-1], [match.place for match in found], axis=1).sum(axis=1)
        stated = self.values[:, -1]
        if not (found and ((stated != 0) & np.isclose(rest, stated)).any()):
            return []
        return [*reversed(found), replace(found[0], place=last)]

    def may_end_in_a_total(self) -> bool:
        """Tell from a table's last rows alone whether it is worth reading all of them."""
        if self.has_word.any() or len(self.rows) < 3:
            return bool(self.has_word.any())
        # A grand total may follow that of the last group.
        for end in (-1, -2):
            stated, above = self.values[:, end, None], self.values[:, end - 1 :: -1]
            closes_a_run = ((stated != 0) & np.isclose(above.cumsum(axis=1)[:, 1:], stated, rtol=1e-9)).any(
                axis=1
            )
            outweighs = np.abs(stated[:, 0]) > np.maximum(
                np.abs(above.sum(axis=1)) * 0.98, np.abs(above).max(axis=1)
            )
            if 0 < (closes_a_run | outweighs).any(axis=0).sum() * 2 >= (stated != 0).any(axis=0).sum():
                return True
        return False


def may_hide_a_total(column: pl.Series) -> bool:
    """Tell whether a column's largest amount is the sum of a long run of those just above it.

    This finds a total far from both ends of a long table, at the cost of a look at each number.
    """
    ends = [at for at in (column.arg_max(), column.arg_min()) if at is not None]
    if not (at := max(ends, key=lambda each: abs(column[each]), default=0)):
        return False
    stated = column[at]
    # In most columns the nearest rows add up to far more already, which spares the sum of all.
    near = column[max(at - _NEAR_ROWS, 0) : at]
    above = (near if abs(near.sum()) > 2 * abs(stated) else column[:at]).drop_nulls().to_numpy()[::-1]
    sums = above[above != 0].cumsum(dtype=np.float64)[_LONG_RUN - 1 :]
    return bool((np.abs(sums - stated) <= abs(stated) * 1e-9).any())


def parsed(rows: pl.DataFrame, amounts: dict[str, str | None]) -> _Array:
    """Give the values by decimal mark, row and column. A cell that is no number counts as nothing."""
    values, names = np.zeros((2, len(amounts), rows.height)), list(amounts)
    by_unit: dict[str | None, list[int]] = {}
    for place, (name, unit) in enumerate(amounts.items()):
        if (column := rows[name]).dtype.is_numeric():
            values[:, place] = column.to_numpy()
        elif unit == CLOCK:
            minutes = clocks.nanoseconds(cell_text(name), clocks.CLOCK) / 60e9
            values[:, place] = rows.select(minutes).to_series().to_numpy()
        else:
            by_unit.setdefault(unit, []).append(place)
    # One long column takes far less planning than an expression for each.
    for unit, places in by_unit.items():
        texts = pl.concat([rows[names[place]].alias("text") for place in places]).to_frame()
        bare = texts.select(numbers.bare(cell_text("text"), unit))
        parsed = bare.select(numbers.parse(pl.col("text"), mark).alias(mark) for mark in ".,")
        values[:, places] = parsed.to_numpy().T.reshape(2, len(places), -1)
    return np.nan_to_num(values.swapaxes(1, 2), posinf=0, neginf=0)
