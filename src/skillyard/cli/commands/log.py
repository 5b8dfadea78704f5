"""Show the audit log, oldest first. On a terminal, the last 100 records unless --last says otherwise.

skillyard log --user ada --since 2h
skillyard log --outcome refused --last 20 --json

A time is an age, such as 90s, 15m, 2h or 7d, or ISO 8601, such as 2026-03-01T14:30, by default local.
"""

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

import msgspec

from skillyard.cli import output
from skillyard.cli.options import add_json_option
from skillyard.cli.startup import config_from
from skillyard.core.call import CANCELLED, OK
from skillyard.observe.audit.reader import REFUSED, Query
from skillyard.observe.audit.record import LOST, STARTED
from skillyard.skills.errors import ERROR_BY_CODE, SkillUnavailableError

SHOWN_ON_A_TERMINAL = 100
_OUTCOMES = [OK, *ERROR_BY_CODE, CANCELLED, STARTED, REFUSED, LOST]
_HEADINGS = ("Time", "User", "Skill", "Outcome", "ms", "Details")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LINES_AT_ONCE = 5000
# JSON allows these, but they steer a terminal or reorder what it shows.
_STEERING = re.compile("[\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--user", metavar="ID", help="only this user's records; '' is a caller with no user")
    add("--skill", metavar="NAME", help="only this skill's, or this pack's")
    add("--outcome", choices=_OUTCOMES, metavar="OUTCOME", help=f"one of: {', '.join(_OUTCOMES)}")
    add("--since", type=_time, metavar="TIME", help="from this time on")
    add("--until", type=_time, metavar="TIME", help="before this time")
    add("--last", type=_count, metavar="N", help="only the newest N of those that match")
    add_json_option(parser)


def execute(args: Namespace) -> None:
    folder = config_from(args).audit_folder()
    is_shortened = args.last is None and sys.stdout.isatty()
    last = SHOWN_ON_A_TERMINAL + 1 if is_shortened else args.last
    query = Query(
        user=args.user, skill=args.skill, outcome=args.outcome, since=args.since, until=args.until, last=last
    )
    try:
        lines: Iterable[bytes] = query.lines_in(folder) if folder.exists() else []
        if is_shortened:
            if len(newest := list(lines)) > SHOWN_ON_A_TERMINAL:
                output.note(f"These are the last {SHOWN_ON_A_TERMINAL} records. Pass --last N for more.")
            lines = newest[-SHOWN_ON_A_TERMINAL:]
        found = _print_array(lines) if args.json else _print_rows(lines)
    except (output.OutputError, BrokenPipeError):
        raise
    except OSError as error:
        raise SkillUnavailableError(
            f"{error.filename} cannot be read: {error.strerror}. Run this as the user who keeps the log."
        ) from error
    if query.damaged:
        output.note(f"warning: Skipped lines that are no record, such as one cut by a kill: {query.damaged}.")
    if not found and not args.json:
        output.note(f"No record in {folder} matches. If the log lies elsewhere, pass its --config.")


def _batches(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    rest = iter(lines)
    return iter(lambda: list(islice(rest, _LINES_AT_ONCE)), [])


def _print_array(lines: Iterable[bytes]) -> bool:
    """A record to a line, and never all of a large log in memory."""
    held = ""
    for batch in _batches(lines):
        output.print_text(f"{held}," if held else "[")
        held = b",\n".join(batch).decode(errors="replace")
        if not held.isascii() or "\x7f" in held:
            held = _STEERING.sub(lambda found: f"\\u{ord(found[0]):04x}", held)
    output.print_text(f"{held}\n]" if held else "[]")
    return bool(held)


def _print_rows(lines: Iterable[bytes]) -> bool:
    found = False
    for batch in _batches(lines):
        records = (msgspec.json.decode(line.decode(errors="replace")) for line in batch)
        output.print_table(_HEADINGS, [list(map(_visible, _row(record))) for record in records])
        found = True
    return found


def _row(record: dict[str, Any]) -> list[object]:
    time = msgspec.convert(record["time"], datetime).astimezone().isoformat(timespec="seconds")
    details: list[Any] = [
        "status" in record and f"HTTP {record['status']}",
        record.get("peer") and f"from {record['peer']}",
        *(word for word in ("refused", "cached") if record.get(word)),
        "parent" in record and "nested",
        "count" in record and f"{record['count']} times",
        "change_id" in record and f"change {record['change_id']}",
        record.get("hash") and f"hash {str(record['hash'])[:12]}",
    ]
    who, what = record["user"] or "-", record["skill"] or "-"
    return [time, who, what, record["outcome"], record.get("duration_ms"), ", ".join(filter(None, details))]


def _visible(cell: object) -> str:
    """A caller chose some of it, so even a line's end is spelled out."""
    text = str(cell)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _time(text: str) -> datetime:
    with suppress(ValueError, OverflowError):
        if age := re.fullmatch(r"([0-9.]+) ?([smhdw])", text.strip()):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: float(age[1])})
        return datetime.fromisoformat(text.strip()).astimezone(UTC)
    raise ArgumentTypeError(f"{text!r} is no time. Write an age, such as 15m or 7d, or 2026-03-01T14:30")


def _count(text: str) -> int:
    if not (text.isdecimal() and 0 < float(text) < 1e15):
        raise ArgumentTypeError("it takes a whole number above zero")
    return int(text)
