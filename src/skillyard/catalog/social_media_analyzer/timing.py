"""When posts were published, and when they did best."""

from dataclasses import replace
from datetime import datetime, tzinfo

import polars as pl

from skillyard import SkillValidationError
from skillyard.catalog.clock import find_zone
from skillyard.catalog.shared.results import counted

from .engagement import Measured, Result

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_ENOUGH = 3
_AS_WRITTEN = "as written"


def _zone(name: str) -> tzinfo:
    if (zone := find_zone(name.strip())) is None:
        raise SkillValidationError(f"{name!r} does not say which time zone. Name one, such as Europe/Oslo.")
    return zone


def localise(
    measured: Measured, timezone: str | None, source_timezone: str | None, notes: list[str]
) -> tuple[Measured, str]:
    """Add `when`, `weekday` and `hour`, and name the zone that they are in."""
    frame, published = measured.frame, measured.frame["published"]
    source, target = (_zone(name) if name else None for name in (source_timezone, timezone))
    if not frame["timed"].any():
        target = None
    elif published.dtype != pl.Datetime("us"):
        target = target or source or _zone("UTC")
    elif target and not source:
        raise SkillValidationError(
            f"The times in the export have no zone, so they cannot be given in {timezone}. Set "
            "source_timezone to the zone that they are written in. Meta's are often America/Los_Angeles."
        )
    elif not (target := target or source):
        notes.append(
            "The export's times have no zone, and may not be yours. Set source_timezone and timezone."
        )

    def describe(moment: datetime | None, timed: bool) -> tuple[str | None, int | None, int | None]:
        if moment is None:
            return None, None, None
        if not timed:
            return moment.date().isoformat(), moment.weekday(), None
        if target:
            moment = (moment if moment.tzinfo else moment.replace(tzinfo=source)).astimezone(target)
        return moment.isoformat(timespec="seconds"), moment.weekday(), moment.hour

    rows = list(map(describe, published.to_list(), frame["timed"].to_list()))
    schema = pl.Schema({"when": pl.String(), "weekday": pl.Int8(), "hour": pl.Int8()})
    frame = frame.hstack(pl.DataFrame(rows, schema, orient="row"))
    return replace(measured, frame=frame), str(target) if target else _AS_WRITTEN


def timing(measured: Measured, zone: str, notes: list[str]) -> Result | None:
    frame = measured.frame.drop_nulls("when")
    if frame.is_empty():
        return None
    if undated := measured.frame.height - frame.height:
        notes.append(f"Posts with no date are left out of the timing: {undated:,}.")
    hours = measured.by(frame, "hour").to_dicts()
    days = [day | {"weekday": _WEEKDAYS[day["weekday"]]} for day in measured.by(frame, "weekday").to_dicts()]
    if not hours:
        notes.append("The export has days but no hours, so its dates stay as written.")
    return {
        "timezone": zone,
        "first": frame["when"][frame["published"].arg_min() or 0],
        "last": frame["when"][frame["published"].arg_max() or 0],
        "best_hour": _best(hours, "hour"),
        "best_weekday": _best(days, "weekday"),
        "by_hour": hours,
        "by_weekday": days,
    }


def _best(groups: list[Result], key: str) -> Result | None:
    """The median decides, so that one viral post does not make its hour the best."""
    groups = [group for group in groups if group["measured"]]
    if len(groups) < 2 or not any(group["mean_engagement"] for group in groups):
        return None
    sound = [group for group in groups if group["measured"] >= _ENOUGH]
    rivals = sound if len(sound) > 1 else groups
    best = max(rivals, key=lambda group: (group["median_engagement"], group["mean_engagement"]))
    if (count := best["measured"]) < _ENOUGH:
        return best | {"caution": f"It rests on only {counted(count, 'post')}."}
    if len(sound) < 2:
        return best | {"caution": f"No other {key} has {_ENOUGH} posts to compare it with."}
    return best
