"""POST /v1/streams/NAME: a call whose progress and log are sent as they happen."""

import asyncio
import inspect
from typing import Any

from skillyard.jobs.runner import OpenJob
from skillyard.runtime import Runtime
from skillyard.servers.http.confirmation import confirmer
from skillyard.servers.http.events import EVENTS, EventStream
from skillyard.servers.http.exchange import Reply, Request
from skillyard.servers.http.jobs import described_question
from skillyard.servers.http.skills import STREAMS, arguments_of, reply_with
from skillyard.skills.call import Call, Listeners
from skillyard.skills.errors import SkillConfirmationError, SkillExecutionError, SkillUnavailableError
from skillyard.skills.request import Progress
from skillyard.skills.request import Request as CallRequest
from skillyard.skills.result import Err, Outcome, envelope

JOB_HEADER = "Skillyard-Job"
KEPT_AFTER_SECONDS = 5
"""A longer call's result is kept although its client seems to be here, since a cut line can look alive."""


class StreamedCall:
    """One request to the route. With `JOB_HEADER` it is a job while it runs, and can ask questions."""

    def __init__(self, runtime: Runtime, request: Request) -> None:
        self._runtime, self._request = runtime, request
        self._call = CallRequest(request.path[len(STREAMS) :], arguments_of(request), request.user_id)
        self._events: EventStream = request.scope[EVENTS]
        self._job: OpenJob | None = None
        self._outcome: Outcome = Err(SkillExecutionError(f"The job of {self._call.skill[:200]} was ended."))

    async def answer(self) -> Reply:
        await self._events.open()
        try:
            if not (JOB_HEADER.lower().encode() in self._request.headers and await self._run_as_job()):
                await self._run()
        finally:
            self._events.close()
        return reply_with(self._outcome, self._call.skill)

    async def _run_as_job(self) -> bool:
        """False if jobs cannot be stored. The call then runs all the same, and ends with its connection."""
        jobs, request = self._runtime.jobs, self._request
        try:
            own = await jobs.adopt(self._call.skill, request.user_id, self._run, len(request.body))
        except SkillUnavailableError:
            return False
        await asyncio.wait([own.task])
        is_quick = own.job.updated_at - own.job.created_at < KEPT_AFTER_SECONDS
        if is_quick and own.job.status in ("succeeded", "failed"):
            await jobs.forget(own)
        return True

    async def _run(self, job: OpenJob | None = None) -> dict[str, Any]:
        if job:
            self._job, job.questions.on_question = job, self._tell_question
            self._events.emit("job", {"id": job.job.id})
        listeners = Listeners(self._confirm, self._tell_progress, self._tell_log)
        self._outcome = await self._runtime.executor.run(self._call, listeners)
        return envelope(self._outcome)

    async def _confirm(self, call: Call) -> bool:
        try:
            answer = confirmer(self._runtime.executor, self._request)(call)
            return await answer if inspect.isawaitable(answer) else answer
        except SkillConfirmationError:
            # Only a nested call's question has a deadline, which is its caller's.
            if self._job and call.parent:
                return await self._job.questions.ask(call)
            self._events.emit("unconfirmed", {"skill": call.definition.name})
            raise

    def _tell_question(self, key: str, call: Call) -> None:
        self._events.emit("question", described_question(key, call))

    def _tell_progress(self, progress: Progress) -> None:
        self._events.progress(progress)
        if self._job:
            self._job.note_progress(progress)

    def _tell_log(self, text: str) -> None:
        self._events.log(text)
        if self._job:
            self._job.note_log(text)
