"""Work that a cancelled call must still see through."""

import asyncio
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
