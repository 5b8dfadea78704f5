"""Turns each start and each ending into a record.

They are written before the skill runs, and before its caller has the answer. `AuditLog.gathers` has the one
exception.
"""

import asyncio
import atexit
import logging
import os
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from time import monotonic
from typing import NamedTuple

from msgspec.json import Encoder

from skillyard.core.call import Ending, ManagedCall
from skillyard.observe import tracing
from skillyard.observe.audit.files import Series
from skillyard.observe.audit.losses import Losses
from skillyard.observe.audit.record import CALLS, LOST, REFUSALS, STARTED, VERSION, Grants, Record
from skillyard.skills.call import Call
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.errors import as_unicode
from skillyard.skills.function import FunctionSkill

REFUSAL_SHARE = 0.2
ALIKE_REFUSALS = 100
"""In one window, so many get a record each. The rest share one, which counts them."""
WINDOW_SECONDS = 60.0
_MAX_TEXT = 200

logger = logging.getLogger("skillyard")
_encode_lines = Encoder().encode_lines


class _Kind(NamedTuple):
    user: str | None
    skill: str | None
    outcome: str
    status: int


class AuditLog:
    """Observes an executor. A full disk never fails a call: what is lost is counted, and recorded later."""

    def __init__(self, config: SkillsConfig) -> None:
        self.folder = config.audit_folder()
        self.lost = 0
        """Records that could not be written."""
        self.gathers = False
        """Set by a server that calls `flush` before it sends anything.

        A write costs more than a quick skill. So after the first record in one turn of the loop, those of
        in-process functions wait for that turn's end, and a call that has ended by then needs no start.
        """
        self._unwritten: dict[ManagedCall | None, Ending] = {}
        self._is_gathering = False
        limit = config.audit_limit_mb * MEGABYTE
        self._calls = Series(self.folder, CALLS, limit * (1 - REFUSAL_SHARE))
        self._refusals = Series(self.folder, REFUSALS, limit * REFUSAL_SHARE)
        self._run, self._numbers = os.urandom(6).hex(), count(1)
        self._losses, self._is_failing = Losses(self.folder, self._run), False
        self._alike: Counter[_Kind] = Counter()
        self._window_end = 0.0
        self._window_timer: asyncio.TimerHandle | None = None
        # Now, since the sandbox can close only a folder that exists. The first record reports a failure.
        with suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        atexit.register(self.close)

    def add_start(self, call: ManagedCall) -> None:
        """So that a call is on record while it runs, and after a kill."""
        start = Ending(None, call.user_id, STARTED, call=call, parent=call.parent)
        start.trace_id = tracing.current_trace_id()
        self._add(start)

    def add_ending(self, ending: Ending) -> None:
        if not ending.refused:
            self._add(ending)
            return
        skill = ending.call.definition.name if ending.call else None
        if not self._is_one_too_many(_Kind(_text(ending.user_id), skill, ending.outcome, ending.status)):
            self._write(self._refusals, [self._record(ending)])

    def flush(self) -> None:
        if self._unwritten:
            unwritten, self._unwritten = self._unwritten, {}
            self._write(self._calls, list(map(self._record, unwritten.values())))

    def close(self) -> None:
        atexit.unregister(self.close)
        self.flush()
        self._end_window()
        self._calls.close()
        self._refusals.close()

    def _add(self, ending: Ending) -> None:
        call = ending.call
        self._unwritten.pop(call, None)
        self._unwritten[call] = ending
        if self._is_gathering and call and isinstance(call.entry.skill, FunctionSkill):
            return
        self.flush()
        if self.gathers and not self._is_gathering:
            self._is_gathering = True
            asyncio.get_running_loop().call_soon(self._end_turn)

    def _end_turn(self) -> None:
        self._is_gathering = False
        self.flush()

    def _record(self, ending: Ending) -> Record:
        call = ending.call
        record = Record(
            VERSION,
            datetime.now(UTC),
            self._id_of(call),
            _text(ending.user_id),
            call.definition.name if call else _text(ending.skill),
            call.entry.content_hash if call else None,
            _grants(call) if call and not ending.refused else None,
            ending.outcome,
            int(ending.duration_ms * 1000) / 1000,
            ending.call_id,
            call.cached if call else False,
            ending.refused,
            self._id_of(ending.parent) if ending.parent else None,
            ending.trace_id,
        )
        if call and (traffic := call.traffic):
            record.hosts_reached, record.hosts_refused = list(traffic.reached), list(traffic.refused)
        record.change_id = ending.change_id
        if ending.status:
            record.status, record.peer = ending.status, _text(ending.peer)
        return record

    def _id_of(self, call: Call | None) -> str:
        """Both records of a call have one id. Whatever is no call of this executor gets a new one."""
        if isinstance(call, ManagedCall):
            return f"{self._run}-{call.id}"
        return f"{self._run}-r{next(self._numbers)}"

    def _write(self, series: Series, records: list[Record]) -> None:
        unreported = self._losses.take() if self._losses.may_have_any else 0
        try:
            if unreported:
                gap = self._summary(_Kind(None, None, LOST, 0), unreported)
                self._calls.append(_encode_lines([gap]))
                logger.warning("The audit log is written again. Records lost: %d.", unreported)
                unreported, self._is_failing = 0, False
            series.append(_encode_lines(records))
        except OSError as error:
            # A start is no loss until its ending is one.
            lost = sum(record.outcome != STARTED for record in records)
            if unreported or lost:
                self._losses.add(unreported + lost)
            if lost and not self._is_failing:
                self._is_failing = True
                logger.warning(
                    "The audit log in %s cannot be written: %s. Calls go on, but unrecorded. "
                    "Make room there, or name another folder in audit_dir.",
                    self.folder,
                    error.strerror,
                )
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
        record = Record(VERSION, datetime.now(UTC), self._id_of(None), user, skill, None, None, outcome, 0.0)
        record.refused, record.status, record.count = outcome != LOST, status, number
        return record


def _grants(call: ManagedCall) -> Grants:
    definition, files = call.definition, call.files
    sandbox = "none" if call.metadata.get("confined") is False else definition.sandbox_level
    grants = Grants(sandbox, definition.requires_network, definition.permissions, definition.environment)
    if files:
        grants.read_paths, grants.write_paths = len(files.inputs), len(files.outputs) + len(files.edited)
        grants.workspace = call.entry.skill.edits_workspace
    return grants


def _text(value: object) -> str | None:
    """What a caller chose can be of any length, and need not be Unicode."""
    return None if value is None else as_unicode(str(value)[:_MAX_TEXT])
