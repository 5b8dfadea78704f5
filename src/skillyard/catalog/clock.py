"""The date and time. This built-in runs in the host process, so it bounds its own input."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from datetime import timezone as fixed_offset
from functools import cache, lru_cache

from skillyard import Context, SkillValidationError, skill, skill_param

_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", re.IGNORECASE)
# The C library would copy an unknown code into the answer, and pad %999999999Y to a gigabyte.
_CODE = re.compile(r"%(:z|[-_]?[dejklmyHIMSUVW]|[aAbBcCDfFgGhnpPrRstTuwxXYzZ%])?")
# People say EST all year round, and some of these letters name several zones, so they are only hints.
_ABBREVIATIONS = {
    **dict.fromkeys(("et", "est", "edt", "eastern"), "America/New_York"),
    **dict.fromkeys(("ct", "cst", "cdt", "central"), "America/Chicago"),
    **dict.fromkeys(("mt", "mst", "mdt", "mountain"), "America/Denver"),
    **dict.fromkeys(("pt", "pst", "pdt", "pacific"), "America/Los_Angeles"),
    **dict.fromkeys(("aest", "aedt"), "Australia/Sydney"),
    "bst": "Europe/London",
    "cest": "Europe/Paris",
    "ist": "Asia/Kolkata",
    "jst": "Asia/Tokyo",
}


@skill(
    category="time",
    tags=["date", "time", "clock", "timezone"],
    capabilities=["current_time"],
    examples=[
        "What time is it?",
        "What is today's date?",
        "Which day of the week is it?",
        "What is the time in Tokyo right now?",
        "Give me the current Unix timestamp",
    ],
    read_only=True,
)
@skill_param(
    "format",
    description="`iso` for ISO 8601 with the UTC offset, or a strftime pattern such as `%Y-%m-%d %H:%M`.",
    maxLength=1000,
)
@skill_param(
    "timezone",
    description="An IANA name such as `Europe/Oslo`, `UTC`, an offset such as `+05:30`, or `local` for the "
    "zone of the machine.",
    maxLength=100,
)
async def current_datetime(context: Context, format: str = "iso", timezone: str = "local") -> str:
    """Get the current date and time."""
    # It is async because handing it to a thread would take several times as long as the work.
    now = datetime.now(UTC).astimezone(find_zone(timezone.strip()))
    iso = now.isoformat(timespec="seconds")
    context.metadata.update(timezone=str(now.tzinfo), iso=iso)
    if format.lower() in ("", "iso", "iso8601", "iso 8601"):
        return iso
    if "%" not in format:
        raise SkillValidationError(
            f"The format {format!r} has no strftime codes. Write it like '%Y-%m-%d %H:%M:%S', or as 'iso'."
        )
    return _CODE.sub(lambda code: _expand(code, now), format)


def _expand(code: re.Match[str], now: datetime) -> str:
    if not code[1]:
        unknown = code.string[code.start() : code.end() + 1]
        raise SkillValidationError(
            f"The format has the unknown code {unknown!r}. Use strftime codes, such as %Y %m %d %H %M %S."
        )
    if code[1] == "s":  # The C library would assume the machine's zone.
        return str(int(now.timestamp()))
    if code[1] == ":z":  # Python has it only from 3.12.
        return now.isoformat()[-6:]
    return now.strftime(code[0])


@lru_cache(64)
def find_zone(name: str) -> tzinfo | None:
    key = name.lower().replace(" ", "_")
    if key in ("", "local"):
        return None
    if key in ("utc", "z"):
        return UTC
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups("0")
        return fixed_offset(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    from difflib import get_close_matches
    from zoneinfo import ZoneInfo

    zones = _zone_names()
    if key in zones and key not in _ABBREVIATIONS:
        return ZoneInfo(zones[key])
    hints = {known.rpartition("/")[2]: zone for known, zone in zones.items()} | zones | _ABBREVIATIONS
    nearest = get_close_matches(key, hints, n=1, cutoff=0.75)
    hint = f" Did you mean {hints[nearest[0]]!r}?" if nearest else ""
    raise SkillValidationError(
        f"{name!r} does not name a time zone.{hint} Give an IANA name (Area/City) or an offset like +05:30."
    )


@cache
def _zone_names() -> dict[str, str]:
    from zoneinfo import available_timezones

    return {name.lower(): name for name in sorted(available_timezones(), reverse=True)}
