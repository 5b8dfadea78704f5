"""The routes under /v1/jobs."""

from typing import Any

from msgspec.structs import asdict

from skillyard.runtime import Runtime
from skillyard.servers.http.confirmation import confirmer
from skillyard.servers.http.exchange import Reply, Request
from skillyard.servers.http.skills import arguments_of, reply_with
from skillyard.skills import jsonvalue
from skillyard.skills.call import Call
from skillyard.skills.errors import SkillError, SkillNotFoundError, SkillValidationError
from skillyard.skills.request import Request as CallRequest
from skillyard.skills.result import Err

JOBS = "/v1/jobs/"
MAX_LISTED_JOBS = 1000


class JobRoutes:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def start(self, request: Request) -> Reply:
        job_id, is_answer, key = request.path.removeprefix(JOBS).partition("/answers/")
        if is_answer:
            return await self._answer(request, job_id, key)
        call = CallRequest(request.path.removeprefix(JOBS), arguments_of(request), request.user_id)
        confirm = confirmer(self._runtime.executor, request)
        try:
            job = await self._runtime.jobs.start(call, confirm, len(request.body))
        except SkillError as error:
            return reply_with(Err(error), call.skill)
        return Reply(jsonvalue.encode(job), 202, [(b"location", job.id.encode())])

    async def show(self, request: Request) -> Reply:
        if request.path in (JOBS, JOBS[:-1]):
            jobs = await self._runtime.jobs.newest(request.user_id, MAX_LISTED_JOBS)
            return Reply(jsonvalue.encode({"jobs": jobs}))
        job, ending = await self._runtime.jobs.get(request.path.removeprefix(JOBS), request.user_id)
        whole: dict[str, Any] = asdict(job) | {"logs": ending.logs, "result": ending.result}
        asked = self._runtime.jobs.questions(job).open
        whole["questions"] = [described_question(key, call) for key, call in asked.items()]
        return Reply(jsonvalue.encode(whole))

    async def cancel(self, request: Request) -> Reply:
        await self._runtime.jobs.cancel(request.path.removeprefix(JOBS), request.user_id)
        return await self.show(request)

    async def _answer(self, request: Request, job_id: str, key: str) -> Reply:
        job, _ = await self._runtime.jobs.get(job_id, request.user_id)
        if (body := request.json()) not in ({"agreed": True}, {"agreed": False}):
            raise SkillValidationError('Answer with {"agreed": true} or {"agreed": false}.')
        if not self._runtime.jobs.questions(job).answer(key, body["agreed"] is True):
            raise SkillNotFoundError("The job no longer waits for that answer.")
        return Reply(b"{}")


def described_question(key: str, call: Call) -> dict[str, Any]:
    """The schema tells a client which of the arguments are passwords."""
    skill = call.definition
    arguments = jsonvalue.as_json(call.arguments)
    return {"key": key, "skill": skill.name, "arguments_json": arguments, "schema": skill.parameters_schema}
