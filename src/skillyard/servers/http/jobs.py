"""The routes under /v1/jobs."""

from typing import Any

from msgspec.structs import asdict

from skillyard.runtime import Runtime
from skillyard.servers.http.confirmation import confirmer
from skillyard.servers.http.exchange import Reply, Request
from skillyard.servers.http.skills import arguments_of, reply_with
from skillyard.skills import jsonvalue
from skillyard.skills.errors import SkillError
from skillyard.skills.request import Request as CallRequest
from skillyard.skills.result import Err

JOBS = "/v1/jobs/"
MAX_LISTED_JOBS = 1000


class JobRoutes:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def start(self, request: Request) -> Reply:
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
        return Reply(jsonvalue.encode(whole))

    async def cancel(self, request: Request) -> Reply:
        await self._runtime.jobs.cancel(request.path.removeprefix(JOBS), request.user_id)
        return await self.show(request)
