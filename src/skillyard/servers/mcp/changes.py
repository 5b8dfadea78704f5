"""Tells a user's clients when that user's tools or skill folders have changed."""

import asyncio
from collections.abc import Callable
from typing import Any

from mcp.server.context import ServerRequestContext
from mcp.server.subscriptions import ServerEvent, ToolsListChanged

POLL_SECONDS = 0.25


class Changes:
    """The SDK's subscription bus. It looks while someone listens, since a grant or a revocation, which
    changes a listing too, announces itself to nobody."""

    def __init__(self, views: dict[ServerEvent, Callable[[], object]]) -> None:
        self._views = views
        self._listeners: list[Callable[[ServerEvent], None]] = []
        self._polling: asyncio.Task[None] | None = None

    async def publish(self, event: ServerEvent) -> None:
        for listener in list(self._listeners):
            listener(event)

    def subscribe(self, listener: Callable[[ServerEvent], None]) -> Callable[[], None]:
        def unsubscribe() -> None:
            if listener in self._listeners:
                self._listeners.remove(listener)
            if self._polling and not self._listeners:
                self._polling.cancel()
                self._polling = None

        self._listeners.append(listener)
        if self._polling is None:
            seen = {event: view() for event, view in self._views.items()}
            self._polling = asyncio.create_task(self._poll(seen))
        return unsubscribe

    async def tell_session(self, request: ServerRequestContext[Any, Any], _: object) -> None:
        """A client from before 2026-07-28 listens from its handshake until its session ends."""
        events: asyncio.Queue[ServerEvent] = asyncio.Queue()
        unsubscribe = self.subscribe(events.put_nowait)
        try:
            while True:
                if isinstance(await events.get(), ToolsListChanged):
                    await request.session.send_tool_list_changed()
                else:
                    await request.session.send_resource_list_changed()
        finally:
            unsubscribe()

    async def _poll(self, seen: dict[ServerEvent, object]) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            for event, view in self._views.items():
                before, seen[event] = seen[event], view()
                if before is not seen[event] and before != seen[event]:
                    await self.publish(event)
