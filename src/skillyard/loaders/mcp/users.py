"""The connections to one MCP server that single users hold."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from skillyard.loaders.mcp.connection import Connection

MAX_USERS = 100
"""Past this many, the connection that has been idle longest makes room."""


@dataclass
class _Held:
    connection: Connection
    running_calls: int = 0
    idle_timer: asyncio.TimerHandle | None = None


class UserConnections:
    """Opens a connection at a user's first call, and closes it once it has been idle for some time."""

    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._by_user: dict[str | None, _Held] = {}
        """The most recently used comes last."""
        self._closing: set[asyncio.Task[None]] = set()

    @contextmanager
    def using(self, user_id: str | None, connect: Callable[[], Connection]) -> Iterator[Connection]:
        held = self._by_user.pop(user_id) if user_id in self._by_user else _Held(connect())
        self._by_user[user_id] = held
        held.running_calls += 1
        if held.idle_timer:
            held.idle_timer.cancel()
        if (too_many := len(self._by_user) - MAX_USERS) > 0:
            for idle in [user for user, each in self._by_user.items() if not each.running_calls][:too_many]:
                self._retire(idle)
        try:
            yield held.connection
        finally:
            held.running_calls -= 1
            if not held.running_calls and user_id in self._by_user:
                loop = asyncio.get_running_loop()
                held.idle_timer = loop.call_later(self._idle_seconds, self._retire, user_id)

    async def close(self) -> None:
        for user_id in list(self._by_user):
            self._retire(user_id)
        await asyncio.gather(*self._closing)

    def _retire(self, user_id: str | None) -> None:
        held = self._by_user.pop(user_id)
        if held.idle_timer:
            held.idle_timer.cancel()
        self._closing.add(closing := asyncio.create_task(held.connection.close()))
        closing.add_done_callback(self._closing.discard)
