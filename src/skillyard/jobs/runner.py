"""Runs the jobs of one process, and answers for those of every process of the same server."""

import asyncio
import hashlib
import logging
import os
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from skillyard.core.executor import SkillExecutor
from skillyard.jobs.questions import Questions
from skillyard.jobs.records import Job, JobEnding, JobRecords, cut_short, failure
from skillyard.skills import jsonvalue
from skillyard.skills.call import MAX_LOG_LENGTH, Confirm, Listeners
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.errors import (
    RETRY_AFTER,
    SkillError,
    SkillNotFoundError,
    SkillRateError,
    SkillUnavailableError,
    as_skill_error,
)
from skillyard.skills.request import Progress, Request
from skillyard.skills.result import Err, envelope

T = TypeVar("T")
EXCHANGE_SECONDS = 1.0
LARGEST_ARGUMENTS_HELD = 8
"""One user's open jobs may hold this many times `max_request_mb` of arguments."""

logger = logging.getLogger("skillyard")


class OpenJob:
    """A job whose ending is not on disk yet."""

    task: asyncio.Task[None]

    def __init__(self, skill: str, user_id: str | None, size: int) -> None:
        now = time.time()
        self.job = Job(os.urandom(16).hex(), skill[:200], "running", now, now)
        self.ending = JobEnding()
        self.user_id, self.size = user_id, size
        self.questions = Questions()
        self.has_news = False
        self.refusal: SkillError | None = None
        """Why its skill never started, if that was plain at once."""

    def note_progress(self, progress: Progress) -> None:
        self.job.progress = jsonvalue.plain(progress._asdict() | {"message": str(progress.message)[:1000]})
        self.job.updated_at, self.has_news = time.time(), True

    def note_log(self, text: str) -> None:
        self.ending.logs = (self.ending.logs + text)[-MAX_LOG_LENGTH:]


Work = Callable[[OpenJob], Awaitable[dict[str, Any]]]
"""Does a job's work, and gives what the plain call would have answered."""


