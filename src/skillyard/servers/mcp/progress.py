"""Carries a skill's progress to the client, at the pace that the client reads it."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from mcp.server.session import ServerSession

from skillyard.skills.request import Progress

_MAX_BACKLOG = 64


@asynccontextmanager
async def reporting(session: ServerSession) -> AsyncIterator[Callable[[Progress], None]]:
    backlog: deque[Progress] = deque(maxlen=_MAX_BACKLOG)
    sender: asyncio.Task[None] | None = None
    reached, is_open = -math.inf, True

    async def send() -> None:
        while backlog:
            done, total, message = backlog.popleft()
            total = total if total is not None and math.isfinite(total) else None
            await session.report_progress(done, total, message[:1000] or None)

    def report(progress: Progress) -> None:
        nonlocal sender, reached
        # The protocol wants a rising number, which a retried skill does not give.
        if is_open and reached < progress.done < math.inf:
            reached = progress.done
            backlog.append(progress)
            if sender is None or sender.done():
                sender = asyncio.create_task(send())

    try:
        yield report
        is_open = False
        if sender:
            await sender
    finally:
        is_open = False
        if sender:
            sender.cancel()
