"""Asks the person at the client before a skill runs. Nothing in a tool's arguments can answer."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeAlias

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError

from skillyard.providers import ToolResult
from skillyard.providers.previews import preview
from skillyard.servers.mcp.tools import Wire
from skillyard.skills import jsonvalue
from skillyard.skills.call import Call
from skillyard.skills.errors import SkillConfirmationError
from skillyard.skills.request import Progress

ANSWER_SECONDS = 600
MAX_UNANSWERED = 32
_KEY = "confirm"
# With no field, some clients accept a form without showing it.
_FORM = {"type": "object", "properties": {"ok": {"type": "boolean", "title": "Run it"}}, "required": ["ok"]}

Request: TypeAlias = ServerRequestContext[Any, Any]
OnProgress: TypeAlias = Callable[[Progress], None] | None
Start: TypeAlias = Callable[[Callable[[Call], Awaitable[bool]], OnProgress], Coroutine[Any, Any, ToolResult]]


def can_ask(request: Request) -> bool:
    declared = request.session.client_capabilities
    modes = declared.elicitation if declared else None
    return modes is not None and (modes.form is not None or modes.url is None)


def cannot_ask(call: Call) -> bool:
    raise SkillConfirmationError(
        f"{call.definition.name} needs confirmation, and this client cannot ask its user. "
        "Use a client that supports elicitation, or `skillyard run --yes`."
    )


async def ask_in_session(request: Request, call: Call) -> bool:
    """Before 2026-07-28, a server sends the client a request of its own."""
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            return _is_yes(await request.session.elicit_form(_question(call), _FORM, request.request_id))
    except (MCPError, TimeoutError, ValueError) as error:
        raise SkillConfirmationError(
            f"{call.definition.name} needs confirmation, and the client gave no answer. Call it again."
        ) from error


class Rounds:
    """From 2026-07-28, a question ends the request, and the client sends it again with the answer.

    The call waits here meanwhile. Were it started anew, a pipeline would repeat its earlier steps.
    """

    def __init__(self) -> None:
        self._waiting: dict[str, _Paused] = {}

    async def play(
        self, params: types.CallToolRequestParams, start: Start, on_progress: OnProgress
    ) -> ToolResult | Wire:
        if params.request_state is None:
            paused = _Paused(params, start, on_progress)
        else:
            paused = self._resume(params)
            paused.on_progress = on_progress
        try:
            question = await paused.next_question()
        except asyncio.CancelledError:
            paused.task.cancel()
            raise
        if question is None:
            return paused.task.result()
        if len(self._waiting) >= MAX_UNANSWERED:
            self._drop(next(iter(self._waiting)))
        self._waiting[state := secrets.token_urlsafe(24)] = paused
        paused.expiry = asyncio.get_running_loop().call_later(ANSWER_SECONDS, self._drop, state)
        form = {"mode": "form", "message": question, "requestedSchema": _FORM}
        asked = {_KEY: {"method": "elicitation/create", "params": form}}
        return {"resultType": "input_required", "inputRequests": asked, "requestState": state}

    async def close(self) -> None:
        await asyncio.gather(*map(self._drop, list(self._waiting)), return_exceptions=True)

    def _resume(self, params: types.CallToolRequestParams) -> "_Paused":
        paused = self._waiting.get(params.request_state or "")
        if paused is None or paused.subject != (params.name, params.arguments or {}):
            raise MCPError(
                types.INVALID_PARAMS,
                "The requestState is used, expired or from another call. Call the tool again without it.",
            )
        del self._waiting[params.request_state or ""]
        paused.expiry.cancel()
        if (reply := (params.input_responses or {}).get(_KEY)) is not None:
            paused.reply(_is_yes(reply))
        return paused

    def _drop(self, state: str) -> asyncio.Task[ToolResult]:
        paused = self._waiting.pop(state)
        paused.expiry.cancel()
        paused.task.cancel()
        return paused.task


class _Paused:
    expiry: asyncio.TimerHandle
    _shown: asyncio.Future[bool]

    def __init__(self, params: types.CallToolRequestParams, start: Start, on_progress: OnProgress) -> None:
        self.subject = params.name, params.arguments or {}
        self.on_progress = on_progress
        self._open: dict[asyncio.Future[bool], str] = {}
        self._asked: asyncio.Future[Any] | None = None
        self.task = asyncio.create_task(start(self._ask, self._report if on_progress else None))

    async def next_question(self) -> str | None:
        """None once the call has ended. Parallel steps can ask at once, and are shown in turn."""
        await asyncio.sleep(0)  # A quick skill ends in its first step, which spares it all that follows.
        while not self.task.done():
            for answer, question in self._open.items():
                if not answer.done():
                    self._shown = answer
                    return question
            self._asked = asyncio.Future()
            await asyncio.wait([self.task, self._asked], return_when=asyncio.FIRST_COMPLETED)
        return None

    def reply(self, is_yes: bool) -> None:
        if not self._shown.done():  # A step's deadline can pass while the person reads.
            self._shown.set_result(is_yes)

    async def _ask(self, call: Call) -> bool:
        answer: asyncio.Future[bool] = asyncio.Future()
        self._open[answer] = _question(call)
        if self._asked and not self._asked.done():
            self._asked.set_result(None)
        try:
            return await answer
        finally:
            del self._open[answer]

    def _report(self, progress: Progress) -> None:
        if self.on_progress:
            self.on_progress(progress)


def _question(call: Call) -> str:
    # Each is cut by itself, so that a long argument cannot push another out of sight.
    lines = [
        f"{jsonvalue.encode(name).decode()}: {jsonvalue.encode(preview(value, 1000)).decode()}"
        + (" [cut]" if len(jsonvalue.encode(value)) > 1000 else "")
        for name, value in call.arguments.items()
    ]
    return "\n".join([f"Run {call.definition.name}?", *lines])


def _is_yes(reply: object) -> bool:
    is_accepted = isinstance(reply, types.ElicitResult) and reply.action == "accept"
    return is_accepted and (getattr(reply, "content", None) or {}).get("ok") is True
