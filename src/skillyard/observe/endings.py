"""What the executor tells the audit log, the traces and the metrics of each call and each refusal."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from msgspec import Struct

from skillyard.core.files import CallFiles
from skillyard.core.registry import Entry
from skillyard.skills.call import Call

if TYPE_CHECKING:
    from skillyard.observe.telemetry import OpenSpan

OK, CANCELLED = "ok", "cancelled"


class Ending(Struct):
    skill: str | None
    """As it was asked for. Without an `entry`, it is any text at all."""
    user_id: str | None
    outcome: str
    """An error's code, `ok` or `cancelled`."""
    duration_ms: float = 0.0
    call_id: int = 0
    entry: Entry | None = None
    call: Call | None = None
    files: CallFiles | None = None
    parent: Call | None = None
    span: "OpenSpan | None" = None
    refused: bool = False
    """The skill never started."""
    status: int = 0
    """With `peer`, for an HTTP request that got no further than the server."""
    peer: str | None = None
    at: float = 0.0
    """In seconds since the epoch. The audit log sets it."""


Observer: TypeAlias = Callable[[Ending], None]
