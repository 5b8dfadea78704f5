"""Work that a cancelled call must still see through."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


async def despite_cancellation(running: "asyncio.Future[T]") -> T:
    """Raises a cancellation only once the work is done. anyio, and so the MCP SDK, cancels at every await."""
    try:
        return await asyncio.shield(running)
    finally:
        while not running.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([running])


async def to_its_end(work: Callable[[], T]) -> T:
    """Run in a thread. A cancellation waits for it, so that no file changes after the call has ended."""
    return await despite_cancellation(asyncio.get_running_loop().run_in_executor(None, work))
