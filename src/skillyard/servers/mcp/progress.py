"""Carries a skill's progress to the client, at the pace that the client reads it, and fills long silences."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from mcp.server.session import ServerSession

from skillyard.skills.request import Progress

_MAX_BACKLOG = 64
SILENCE_SECONDS = 10.0
"""Clients give up on a call after a minute with no progress."""
_HEARTBEAT_STEP = 1e-6


@asynccontextmanager
async def reporting(session: ServerSession) -> AsyncIterator[Callable[[Progress], None]]:
    backlog: deque[Progress] = deque(maxlen=_MAX_BACKLOG)
    sender: asyncio.Task[None] | None = None
    latest, is_open = Progress(-math.inf, None, ""), True
    loop = asyncio.get_running_loop()
    heartbeat: asyncio.TimerHandle

    async def send() -> None:
        while backlog:
            done, total, message = backlog.popleft()
            total = total if total is not None and math.isfinite(total) else None
            await session.report_progress(done, total, message[:1000] or None)

    def report(progress: Progress) -> None:
        nonlocal sender, latest, heartbeat
        # The protocol wants a rising number, which a retried skill does not give.
        if is_open and latest.done < progress.done < math.inf:
            latest = progress
            heartbeat.cancel()
            heartbeat = loop.call_later(SILENCE_SECONDS, beat)
            backlog.append(progress)
            if sender is None or sender.done():
                sender = asyncio.create_task(send())

    def beat() -> None:
        """Repeat the last report, with a number so little higher that the skill's next one still rises."""
        done = max(0.0, latest.done + _HEARTBEAT_STEP, math.nextafter(latest.done, math.inf))
        report(Progress(done, latest.total, latest.message or "Still running."))

    heartbeat = loop.call_later(SILENCE_SECONDS, beat)
    try:
        yield report
        is_open = False
        if sender:
            await sender
    finally:
        is_open = False
        heartbeat.cancel()
        if sender:
            sender.cancel()
