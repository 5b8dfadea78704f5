"""The most recent calls, with their logs and what they used. Arguments and outputs are not kept."""

from collections import deque
from time import time
from typing import Any

from msgspec import Struct, structs

from skillyard.core.call import OK, Ending

KEPT_CALLS = 1000


class CallRecord(Struct, frozen=True, gc=False):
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

    def as_dict(self) -> dict[str, Any]:
        return structs.asdict(self)


class CallHistory:
    def __init__(self) -> None:
        self._records: deque[CallRecord] = deque(maxlen=KEPT_CALLS)

    def add(self, ending: Ending) -> None:
        if not ending.call_id:
            return
        call = ending.call
        self._records.append(
            CallRecord(
                ending.call_id,
                call.definition.name if call else str(ending.skill)[:200],
                ending.user_id,
                None if ending.outcome == OK else ending.outcome,
                ending.duration_ms,
                call.peak_memory_mb if call else None,
                call.logs if call else "",
                ending.message,
                time(),
            )
        )

    def get(self, call_id: int) -> CallRecord | None:
        return next((record for record in self.recent() if record.call_id == call_id), None)

    def recent(self) -> list[CallRecord]:
        """The one that ended last comes first."""
        return list(reversed(self._records))
