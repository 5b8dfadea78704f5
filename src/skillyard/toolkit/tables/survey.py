"""Check every value of a column against the spellings that people use."""

import re
from dataclasses import dataclass

import polars as pl

from . import clocks, dates, locales, lookalikes, numbers
from .table import ROW, Options, Report, col, first_value, gather

_NO_VALUE = "na n/a #n/a n.a. nan null none nil - -- \N{EN DASH} \N{EM DASH} \\n"
MISSING = frozenset(f"{_NO_VALUE} {_NO_VALUE.upper()} {_NO_VALUE.title()} NaN <NA> NaT".split()) | {""}
_TIMES = "\0times"
_CODES_SEEN = 10_000
_NEAR_THE_TOP = 10


@dataclass
class Reading:
    """The ways to read a column, by decimal mark or date order. It has several if it is ambiguous."""

    ways: dict[str, pl.Expr]
    kind: str = ""
    telling: bool = False
    doubt: str = ""
    # Columns that the ways read, beside the table's own.
    parts: pl.Expr | None = None


def present(name: str) -> pl.Expr:
    """Give a column's text without padding, and null where it says that the value is missing."""
    text = col(name).str.strip_chars()
    return pl.when(~text.is_in(list(MISSING))).then(text)


def values_of(cells: pl.LazyFrame, name: str) -> pl.LazyFrame:
    return cells.select(ROW, text=present(name)).drop_nulls("text")


def spellings(cells: pl.LazyFrame, name: str, in_memory: bool) -> pl.LazyFrame:
    """Give each text of a column once, with its first row and its count. On disk, give every row."""
    if not in_memory:
        return cells.select(ROW, col(name), pl.lit(1).alias(_TIMES))
    distinct = cells.group_by(col(name)).agg(pl.col(ROW).min(), pl.len().alias(_TIMES))
    return distinct.sort(ROW).collect().lazy()


