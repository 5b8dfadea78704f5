"""Dates and times as people write them."""

import re
from datetime import date, datetime

import polars as pl

from . import locales
from .table import Report, first_value, gather

# Latin, Greek and Cyrillic letters. `\w` would take the signs for year and month in Chinese too.
_NAME = "[A-Za-z\u00c0-\u052f]{2,14}"
_ORDINAL = "(?:st|nd|rd|th|er|º)?"
PATTERN = (
    rf"^(?:(?P<weekday>{_NAME})(?:-feira)?\.?,? (?:den )?)??"
    rf"(?P<a>[0-9]{{4}}|[0-9]{{1,2}}|{_NAME}){_ORDINAL}(?: de |[-./ 年]|[.년] )"
    rf"(?P<b>[0-9]{{1,2}}|{_NAME}){_ORDINAL}(?:\.? de |[-./ 月]|[.,월] |\.-|\., )"
    r"(?P<c>[0-9]{4}|[0-9]{1,2})(?:[日일.]| ?[r\u0433\u0440]\.)?"
    r"(?:(?:T|,? +(?:at |à |um |kl\. )?)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2}(?:\.[0-9]{1,9})?))?"
    r" ?(?P<half>[apAP][mM])? ?(?P<zone>[Zz]|UTC|GMT|[+-][0-9]{2}(?::?[0-9]{2})?)?)?$"
)
# A month and its year, as in Jun-24, `juin 2024` or 06/2024.
MONTH = (
    rf"^({_NAME})\.?(?:(?:[-/ ]| de )([12][0-9]{{3}})|(?:[- ]| ?')([0-9]{{2}}))$"
    r"|^([01]?[0-9])[/.]([12][0-9]{3})$"
)
_EAST_ASIAN_MONTH = r"^([0-9]{4})[年년] ?([0-9]{1,2})[月월]$"
_ENGLISH_DAY = rf"(?i)({'|'.join(locales.ENGLISH_MONTHS)})\.? [0-9]{{1,2}}"
ORDERS = ("dmy", "mdy", "ymd")
USUAL_LATEST_YEAR = 2068
# The column's name is all that tells 20240131, or a spreadsheet's 45322, from a quantity.
DATE_NAME = re.compile(
    r"(?i:^day$|(?<![a-z])(?<!\bto.)(?<!_to_)(date|datum|fecha|date[ _/]?time)$|^date[ _]of"
    r"|^(created|updated|published|posted)[ _]?(at|on)$)|[a-z](?<!To)Date(Time)?$"
)
BIRTH_NAME = re.compile(r"(?i)birth|born|(?<![a-z])dob(?![a-z])")
_DATE, _MONTH = re.compile(PATTERN), re.compile(MONTH)
# Versions, and numbers with spaces.
_NOT_DATE = re.compile(r"(?!\d\d\.\d\d\.\d\d$)\d\d?\.\d\d?\.\d\d?\.?$|\d+ \d+ \d+$|\d\d?\D\d\d?\D\d$")


def _match_month(text: str) -> re.Match[str] | None:
    return _MONTH.match(re.sub(_EAST_ASIAN_MONTH, r"\2/\1", text))


def looks_like_date(text: str) -> bool:
    if month := _match_month(text):
        if month[1]:
            return month[1].lower() in locales.MONTH_NAMES
        # 01.2024 can only be a month, but 10.2024 is more often a number.
        return 0 < int(month[4]) <= 12 and (text[0] == "0" if "." in text else month[5][:2] in ("19", "20"))
    if not (match := _DATE.match(text)) or _NOT_DATE.match(text):
        return False
    names = [name.lower() for name in match.group("a", "b") if not name.isdecimal()]
    is_weekday = (match["weekday"] or "mon").lower() in locales.WEEKDAYS
    return is_weekday and len(names) < 2 and locales.MONTH_NAMES.issuperset(names)


def are_days_without_years(texts: list[str]) -> bool:
    """English writes a day as "Oct 24". Other languages put it first, so their "Okt 24" is a month."""
    return all(re.fullmatch(_ENGLISH_DAY, text) for text in texts)


def are_months(texts: list[str]) -> bool:
    return sum(bool(_match_month(text)) for text in texts) * 2 > len(texts)


def parts(text: pl.Expr, whole_months: bool) -> pl.Expr:
    """Split dates into the columns that the other functions here read. A whole month starts on its first."""
    if whole_months:
        text = text.str.replace(_EAST_ASIAN_MONTH, "${2}/${1}")
        text = text.str.replace(MONTH, "${5}/${4}/${1} 1 ${2}${3}").str.replace_all("^//|/ 1 $", "")
        text = text.str.replace("^([0-9]{4}/[0-9]{1,2})$", "${1}/1")
    return text.str.extract_groups(PATTERN).name.prefix_fields("\0").struct.unnest()


def month_numbers(values: pl.LazyFrame) -> dict[str, int]:
    """Number the names of months in a column that `parts` has split, by the language that they are in."""
    name = pl.when(_named("a")).then(part("a")).when(_named("b")).then(part("b"))
    names = values.select(name.unique().drop_nulls().str.to_lowercase()).collect(engine="streaming")
    return locales.months_among(set(names.to_series())) or {}


