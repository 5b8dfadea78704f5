"""Finds records in a log that other processes may be writing and rotating."""

import heapq
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Annotated, TypeAlias

import msgspec

from skillyard.observe.audit.files import files_of
from skillyard.observe.audit.record import CALLS, REFUSALS, STARTED, VERSION
from skillyard.skills.errors import SkillUnavailableError

REFUSED = "refused"
"""In place of an outcome, every refusal."""
_CLOCK_SLACK_SECONDS = 60
_ID = re.compile(rb'"id":"([^"]*)"')

_Found: TypeAlias = tuple[datetime, bytes]


class _Versioned(msgspec.Struct, gc=False):
    v: int


class _Head(_Versioned, gc=False):
    """All that a filter needs. The rest of a line is checked as JSON, but not built."""

    time: Annotated[datetime, msgspec.Meta(tz=True)]
    user: str | None
    skill: str | None
    outcome: str
    id: str = ""
    refused: bool = False


@dataclass(kw_only=True)
class Query:
    user: str | None = None
    """The empty text stands for callers with no user."""
    skill: str | None = None
    """Or a pack."""
    outcome: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    last: int | None = None
    damaged: int = 0
    """How many of the lines read so far were no record."""

    def lines_in(self, folder: Path) -> Iterator[bytes]:
        """The matching records, oldest first. A call's start is left out once it has an ending."""
        backwards = self.last is not None
        series = [REFUSALS] if self.outcome == REFUSED else [CALLS, REFUSALS]
        each = [self._in_series(folder, name, backwards) for name in series]
        lines = map(itemgetter(1), heapq.merge(*each, key=itemgetter(0), reverse=backwards))
        return reversed(list(islice(lines, self.last))) if backwards else lines

    def _in_series(self, folder: Path, series: str, backwards: bool) -> Iterator[_Found]:
        paths = list(files_of(folder, series).values())
        for place, path in sorted(enumerate(paths), reverse=backwards):
            try:
                if self.since and os.path.getmtime(path) < self.since.timestamp() - _CLOCK_SLACK_SECONDS:
                    continue
                # Two processes can append in another order than they read the clock.
                found = sorted(self._in_file(path, paths[place + 1 :]), key=itemgetter(0))
            except FileNotFoundError:  # It has just been rotated away.
                continue
            yield from reversed(found) if backwards else found

    def _in_file(self, path: Path, later: list[Path]) -> Iterator[_Found]:
        decode = msgspec.json.Decoder(_Head).decode
        user, skill, outcome, since, until = self.user, self.skill, self.outcome, self.since, self.until
        in_pack = f"{skill}."
        starts: dict[str, _Found] = {}
        for line in path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines():
            try:
                head = decode(line)
            except (ValueError, RecursionError):
                _check_version(line, path)
                self.damaged += bool(line.strip())
                continue
            if head.v > VERSION:
                _check_version(line, path)
            starts.pop(head.id, None)
            if (
                (user is None or (head.user or "") == user)
                and (skill is None or head.skill == skill or (head.skill or "").startswith(in_pack))
                and (outcome is None or head.outcome == outcome or (outcome == REFUSED and head.refused))
                and (since is None or head.time >= since)
                and (until is None or head.time < until)
            ):
                if head.outcome == STARTED:
                    starts[head.id] = head.time, line
                else:
                    yield head.time, line
        for other in later:
            for found in _ID.finditer(other.read_bytes()) if starts else ():
                starts.pop(found[1].decode(errors="replace"), None)
        yield from starts.values()


def _check_version(line: bytes, path: Path) -> None:
    try:
        version = msgspec.json.decode(line, type=_Versioned).v
    except (ValueError, RecursionError):
        return
    if version > VERSION:
        raise SkillUnavailableError(
            f"{path} holds records of version {version}, and this Skillyard reads up to version {VERSION}. "
            "Upgrade it."
        )
