"""Leave out rows of totals, which would count everything twice.

The arithmetic finds them: a total equals the sum of a run of the rows before it. Since that also happens by
chance, a row goes only if more speaks for it: a word, a cell that it leaves empty, or a sum that chance would
hardly hit. A row that may be either is kept, and the table's `possible_total` stops sums over it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from . import numbers
from .table import ROW, Options, PossibleTotal, Report, cell_text, col

_WORDS = (
    "totals?|totale|totaal|totalt|totaux|totales|totais|sum|summe|summa|suma|soma|somme|gesamt|insgesamt|razem|"
    "ogółem|celkem|spolu|összesen|yhteensä|i alt|toplam|ukupno|jumlah|итого|всего|разом|σύνολο"
)
_PREFIXES = "(?:grand |sub-? ?|sous-|zwischen|gesamt|end|del)?"
TOTAL = re.compile(rf"(?i)(?:{_PREFIXES}(?:{_WORDS})\b|[合总總小][計计]|[총합소]계)")
_IN_LABEL = rf"(?i)(?:^|\W){_PREFIXES}(?:{_WORDS})(?:$|\W)|[合总總小][計计]|[총합소]계"
_BARE = re.compile(rf"(?i)(?:grand )?(?:{_WORDS})\W*")
_STATISTIC = re.compile(r"(?i)(average|avg|mean|median|min(imum)?|max(imum)?|count)\W*$")
_NAMED = "it is named like one, although the other rows do not add up to it"
_MOST_COLUMNS = 50
# In a longer table, only a row with a word or an empty cell can close a group.
_MOST_ROWS_FOR_BARE_SUMS = 5000
# The odds against chance at which arithmetic alone proves a total.
_PROOF = 2000
_WINDOW = 256

_Array = NDArray[Any]


@dataclass
class _Match:
    """A row that equals the sum of some before it."""

    place: int
    columns: _Array
    parts: int
    odds: float


class _Sums:
    """The amounts of some rows, with what their labels show. `find` looks for the totals among them."""

    def __init__(self, rows: pl.DataFrame, amounts: dict[str, str | None], labels: list[str]) -> None:
        self.rows, self.names = rows, list(amounts)
        self.values = _parsed(rows, amounts)
        texts = rows.select(cell_text(name).alias(str(place)) for place, name in enumerate(labels))
        self.labels = texts.select(pl.concat_str(pl.all(), separator=" ").str.strip_chars()).to_series()
        self.has_word = self.labels.str.contains(_IN_LABEL).to_numpy()
        empty = texts.select(pl.all() == "").to_numpy()
        self.has_gap = np.asarray(empty[:, empty.mean(axis=0) <= 0.5].any(axis=1))
        self.gaps = int(self.has_gap.sum())

    @cached_property
    def _steps(self) -> _Array:
        """The unit that each column counts in, such as 0.01 or 10."""
        cents = np.rint(np.abs(self.values[:, :1000]).clip(max=1e12) * 10_000).astype(np.int64)
        steps: _Array = np.maximum(np.gcd.reduce(cents, axis=1), 1) / 10_000
        return steps

    def find(self, bare: bool) -> list[_Match]:
        """Go through the rows in order. With `bare`, a row needs no word or gap to be tried."""
        values, found = self.values, list[_Match]()
        tried = np.ones(len(self.rows), bool) if bare else self.has_word | self.has_gap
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

    def _first(self, start: int, parts: _Array, tried: _Array) -> _Match | None:
        """Give the first row from `start` on that equals its `parts`, which are sums and their counts."""
        (sums, counts), span = parts, slice(start, start + parts.shape[2])
        stated, has_word = self.values[:, span], self.has_word[span, None]
        size = np.abs(stated)
        # Under a word, the parts may have been rounded.
        step = np.minimum(self._steps[:, None], 1)
        slack = np.where(
            has_word & (counts > 1), np.clip(counts * step / 2, size * 1e-3, size * 0.02), size * 1e-9
        )
        equal = (stated != 0) & (np.abs(sums - stated) <= slack) & (counts >= 1)
        agreeing, given = equal.any(axis=0).sum(axis=1), (stated != 0).any(axis=0).sum(axis=1)
        most_parts = np.where(equal, counts, 0).max(axis=(0, 2))
        # Shares and averages beside the sums do not add up, and so half of the columns are enough.
        is_likely = (agreeing * 2 >= given) & (most_parts >= 2 - (self.has_gap[span] & (agreeing == given)))
        for row in np.flatnonzero(tried[span] & (agreeing > 0) & (has_word[:, 0] | is_likely))[:1]:
            units = np.where(equal[:, row], size[:, row] / self._steps, np.inf).min(axis=0)
            columns, count = np.isfinite(units), int(most_parts[row])
            odds = float(np.minimum(units[columns][:10], 1e6).prod()) * 2.0 ** min(count - 2, 40)
            return _Match(start + int(row), columns, count, odds if count > 1 else 1)
        return None

    def judge(self) -> tuple[list[_Match], bool]:
        """Give the totals, and whether they are sure. The last row must be one, or it is no table of sums."""
        last, unsure = len(self.rows) - 1, list[_Match]()
        for bare in (False, True) if last < _MOST_ROWS_FOR_BARE_SUMS else (False,):
            found = self.find(bare)
            if not found or found[-1].place != last:
                continue
            places = [match.place for match in found]
            own = self.labels.gather(places)
            is_marked = (self.has_word | self.has_gap)[places].all()
            # A label that other rows have too is that of a record.
            if not is_marked and self.labels.is_in(own.implode()).sum() > len(places):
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
            if parts > 2 or odds >= _PROOF or (parts > 1 and (len(found) > 1 or is_marked)):
                unsure = unsure or found
        if not unsure:
            # Rows with the word are totals also where the last group has none.
            return [
                match for match in self.find(False) if self.has_word[match.place] and match.parts > 1
            ], True
        return unsure, False

    def may_end_in_a_total(self) -> bool:
        """Tell from a table's last rows alone whether it is worth reading all of them."""
        if self.has_word.any():
            return True
        # A grand total may follow that of the last group.
        for end in (-1, -2):
            stated, above = self.values[:, end, None], self.values[:, end - 1 :: -1]
            closes_a_run = ((stated != 0) & np.isclose(above.cumsum(axis=1)[:, 1:], stated, rtol=1e-9)).any(
                axis=1
            )
            outweighs = np.abs(stated[:, 0]) > np.maximum(
                np.abs(above.sum(axis=1)), np.abs(above).max(axis=1)
            )
            if 0 < (closes_a_run | outweighs).any(axis=0).sum() * 2 >= (stated != 0).any(axis=0).sum():
                return True
        return False