def may_be_days(values: pl.LazyFrame) -> bool:
    """Tell whether the numbers in months such as Jun-24 may as well be days as years."""
    text, year = pl.col("text"), part("c").filter(short_year())
    facts = gather(values, months=text.n_unique(), years=year.n_unique(), last=year.max())
    return bool(
        facts["years"] > 0
        and facts["last"] <= "31"
        and (facts["months"] < 1.5 * facts["years"] or facts["years"] > 27)
    )


def part(name: str) -> pl.Expr:
    return pl.col(f"\0{name}")


def _named(name: str) -> pl.Expr:
    return part(name) > ":"


def needs_order() -> pl.Expr:
    return ~(_named("a") | _named("b") | (part("a").str.len_bytes() == 4))


def short_year() -> pl.Expr:
    return (_named("a") | (part("a").str.len_bytes() != 4)) & (part("c").str.len_bytes() == 2)


def day(order: str, months: dict[str, int], latest_year: int = USUAL_LATEST_YEAR) -> pl.Expr:
    """Give the date, by `order` wherever the spelling does not say. It is null where there is no such day."""
    a, b, c = part("a"), part("b"), part("c")
    year_first = ~_named("a") & ((a.str.len_bytes() == 4) | (short_year() & (order == "ymd")))
    month_first = _named("a") | (needs_order() & ~year_first & (order == "mdy"))
    year = pl.when(year_first).then(a).otherwise(c)
    in_full = latest_year - (latest_year - year.cast(pl.Int32, strict=False)) % 100
    text = pl.concat_str(
        pl.when(year.str.len_bytes() == 2)
        .then(in_full.cast(pl.String))
        .when(year.str.len_bytes() == 4)
        .then(year),
        pl.when(month_first)
        .then(a)
        .otherwise(b)
        .str.to_lowercase()
        .replace({name: str(number) for name, number in months.items()}),
        pl.when(year_first).then(c).when(month_first).then(b).otherwise(a),
        separator="-",
    )
    # Another word than a weekday, as in `before 3 May 2024`, changes the meaning.
    is_plain = part("weekday").str.to_lowercase().is_in(list(locales.WEEKDAYS)).fill_null(True)
    return pl.when(is_plain).then(text.str.to_date("%Y-%m-%d", strict=False))


def moment(days: pl.Expr, zoned: bool, nanoseconds: bool) -> pl.Expr:
    hour, half = part("hour").cast(pl.Int8), part("half").str.to_lowercase()
    shift = pl.when(half == "pm").then(12 * (hour < 12)).when((half == "am") & (hour == 12)).then(-12)
    clock = [
        hour.fill_null(0) + shift.fill_null(0),
        part("minute").fill_null("00"),
        part("second").fill_null("00"),
    ]
    text = pl.format("{} {}:{}:{}", days, *clock)
    if zoned:
        text += part("zone").str.replace("(?i)z|utc|gmt", "+00")
    form = "%Y-%m-%d %H:%M:%S%.f" + "%#z" * zoned
    return text.str.to_datetime(form, time_unit="ns" if nanoseconds else "us", strict=False)


def from_compact(text: pl.Expr) -> pl.Expr:
    return pl.when(text.str.contains(r"^(1[89]|20)[0-9]{6}$")).then(text.str.to_date("%Y%m%d", strict=False))


def from_serial(text: pl.Expr) -> pl.Expr:
    """Count days as spreadsheets do, from 1927 to 2050. A fraction is the time of day, to the second."""
    days = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    seconds = (pl.when(days.is_between(10_000, 55_000)).then(days) * 86_400).round().cast(pl.Int64)
    return pl.lit(datetime(1899, 12, 30)) + pl.duration(seconds=seconds)


def numbered_days(name: str, cells: pl.LazyFrame, text: pl.Expr, report: Report) -> pl.Expr | None:
    """Give the dates if every value is a day written as a number."""
    compact, serial = from_compact(text), from_serial(text)
    facts = gather(
        cells,
        compact=compact.count() == text.count(),
        # SAS and Unix also count days, and have not reached 30,000, which is 1982 in a spreadsheet.
        serial=(serial.count() == text.count()) & (serial.max().dt.year() >= 1982),
        timed=(serial != serial.dt.truncate("1d")).any(),
    )
    if not (facts["compact"] or facts["serial"]):
        return None
    if facts["compact"]:
        return compact
    report.note(f"Column {name!r} is read as a spreadsheet's serial dates, in which 45292 is 2024-01-01.")
    return serial if facts["timed"] else serial.dt.date()


def last_year(
    name: str, values: pl.LazyFrame, days: pl.Expr, latest: int | None, report: Report
) -> int | None:
    """Give the last year that the column's two-digit years can stand for, unless that is in doubt."""
    now, year = date.today().year, days.dt.year()
    short = values.filter(short_year())
    if latest is None:
        facts = gather(short, far=(year > now + 10).any(), past=(year < 2000).any())
        # Years that run on through the seventies to the nineties are history.
        if BIRTH_NAME.search(name) or (facts["far"] and facts["past"]):
            latest = now
        elif facts["far"]:
            row, example = first_value(short.filter(year > now + 10))
            report.doubt(
                name,
                "date",
                f"{example!r} in row {row} does not show its century. Set read_options.latest_year to "
                "the last year that the file can hold.",
            )
            return None
    latest = latest or USUAL_LATEST_YEAR
    report.note(f"Column {name!r} has two-digit years, which stand for {latest - 99} to {latest}.")
    return latest
