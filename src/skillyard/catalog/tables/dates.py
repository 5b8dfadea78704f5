"""Dates and times as people write them."""

import re

import polars as pl

_MONTHS = "january february march april may june july august september october november december"
_NUMBERS = {
    name: str(number) for number, month in enumerate(_MONTHS.split(), 1) for name in (month, month[:3])
} | {"sept": "9"}
_MONTH = "|".join(_NUMBERS)
PATTERN = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>[0-9]{{4}}|[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?(?:[-./ 年]|\. )"
    rf"(?P<b>[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?(?:[-./ 月]|[.,] )(?P<c>[0-9]{{4}}|[0-9]{{1,2}})日?"
    r"(?:(?:T|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:\.[0-9]{1,9})?))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>Z|UTC|GMT|[+-][0-9]{2}(?::?[0-9]{2})?)?)?$"
)
TIME = r"^[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,9})?$"
ORDERS = ("dmy", "mdy", "ymd")
_DATE = re.compile(PATTERN)
# Versions, and numbers with spaces.
_NOT_DATE = re.compile(r"(?!\d\d\.\d\d\.\d\d$)\d\d?\.\d\d?\.\d\d?$|\d+ \d+ \d+$|\d\d?\D\d\d?\D\d$")


def looks_like_date(text: str) -> bool:
    return bool(_DATE.match(text)) and not _NOT_DATE.match(text)


def parts(text: pl.Expr) -> pl.Expr:
    """Split dates into the columns that the other functions here read."""
    return text.str.extract_groups(PATTERN).name.prefix_fields("\0").struct.unnest()


def part(name: str) -> pl.Expr:
    return pl.col(f"\0{name}")


def _named(name: str) -> pl.Expr:
    return part(name) > ":"


def needs_order() -> pl.Expr:
    return ~(_named("a") | _named("b") | (part("a").str.len_bytes() == 4))


def short_year() -> pl.Expr:
    return (part("a").str.len_bytes() != 4) & (part("c").str.len_bytes() == 2)


def day(order: str) -> pl.Expr:
    """Give the date, by `order` wherever the spelling does not say. It is null where there is no such day."""
    a, b, c = part("a"), part("b"), part("c")
    year_first = ~_named("a") & ((a.str.len_bytes() == 4) | (short_year() & (order == "ymd")))
    month_first = _named("a") | (needs_order() & ~year_first & (order == "mdy"))
    year = pl.when(year_first).then(a).otherwise(c)
    century = pl.when(year.str.len_bytes() != 2).then(pl.lit("")).when(year < "69").then(pl.lit("20"))
    text = pl.concat_str(
        century.otherwise(pl.lit("19")) + pl.when(year.str.len_bytes() > 1).then(year),
        pl.when(month_first).then(a).otherwise(b).str.to_lowercase().replace(_NUMBERS),
        pl.when(year_first).then(c).when(month_first).then(b).otherwise(a),
        separator="-",
    )
    return text.str.to_date("%Y-%m-%d", strict=False)


def moment(order: str, zoned: bool, nanoseconds: bool) -> pl.Expr:
    hour, half = part("hour").cast(pl.Int8), part("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm").cast(pl.Int8))
    clock = [hour.fill_null(0), part("minute").fill_null("00"), part("second").fill_null("00")]
    text = pl.format("{} {}:{}:{}", day(order), *clock)
    if zoned:
        text += part("zone").str.replace("(?i)z|utc|gmt", "+00")
    form = "%Y-%m-%d %H:%M:%S%.f" + "%#z" * zoned
    return text.str.to_datetime(form, time_unit="ns" if nanoseconds else "us", strict=False)
