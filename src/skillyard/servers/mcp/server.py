"""The SDK's low-level server, for one user. Sessions, questions and listeners so belong to that user."""

from collections.abc import Mapping
from functools import partial
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp.extensions.skills import types as extension
from mcp.server.lowlevel import Server
from mcp.server.subscriptions import ListenHandler, ResourcesListChanged, ToolsListChanged
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from skillyard.observe import tracing
from skillyard.providers import Tool, Toolbox, ToolResult
from skillyard.runtime import Runtime
from skillyard.servers.mcp import tasks
from skillyard.servers.mcp.changes import Changes
from skillyard.servers.mcp.confirmation import (
    Request,
    Rounds,
    ask_in_session,
    can_ask,
    cannot_ask,
)
from skillyard.servers.mcp.folders import UNCACHED, Folders
from skillyard.servers.mcp.progress import reporting
from skillyard.servers.mcp.running import RunningCall
from skillyard.servers.mcp.tasks import TASKS, TaskParams, Tasks, takes_tasks
from skillyard.servers.mcp.tools import ListedTool, Wire, answer
from skillyard.skills.call import Call, Confirm
from skillyard.skills.errors import SkillUnavailableError
from skillyard.skills.function import FunctionSkill
from skillyard.skills.hints import Schema
from skillyard.skills.request import OnProgress


