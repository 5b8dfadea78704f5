"""Give columns of text their types.

The first values suggest a type, and every value must then agree. Most columns pass a cheap check of the
spelling that programs write. The others are surveyed for the spellings that people use.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from . import dates, numbers
from .table import ROW, Options, Report, col, first_value, gather, pick

_NO_VALUE = "na n/a #n/a n.a. nan null none nil - -- \N{EN DASH} \N{EM DASH} \\n"
MISSING = frozenset(f"{_NO_VALUE} {_NO_VALUE.upper()} {_NO_VALUE.title()} NaN <NA> NaT".split()) | {""}
_SAMPLE = 40
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(?:\.\d{1,6})?)?")
INTEGER = re.compile(r"-?[0-9]+")
FLOAT = re.compile(r"-?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
EITHER_MARK = re.compile(r"-?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})")


def kind_of(text: str) -> str:
    if dates.looks_like_date(text):
        return "date"
    if numbers.looks_like_number(text):
        return "number"
    if text.lower() in ("true", "false"):
        return "boolean"
    return "time" if dates.TIME.match(text) else "text"


def in_range(value: pl.Expr) -> pl.Expr:
    """Tell that no number is NaN, or long enough to be an identifier."""
    return (value.max() < 10**15) & (value.min() > -(10**15)) & value.sum().cast(pl.Float64).is_not_nan()


def _unread(text: pl.Expr, value: pl.Expr) -> pl.Expr:
    return text.filter(value.is_null() & text.is_not_null())


@dataclass
class _Reading:
    """The ways to read a column, by decimal mark or date order. It has several if it is ambiguous."""

    ways: dict[str, pl.Expr]
    kind: str = ""
    telling: bool = False
    doubt: str = ""
    # Columns that the ways read, beside the table's own.
    parts: pl.Expr | None = None


@dataclass
class Typist:
    cells: pl.LazyFrame
    options: Options
    report: Report
    in_memory: bool = True
    # The format's own decimal mark, which holds unless the file shows another.
    usual_decimal: str | None = None
    stored_as_numbers: Collection[str] = ()
    _samples: dict[str, list[str]] = field(default_factory=dict)

    def convert(self, names: list[str], only_dates: Collection[str] = ()) -> pl.LazyFrame:
        """Type the named columns. Those in `only_dates` are text by their format, unless they hold dates."""
        every = self.cells.drop(ROW).collect_schema().names()
        kept = {pick(name, every, "column") for name in self.options.text_columns}
        names = [name for name in names if name not in kept]
        if self.options.missing_values:
            marks = list(self.options.missing_values)
            self.cells = self.cells.with_columns(
                pl.when(~col(name).str.strip_chars().is_in(marks)).then(col(name)) for name in names
            )
        head = self.cells.head(_SAMPLE).collect()
        self._samples = {name: self._sample(name, head[name].to_list()) for name in names}
        kinds = {name: self._suggest(name) for name in names}
        for name in [name for name in kinds if name in only_dates and kinds[name] != "date"]:
            if kinds[name] != "number":
                del kinds[name]
            elif not self.options.decimal:
                del kinds[name]
                self._doubt_quoted_numbers(name)
        commas = any("," in "".join(self._samples[name]) for name in kinds if kinds[name] == "number")
        days = {}
        for name in [name for name in kinds if kinds[name] == "number" and dates.DATE_NAME.search(name)]:
            if (value := dates.numbered_days(name, self.cells, self._present(name), self.report)) is not None:
                days[name] = value.alias(name)
                self._note_missing(name)
        frame, done = self._read_plain({name: kinds[name] for name in kinds if name not in days}, commas)
        done |= days
        readings = {name: self._survey(name, kind) for name, kind in kinds.items() if name not in done}
        told = [each for each in readings.values() if each and each.telling and len(each.ways) == 1]
        shown = {(reading.kind, way) for reading in told for way in reading.ways}
        chosen = {name: self._choose(name, reading, shown).alias(name) for name, reading in readings.items()}
        for name, reading in readings.items():
            if reading and reading.parts is not None:
                frame = frame.with_columns(reading.parts).with_columns(chosen.pop(name))
        frame = frame.select(done.get(name, chosen.get(name, col(name))) for name in every)
        return frame.collect().lazy() if self.in_memory else frame

    def _doubt_quoted_numbers(self, name: str) -> None:
        text = pl.col("text")
        quantities = text.str.contains(numbers.PATTERNS["."]) & ~text.str.contains(numbers.IDENTIFIER)
        codes = ~text.str.contains("[.-]").any() & (text.str.len_bytes().n_unique() == 1)
        if gather(self._values(name), doubtful=quantities.all() & ~codes)["doubtful"]:
            self.report.doubt(
                name,
                "number",
                'the file stores its numbers as text. Set read_options.decimal to "." to read them as '
                "numbers, or list the column in read_options.text_columns.",
            )

    def _sample(self, name: str, first: list[str | None]) -> list[str]:
        if values := [text for cell in first if cell and (text := cell.strip()) not in MISSING]:
            return values
        if len(first) < _SAMPLE:
            return []
        return self._values(name).select("text").head(_SAMPLE).collect(engine="streaming")["text"].to_list()

    def _suggest(self, name: str) -> str:
        kinds = Counter(map(kind_of, self._samples[name]))
        del kinds["text"]
        return kinds.most_common(1)[0][0] if kinds else "text"

    def _read_plain(self, kinds: dict[str, str], commas: bool) -> tuple[pl.LazyFrame, dict[str, pl.Expr]]:
        """Convert all the columns that programs wrote in one pass, and give those that it got right."""
        plans = {name: plan for name, kind in kinds.items() if (plan := self._plain(name, kind, commas))}
        frame = self.cells.with_columns(value.alias(f"\0\0{name}") for name, (value, _) in plans.items())
        if self.in_memory:
            frame = frame.collect().lazy()
        checks = [check(pl.col(f"\0\0{name}")).alias(name) for name, (_, check) in plans.items()]
        checks += [
            (pl.col(f"\0\0{name}").null_count() > col(name).null_count()).alias(f"\0{name}") for name in plans
        ]
        facts = frame.select(checks).collect(engine="in-memory" if self.in_memory else "streaming")
        done = {name: pl.col(f"\0\0{name}").alias(name) for name in plans if facts[name][0]}
        for name in done:
            if facts[f"\0{name}"][0]:
                self._note_missing(name)
        return frame, done

    def _note_missing(self, name: str) -> None:
        marks = self.cells.select(col(name).str.strip_chars()).filter(col(name).is_in(list(MISSING - {""})))
        if found := sorted(marks.unique().collect(engine="streaming").to_series()):
            self.report.note(f"Column {name!r} has {', '.join(found)} where a value is missing.")

    def _plain(
        self, name: str, kind: str, commas: bool
    ) -> tuple[pl.Expr, Callable[[pl.Expr], pl.Expr]] | None:
        text, sample = col(name), self._samples[name]

        def complete(value: pl.Expr) -> pl.Expr:
            return (value.null_count() == text.null_count()) | _unread(text, value).is_in(list(MISSING)).all()

        def quantities(value: pl.Expr) -> pl.Expr:
            padded = text.is_between(pl.lit("00"), pl.lit("0:")) | (text < "-")
            return complete(value) & in_range(value) & ~padded.any()

        if kind == "text":
            each = text.unique() if self.in_memory and len(set(sample)) * 2 < len(sample) else text
            trimmed_ascii = each.str.strip_chars().str.len_chars() == each.str.len_bytes()
            return text, lambda _: (trimmed_ascii & (each != "")).all()
        if all(map(INTEGER.fullmatch, sample)):
            return text.cast(pl.Int64, strict=False), quantities
        if all(map(FLOAT.fullmatch, sample)) and self.options.decimal != ",":
            certain = self.options.decimal or (self.usual_decimal and not commas)
            # Beside a column with commas, the survey must learn from this one what the point means.
            if certain or not (commas or self._any_ambiguous):
                return text.cast(pl.Float64, strict=False), quantities
        elif (iso := _ISO.fullmatch(sample[0])) and iso[1]:
            # An optional fraction takes polars off its fast parser. One that comes later goes to the survey.
            fraction = "%.f" if "." in "".join(sample) else ""
            pattern = f"%Y-%m-%d{iso[1]}%H:%M:%S{fraction}"
            stamp = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
            sized = text.str.len_bytes().is_between(19, 26).all()
            return stamp, lambda value: complete(value) & sized
        elif iso:
            day = text.str.to_date("%Y-%m-%d", strict=False, cache=False)
            return day, lambda value: complete(value) & (value.min().dt.year() >= 1000)
        return None

    @cached_property
    def _any_ambiguous(self) -> bool:
        samples = self._samples.values()
        return any(all(map(EITHER_MARK.fullmatch, sample)) and "." in "".join(sample) for sample in samples)

    def _present(self, name: str) -> pl.Expr:
        text = col(name).str.strip_chars()
        return pl.when(~text.is_in(list(MISSING))).then(text)

    def _values(self, name: str) -> pl.LazyFrame:
        return self.cells.select(ROW, text=self._present(name)).drop_nulls("text")

    def _survey(self, name: str, kind: str) -> _Reading | None:
        text, values = self._present(name), self._values(name)
        if kind == "number":
            reading = self._survey_numbers(name, text, values)
        elif kind == "date":
            reading = self._survey_dates(name, text, values)
        elif kind in ("boolean", "time"):
            if kind == "time":
                value = text.str.to_time("%H:%M:%S%.f", strict=False)
            else:
                value = pl.when(text.str.contains("(?i)^(true|false)$")).then(text.str.len_bytes() == 4)
            unfit = self.cells.filter(text.is_not_null() & value.is_null()).head(1)
            reading = _Reading({"": value}) if unfit.collect(engine="streaming").is_empty() else None
        else:
            return None
        if reading and len(reading.ways) == 1:
            self._note_missing(name)
        return reading

    def _survey_numbers(self, name: str, text: pl.Expr, values: pl.LazyFrame) -> _Reading | None:
        unit = next(filter(None, map(numbers.unit_of, self._samples[name])), None)
        # Short whole numbers fit every spelling and tell nothing, so the patterns pass over them as nulls.
        cell, bare = pl.col("text"), pl.col("bare")
        dull = (cell >= "1") & (cell.cast(pl.Int64, strict=False) < 10**15).fill_null(False)
        values = values.with_columns(text=pl.when(~dull).then(cell)).with_columns(
            bare=numbers.bare(cell, unit)
        )
        mark = "." if name in self.stored_as_numbers else self.options.decimal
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
        whole = {each: not facts["point" if each == "." else "comma"] for each in marks}
        if facts["identifier"] or facts["spaced"] or (facts["huge"] and any(whole.values())):
            if marks:
                self._keep_identifiers(name)
            return None
        if not marks:
            self._misfit(name, values.filter(~fits[best]), facts[best] / facts["count"], "number")
            return None
        if unit:
            self.report.note(f"Column {name!r} is in {unit}.")
        ways = {
            each: numbers.parse(numbers.bare(text, unit), each, pl.Int64 if whole[each] else pl.Float64)
            for each in (marks if facts["marked"] else marks[:1])
        }
        reading = _Reading(ways, "decimal", facts["marked"] and name not in self.stored_as_numbers)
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

    def _keep_identifiers(self, name: str) -> None:
        text = pl.col("text")
        in_order = (text.str.len_bytes().n_unique() == 1) | text.str.contains(r"^\+| ").any()
        if gather(self._values(name), sorts=in_order)["sorts"]:
            self.report.note(f"Column {name!r} stays text, since its values look like identifiers.")
        else:
            self.report.doubt(
                name,
                "identifier",
                "its values look like identifiers, with leading zeros or 16 digits and more, and as text "
                "they sort in another order. List it in read_options.text_columns, or CAST it in a query.",
            )

    def _survey_dates(self, name: str, text: pl.Expr, values: pl.LazyFrame) -> _Reading | None:
        values = values.with_columns(dates.parts(pl.col("text")))
        orders = [self.options.date_order] if self.options.date_order else list(dates.ORDERS)
        facts = gather(
            values.with_columns(**{order: dates.day(order) for order in orders}),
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
            day = dates.day(order, latest_year)
            return dates.moment(day, facts["zoned"] > 0, facts["fine"]) if facts["timed"] else day

        fitting = gather(values, count=value(best).count())["count"] if facts["timed"] else facts[best]
        if fitting < facts["count"]:
            unfit = values.filter(value(best).is_null())
            self._misfit(name, unfit, fitting / facts["count"], "date")
            return None
        ambiguous = facts["differs"] or facts["open_year"]
        orders = [order for order in orders if facts[order] == fitting] if ambiguous else [best]
        latest = (
            dates.last_year(name, values, orders[0], self.options.latest_year, self.report)
            if facts["short"]
            else dates.USUAL_LATEST_YEAR
        )
        if latest is None:
            return None
        if facts["zoned"]:
            self.report.note(f"Column {name!r} is given in UTC.")
        ways = {order: value(order, latest) for order in orders}
        reading = _Reading(ways, "date_order", facts["open"] and facts.get("dmy") != facts.get("mdy"))
        reading.parts = dates.parts(text)
        if len(ways) > 1:
            row, example = first_value(values.filter(dates.needs_order()))
            reading.doubt = (
                f"{example!r} in row {row} does not show which number is the day. "
                f"Set read_options.date_order to {' or '.join(orders)}."
            )
        return reading

    def _misfit(self, name: str, unfit: pl.LazyFrame, share_that_fits: float, kind: str) -> None:
        if share_that_fits >= 0.5:
            row, example = first_value(unfit)
            self.report.doubt(
                name,
                kind,
                f"{example!r} in row {row} is not a {kind} like the others. Correct it, or list it in "
                "read_options.missing_values, or list the column in read_options.text_columns.",
            )

    def _choose(self, name: str, reading: _Reading | None, shown: set[tuple[str, str]]) -> pl.Expr:
        """Settle an ambiguous column by the file's other columns, if they agree."""
        if reading:
            if len(reading.ways) == 1:
                way = next(iter(reading.ways))
            else:
                ways = [way for kind, way in shown if kind == reading.kind]
                way = ways[0] if len(ways) == 1 else "several" if ways else ""
            if way in reading.ways:
                if way and (reading.telling or reading.doubt):
                    self.report.metadata.setdefault(reading.kind, way)
                return reading.ways[way]
            self.report.doubt(name, "number" if reading.kind == "decimal" else "date", reading.doubt)
        text = col(name).str.strip_chars().str.normalize("NFC")
        return pl.when(text != "").then(text)
