"""The most recent calls, with their logs and what they used. Arguments and outputs are not kept."""

from collections import deque
from time import time
from typing import Any, NamedTuple

from skillyard.observe.endings import Ending

KEPT_CALLS = 1000


class CallRecord(NamedTuple):
    call_id: int
    skill: str
    user_id: str | None
    error_code: str | None
    """Or `cancelled`."""
    duration_ms: float
    peak_memory_mb: float | None
    """Of the process or instance that ran it. None for a skill that runs in the host."""
    logs: str
    error_message: str | None
    ended_at: float
    """In seconds since the epoch."""


class CallHistory:
    """The executor adds the row of a success itself, as a plain tuple, since every call pays for that."""

    def __init__(self) -> None:
        self.count = 0
        self.rows: deque[tuple[Any, ...]] = deque(maxlen=KEPT_CALLS)

    def add_failure(self, ending: Ending, message: str | None) -> int:
        self.count += 1
        call = ending.call
        skill = call.definition.name if call else str(ending.skill)[:200]
        used = (call.peak_memory_mb, call.logs) if call else (None, "")
        self.rows.append(
            (self.count, skill, ending.user_id, ending.outcome, ending.duration_ms, *used, message, time())
        )
        return self.count

    def get(self, call_id: int) -> CallRecord | None:
        age = self.count - call_id
        return CallRecord(*self.rows[-1 - age]) if 0 <= age < len(self.rows) else None

    def recent(self) -> list[CallRecord]:
        """Newest first."""
        return [CallRecord(*row) for row in reversed(self.rows)]
