"""Leave out rows of totals, which would count everything twice.

The arithmetic finds them: a total equals the sum of a run of the rows before it. Since that also happens by
chance, a row goes only if more speaks for it: a word, a cell that it leaves empty, or a sum that chance would
hardly hit. A row that may be either is kept, and the table's `possible_total` stops sums over it.
"""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from . import clocks, numbers
from .sums import (
    CLOCK,
    HINT,
    IN_LABEL,
    MOST_ROWS_FOR_BARE_SUMS,
    TOTAL,
    WORDS,
    Match,
    Sums,
    may_hide_a_total,
    parsed,
)
from .table import ROW, Options, PossibleTotal, Report, cell_text, col, gather

END_ROWS = 30
"""So many rows at either end of a table show whether it is worth looking for totals."""
_BARE = re.compile(rf"(?i)(?:grand )?(?:{WORDS})\W*")
_SUBTOTAL = re.compile("(?i)sub|sous|zwischen|del|小|소")
_STATISTIC = re.compile(r"(?i)(average|avg|mean|median|min(imum)?|max(imum)?|count)\W*$")
_NAMED = "it is named like one, although the other rows do not add up to it"
_MOST_COLUMNS = 50
_COLUMNS_SEARCHED = 3
# So few rows after the last total are more likely derived from it than records.
_MOST_ROWS_AFTER = 3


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


def may_have_totals(head: pl.DataFrame, tail: pl.DataFrame) -> bool:
    """Tell from the first and last rows of a table, as text, whether `without_totals` could find any."""
    amounts, labels = _roles(tail)
    if _is_statistic(tail) or not amounts:
        return bool(amounts)
    return any(Sums(end, amounts, labels).may_end_in_a_total() for end in (tail, head.reverse()))


def _is_statistic(tail: pl.DataFrame) -> bool:
    return bool(_STATISTIC.match(next(filter(None, tail.row(-1)[1:]), "").strip()))


def _totals(cells: pl.LazyFrame, tail: pl.DataFrame, count: int, report: Report) -> list[int]:
    statistics, with_statistics = list[int](), tail
    while tail.height > 2 and _is_statistic(tail):
        statistics, tail = [*statistics, tail[ROW][-1]], tail[:-1]
    amounts, labels = _roles(tail)
    if not amounts or tail.height < 2:
        return []
    cells = cells.select(ROW, *map(col, [*amounts, *labels])).filter(pl.col(ROW) <= tail[ROW][-1])
    is_whole = count - len(statistics) == tail.height
    head = tail if is_whole else cells.head(tail.height).collect()
    unproven = None
    # Totals that stand above their rows are found by reading from the bottom up.
    for upwards, end in ((False, tail), (True, head.reverse())):
        # A first row that merely is the largest is common, in tables that are sorted by size.
        is_named = upwards and any(re.search(IN_LABEL, str(head[name][0])) for name in labels)
        has_gap = any(head[name][0] is None for name in labels)
        if upwards and not (is_named or has_gap) and count > MOST_ROWS_FOR_BARE_SUMS:
            continue
        sums = Sums(end, amounts, labels)
        may_have_one = is_named or sums.may_end_in_a_total()
        if not (may_have_one or (not upwards and not is_whole and _may_have_one_within(cells, sums, count))):
            continue
        if not is_whole:
            rows = cells.collect(engine="streaming")
            sums = Sums(rows.reverse() if upwards else rows, amounts, labels)
        found, is_sure = sums.judge()
        if upwards and not is_named:
            # A first row such as World is a record too, and people select it.
            odds = np.prod([min(match.odds, HINT) for match in found[:20]])
            is_first = bool(found) and found[-1].place == len(sums.rows) - 1 and odds >= HINT
            found, is_sure = found if is_first else [], False
        elif not (found or upwards) and sums.has_word[-1] and count <= MOST_ROWS_FOR_BARE_SUMS:
            found, is_sure = sums.headings(), True
        rows_found = sorted(sums.rows[ROW].gather([match.place for match in found]))
        # A bare Total in each group is a category of official statistics, which people select by.
        names = sums.labels.gather([match.place for match in found if not sums.has_gap[match.place]])
        is_category = len(labels) > 1 and len(names) > 1 and _has_bare_word(sums.rows, labels, found)
        if found and is_sure and not is_category:
            _doubt_rows_beside(sums, found, upwards, report)
            return rows_found + (statistics if tail[ROW][-1] in rows_found else [])
        if found:
            columns = [name for name, adds in zip(amounts, found[-1].columns, strict=True) if adds]
            label = sums.labels[found[-1].place]
            _doubt(rows_found, label, "it equals the sum of other rows", columns, labels, report)
            return []
        if not upwards and (reason := _sets_last_row_apart(sums)):
            unproven = partial(_doubt, [tail[ROW][-1]], sums.labels[-1], reason, list(amounts), labels)
    if statistics and _is_mean(cells, with_statistics, amounts):
        return statistics
    if unproven:
        unproven(report)
        return []
    for rows in (tail.reverse(), head):
        for number, *texts in rows.select(ROW, *map(col, labels)).iter_rows():
            if label := next(
                (text.strip() for text in texts if isinstance(text, str) and _is_word(text)), ""
            ):
                _doubt([number], label, _NAMED, list(amounts), labels, report)
                return []
    return []


