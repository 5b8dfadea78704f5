"""The tasks extension: a long tool call becomes a job, which the client polls."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import mcp_types as types
from mcp.shared.exceptions import MCPError

from skillyard.providers import ToolResult
from skillyard.providers.previews import preview
from skillyard.runtime import Runtime
from skillyard.servers.mcp.confirmation import Request, form_for, is_yes
from skillyard.servers.mcp.running import RunningCall
from skillyard.servers.mcp.tools import Wire, answer
from skillyard.skills import jsonvalue
from skillyard.skills.errors import SkillError, SkillExecutionError, SkillNotFoundError, error_with_code
from skillyard.skills.jsonvalue import as_text
from skillyard.skills.result import Err, Ok, SkillResult, envelope

if TYPE_CHECKING:
    from skillyard.jobs.records import Job, JobEnding
    from skillyard.jobs.runner import OpenJob

TASKS = "io.modelcontextprotocol/tasks"
LONG_CALL_SECONDS = 5.0
_POLL_MS = 1000
_STATUSES = {"running": "working", "cancelled": "cancelled", "interrupted": "failed"}
"""Any other is `completed`, since a tool's own failure is a result."""


class TaskParams(types.RequestParams):
    task_id: str
    input_responses: dict[str, Any] | None = None


def takes_tasks(request: Request) -> bool:
    declared = request.session.client_capabilities
    return bool(declared and TASKS in (declared.extensions or ()))


class Tasks:
    """One user's. A task's id is its job's, so the HTTP routes and the console show it too."""

    def __init__(
        self, runtime: Runtime, user_id: str | None, wire_of: Callable[[str, ToolResult], Wire]
    ) -> None:
        self._runtime, self._user_id, self._wire_of = runtime, user_id, wire_of

    async def hand_over(self, running: RunningCall) -> Wire | None:
        """Make the call a task. If no job can be had, it gives None, and the request goes on waiting."""
        if job := await self._as_job(running):
            running.on_progress = job.note_progress
            return self._task(job.job) | {"resultType": "task"}
        return None

    async def record_if_long(self, running: RunningCall) -> ToolResult:
        """An older client's call goes on if its connection breaks. As a job it can be seen and cancelled."""
        await running.wait(LONG_CALL_SECONDS)
        if not running.task.done():
            await self._as_job(running)
        while not running.task.done():
            await running.wait(None)
        if running.task.cancelled():
            return ToolResult.of_error(SkillExecutionError(f"The job of {running.subject[0]} was cancelled."))
        return running.task.result()

    async def get(self, request: Request, params: TaskParams) -> Wire:
        job, ending = await self._find(request, params)
        task = self._task(job) | {"resultType": "complete"}
        if job.status == "interrupted":
            message = jsonvalue.decode(ending.result)["error"]["message"]
            return task | {
                "statusMessage": message,
                "error": {"code": types.INTERNAL_ERROR, "message": message},
            }
        if task["status"] == "completed":
            return task | {"result": ending.mcp_result or self._tool_result(jsonvalue.decode(ending.result))}
        if forms := {key: form_for(call) for key, call in self._runtime.jobs.questions(job).open.items()}:
            return task | {"status": "input_required", "inputRequests": forms}
        return task

    async def update(self, request: Request, params: TaskParams) -> Wire:
        job, _ = await self._find(request, params)
        for key, reply in (params.input_responses or {}).items():
            with suppress(ValueError):
                self._runtime.jobs.questions(job).answer(
                    key, is_yes(types.ElicitResult.model_validate(reply))
                )
        return {"resultType": "complete"}

    async def cancel(self, request: Request, params: TaskParams) -> Wire:
        job, _ = await self._find(request, params)
        await self._runtime.jobs.cancel(job.id, self._user_id)
        return {"resultType": "complete"}

    async def _as_job(self, running: RunningCall) -> "OpenJob | None":
        name, arguments = running.subject

        async def work(own: "OpenJob") -> dict[str, Any]:
            own.questions = running.questions
            if running.last_progress:
                own.note_progress(running.last_progress)
            result = await running.task
            own.ending.mcp_result = self._wire_of(name, result)
            done = SkillResult(name, True, result.value, metadata=result.metadata)
            return envelope(Err(result.error) if result.error else Ok(done))

        skill = self._runtime.registry.get(str(arguments.get("name")) if name == "call_skill" else name)
        try:
            return await self._runtime.jobs.adopt(
                skill.definition.name if skill else name, self._user_id, work
            )
        except SkillError:
            return None
        except asyncio.CancelledError:
            running.task.cancel()
            raise

    async def _find(self, request: Request, params: TaskParams) -> "tuple[Job, JobEnding]":
        if not takes_tasks(request):
            needed: Wire = {"requiredCapabilities": {"extensions": {TASKS: {}}}}
            raise MCPError(
                types.MISSING_REQUIRED_CLIENT_CAPABILITY, f"Declare the extension {TASKS}.", needed
            )
        try:
            return await self._runtime.jobs.get(params.task_id, self._user_id)
        except SkillError as error:
            code = types.INVALID_PARAMS if isinstance(error, SkillNotFoundError) else types.INTERNAL_ERROR
            raise MCPError(code, error.message) from None

    def _task(self, job: "Job") -> Wire:
        kept_for = job.updated_at - job.created_at + self._runtime.config.job_ttl_seconds
        task: Wire = {
            "taskId": job.id,
            "status": _STATUSES.get(job.status, "completed"),
            "createdAt": datetime.fromtimestamp(job.created_at, UTC).isoformat(),
            "lastUpdatedAt": datetime.fromtimestamp(job.updated_at, UTC).isoformat(),
            "ttlMs": int(kept_for * 1000),
            "pollIntervalMs": _POLL_MS,
        }
        if job.status == "running" and job.progress and job.progress["message"]:
            task["statusMessage"] = job.progress["message"]
        return task

    def _tool_result(self, result: dict[str, Any]) -> Wire:
        """For a job that was started over HTTP, whose output has had no bound for a model."""
        if error := result["error"]:
            shown = ToolResult.of_error(error_with_code(error["code"], error["message"]))
        else:
            value = preview(result["output"], self._runtime.config.max_result_bytes)
            shown = ToolResult(as_text(value), value, {})
        return answer(shown) | {"resultType": "complete"}
