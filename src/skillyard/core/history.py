"""The most recent calls, with their logs and what they used. Arguments and outputs are not kept."""

from collections import deque
from typing import NamedTuple

from skillyard.skills.call import Call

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


class CallHistory:
    def __init__(self) -> None:
        self._count = 0
        # Plain tuples, since every call pays for this and few are ever looked up.
        self._rows: deque[tuple[int, str, str | None, str | None, float, float | None, str]]
        self._rows = deque(maxlen=KEPT_CALLS)

    def add(
        self, skill: str, user_id: str | None, code: str | None, duration_ms: float, call: Call | None
    ) -> int:
        self._count = call_id = self._count + 1
        memory, logs = (call.peak_memory_mb, call.logs) if call else (None, "")
        self._rows.append((call_id, skill, user_id, code, duration_ms, memory, logs))
        return call_id

    def get(self, call_id: int) -> CallRecord | None:
        age = self._count - call_id
        return CallRecord(*self._rows[-1 - age]) if 0 <= age < len(self._rows) else None

    def recent(self) -> list[CallRecord]:
        """Newest first."""
        return [CallRecord(*row) for row in reversed(self._rows)]