class Jobs:
    """A job is on disk before its skill starts, and only the process that took it ever runs it."""

    def __init__(self, executor: SkillExecutor) -> None:
        self._executor = executor
        self._config = config = executor.registry.config
        server = ascii((config.name, executor.workspaces.common.base)).encode()
        self._records = JobRecords(
            config.lasting_folder() / "jobs",
            hashlib.sha256(server).hexdigest()[:32],
            config.job_ttl_seconds,
            config.job_limit_mb * MEGABYTE,
        )
        self._thread = ThreadPoolExecutor(1, "jobs")
        self._open: dict[str, OpenJob] = {}
        self._exchanger: asyncio.Task[None] | None = None
        self._is_closing = False

    @property
    def are_running(self) -> bool:
        return any(each.job.status == "running" for each in self._open.values())

    async def start(self, request: Request, confirm: Confirm | None = None, size: int = 0) -> Job:
        """Raises the error of a request that is refused at once. `size` is its arguments', in bytes."""

        async def work(own: OpenJob) -> dict[str, Any]:
            outcome = await self._executor.run(request, Listeners(confirm, own.note_progress, own.note_log))
            if isinstance(outcome, Err) and outcome.error.is_refusal:
                own.refusal = outcome.error
            return envelope(outcome)

        own = await self.adopt(request.skill, request.user_id, work, size)
        await asyncio.sleep(0)  # The executor makes all its checks before it first waits.
        if own.refusal:
            await asyncio.shield(own.task)
            await self.forget(own)
            raise own.refusal
        return own.job

    async def adopt(self, skill: str, user_id: str | None, work: Work, size: int = 0) -> OpenJob:
        """Make any work a job, such as waiting for a call that has already begun."""
        self._check_room(user_id, size)
        own = OpenJob(skill, user_id, size)
        self._open[own.job.id] = own
        is_stored = asyncio.ensure_future(self._on_disk(self._records.add, own.job, user_id))
        # The task exists from here on, so a caller who leaves now cannot leave a job that nobody runs.
        own.task = asyncio.create_task(self._run(own, is_stored, work))
        if self._exchanger is None or self._exchanger.done():
            self._exchanger = asyncio.create_task(self._keep_exchanging())
        await asyncio.shield(is_stored)
        return own

    async def get(self, job_id: str, user_id: str | None) -> tuple[Job, JobEnding]:
        if (own := self._open.get(job_id)) and own.user_id == user_id:
            if own.job.status != "running":
                await asyncio.wait([own.task])  # What a caller has been told must survive a crash.
            return own.job, own.ending
        if job_id.isascii() and (found := await self._on_disk(self._records.get, job_id, user_id)):
            return found
        raise SkillNotFoundError(
            f"You have no job {job_id[:64]!r}. It may have expired: see job_ttl_seconds."
        )

    async def newest(self, user_id: str | None, limit: int) -> list[Job]:
        stored = await self._on_disk(self._records.newest, user_id, limit)
        return [self._open[job.id].job if job.id in self._open else job for job in stored]

    async def cancel(self, job_id: str, user_id: str | None) -> None:
        """Returns once it has stopped, unless another process runs it. An ended job stays as it is."""
        job, _ = await self.get(job_id, user_id)
        if own := self._open.get(job_id):
            _stop(own)
            await asyncio.wait([own.task])
        elif job.status == "running":
            await self._on_disk(self._records.ask_to_cancel, job_id)

    def questions(self, job: Job) -> Questions:
        """Those of a job that `get` has given. Only the process that runs it has them."""
        return self._open[job.id].questions if job.id in self._open else Questions()

    async def forget(self, own: OpenJob) -> None:
        """For a job that has ended, and whose caller has its answer."""
        self._open.pop(own.job.id, None)
        with suppress(SkillError):
            await self._on_disk(self._records.forget, own.job.id)

    async def close(self) -> None:
        """Jobs that are still running end as interrupted."""
        self._is_closing = True
        for own in self._open.values():
            _stop(own)
        await asyncio.gather(*(own.task for own in self._open.values()), return_exceptions=True)
        if self._exchanger:
            self._exchanger.cancel()
            await asyncio.wait([self._exchanger])
        await self._on_disk(self._records.close)
        self._thread.shutdown()

    def _check_room(self, user_id: str | None, size: int) -> None:
        if self._is_closing:
            raise SkillUnavailableError("The server is stopping. Start the job again later.")
        config, held = self._config, [own.size for own in self._open.values() if own.user_id == user_id]
        is_too_many = len(held) >= config.max_concurrent_executions + config.max_queued_requests
        if is_too_many or sum(held) + size > LARGEST_ARGUMENTS_HELD * config.max_request_mb * MEGABYTE:
            setting = "max_queued_requests" if is_too_many else "max_request_mb"
            raise SkillRateError(
                f"You have {len(held)} open jobs, and no room for more. Wait for some, or raise {setting}.",
                retryable=True,
                metadata={RETRY_AFTER: 1},
            )

    async def _run(self, own: OpenJob, is_stored: asyncio.Future[None], work: Work) -> None:
        job = own.job
        try:
            await asyncio.shield(is_stored)
            result = await work(own)
            job.status = "succeeded" if result["success"] else "failed"
            # The metadata of a skill in this process can hold anything.
            own.ending.result = msgspec.Raw(jsonvalue.encode_output(result, job.skill))
        except asyncio.CancelledError:
            job.status = "interrupted" if self._is_closing else "cancelled"
            if self._is_closing:
                own.ending.result = cut_short(job.skill, "The server stopped")
        except Exception as error:
            job.status, own.ending.result = "failed", failure(as_skill_error(error, job.skill))
        job.updated_at = time.time()
        await asyncio.wait([is_stored])
        if is_stored.exception():
            del self._open[job.id]
        elif problem := await self._store_ending(own):
            logger.warning("%s A job's result waits in memory until then.", problem.message)

    async def _store_ending(self, own: OpenJob) -> SkillError | None:
        try:
            await self._on_disk(self._records.finish, own.job, own.ending)
        except SkillError as error:
            return error
        self._open.pop(own.job.id, None)
        return None

    async def _keep_exchanging(self) -> None:
        """Other processes learn of progress, and ask for cancellations, through the file."""
        while self._open:
            await asyncio.sleep(EXCHANGE_SECONDS)
            changed = [own for own in self._open.values() if own.has_news]
            for own in changed:
                own.has_news = False
            with suppress(SkillError):
                for job_id in await self._on_disk(self._records.exchange, [own.job for own in changed]):
                    if job_id in self._open:
                        _stop(self._open[job_id])
            for own in [own for own in self._open.values() if own.task.done()]:
                await self._store_ending(own)

    async def _on_disk(self, method: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, method, *arguments)


def _stop(own: OpenJob) -> None:
    """Only once, so that nothing interrupts the skill's clean-up or the storing of the ending."""
    if own.job.status == "running" and not own.task.cancelling():
        own.task.cancel()