def _may_have_one_within(cells: pl.LazyFrame, end: Sums, count: int) -> bool:
    """Tell whether a total may stand between the ends, as where exports were joined or one is unfinished."""
    if count <= MOST_ROWS_FOR_BARE_SUMS and end.label_names:
        has_word = pl.any_horizontal(cell_text(name).str.contains(IN_LABEL) for name in end.label_names)
        if gather(cells, any=has_word.any())["any"]:
            return True
    amounts = dict(list(end.amounts.items())[-_COLUMNS_SEARCHED:])
    for column in cells.select(map(col, amounts)).collect(engine="streaming"):
        if column.dtype.is_numeric():
            readings = [column]
        elif (plain := column.cast(pl.Float64, strict=False)).count() * 10 >= column.count() * 9:
            readings = [plain]
        else:
            readings = list(
                map(pl.Series, parsed(column.to_frame(), {column.name: amounts[column.name]})[..., 0])
            )
        if any(map(may_hide_a_total, readings)):
            return True
    return False


def _sets_last_row_apart(sums: Sums) -> str:
    """Give the reason to doubt a last row that is laid out as a total, but does not quite add up."""
    stated, rest = sums.values[:, -1], sums.values[:, :-1].sum(axis=1)
    if not (sums.has_gap[-1] and stated.any()):
        return ""
    if TOTAL.match(sums.labels[-1]):
        return _NAMED
    is_near = ((stated != 0) & np.isclose(stated, rest, rtol=0.02)).any() and len(sums.rows) > 3
    return "it has no label, and nearly equals the sum of the other rows" * bool(
        is_near and not sums.labels[-1]
    )


def _doubt_rows_beside(sums: Sums, found: list[Match], upwards: bool, report: Report) -> None:
    """Where some totals add up, others of that name, or a few rows below the last, may be no records."""
    totals = {match.place for match in found}
    named = [place for place in np.flatnonzero(sums.has_word).tolist() if place not in totals]
    places, reason = [place for place in named if TOTAL.match(sums.labels[place])][:1], _NAMED
    if not (places or upwards or _SUBTOTAL.match(sums.labels[max(totals)])):
        filled = np.flatnonzero(sums.values.any(axis=(0, 2)))
        places, reason = filled[filled > max(totals)].tolist(), "it follows the last total"
    if 0 < len(places) <= _MOST_ROWS_AFTER:
        rows, sure = (sorted(sums.rows[ROW].gather(each)) for each in (places, list(totals)))
        _doubt(rows, sums.labels[places[-1]], reason, list(sums.amounts), sums.label_names, report, sure)


def _is_mean(cells: pl.LazyFrame, tail: pl.DataFrame, amounts: dict[str, str | None]) -> bool:
    """Tell whether one of the rows of `tail` below `cells` holds their mean. Max may be a person's name."""
    rows = cells.collect(engine="streaming")
    stated = parsed(tail.filter(pl.col(ROW) > rows[ROW][-1]), amounts)
    means = parsed(rows, amounts).mean(axis=1, keepdims=True)
    return bool(((stated != 0) & np.isclose(stated, means, rtol=0.005)).any(axis=0).all(axis=1).any())


def _is_word(text: str) -> bool:
    return bool(TOTAL.fullmatch(text.strip(" :*")))


def _has_bare_word(rows: pl.DataFrame, labels: list[str], found: list[Match]) -> bool:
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
    quoted = f", {label[:60]!r}," if label else ""
    message = (
        f"Row {rows[-1]}{quoted} may be a total: {reason}. It is kept, so a sum may count "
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
        if _ends_in_longest_time(texts):
            amounts[column.name] = CLOCK
        elif len(numeric) * 2 > len(texts) and not is_labelled and not _counts_rows(numeric):
            amounts[column.name] = next(filter(None, map(numbers.unit_of, numeric)), None)
        elif texts and (len(numeric) < len(texts) or len(texts) < len(column)):
            labels.append(column.name)
    # Where all are numbers, a total shows by the cell that it leaves empty in the first column.
    if not labels and len(amounts) > 1 and tail[first := tail.columns[1]][-1] is None and first in amounts:
        del amounts[first]
        labels = [first]
    return dict(list(amounts.items())[:_MOST_COLUMNS]), labels[:_MOST_COLUMNS]


def _ends_in_longest_time(texts: list[str]) -> bool:
    """Tell hours such as 7:30 that may end in their sum from the times at which things happened."""
    if len(texts) < 2 or not all(":" in text and clocks.looks_like_time(text) for text in texts):
        return False
    lengths = pl.select(clocks.nanoseconds(pl.lit(pl.Series(texts)), clocks.CLOCK)).to_series().to_numpy()
    return bool(lengths[-1] >= 1.2 * lengths[:-1].max())


def _counts_rows(texts: list[str]) -> bool:
    first = int(texts[0]) if texts[0].isdecimal() else 0
    return len(texts) > 3 and texts == [str(first + step) for step in range(len(texts))]
