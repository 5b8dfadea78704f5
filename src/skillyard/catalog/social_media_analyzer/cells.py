"""Read an export's counts and times, as platforms and people write them."""

import re
from dataclasses import replace

import polars as pl

from skillyard import SkillValidationError
from skillyard.toolkit.tables import numbers
from skillyard.toolkit.tables.columns import Typist
from skillyard.toolkit.tables.dates import from_serial
from skillyard.toolkit.tables.survey import MISSING
from skillyard.toolkit.tables.table import ROW, Options, Report

from .posts import MAX_COUNT

# A spreadsheet counts days, and writes a time of day as a fraction of one.
_SERIAL_DAY, _SERIAL_TIME = r"^[0-9]{5}(?:[.,]0+)?$", r"^0(?:[.,][0-9]+)?$"
_ROUNDED_SERIAL = r"^[0-9]{5}[.,][0-9]{1,4}$"
CLOCK = rf"(?i)^[0-9]{{1,2}}:[0-9]{{2}}(?::[0-9]{{2}})? ?(?:[ap]m)?$|{_SERIAL_TIME}"
_SCALES = {"k": 1e3, "m": 1e6, "b": 1e9}
_X_EPOCH_MS = 1_288_834_974_657


def present(column: pl.Series, options: Options) -> pl.Series:
    text = column.cast(pl.String).str.strip_chars()
    return text.set(text.is_in([*MISSING, *options.missing_values]).fill_null(False), None)


def read_counts(column: pl.Series, options: Options) -> pl.Series:
    """A count is whole, so `1,234` and `1.234` are both 1234, while `1.2K` and `1,2K` are both 1200."""
    text = present(column, options)
    counts = text.cast(pl.Int64, strict=False)
    if counts.null_count() > text.null_count():
        counts = _spelt_counts(text, "." if column.dtype.is_numeric() else options.decimal)
    unfit = text.filter(text.is_not_null() & ~counts.is_between(-MAX_COUNT, MAX_COUNT).fill_null(False))
    if len(unfit):
        raise SkillValidationError(
            f"Column {column.name!r} holds {unfit[0][:60]!r}, which is no clear count. Correct it, "
            "list it in read_options.missing_values, set read_options.decimal, or name another in columns."
        )
    return counts


def _spelt_counts(text: pl.Series, decimal: str | None) -> pl.Series:
    cell, digits, scale = pl.col("cell"), pl.col("digits"), pl.col("scale")
    frame = text.to_frame("cell").with_columns(
        digits=numbers.bare(cell.str.replace(r"(?i)\s*[kmb]$", ""), None),
        scale=cell.str.tail(1).str.to_lowercase().replace_strict(_SCALES, default=1.0),
    )

    def whole(mark: str) -> pl.Series:
        value = numbers.parse(digits, mark) * scale
        fits = digits.str.contains(numbers.PATTERNS[mark]) & ((value - value.round()).abs() < 1e-4)
        return frame.select(pl.when(fits).then(value.round()).cast(pl.Int64, strict=False)).to_series()

    if decimal:
        return whole(decimal)
    point, comma = whole("."), whole(",")
    # `5.000` is five only beside a value such as `0.000` or `1200.000`, where the mark cannot group digits.
    for mark, own, other in ((".", point, comma), (",", comma, point)):
        if (text.str.contains(rf"\{mark}000$") & own.is_not_null() & other.is_null()).any():
            return own
    unclear = ((scale > 1) & (point != comma)).fill_null(False)
    # Before an exponent, as in 3.000E+03, the mark is a decimal one.
    chosen = pl.when(cell.str.contains("[eE]")).then(pl.min_horizontal(point, comma))
    return frame.select(chosen.when(~unclear).then(pl.max_horizontal(point, comma))).to_series()


def with_clock(days: pl.Series, clocks: pl.Series) -> pl.Series:
    """Join a column of days and one of times, as text. Either may be a spreadsheet's serial numbers."""
    day, clock = pl.col("day"), pl.col("clock")
    minutes = (clock.str.replace(",", ".").cast(pl.Float64, strict=False) * 1440).round().clip(0, 1439)
    spelt_clock = pl.time(minutes // 60, minutes % 60).dt.to_string("%H:%M")
    clock = pl.when(clock.str.contains(_SERIAL_TIME)).then(spelt_clock).otherwise(clock)
    day = (
        pl.when(day.str.contains(_SERIAL_DAY))
        .then(from_serial(day).dt.to_string("%Y-%m-%d").fill_null(day))
        .otherwise(day.str.replace(r"[ T]00:00(:00)?(\.0+)?$", ""))
    )
    joined = pl.coalesce(day + " " + clock, day).alias(days.name)
    return pl.DataFrame({"day": days, "clock": clocks}).select(joined).to_series()


def read_times(text: pl.Series, options: Options) -> pl.DataFrame | None:
    """Give `published`, and `timed` for whether it has an hour. Give None if these are no dates."""
    if text.str.contains(r"^1[0-9]{9}([0-9]{3})?$").all():
        moments = text.str.pad_end(13, "0").cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
        return pl.DataFrame({"published": moments.dt.cast_time_unit("us"), "timed": text.is_not_null()})
    report, cells = Report(), text.to_frame().lazy().with_row_index(ROW, 1)
    typist = Typist(cells, replace(options, text_columns=()), report, known_dates=[text.name])
    moments = typist.convert([text.name]).collect().to_series()
    if report.resembles.get(text.name) not in (None, "quantity"):
        doubt = report.doubts[text.name]
        raise SkillValidationError(f'{doubt} To do without times, set columns={{"published": null}}.')
    if moments.dtype == pl.Date:
        moments = moments.cast(pl.Datetime("us"))
    if not isinstance(moments.dtype, pl.Datetime):
        return None
    # With four decimals, 08:00 is written .3333, which would be three seconds short of its hour.
    is_rounded = text.str.contains(_ROUNDED_SERIAL).fill_null(False)
    has_zone = bool(moments.dtype.time_zone)
    moments = moments.dt.round("1m").zip_with(is_rounded, moments)
    if not has_zone and re.search("(?i)(?<![a-z])(utc|gmt)(?![a-z+-])", text.name):
        moments = moments.dt.replace_time_zone("UTC")
    # A spreadsheet writes a bare date as its midnight. In its serial numbers, the fraction is the time.
    timed = text.str.contains(r":|^[0-9]{5}([.,][0-9]+)?$") & bool(
        (moments != moments.dt.truncate("1d")).any()
    )
    return pl.DataFrame({"published": moments.dt.cast_time_unit("us"), "timed": timed})


def times_from_x_links(frame: pl.DataFrame) -> pl.Series | None:
    """X exports only the day, but the id in a post's link holds its millisecond. Use it if all days agree."""
    ids = frame["url"].str.extract(r"^https?://(?:www\.)?(?:x|twitter)\.com/\w+/status/([0-9]{16,19})\b")
    moments = ((ids.cast(pl.Int64, strict=False) // 2**22 + _X_EPOCH_MS) * 1000).cast(pl.Datetime("us"))
    days = (moments.dt.date() - frame["published"].dt.date()).dt.total_days()
    return moments.dt.replace_time_zone("UTC") if (days.abs() <= 1).fill_null(False).all() else None
