"""Turns each ending into a record, before its caller has the answer."""

import asyncio
import logging
import os
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from time import monotonic
from typing import NamedTuple

from msgspec.json import Encoder

from skillyard.core.audit.files import Series
from skillyard.core.audit.record import CALLS, LOST, REFUSALS, VERSION, Grants, Record
from skillyard.core.endings import Ending
from skillyard.skills.call import Call
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import MEGABYTE

REFUSAL_SHARE = 0.2
ALIKE_REFUSALS = 100
"""In one window, so many get a record each. The rest share one, which counts them."""
WINDOW_SECONDS = 60.0
_MAX_TEXT = 200

logger = logging.getLogger("skillyard")
_encode = Encoder().encode


class _Kind(NamedTuple):
    user: str | None
    skill: str | None
    outcome: str
    status: int


class AuditLog:
    def __init__(self, config: SkillsConfig) -> None:
        self.folder = config.audit_folder()
        self.lost = 0
        """Records that could not be written."""
        limit = config.audit_limit_mb * MEGABYTE
        self._calls = Series(self.folder, CALLS, limit * (1 - REFUSAL_SHARE))
        self._refusals = Series(self.folder, REFUSALS, limit * REFUSAL_SHARE)
        self._ids = map(f"{os.urandom(6).hex()}-{{}}".format, count(1))
        self._unreported = 0
        self._alike: Counter[_Kind] = Counter()
        self._window_end = 0.0
        self._timer: asyncio.TimerHandle | None = None
        # Now, since the sandbox can close only a folder that exists. The first record reports a failure.
        with suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)

    def add(self, ending: Ending) -> None:
        entry, call, user = ending.entry, ending.call, _text(ending.user_id)
        if ending.refused and self._is_one_too_many(
            _Kind(user, entry.definition.name if entry else None, ending.outcome, ending.status)
        ):
            return
        record = Record(
            VERSION,
            datetime.now(UTC),
            (call and call.audit_id) or next(self._ids),
            user,
            entry.definition.name if entry else _text(ending.skill),
            entry.content_hash if entry else None,
            None if ending.refused else _grants(ending),
            ending.outcome,
            int(ending.duration_ms * 1000) / 1000,
            ending.call_id,
            call.cached if call else False,
            ending.refused,
        )
        if ending.parent:
            record.parent = self._id_of(ending.parent)
        if ending.span:
            record.trace_id = ending.span.trace_id
        if call:
            call.audit_id = record.id  # For a nested call that is cancelled after it.
        elif ending.status:
            record.status, record.peer = ending.status, _text(ending.peer)
        self._write(self._refusals if ending.refused else self._calls, record)

    def close(self) -> None:
        self._end_window()
        if self._unreported:
            with suppress(OSError):
                self._report_gap(self._calls)
        self._calls.close()
        self._refusals.close()

    def _id_of(self, call: Call) -> str:
        call.audit_id = call.audit_id or next(self._ids)
        return call.audit_id

    def _write(self, series: Series, record: Record) -> None:
        try:
            if self._unreported:
                self._report_gap(series)
            series.append(_encode(record) + b"\n")
        except OSError as error:
            if not self._unreported:
                logger.warning(
                    "The audit log in %s cannot be written: %s. Calls go on, but unrecorded. "
                    "Make room there, or name another folder in audit_dir.",
                    self.folder,
                    error.strerror,
                )
            self._unreported += record.count
            self.lost += record.count

    def _report_gap(self, series: Series) -> None:
        series.append(_encode(self._summary(_Kind(None, None, LOST, 0), self._unreported)) + b"\n")
        logger.warning("The audit log is written again. Records lost: %d.", self._unreported)
        self._unreported = 0

    def _is_one_too_many(self, kind: _Kind) -> bool:
        if monotonic() >= self._window_end:
            self._end_window()
            self._window_end = monotonic() + WINDOW_SECONDS
        self._alike[kind] += 1
        if self._alike[kind] <= ALIKE_REFUSALS:
            return False
        if self._timer is None:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(self._window_end - monotonic(), self._end_window)
        return True

    def _end_window(self) -> None:
        if self._timer:
            self._timer.cancel()
        alike, self._alike, self._timer, self._window_end = self._alike, Counter(), None, 0.0
        for kind, number in alike.items():
            if number > ALIKE_REFUSALS:
                self._write(self._refusals, self._summary(kind, number - ALIKE_REFUSALS))

    def _summary(self, kind: _Kind, number: int) -> Record:
        user, skill, outcome, status = kind
        record = Record(VERSION, datetime.now(UTC), next(self._ids), user, skill, None, None, outcome, 0.0)
        record.refused, record.status, record.count = outcome != LOST, status, number
        return record


def _grants(ending: Ending) -> Grants | None:
    entry, call, files = ending.entry, ending.call, ending.files
    if not (entry and call):
        return None
    definition = entry.definition
    sandbox = "none" if call.metadata.get("confined") is False else definition.sandbox_level
    grants = Grants(sandbox, definition.requires_network, definition.permissions, definition.environment)
    if files:
        grants.read_paths, grants.write_paths = len(files.inputs), len(files.outputs) + len(files.edited)
        grants.workspace = entry.skill.edits_workspace
    return grants


def _text(value: object) -> str | None:
    """What a caller chose can be of any length, and need not be Unicode."""
    return None if value is None else str(value)[:_MAX_TEXT].encode(errors="backslashreplace").decode()
