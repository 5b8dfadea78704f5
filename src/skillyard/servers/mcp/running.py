"""A tool call that runs in a task of its own, so that it can outlive the request that began it."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeAlias

import mcp_types as types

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
        self._open: dict[str, tuple[Call, asyncio.Future[bool]]] = {}
        self._keys = (f"confirm-{number}" for number in itertools.count(1))
        self._asked: asyncio.Future[Any] | None = None
        self.task = asyncio.create_task(start(self._ask, self._report))

    @property
    def unconfirmed(self) -> dict[str, Call]:
        """The calls that wait for an answer, by keys that are used only once. Several can ask at once."""
        return {key: call for key, (call, answer) in self._open.items() if not answer.done()}

    async def wait(self, seconds: float | None) -> None:
        """Until it ends, or has a question, or the time is over. A cancellation cancels the call."""
        try:
            await asyncio.sleep(0)  # A quick skill ends in its first step, which spares it all that follows.
            if not (self.task.done() or self.unconfirmed):
                self._asked = asyncio.Future()
                await asyncio.wait([self.task, self._asked], timeout=seconds, return_when="FIRST_COMPLETED")
        except asyncio.CancelledError:
            self.task.cancel()
            raise

    def answer(self, key: str, is_yes: bool) -> None:
        if key in self.unconfirmed:  # A step's deadline can pass while the person reads.
            self._open[key][1].set_result(is_yes)

    async def _ask(self, call: Call) -> bool:
        answer: asyncio.Future[bool] = asyncio.Future()
        self._open[key := next(self._keys)] = call, answer
        if self._asked and not self._asked.done():
            self._asked.set_result(None)
        try:
            return await answer
        finally:
            del self._open[key]

    def _report(self, progress: Progress) -> None:
        self.last_progress = progress
        if self.on_progress:
            self.on_progress(progress)