def without_totals(
    cells: pl.LazyFrame, tail: pl.DataFrame, count: int, options: Options, report: Report
) -> tuple[pl.LazyFrame, int]:
    """Give the other rows, and how many went. `tail` has the last of the `count` rows, as text."""
    given = options.total_rows
    totals = _totals(cells, tail, count, report) if given is None else list(given)
    if not totals:
        return cells, 0
    is_total = pl.col(ROW).is_in(totals)
    gone = cells.filter(is_total).collect(engine="streaming")
    report.leave_out("total", gone[ROW], (cell for row in gone.drop(ROW).tail(1).rows() for cell in row))
    return cells.filter(~is_total), gone.height


def _totals(cells: pl.LazyFrame, tail: pl.DataFrame, count: int, report: Report) -> list[int]:
    statistics = list[int]()
    while tail.height > 2 and _STATISTIC.match(next(filter(None, tail.row(-1)[1:]), "").strip()):
        statistics, tail = [*statistics, tail[ROW][-1]], tail[:-1]
    amounts, labels = _roles(tail)
    if not amounts or not labels or tail.height < 3:
        return []
    cells = cells.select(ROW, *map(col, [*amounts, *labels])).filter(pl.col(ROW) <= tail[ROW][-1])
    is_whole = count - len(statistics) == tail.height
    head = tail if is_whole else cells.head(tail.height).collect()
    # Totals that stand above their rows are found by reading from the bottom up.
    for upwards, end in ((False, tail), (True, head.reverse())):
        # A first row that merely is the largest is common, in tables that are sorted by size.
        if upwards and not any(re.search(_IN_LABEL, str(head[name][0])) for name in labels):
            continue
        sums = _Sums(end, amounts, labels)
        if not (upwards or sums.may_end_in_a_total()):
            continue
        if not is_whole:
            rows = cells.collect(engine="streaming")
            sums = _Sums(rows.reverse() if upwards else rows, amounts, labels)
        found, is_sure = sums.judge()
        rows_found = sorted(sums.rows[ROW].gather([match.place for match in found]))
        # A bare Total in each group is a category of official statistics, which people select by.
        names = sums.labels.gather([match.place for match in found if not sums.has_gap[match.place]])
        is_category = len(labels) > 1 and len(names) > 1 and _has_bare_word(sums.rows, labels, found)
        if found and is_sure and not is_category:
            # Where some totals add up, others of that name which do not must not pass for records.
            for place in sorted(
                set(np.flatnonzero(sums.has_word).tolist()) - {match.place for match in found}
            ):
                if TOTAL.match(label := sums.labels[place]):
                    _doubt([sums.rows[ROW][place]], label, _NAMED, list(amounts), labels, report, rows_found)
                    break
            return rows_found + (statistics if tail[ROW][-1] in rows_found else [])
        if found:
            columns = [name for name, adds in zip(amounts, found[-1].columns, strict=True) if adds]
            label = sums.labels[found[-1].place]
            _doubt(rows_found, label, "it equals the sum of other rows", columns, labels, report)
            return []
    for rows in (tail.reverse(), head):
        for number, *texts in rows.select(ROW, *map(col, labels)).iter_rows():
            if label := next(
                (text.strip() for text in texts if isinstance(text, str) and _is_word(text)), ""
            ):
                _doubt([number], label, _NAMED, list(amounts), labels, report)
                return []
    return []


