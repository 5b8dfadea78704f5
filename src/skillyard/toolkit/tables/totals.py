"""Leave out rows of totals, which would count everything twice. Only the sums can prove them."""

import re

import polars as pl

from . import numbers
from .table import ROW, Report, col, gather

TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|totale|totaal|sum|summe|gesamt|итого|合計|合计|总计)\b")
_SUBTOTAL = r"(?i)^\s*(sub-? ?)?total\b|\b(sub-?)?total:?\s*$"
# A bare `Total` that repeats is a category of official statistics, which people select by.
_GROUP_TOTAL = re.compile(r"(?i)^\s*sub-? ?total\b|\S (sub-?)?total:?\s*$")
_STATISTIC = re.compile(r"(?i)(average|avg|mean|median|min(imum)?|max(imum)?|count)\W*$")
_MOST_COLUMNS = 50


def without_totals(cells: pl.LazyFrame, tail: pl.DataFrame, report: Report) -> tuple[pl.LazyFrame, int]:
    """Give the other rows, and how many went. `tail` has the last rows as text."""
    rows = [_numbered(row) for row in tail.rows()]
    while len(rows) > 1 and _STATISTIC.match(_label(rows[-1][1])):
        rows.pop()
    number, totals = rows[-1]
    above, found = pl.col(ROW) < number, None
    if TOTAL.match(label := _label(totals)):
        tries = (above, above & ~_holds(_SUBTOTAL))
        found = next((kept for kept in tries if _adds_up(cells.filter(kept), totals)), None)
    elif not totals[0] and len(rows) > 3 and all(row[0] for _, row in rows[:-1]):
        found = above if _adds_up(cells.filter(above), totals, labelled=False) else None
    if found is None and any(map(_GROUP_TOTAL.search, totals)):
        closes = _holds(_GROUP_TOTAL.pattern)
        start = gather(cells.filter(above & closes), row=pl.col(ROW).max())["row"] or 0
        if _adds_up(cells.filter(above & (pl.col(ROW) > start)), totals):
            found = above & ~closes
    if found is None and TOTAL.match(label):
        report.note(
            f"Row {number}, {label[:60]!r}, is kept, since it is not the sum of the rows above. To leave it "
            "out, set read_options.footer_rows."
        )
    elif found is None:
        number, totals = _numbered(cells.head(1).collect(engine="streaming").row(0))
        if TOTAL.fullmatch(_label(totals)) and _adds_up(cells.filter(pl.col(ROW) > number), totals):
            found = pl.col(ROW) > number
    if found is None:
        return cells, 0
    gone = cells.filter(~found).select(ROW).collect(engine="streaming")[ROW]
    report.leave_out("total", gone, totals)
    return cells.filter(found), len(gone)


def _numbered(row: tuple[object, ...]) -> tuple[int, list[str]]:
    return int(str(row[0])), ["" if cell is None else str(cell).strip() for cell in row[1:]]


def _label(row: list[str]) -> str:
    return next(filter(None, row), "")


def _holds(pattern: str) -> pl.Expr:
    return pl.any_horizontal(pl.lit(False), pl.col(pl.String).str.contains(pattern).fill_null(False))


def _adds_up(rows: pl.LazyFrame, totals: list[str], labelled: bool = True) -> bool:
    """With a label, one column is proof, though its parts were rounded. Without one, all must be exact."""
    stated = [pair for pair in zip(rows.drop(ROW).collect_schema(), totals, strict=True) if pair[1]]
    amounts = [pair for pair in stated if numbers.looks_like_number(pair[1])]
    checks = []
    for name, total in amounts[:_MOST_COLUMNS]:
        ways = []
        for mark in ".,":
            whole, part = (
                numbers.parse(numbers.bare(text, numbers.unit_of(total)), mark)
                for text in (pl.lit(total), col(name).cast(pl.String).str.strip_chars())
            )
            last_digit = 10.0 ** -len(re.sub(r"\D", "", total.partition(mark)[2]))
            rounding = (part.count() * last_digit / 2).clip(whole.abs() * 1e-3, whole.abs() * 0.02)
            ways.append(
                (whole != 0) & ((part.sum() - whole).abs() <= (rounding if labelled else whole.abs() * 1e-9))
            )
            if not labelled:  # Among noughts and ones, a row can equal the others by chance.
                ways[-1] &= (part != 0).sum() > 2
        checks.append(pl.any_horizontal(ways).fill_null(False))
    if not checks or (not labelled and amounts != stated):
        return False
    return bool(gather(rows, fits=(pl.any_horizontal if labelled else pl.all_horizontal)(checks))["fits"])