class UserServer(Server[Any]):
    def __init__(self, runtime: Runtime, toolbox: Toolbox, user_id: str | None) -> None:
        config = runtime.config
        super().__init__(config.name, version=version("skillyard"), get_tool_input_schema=self._header_schema)
        self.middleware.clear()  # The SDK's tracing costs every request, with or without an exporter.
        self._executor, self._toolbox, self._user_id = runtime.executor, toolbox, user_id
        self._tools: tuple[Tool, ...] = ()
        self._by_name: dict[str, ListedTool] = {}
        self._listing: list[Wire] = []
        self._free_places = config.max_concurrent_executions + config.max_queued_requests
        self.rounds = Rounds()
        folders = Folders(runtime, user_id)
        changes = Changes({ToolsListChanged(): self._listed, ResourcesListChanged(): folders.visible})
        self.listeners = ListenHandler(changes)
        self._tasks = Tasks(runtime, user_id, self._wire_of)
        self.extensions[extension.EXTENSION_ID], self.extensions[TASKS] = {}, {}
        page, serve = types.PaginatedRequestParams, self.add_request_handler
        serve("tools/list", page, self._list_tools)
        serve("tools/call", types.CallToolRequestParams, self._call_tool)
        serve("tasks/get", TaskParams, self._tasks.get)
        serve("tasks/update", TaskParams, self._tasks.update)
        serve("tasks/cancel", TaskParams, self._tasks.cancel)
        serve("skills/list", page, folders.list_skills)
        serve("skills/get", extension.GetSkillRequestParams, folders.get_skill)
        serve("resources/list", page, folders.list_resources)
        serve("resources/templates/list", page, folders.list_templates)
        serve("resources/read", types.ReadResourceRequestParams, folders.read_resource)
        serve("subscriptions/listen", types.SubscriptionsListenRequestParams, self.listeners)
        self.add_notification_handler(
            "notifications/initialized", types.NotificationParams, changes.tell_session
        )

    def get_capabilities(self, *_: Any, **__: Any) -> types.ServerCapabilities:
        return types.ServerCapabilities(
            tools=types.ToolsCapability(list_changed=True),
            resources=types.ResourcesCapability(list_changed=True),
            extensions=self.extensions,
        )

    @property
    def server_info_stamp(self) -> dict[str, Any]:
        return {"name": self.name, "version": self.version}  # The SDK's makes a deep copy for each answer.

    def _listed(self) -> list[Wire]:
        if (tools := self._toolbox.tools(self._user_id)) is not self._tools:
            listed = {each.wire["name"]: each for each in map(ListedTool, tools)}
            self._tools, self._by_name = tools, {each.name: each for each in listed.values()} | listed
            # By name, since a reload reorders the registry, and a client's prompt cache depends on the order.
            self._listing = [listed[name].wire for name in sorted(listed)]
        return self._listing

    def _tool(self, name: str) -> ListedTool | None:
        self._listed()
        return self._by_name.get(name)

    def _header_schema(self, name: str) -> Schema | None:
        tool = self._tool(name)
        return tool.wire["inputSchema"] if tool and tool.mirrors_headers else None

    def _may_ask(self, name: str) -> bool:
        """Only a plain function with no Context is known to call no other skill."""
        tool = self._by_name.get(name)
        if tool is None or tool.definition is None or tool.definition.requires_confirmation:
            return True
        skill = self._executor.registry.get(tool.name)
        return not isinstance(skill, FunctionSkill) or skill.signature.context_name is not None

    async def _list_tools(self, *_: object) -> Wire:
        return {"resultType": "complete", "tools": self._listed(), **UNCACHED}

    async def _call_tool(self, request: Request, params: types.CallToolRequestParams) -> Wire:
        self._listed()
        self._free_places -= 1
        try:
            # An older client's call outlives its HTTP request, and stdio has no other limit.
            if self._free_places < 0:
                error = SkillUnavailableError("The server is full. Call later, or raise max_queued_requests.")
                self._executor.note_refusal(params.name, self._user_id, error)
                result: ToolResult | Wire = ToolResult.of_error(error)
            elif request.meta and request.meta.get("progress_token") is not None:
                async with reporting(request.session) as on_progress:
                    result = await self._run(request, params, on_progress)
            else:
                result = await self._run(request, params, None)
        finally:
            self._free_places += 1
        return result if isinstance(result, dict) else self._wire_of(params.name, result)

    def _wire_of(self, name: str, result: ToolResult) -> Wire:
        tool = self._by_name.get(name)
        return (tool.answer(result) if tool else answer(result)) | {"resultType": "complete"}

    async def _run(
        self, request: Request, params: types.CallToolRequestParams, on_progress: OnProgress | None
    ) -> ToolResult | Wire:
        is_modern = request.protocol_version in MODERN_PROTOCOL_VERSIONS
        name = tool.name if (tool := self._by_name.get(params.name)) else params.name

        async def start(ask_later: Confirm | None, on_progress: OnProgress | None) -> ToolResult:
            confirm: Confirm | None = partial(_refuse, unasked)
            if self._executor.confirm:  # The host program's own callback, which no client can overrule.
                confirm = None
            elif can_ask(request):
                confirm = ask_later if is_modern else partial(ask_in_session, request)
            with tracing.continuing(_trace_carrier(request) if tracing.is_on else None):
                return await self._toolbox.call(
                    name, params.arguments, self._user_id, confirm=confirm, on_progress=on_progress
                )

        unasked: list[Call] = []
        if not is_modern and request.request is None:  # Under stdio, the call ends with its client.
            return await start(None, on_progress)
        if not is_modern:
            return await self._tasks.record_if_long(RunningCall(params, start, on_progress))
        result: ToolResult | Wire
        if params.request_state is not None:
            (running := self.rounds.resume(params)).on_progress = on_progress
            result = await self._follow(running, takes_tasks(request))
        # A call that may have to outlive its request needs a task, which a quick skill notices.
        elif takes_tasks(request) or (can_ask(request) and self._may_ask(params.name)):
            result = await self._follow(RunningCall(params, start, on_progress), takes_tasks(request))
        else:
            result = await start(partial(_refuse, unasked), on_progress)
        # The protocol's error invites the client to try again, so it is only for a call that did nothing.
        if unasked and unasked[0].parent is None and isinstance(result, ToolResult):
            needed: Wire = {"requiredCapabilities": {"elicitation": {"form": {}}}}
            raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, result.text, needed)
        return result

    async def _follow(self, running: RunningCall, may_become_task: bool) -> ToolResult | Wire:
        """Wait for the call's result, or its next question, or until it is long enough to become a task."""
        while True:
            await running.wait(tasks.LONG_CALL_SECONDS if may_become_task else None)
            if running.task.done():
                return running.task.result()
            if running.questions.open:
                return self.rounds.ask(running)
            if may_become_task and (task := await self._tasks.hand_over(running)):
                return task


def _refuse(unasked: list[Call], call: Call) -> bool:
    unasked.append(call)
    return cannot_ask(call)


def _trace_carrier(request: Request) -> Mapping[str, object] | None:
    """The message's own trace comes before that of the HTTP request which brought it."""
    if request.meta and "traceparent" in request.meta:
        return request.meta
    return getattr(request.request, "headers", None)
