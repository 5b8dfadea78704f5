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

from . import clocks, dates, lookalikes, numbers
from .survey import MISSING, Reading, Survey, present, spellings, values_of
from .table import ROW, Options, Report, col, gather, pick

_SAMPLE = 40
_FEW_VALUES = 5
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
    return "time" if clocks.looks_like_time(text) else "text"


def may_show_spelling(text: str) -> bool:
    """Tell whether a cell may show which decimal mark or order of dates its file has."""
    return not _ISO.match(text) and kind_of(text.strip()) != "text"


def may_be_codes(name: str, sample: list[str]) -> bool:
    return bool(lookalikes.CODE_NAME.search(name)) or lookalikes.are_codes(name, sample)


def in_range(value: pl.Expr) -> pl.Expr:
    """Tell that no number is NaN, or long enough to be an identifier."""
    return (value.max() < 10**15) & (value.min() > -(10**15)) & value.sum().cast(pl.Float64).is_not_nan()


def _unread(text: pl.Expr, value: pl.Expr) -> pl.Expr:
    return text.filter(value.is_null() & text.is_not_null())


@dataclass
class Typist:
    """Turns the text cells of one table into typed columns. Each reader makes one, and calls `convert`."""

    cells: pl.LazyFrame
    options: Options
    report: Report
    in_memory: bool = True
    # The format's own decimal mark, which holds unless the file shows another.
    usual_decimal: str | None = None
    stored_as_numbers: Collection[str] = ()
    # Columns in which numbers are days, whatever their names.
    known_dates: Collection[str] = ()
    _samples: dict[str, list[str]] = field(default_factory=dict)
    _spellings: dict[str, pl.LazyFrame] = field(default_factory=dict)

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
        if head.height == _SAMPLE:
            kinds |= self._suggest_by_end([name for name in names if kinds[name] == "text"])
        for name in [name for name in kinds if name in only_dates and kinds[name] != "date"]:
            if kinds[name] != "number":
                del kinds[name]
                self._doubt_quantities(name)
            elif not self.options.decimal:
                del kinds[name]
                self._doubt_quoted_numbers(name)
        if (needed := self.options.needed) is not None:
            # Other columns of numbers and dates may yet show which decimal mark or date order the file has.
            tell = {
                name for name in kinds if kinds[name] != "text" and not _ISO.match(self._samples[name][0])
            }
            kinds = {name: kind for name, kind in kinds.items() if name.lower() in needed or name in tell}
        commas = any("," in "".join(self._samples[name]) for name in kinds if kinds[name] == "number")
        days = {}
        for name in [name for name in kinds if kinds[name] == "number"]:
            if name not in self.known_dates and not dates.DATE_NAME.search(name):
                continue
            if (value := dates.numbered_days(name, self.cells, present(name), self.report)) is not None:
                days[name] = value.alias(name)
                self._note_missing(name)
        frame, done = self._read_plain({name: kinds[name] for name in kinds if name not in days}, commas)
        done |= days
        self._spellings = {
            name: spellings(self.cells, name, self.in_memory) for name in kinds if name not in done
        }
        readings = {name: self._survey(name, kind) for name, kind in kinds.items() if name not in done}
        told = [each for each in readings.values() if each and each.telling and len(each.ways) == 1]
        shown = {(reading.kind, way) for reading in told for way in reading.ways}
        chosen = {name: self._choose(name, reading, shown).alias(name) for name, reading in readings.items()}
        for name, reading in readings.items():
            parts = [] if reading is None or reading.parts is None else [reading.parts]
            if self.in_memory:
                # Dates, times and labels repeat, so each spelling is converted once and then looked up.
                known = self._spellings[name].drop_nulls().with_columns(parts)
                texts, values = known.select(col(name).alias(ROW), chosen[name]).collect()
                is_unchanged = values.dtype == pl.String and values.equals(texts)
                chosen[name] = (
                    col(name)
                    if is_unchanged
                    else col(name).replace_strict(texts, values, return_dtype=values.dtype)
                )
            elif parts:
                frame = frame.with_columns(parts).with_columns(chosen.pop(name))
        for name in kinds:
            # A column that was not read as anything may still stand for quantities.
            if name not in self.report.doubts and (kinds[name] == "text" or readings.get(name, "") is None):
                self._doubt_quantities(name)
        frame = frame.select(done.get(name, chosen.get(name, col(name))) for name in every)
        return frame.collect().lazy() if self.in_memory else frame

    def _survey(self, name: str, kind: str) -> Reading | None:
        is_stored = name in self.stored_as_numbers
        survey = Survey(
            self._spellings[name],
            name,
            self._samples[name],
            self.options,
            self.report,
            self.usual_decimal,
            is_stored,
        )
        reading = survey.read(kind)
        if reading and len(reading.ways) == 1:
            self._note_missing(name)
        return reading

    def _note_missing(self, name: str) -> None:
        cells = self._spellings.get(name, self.cells)
        marks = cells.select(col(name).str.strip_chars()).filter(col(name).is_in(list(MISSING - {""})))
        if found := sorted(marks.unique().collect(engine="streaming").to_series()):
            self.report.note(f"Column {name!r} has {', '.join(found)} where a value is missing.")

    def _doubt_quantities(self, name: str) -> None:
        if lookalikes.missorts(self._samples[name], values_of(self._spellings.get(name, self.cells), name)):
            self.report.doubt(
                name,
                "quantity",
                f"values such as {self._samples[name][0]!r} look like amounts, durations or dates in "
                "a spelling that cannot be read, and as text they sort in another order. Rewrite them, or to "
                "take them as text list the column in read_options.text_columns.",
            )

    def _doubt_quoted_numbers(self, name: str) -> None:
        text = pl.col("text")
        quantities = text.str.contains(numbers.PATTERNS["."]) & ~text.str.contains(numbers.IDENTIFIER)
        codes = ~text.str.contains("[.-]").any() & (text.str.len_bytes().n_unique() == 1)
        if gather(values_of(self.cells, name), doubtful=quantities.all() & ~codes)["doubtful"]:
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
        return (
            values_of(self.cells, name)
            .select("text")
            .head(_SAMPLE)
            .collect(engine="streaming")["text"]
            .to_list()
        )

    def _suggest_by_end(self, names: list[str]) -> dict[str, str]:
        """In a sorted table, the first rows may all say "pending", or all hold the same amount."""
        needed = self.options.needed
        names = [name for name in names if needed is None or name.lower() in needed]
        if not (names := [name for name in names if 0 < len(set(self._samples[name])) <= _FEW_VALUES]):
            return {}
        for column in self.cells.select(map(present, names)).tail(_SAMPLE).collect(engine="streaming"):
            last = column.drop_nulls().to_list()
            if sum(any(map(str.isdigit, text)) for text in last) * 2 > len(last):
                self._samples[column.name] = [*last, *dict.fromkeys(self._samples[column.name])]
        return {name: self._suggest(name) for name in names}

    def _suggest(self, name: str) -> str:
        if dates.are_days_without_years(self._samples[name]):
            return "text"
        kinds = Counter(map(kind_of, self._samples[name]))
        del kinds["text"]
        # Beside 1h30, 9h and 45 min are durations too.
        if kinds["time"] and kinds["number"] and not any(map(FLOAT.fullmatch, self._samples[name])):
            return "time"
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
            if may_be_codes(name, sample):
                return None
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

    def _choose(self, name: str, reading: Reading | None, shown: set[tuple[str, str]]) -> pl.Expr:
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
