"""A tool call that runs in a task of its own, so that it can outlive the request that began it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeAlias

import mcp_types as types

from skillyard.jobs.questions import Questions
from skillyard.providers import ToolResult
from skillyard.skills.call import Call
from skillyard.skills.request import OnProgress, Progress

Start: TypeAlias = Callable[[Callable[[Call], Awaitable[bool]], OnProgress], Coroutine[Any, Any, ToolResult]]


class RunningCall:
    """Its confirmations wait here, until a later request brings the answer."""

    def __init__(
        self, params: types.CallToolRequestParams, start: Start, on_progress: OnProgress | None
    ) -> None:
        self.subject = params.name, params.arguments or {}
        self.on_progress = on_progress
        self.last_progress: Progress | None = None
        self.questions = Questions(self._wake)
        self._asked: asyncio.Future[Any] | None = None
        self.task = asyncio.create_task(start(self.questions.ask, self._report))

    async def wait(self, seconds: float | None) -> None:
        """Until it ends, or has a question, or the time is over. A cancellation cancels the call."""
        try:
            await asyncio.sleep(0)  # A quick skill ends in its first step, which spares it all that follows.
            if not (self.task.done() or self.questions.open):
                self._asked = asyncio.Future()
                await asyncio.wait([self.task, self._asked], timeout=seconds, return_when="FIRST_COMPLETED")
        except asyncio.CancelledError:
            self.task.cancel()
            raise

    def _wake(self, key: str, call: Call) -> None:
        if self._asked and not self._asked.done():
            self._asked.set_result(None)

    def _report(self, progress: Progress) -> None:
        self.last_progress = progress
        if self.on_progress:
            self.on_progress(progress)
