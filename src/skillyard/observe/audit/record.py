"""One line of the log. docs/reference/audit.md describes each field."""

from datetime import datetime

from msgspec import Struct

VERSION = 1
CALLS, REFUSALS = "calls", "refusals"
"""Two series of files that rotate apart, so that no number of refusals displaces a call that ran."""
LOST = "lost"
STARTED = "started"
"""The outcome in a call's first record, which one with the same id replaces when the call ends."""


class Grants(Struct, omit_defaults=True, gc=False):
    """Paths are arguments, so they are only counted."""

    sandbox: str
    network: bool = False
    permissions: list[str] = []
    environment: list[str] = []
    read_paths: int = 0
    write_paths: int = 0
    workspace: bool = False


class Record(Struct, omit_defaults=True, gc=False):
    v: int
    time: datetime
    id: str
    user: str | None
    skill: str | None
    hash: str | None
    grants: Grants | None
    outcome: str
    duration_ms: float
    call_id: int = 0
    cached: bool = False
    refused: bool = False
    parent: str | None = None
    trace_id: str | None = None
    status: int = 0
    peer: str | None = None
    count: int = 1
    hosts_reached: list[str] = []
    hosts_refused: list[str] = []
    change_id: str | None = None
