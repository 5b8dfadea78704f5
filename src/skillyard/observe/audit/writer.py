"""Turns each start and each ending into a record.

They are written before the skill runs, and before its caller has the answer. Only in a long run of calls,
where a write of its own would slow a quick one by a quarter, do some wait a moment and share one.
"""

import asyncio
import atexit
import logging
import os
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from time import monotonic, time
from typing import NamedTuple

from msgspec.json import Encoder

from skillyard.core.files import CallFiles
from skillyard.core.registry import Entry
from skillyard.observe.audit.files import Series
from skillyard.observe.audit.record import CALLS, LOST, REFUSALS, STARTED, VERSION, Grants, Record
from skillyard.observe.endings import Ending
from skillyard.skills.call import Call
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import MEGABYTE

REFUSAL_SHARE = 0.2
ALIKE_REFUSALS = 100
"""In one window, so many get a record each. The rest share one, which counts them."""
WINDOW_SECONDS = 60.0
QUICK_MS = 1
BATCH_SECONDS = 0.02
LONG_RUN = 50
PAUSE_SECONDS = 0.5
"""It ends a run."""
_MAX_TEXT = 200
_USUAL_RECORD_BYTES = 400
_START_MARK = f'"outcome":"{STARTED}"'.encode()

logger = logging.getLogger("skillyard")
_encode_lines, _from_timestamp = Encoder().encode_lines, datetime.fromtimestamp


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
        self._run, self._numbers = os.urandom(6).hex(), count(1)
        self._unreported = 0
        self._alike: Counter[_Kind] = Counter()
        self._window_end = 0.0
        self._window_timer: asyncio.TimerHandle | None = None
        self._batch: list[Ending] = []
        self._starts: dict[Call, tuple[Entry, CallFiles | None, float]] = {}
        """Those that are not written yet. A call that ends first needs none."""
        # Small beside a file, since a batch is not split where one is full.
        self._batch_limit = min(50, self._calls.file_bytes / _USUAL_RECORD_BYTES / 20)
        self._last_call_at, self._in_a_row = 0.0, 0
        self._batch_timer: asyncio.TimerHandle | None = None
        # Now, since the sandbox can close only a folder that exists. The first record reports a failure.
        with suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        atexit.register(self.close)

    def begin(self, entry: Entry, call: Call, files: CallFiles | None) -> None:
        """So that a call is on record while it runs, and after a kill."""
        self._starts[call] = entry, files, (now := time())
        is_in_run = self._in_a_row >= LONG_RUN and now - self._last_call_at < PAUSE_SECONDS
        if not (
            is_in_run and entry.definition.source == "injected" and entry.definition.sandbox_level == "none"
        ):
            self.flush()
        elif self._batch_timer is None:
            self._flush_soon()

    def add(self, ending: Ending) -> None:
        ending.at = now = time()
        if ending.refused:
            skill = ending.entry.definition.name if ending.entry else None
            if not self._is_one_too_many(_Kind(_text(ending.user_id), skill, ending.outcome, ending.status)):
                self._write(self._refusals, [self._record(ending)])
            return
        if ending.call:
            self._starts.pop(ending.call, None)
        self._batch.append(ending)
        self._in_a_row = self._in_a_row + 1 if now - self._last_call_at < PAUSE_SECONDS else 0
        self._last_call_at = now
        if (
            self._in_a_row < LONG_RUN
            or ending.duration_ms >= QUICK_MS
            or len(self._batch) >= self._batch_limit
        ):
            self.flush()
        elif self._batch_timer is None:
            self._flush_soon()

    def flush(self) -> None:
        if self._batch_timer:
            self._batch_timer.cancel()
        batch, self._batch, self._batch_timer = self._batch, [], None
        while self._starts:
            entry, files, at = self._starts.pop(call := next(iter(self._starts)))
            batch.append(
                Ending(None, call.user_id, STARTED, 0, 0, entry, call, files, call.parent, call.span, at=at)
            )
        self._write(self._calls, list(map(self._record, batch)))

    def close(self) -> None:
        atexit.unregister(self.close)
        self._end_window()
        self.flush()
        self._calls.close()
        self._refusals.close()

    def _flush_soon(self) -> None:
        self._batch_timer = asyncio.get_running_loop().call_later(BATCH_SECONDS, self.flush)

    def _record(self, ending: Ending) -> Record:
        entry, call, user = ending.entry, ending.call, ending.user_id
        record = Record(
            VERSION,
            _from_timestamp(ending.at, UTC),
            (call and call.audit_id) or self._new_id(),
            user if user is None else _text(user),
            entry.definition.name if entry else _text(ending.skill),
            entry.content_hash if entry else None,
            _grants(entry, call, ending.files) if entry and call and not ending.refused else None,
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
            call.audit_id = record.id
        elif ending.status:
            record.status, record.peer = ending.status, _text(ending.peer)
        return record

    def _id_of(self, call: Call) -> str:
        call.audit_id = call.audit_id or self._new_id()
        return call.audit_id

    def _new_id(self) -> str:
        return f"{self._run}-{next(self._numbers)}"

    def _write(self, series: Series, records: list[Record]) -> None:
        lines = _encode_lines(records).splitlines(keepends=True)
        try:
            if self._unreported:
                gap = self._summary(_Kind(None, None, LOST, 0), self._unreported)
                self._calls.append([_encode_lines([gap])])
                logger.warning("The audit log is written again. Records lost: %d.", self._unreported)
                self._unreported = 0
            series.append(lines)
        except OSError as error:
            # A start is no loss until its ending is one.
            lost = sum(_START_MARK not in line for line in lines)
            if lost and not self._unreported:
                logger.warning(
                    "The audit log in %s cannot be written: %s. Calls go on, but unrecorded. "
                    "Make room there, or name another folder in audit_dir.",
                    self.folder,
                    error.strerror,
                )
            self._unreported += lost
            self.lost += lost

    def _is_one_too_many(self, kind: _Kind) -> bool:
        if monotonic() >= self._window_end:
            self._end_window()
            self._window_end = monotonic() + WINDOW_SECONDS
        self._alike[kind] += 1
        if self._alike[kind] <= ALIKE_REFUSALS:
            return False
        if self._window_timer is None:
            loop = asyncio.get_running_loop()
            self._window_timer = loop.call_later(self._window_end - monotonic(), self._end_window)
        return True

    def _end_window(self) -> None:
        if self._window_timer:
            self._window_timer.cancel()
        alike, self._alike, self._window_timer, self._window_end = self._alike, Counter(), None, 0.0
        for kind, number in alike.items():
            if number > ALIKE_REFUSALS:
                self._write(self._refusals, [self._summary(kind, number - ALIKE_REFUSALS)])

    def _summary(self, kind: _Kind, number: int) -> Record:
        user, skill, outcome, status = kind
        record = Record(VERSION, datetime.now(UTC), self._new_id(), user, skill, None, None, outcome, 0.0)
        record.refused, record.status, record.count = outcome != LOST, status, number
        return record


def _grants(entry: Entry, call: Call, files: CallFiles | None) -> Grants:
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