def _is_word(text: str) -> bool:
    return bool(TOTAL.fullmatch(text.strip(" :*")))


def _has_bare_word(rows: pl.DataFrame, labels: list[str], found: list[_Match]) -> bool:
    texts = rows[[match.place for match in found[:20]]].select(cell_text(name).alias(name) for name in labels)
    return all(any(map(_BARE.fullmatch, row)) for row in texts.iter_rows())


def _doubt(
    rows: list[int],
    label: str,
    reason: str,
    columns: list[str],
    labels: list[str],
    report: Report,
    sure: Sequence[int] = (),
) -> None:
    message = (
        f"Row {rows[-1]}, {label[:60]!r}, may be a total: {reason}. It is kept, so a sum may count "
        f"twice. Set read_options.total_rows to {sorted([*sure, *rows])[:200]} to leave it out, or to "
        f"{list(sure)[:200]} if it is data."
    )
    report.note(message)
    report.possible_total = PossibleTotal(message, columns, labels)


def _roles(tail: pl.DataFrame) -> tuple[dict[str, str | None], list[str]]:
    """Give the columns of amounts with their units, and the columns that can hold a total's label."""
    amounts, labels = dict[str, str | None](), list[str]()
    for column in tail.drop(ROW).tail(12):
        texts = [text for cell in column.to_list() if cell and (text := cell.strip())]
        numeric = list(filter(numbers.looks_like_number, texts))
        # A column of years or of row numbers has the label where there is no column of text.
        is_labelled = bool(texts) and texts[-1] not in numeric and any(map(str.isalpha, texts[-1]))
        if len(numeric) * 2 > len(texts) and not is_labelled and not _counts_rows(numeric):
            amounts[column.name] = next(filter(None, map(numbers.unit_of, numeric)), None)
        elif texts and (len(numeric) < len(texts) or len(texts) < len(column)):
            labels.append(column.name)
    return dict(list(amounts.items())[:_MOST_COLUMNS]), labels[:_MOST_COLUMNS]


def _counts_rows(texts: list[str]) -> bool:
    first = int(texts[0]) if texts[0].isdecimal() else 0
    return len(texts) > 3 and texts == [str(first + step) for step in range(len(texts))]


def _parsed(rows: pl.DataFrame, amounts: dict[str, str | None]) -> _Array:
    """Give the values by decimal mark, row and column. A cell that is no number counts as nothing."""
    values, names = np.zeros((2, len(amounts), rows.height)), list(amounts)
    by_unit: dict[str | None, list[int]] = {}
    for place, (name, unit) in enumerate(amounts.items()):
        if (column := rows[name]).dtype.is_numeric():
            values[:, place] = column.to_numpy()
        else:
            by_unit.setdefault(unit, []).append(place)
    # One long column takes far less planning than an expression for each.
    for unit, places in by_unit.items():
        texts = pl.concat([rows[names[place]].alias("text") for place in places]).to_frame()
        bare = texts.select(numbers.bare(cell_text("text"), unit))
        parsed = bare.select(numbers.parse(pl.col("text"), mark).alias(mark) for mark in ".,")
        values[:, places] = parsed.to_numpy().T.reshape(2, len(places), -1)
    return np.nan_to_num(values.swapaxes(1, 2), posinf=0, neginf=0)
