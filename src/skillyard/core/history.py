"""The most recent calls, with their logs and what they used. Arguments and outputs are not kept."""

from collections import deque
from time import time
from typing import Any, NamedTuple

from skillyard.skills.call import Call
from skillyard.skills.errors import SkillError

KEPT_CALLS = 1000


class CallRecord(NamedTuple):
    call_id: int
    skill: str
    user_id: str | None
    error_code: str | None
    duration_ms: float
    peak_memory_mb: float | None
    """Of the process or instance that ran it. None for a skill that runs in the host."""
    logs: str
    error_message: str | None
    ended_at: float
    """In seconds since the epoch."""


class CallHistory:
    def __init__(self) -> None:
        self._count = 0
        # Plain tuples, since every call pays for this and few are ever looked up.
        self._rows: deque[tuple[Any, ...]] = deque(maxlen=KEPT_CALLS)

    def add(
        self, skill: str, user_id: str | None, error: SkillError | None, duration_ms: float, call: Call | None
    ) -> int:
        self._count = call_id = self._count + 1
        memory, logs = (call.peak_memory_mb, call.logs) if call else (None, "")
        code, message = (error.code, error.message) if error else (None, None)
        self._rows.append((call_id, skill, user_id, code, duration_ms, memory, logs, message, time()))
        return call_id

    def get(self, call_id: int) -> CallRecord | None:
        age = self._count - call_id
        return CallRecord(*self._rows[-1 - age]) if 0 <= age < len(self._rows) else None

    def recent(self) -> list[CallRecord]:
        """Newest first."""
        return [CallRecord(*row) for row in reversed(self._rows)]
