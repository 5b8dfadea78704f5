"""The functions by which code calls skills, from any of its threads and event loops."""

import os
import threading
from typing import TYPE_CHECKING, Any

from skillyard import Context

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Semaphore
    from concurrent.futures import Future

CALLS_AT_ONCE = 16
"""The host runs no more. The rest wait here, where they can still be cancelled."""


class Bridge:
    """Gives the code `call_skill` and `call_skill_async`, which go to the host through the call's context."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._pid = os.getpid()
        self._starting = threading.Lock()
        self._running: tuple[AbstractEventLoop, Semaphore] | None = None

    def call_skill(self, name: str, params: dict[str, Any] | None = None, /, **named: Any) -> Any:
        """Run a skill and give its output. Parameters come as a dict, by name, or both."""
        return self._submit(name, params, named).result()

    async def call_skill_async(self, name: str, params: dict[str, Any] | None = None, /, **named: Any) -> Any:
        """As `call_skill`, to be awaited."""
        import asyncio

        return await asyncio.wrap_future(self._submit(name, params, named))

    def _submit(self, name: object, params: object, named: dict[str, Any]) -> "Future[Any]":
        import asyncio

        if not isinstance(name, str) or not isinstance(params, dict | None):
            raise TypeError('Call a skill as call_skill("name", key=value) or call_skill("name", {...}).')
        if os.getpid() != self._pid:
            raise RuntimeError("A child process cannot call skills. Use threads or call_skill_async.")
        with self._starting:
            # A loop of its own, since a plain call blocks the one that the code may be running.
            if self._running is None:
                self._running = asyncio.new_event_loop(), asyncio.Semaphore(CALLS_AT_ONCE)
                threading.Thread(target=self._running[0].run_forever, daemon=True).start()
        loop, turns = self._running
        return asyncio.run_coroutine_threadsafe(self._call(turns, name, {**(params or {}), **named}), loop)

    async def _call(self, turns: "Semaphore", name: str, params: dict[str, Any]) -> Any:
        async with turns:
            return await self._context.call(name, params)