@dataclass
class Survey:
    """The close look that `columns.Typist` takes at one column. It reports what keeps the column text."""

    cells: pl.LazyFrame
    """As `spellings` gives them."""
    name: str
    sample: list[str]
    options: Options
    report: Report
    usual_decimal: str | None
    stored_as_numbers: bool

    def __post_init__(self) -> None:
        self.text = present(self.name)
        self.values = self.cells.select(ROW, _TIMES, text=self.text).drop_nulls("text")

    def read(self, kind: str) -> Reading | None:
        """Give the ways to read the column as the kind that its first values suggest."""
        readers = {
            "number": self._as_numbers,
            "date": self._as_dates,
            "time": self._as_times,
            "boolean": self._as_booleans,
        }
        return readers[kind]() if kind in readers else None

    def _as_booleans(self) -> Reading | None:
        value = pl.when(self.text.str.contains("(?i)^(true|false)$")).then(self.text.str.len_bytes() == 4)
        return (
            Reading({"": value})
            if gather(self.cells, fits=value.count() == self.text.count())["fits"]
            else None
        )

    def _as_times(self) -> Reading | None:
        text, is_clock = pl.col("text"), ":" in "".join(self.sample)
        pattern = clocks.CLOCK if is_clock else clocks.SPELT
        values = self.values.with_columns(length=clocks.nanoseconds(text, pattern))
        length, colons = pl.col("length"), text.str.count_matches(":", literal=True)
        facts = gather(
            values,
            unread=length.null_count(),
            daily=clocks.within_a_day(length).all(),
            short=(colons == 1).any(),
            long=(colons == 2).any(),
        )
        if facts["unread"]:
            self._misfit(values.filter(length.is_null()), "time")
            return None
        # Beside 1:02:10, 59:30 is minutes and seconds in a race, and hours and minutes in a timesheet.
        if facts["short"] and facts["long"]:
            self._doubt(values.filter(colons == 1), "time")
            return None
        value = clocks.nanoseconds(self.text, pattern)
        if is_clock and facts["daily"]:
            return Reading({"": value.cast(pl.Time)})
        if facts["short"]:
            self.report.note(f"Column {self.name!r} is read as hours and minutes.")
        return Reading({"": (value // 1000).cast(pl.Duration("us"))})

    def _holds_codes(self) -> bool:
        if self.options.decimal or self.stored_as_numbers:
            return False
        texts = self.sample
        if lookalikes.CODE_NAME.search(self.name):
            texts = self.values.select("text").head(_CODES_SEEN).collect(engine="streaming")["text"].to_list()
        if are_codes := lookalikes.are_codes(self.name, texts):
            self.report.doubt(
                self.name,
                "identifier",
                "its values look like codes, such as 1.10 or 2E3, which a number would spell otherwise. "
                'List it in read_options.text_columns, or set read_options.decimal to "." to read numbers.',
            )
        return are_codes

    def _as_numbers(self) -> Reading | None:
        unit = next(filter(None, map(numbers.unit_of, self.sample)), None)
        # Short whole numbers fit every spelling and tell nothing, so the patterns pass over them as nulls.
        cell, bare = pl.col("text"), pl.col("bare")
        dull = (cell >= "1") & (cell.cast(pl.Int64, strict=False) < 10**15).fill_null(False)
        values = self.values.with_columns(text=pl.when(~dull).then(cell)).with_columns(
            bare=numbers.bare(cell, unit)
        )
        mark = "." if self.stored_as_numbers else self.options.decimal
        fits = {each: bare.str.contains(numbers.PATTERNS[each]).fill_null(True) for each in mark or ".,"}
        if unit == "%":  # Beside 12%, 0.5 may be a half.
            fits = {
                each: fit & ~cell.str.contains(r"^-?0?[.,]0*[1-9][0-9]*$").fill_null(False)
                for each, fit in fits.items()
            }
        facts = gather(
            values,
            count=pl.len(),
            marked=bare.str.contains("[.,]").any(),
            point=bare.str.contains("[.eEiI]").any(),
            comma=bare.str.contains("[,eEiI]").any(),
            identifier=pl.col("text").str.contains(numbers.IDENTIFIER).any(),
            huge=bare.str.contains(r"^[+-]?(?:[0-9][ ',.]?){19,}$").any(),
            spaced=pl.col("text").str.contains(r"^[0-9]{3}( [0-9]{3}){2,}$").fill_null(False).all(),
            **{each: fit.sum() for each, fit in fits.items()},
        )
        best = max(fits, key=facts.__getitem__)
        marks = [each for each in fits if facts[each] == facts["count"]]
        if unit and len(marks) > 1 and facts["point"] != facts["comma"]:
            seen, other = (".", ",") if facts["point"] else (",", ".")
            marks = [other] if numbers.groups_thousands(unit, seen, self.sample) else marks
        whole = {each: not facts["point" if each == "." else "comma"] for each in marks}
        if facts["identifier"] or facts["spaced"] or (facts["huge"] and any(whole.values())):
            if marks:
                self._keep_identifiers()
            return None
        if not marks:
            self._misfit(values.filter(~fits[best]), "number")
            return None
        if self._holds_codes():
            return None
        if unit:
            self.report.note(f"Column {self.name!r} is in {unit}.")
        ways = {
            each: numbers.parse(numbers.bare(self.text, unit), each, pl.Int64 if whole[each] else pl.Float64)
            for each in (marks if facts["marked"] else marks[:1])
        }
        reading = Reading(ways, "decimal", facts["marked"] and not self.stored_as_numbers)
        if len(ways) > 1:
            row, example = first_value(values.filter(bare.str.contains("[.,]")))
            reading.doubt = (
                f"{example!r} in row {row} has a decimal mark or a thousands mark. "
                'Set read_options.decimal to "." or ",".'
            )
            reading.telling = False
            if not facts["comma"] and self.usual_decimal:
                reading.ways[""] = ways[self.usual_decimal]
        return reading

    def _keep_identifiers(self) -> None:
        text = pl.col("text")
        in_order = (text.str.len_bytes().n_unique() == 1) | text.str.contains(r"^\+| ").any()
        if gather(self.values, sorts=in_order)["sorts"]:
            self.report.note(f"Column {self.name!r} stays text, since its values look like identifiers.")
        else:
            self.report.doubt(
                self.name,
                "identifier",
                "its values look like identifiers, with leading zeros or 16 digits and more, and as text "
                "they sort in another order. List it in read_options.text_columns, or CAST it in a query.",
            )

    def _as_dates(self) -> Reading | None:
        whole_months = dates.are_months(self.sample)
        values = self.values.with_columns(dates.parts(pl.col("text"), whole_months))
        if whole_months and not self.options.latest_year and dates.may_be_days(values):
            self.report.doubt(
                self.name,
                "date",
                f"{self.sample[0]!r} may be a month and a year, or a month and a day. If the numbers are "
                "years, set read_options.latest_year to the last year that the file can hold.",
            )
            return None
        months = (
            dates.month_numbers(values)
            if re.search(r"[^\W\d_]{2}", "".join(self.sample))
            else locales.ENGLISH_MONTHS
        )
        orders = [self.options.date_order] if self.options.date_order else list(dates.ORDERS)
        facts = gather(
            values.with_columns(**{order: dates.day(order, months) for order in orders}),
            count=pl.len(),
            timed=dates.part("hour").count(),
            zoned=dates.part("zone").count(),
            fine=(dates.part("second").str.len_bytes() > 9).any(),
            short=dates.short_year().any(),
            open=dates.needs_order().any(),
            open_year=(dates.needs_order() & dates.short_year()).any(),
            differs=pl.any_horizontal(pl.col(order) != pl.col(orders[0]) for order in orders[:2]).any(),
            **{order: pl.col(order).count() for order in orders},
        )
        if not facts["open_year"]:
            orders = orders[:2]
        best = max(orders, key=facts.__getitem__)

        def value(order: str, latest_year: int = dates.USUAL_LATEST_YEAR) -> pl.Expr:
            day = dates.day(order, months, latest_year)
            return dates.moment(day, facts["zoned"] > 0, facts["fine"]) if facts["timed"] else day

        fitting = gather(values, count=value(best).count())["count"] if facts["timed"] else facts[best]
        if fitting < facts["count"]:
            unfit = values.filter(value(best).is_null())
            self._misfit(unfit, "date")
            return None
        ambiguous = facts["differs"] or facts["open_year"]
        orders = [order for order in orders if facts[order] == fitting] if ambiguous else [best]
        latest = (
            dates.last_year(
                self.name, values, dates.day(orders[0], months), self.options.latest_year, self.report
            )
            if facts["short"]
            else dates.USUAL_LATEST_YEAR
        )
        if latest is None:
            return None
        if whole_months:
            self.report.note(f"Column {self.name!r} holds months, which are given as their first days.")
        if facts["zoned"]:
            self.report.note(f"Column {self.name!r} is given in UTC.")
        ways = {order: value(order, latest) for order in orders}
        reading = Reading(ways, "date_order", facts["open"] and facts.get("dmy") != facts.get("mdy"))
        reading.parts = dates.parts(self.text, whole_months)
        if len(ways) > 1:
            row, example = first_value(values.filter(dates.needs_order()))
            reading.doubt = (
                f"{example!r} in row {row} does not show which number is the day. "
                f"Set read_options.date_order to {' or '.join(orders)}."
            )
        return reading

    def _misfit(self, unfit: pl.LazyFrame, kind: str) -> None:
        """A column in which most values do not fit is simply text."""
        few, every = (gather(rows, count=pl.col(_TIMES).sum())["count"] for rows in (unfit, self.values))
        if few * 2 <= every:
            self._doubt(unfit, kind)

    def _doubt(self, unfit: pl.LazyFrame, kind: str) -> None:
        row, example = first_value(unfit)
        self.report.doubt(
            self.name,
            kind,
            f"{example!r} in row {row} is not a {kind} like the others. Correct it, or list it in "
            "read_options.missing_values, or list the column in read_options.text_columns."
            + " If the table starts further down, set read_options.header_row."
            * (row <= _NEAR_THE_TOP),
        )
