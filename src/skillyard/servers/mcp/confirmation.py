"""Asks the person at the client before a skill runs. Nothing in a tool's arguments can answer."""

import asyncio
import secrets
from typing import Any, NamedTuple, TypeAlias

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError

from skillyard.providers import ToolResult
from skillyard.providers.previews import preview
from skillyard.servers.mcp.running import RunningCall
from skillyard.servers.mcp.tools import Wire
from skillyard.skills import jsonvalue
from skillyard.skills.call import Call
from skillyard.skills.errors import SkillConfirmationError

ANSWER_SECONDS = 600
MAX_UNANSWERED = 32
_KEY = "confirm"
# With no field, some clients accept a form without showing it.
_FORM = {"type": "object", "properties": {"ok": {"type": "boolean", "title": "Run it"}}, "required": ["ok"]}

Request: TypeAlias = ServerRequestContext[Any, Any]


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
            return is_yes(await request.session.elicit_form(_question(call), _FORM, request.request_id))
    except (MCPError, TimeoutError, ValueError) as error:
        raise SkillConfirmationError(
            f"{call.definition.name} needs confirmation, and the client gave no answer. Call it again."
        ) from error


class _Shown(NamedTuple):
    running: RunningCall
    key: str
    expiry: asyncio.TimerHandle


class Rounds:
    """From 2026-07-28, a question ends the request, and the client sends it again with the answer.

    The call waits here meanwhile. Were it started anew, a pipeline would repeat its earlier steps.
    """

    def __init__(self) -> None:
        self._waiting: dict[str, _Shown] = {}

    def resume(self, params: types.CallToolRequestParams) -> RunningCall:
        """The call that this request carries on, with the answer that it brings."""
        state = params.request_state or ""
        shown = self._waiting.get(state)
        if shown is None or shown.running.subject != (params.name, params.arguments or {}):
            raise MCPError(
                types.INVALID_PARAMS,
                "The requestState is used, expired or from another call. Call the tool again without it.",
            )
        del self._waiting[state]
        shown.expiry.cancel()
        if (reply := (params.input_responses or {}).get(_KEY)) is not None:
            shown.running.questions.answer(shown.key, is_yes(reply))
        return shown.running

    def ask(self, running: RunningCall) -> Wire:
        """The result that shows the call's oldest open question."""
        if len(self._waiting) >= MAX_UNANSWERED:
            self._drop(next(iter(self._waiting)))
        key, call = next(iter(running.questions.open.items()))
        state = secrets.token_urlsafe(24)
        expiry = asyncio.get_running_loop().call_later(ANSWER_SECONDS, self._drop, state)
        self._waiting[state] = _Shown(running, key, expiry)
        return {
            "resultType": "input_required",
            "inputRequests": {_KEY: form_for(call)},
            "requestState": state,
        }

    async def close(self) -> None:
        await asyncio.gather(*map(self._drop, list(self._waiting)), return_exceptions=True)

    def _drop(self, state: str) -> asyncio.Task[ToolResult]:
        running, _, expiry = self._waiting.pop(state)
        expiry.cancel()
        running.task.cancel()
        return running.task


def form_for(call: Call) -> Wire:
    form = {"mode": "form", "message": _question(call), "requestedSchema": _FORM}
    return {"method": "elicitation/create", "params": form}


def _question(call: Call) -> str:
    # Each is cut by itself, so that a long argument cannot push another out of sight.
    lines = [
        f"{jsonvalue.as_json(name)}: {jsonvalue.as_json(preview(value, 1000))}"
        + (" [cut]" if len(jsonvalue.encode(value)) > 1000 else "")
        for name, value in call.arguments.items()
    ]
    return "\n".join([f"Run {call.definition.name}?", *lines])


def is_yes(reply: object) -> bool:
    is_accepted = isinstance(reply, types.ElicitResult) and reply.action == "accept"
    return is_accepted and (getattr(reply, "content", None) or {}).get("ok") is True
