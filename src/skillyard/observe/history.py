"""The most recent calls, with their logs and what they used. Arguments and outputs are not kept."""

from collections import deque
from time import time
from typing import Any

from msgspec import Struct, structs

from skillyard.core.call import OK, Ending
from skillyard.skills.errors import as_unicode

KEPT_CALLS = 1000


class CallRecord(Struct, frozen=True, gc=False):
    call_id: int
    """It is 0 for a request that a front refused before it became a call."""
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
    change_id: str | None

    def as_dict(self) -> dict[str, Any]:
        return structs.asdict(self)


class CallHistory:
    def __init__(self) -> None:
        self._records: deque[CallRecord] = deque(maxlen=KEPT_CALLS)
        # Apart, so that a flood of them displaces no call.
        self._refusals: deque[CallRecord] = deque(maxlen=KEPT_CALLS)

    def add(self, ending: Ending) -> None:
        if not ending.is_listed:
            return
        call = ending.call
        (self._records if ending.call_id else self._refusals).append(
            CallRecord(
                ending.call_id,
                call.definition.name if call else _shown(ending.skill),
                ending.user_id,
                None if ending.outcome == OK else ending.outcome,
                ending.duration_ms,
                call.peak_memory_mb if call else None,
                call.logs if call else "",
                ending.message,
                time(),
                ending.change_id,
            )
        )

    def get(self, call_id: int) -> CallRecord | None:
        return next((record for record in self.recent() if record.call_id == call_id), None)

    def recent(self) -> list[CallRecord]:
        """The one that ended last comes first."""
        return list(reversed(self._records))

    def refusals(self) -> list[CallRecord]:
        """The requests that a front refused, newest first."""
        return list(reversed(self._refusals))


def _shown(name: object) -> str:
    """What a caller chose can be of any length, and need not be Unicode."""
    return "" if name is None else as_unicode(str(name)[:200])
