"""Times of day and durations as people write them."""

import re

import polars as pl

CLOCK = (
    r"(?i)^(?P<sign>-)?(?:(?P<days>[0-9]{1,5}) days?,? )?(?P<hours>[0-9]{1,6}):(?P<minutes>[0-5][0-9])"
    r"(?::(?P<seconds>[0-5][0-9](?:\.[0-9]{1,9})?))?(?: ?(?P<half>[ap])\.?m\.?| h| uhr)?$"
)
# As in `1h 30m`, `2 days 4 hours` and ISO 8601's PT1H30M.
SPELT = (
    r"(?i)^(?P<sign>-)?P?(?:(?P<days>[0-9]{1,5}) ?(?:d|days?),? ?)?T?"
    r"(?:(?P<hours>[0-9]{1,6}) ?(?:h|hrs?|hours?),? ?)?"
    r"(?:(?P<minutes>[0-9]{1,7}) ?(?:m|mins?|minutes?),? ?)?(?:(?P<seconds>[0-9]{1,9}(?:\.[0-9]{1,9})?) ?"
    r"(?:s|secs?|seconds?))?(?P<half>)$"
)
# French leaves the unit off the minutes: 1h30.
_FRENCH = r"^([0-9]+ ?h ?[0-5][0-9])$"
_CLOCK, _SPELT = re.compile(CLOCK), re.compile(SPELT)
_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_DAY = 86_400 * 10**9


def looks_like_time(text: str) -> bool:
    """One unit alone, as in `5m` or `3D`, is too often something else."""
    if _CLOCK.match(text) or re.fullmatch(_FRENCH, text):
        return True
    spelt = _SPELT.match(text)
    return spelt is not None and sum(map(bool, spelt.group(*_SECONDS))) >= (1 if text[:2] == "PT" else 2)


def nanoseconds(text: pl.Expr, pattern: str) -> pl.Expr:
    """Give the length of each duration, or the time since midnight. It is null where the text is neither."""
    part = text.str.replace(_FRENCH, "${1}m").str.extract_groups(pattern).struct.field
    counts = {unit: part(unit).cast(pl.Float64) for unit in _SECONDS}
    half, hours = part("half").str.to_lowercase(), counts["hours"]
    counts["hours"] = pl.when(half.is_in(["a", "p"])).then(hours % 12 + 12 * (half == "p")).otherwise(hours)
    total = pl.sum_horizontal(
        (count * (_SECONDS[unit] * 1e9)).round().cast(pl.Int64) for unit, count in counts.items()
    )
    is_read = pl.any_horizontal(count.is_not_null() for count in counts.values())
    return pl.when(is_read).then(pl.when(part("sign").is_null()).then(total).otherwise(-total))


def within_a_day(length: pl.Expr) -> pl.Expr:
    return length.is_between(0, _DAY, closed="left")
