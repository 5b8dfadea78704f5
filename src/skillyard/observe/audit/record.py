"""One line of the log. docs/reference/deployment.md describes each field."""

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
    """The format's version."""
    time: datetime
    """When the call started or ended, in UTC."""
    id: str
    """Unique to the call."""
    user: str | None
    """The caller, or null."""
    skill: str | None
    """Its name. If none was found, the first 200 characters of the name asked for, or null."""
    hash: str | None
    """The SHA-256 of the skill's content."""
    grants: Grants | None
    """Null for a refusal. Otherwise `sandbox`, and those that apply of `network`, `permissions`,
    `environment` (names), `read_paths` and `write_paths` (counts), and `workspace`."""
    outcome: str
    """`started`, `ok`, an error's code, `cancelled` or `lost`."""
    duration_ms: float
    """The wait for a slot included."""
    call_id: int = 0
    """The number in the answer's `Skillyard-Call-Id`. Each process counts from 1."""
    cached: bool = False
    """The answer came from the cache."""
    refused: bool = False
    """The skill never started."""
    parent: str | None = None
    """The `id` of the call that made this one. Across machines, join records by `trace_id` instead."""
    trace_id: str | None = None
    """Its OpenTelemetry trace."""
    status: int = 0
    """The status of a request that the HTTP server refused."""
    peer: str | None = None
    """The address that such a request came from."""
    count: int = 1
    """How many the record stands for."""
    hosts_reached: list[str] = []
    """Up to 100 that the call, or one under it, connected to."""
    hosts_refused: list[str] = []
    """Up to 100 that they were refused."""
    change_id: str | None = None
    """What the call changed in the workspace."""
