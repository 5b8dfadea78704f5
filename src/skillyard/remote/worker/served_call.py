"""One remote call on its worker. It goes through the worker's own executor, as a local call would."""

import asyncio
import os
from abc import abstractmethod
from collections import deque
from time import monotonic
from typing import Any

from skillyard.core.arguments import map_paths, paths_in
from skillyard.core.entry import Entry
from skillyard.core.executor import SkillExecutor
from skillyard.observe import tracing
from skillyard.remote import wire
from skillyard.remote.link import Link
from skillyard.remote.objects import TransferError
from skillyard.remote.parcels import NO_FILES, LocalItem, damaged, gather, plain_name
from skillyard.remote.worker.scratch import Scratch
from skillyard.skills import jsonvalue
from skillyard.skills.call import MAX_LOG_LENGTH, Call, Listeners
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import (
    SkillError,
    SkillExecutionError,
    SkillPermissionError,
    SkillTimeoutError,
    as_skill_error,
)
from skillyard.skills.paths import PathGrants, PathMode
from skillyard.skills.request import Progress, Request
from skillyard.skills.result import Err

EVENT_SECONDS = 0.02
MAX_WAITING_EVENTS = 200
_GRACE_SECONDS = 0.25


class CallHost(Link):
    """What a call needs of the worker that has taken it."""

    executor: SkillExecutor
    scratch: Scratch
    calls: dict[str, "ServedCall"]

    @abstractmethod
    def release(self, served: "ServedCall") -> None:
        """The call is over, and its place is free."""


class ServedCall:
    def __init__(self, worker: CallHost, request: wire.Request, body: bytes, entry: Entry) -> None:
        self.request = request
        self._worker, self._entry = worker, entry
        self._connection = worker.id
        self._folder = ""
        self._events: deque[str | Progress] | None = None
        self._reporting: asyncio.TimerHandle | None = None
        self._verdicts: list[asyncio.Future[wire.Verdict]] = []
        self._is_ended = self._is_answered = False
        self._deadline = monotonic() + request.seconds
        self._loop = loop = asyncio.get_running_loop()
        # The caller keeps the time and cancels. This is for one that cannot.
        self._timer = loop.call_later(max(request.seconds, 0) + _GRACE_SECONDS, self._time_out)
        self._stopped_with: tuple[SkillError, bool] | None = None
        self.task = loop.create_task(self._serve(body))
        self.task.add_done_callback(self._clean_up)

    def end(self, error: SkillError | None = None, cut_off: bool = False) -> None:
        """With an error, the caller is told so once the skill has stopped."""
        if not self._is_ended:
            self._is_ended, self._stopped_with = True, (error, cut_off) if error else None
            self.task.cancel()

    def hear(self, verdict: wire.Verdict) -> None:
        for waiting in self._verdicts[verdict.question : verdict.question + 1]:
            if not waiting.done():
                waiting.set_result(verdict)

    async def _serve(self, body: bytes) -> None:
        request, worker, result = self.request, self._worker, None
        try:
            if request.has_own_workspace and request.user_id:
                worker.executor.workspaces.keep_apart(request.user_id)
            paths = self._make_places() if request.places else []
            inputs = {
                index: path for index, path in enumerate(paths) if request.places[index].mode == "input"
            }
            value = await worker.store.unpack(f"{request.call}.in", None if request.stored else body, inputs)
            result = await self._execute(self._arguments(value, paths))
            sources: list[LocalItem] = []
            if len(paths) > len(inputs) and not result.failure:
                outputs = {index: path for index, path in enumerate(paths) if index not in inputs}
                sources = await asyncio.to_thread(gather, outputs, self._admit)
            answer = wire.Answer(request.call, 0)
            parcel = await worker.store.pack(
                f"{request.call}.out", self._encoded(result), sources, worker.room_after(answer)
            )
            answer.stored = parcel is None
            self._answer(answer, parcel or b"")
        except Exception as raised:
            error = as_skill_error(raised, request.skill)
            cut_off = isinstance(error, TransferError) and error.retryable
            if result:
                error.message = f"{request.skill} ran, but its answer cannot be sent. {error.message}"
            self._fail(error, cut_off)

    async def _execute(self, arguments: dict[str, Any]) -> wire.Result:
        request, executor = self.request, self._worker.executor
        with tracing.continuing(request.trace):
            outcome = await executor.run(
                Request(
                    request.skill,
                    arguments,
                    request.user_id,
                    request.session_id,
                    request.route,
                    paths_anywhere=bool(self._folder),
                ),
                Listeners(executor.confirm or self._confirm, self._report, self._report),
                self._bounding_call(request.bound) if request.bound else None,
            )
        if isinstance(outcome, Err):
            return wire.Result(failure=wire.Failure.of(outcome.error))
        if not isinstance(metadata := outcome.value.metadata, dict):
            raise SkillExecutionError(
                f"{request.skill} ran, but its metadata is a {type(metadata).__name__}. "
                "Keep context.metadata a dict."
            )
        return wire.Result(outcome.value.output, metadata, outcome.value.cached)

    def _bounding_call(self, bound: wire.Bound) -> Call:
        definition = SkillDefinition(
            bound.skill, "", sandbox_level="strict", requires_network=bound.has_network
        )
        call = Call(definition, {}, Request(bound.skill, {}, self.request.user_id, self.request.session_id))
        call.attempt.deadline = self._deadline + 2 * _GRACE_SECONDS
        call.attempt.grants = PathGrants(write=[self._folder] if self._folder else [])
        return call

    def _make_places(self) -> list[str]:
        self._folder, paths = self._worker.scratch.new_folder(), []
        history = self._worker.executor.workspaces.of(self.request.user_id).history
        if history and (scratch := os.path.dirname(self._folder)) not in history.left_out:
            history.left_out.append(scratch)  # The caller's machine records the outputs when they arrive.
        for index, place in enumerate(self.request.places):
            paths.append(path := os.path.join(self._folder, str(index), plain_name(place.name)))
            os.makedirs(path if place.is_folder else os.path.dirname(path))
        return paths

    def _arguments(self, value: bytes, paths: list[str]) -> dict[str, Any]:
        """A caller names only files that it has sent or will get, never one of this machine."""
        try:
            arguments = jsonvalue.decode(value)
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            raise damaged("the arguments cannot be read")
        if not (validator := self._entry.validator).names_paths:
            return arguments
        places = {(str(index), place.mode): paths[index] for index, place in enumerate(self.request.places)}
        refusal = SkillPermissionError(f"{self.request.skill} takes only paths that travel with the call.")

        def locate(text: str, mode: PathMode) -> str:
            if (text, mode) not in places:
                raise refusal
            return places[text, mode]  # type: ignore[index]

        located = map_paths(arguments, validator.schema, locate)
        # Coercion can find further paths, as in a list that is written as text.
        coerced = validator.repair(located)[0]
        if isinstance(coerced, dict) and any(
            each not in paths for each, _ in paths_in(coerced, validator.schema)
        ):
            raise refusal
        return located

    def _admit(self, _: str, path: str) -> str:
        if os.path.islink(path) or not (os.path.isfile(path) or os.path.isdir(path)):
            raise SkillExecutionError(
                f"{self.request.skill} left a link or a pipe as {path}, and only files and folders travel. "
                "Load its pack on the caller, so that it runs there."
            )
        return path

    def _encoded(self, result: wire.Result) -> bytes:
        encoded = jsonvalue.encode_output(result, self.request.skill)
        if not self._folder:
            return encoded
        return encoded.replace(
            jsonvalue.encode(self._folder)[1:-1], wire.stand_in(self.request.call).encode()
        )

    async def _confirm(self, call: Call) -> bool:
        is_outermost = call.depth == bool(self.request.bound)
        if is_outermost and self.request.confirmed:
            return True
        self._verdicts.append(waiting := self._loop.create_future())
        arguments = jsonvalue.plain(call.arguments)
        self._send(wire.Question(self.request.call, len(self._verdicts) - 1, call.definition, arguments))
        verdict: wire.Verdict = await waiting
        if verdict.failure:
            raise verdict.failure.error()
        return verdict.agreed

    def _report(self, event: str | Progress) -> None:
        """The first goes at once. A flood is thinned to its latest, so that it cannot crowd out answers."""
        self._events = events = self._events or deque(maxlen=MAX_WAITING_EVENTS)
        if not isinstance(event, str):
            total = None if event.total is None else float(event.total)
            events.append(Progress(float(event.done), total, str(event.message)[:1000]))
        elif events and isinstance(last := events[-1], str):
            events[-1] = (last + event)[-MAX_LOG_LENGTH:]
        else:
            events.append(event[-MAX_LOG_LENGTH:])
        if self._reporting is None:
            self._send_events()

    def _send_events(self) -> None:
        if self._reporting:
            self._reporting.cancel()
        events, self._events, self._reporting = list(self._events or ()), None, None
        if events and not self._is_answered:
            self._reporting = self._loop.call_later(EVENT_SECONDS, self._send_events)
            while events and self._worker.room_after(wire.Events(self.request.call, events)) < 0:
                del events[: (len(events) + 1) // 2]
            self._send(wire.Events(self.request.call, events))

    def _time_out(self) -> None:
        self.end(SkillTimeoutError(f"{self.request.skill} passed its caller's deadline."))

    def _fail(self, error: SkillError, cut_off: bool) -> None:
        value = self._encoded(wire.Result(failure=wire.Failure(error.code, error.message)))
        self._answer(wire.Answer(self.request.call, 0, cut_off=cut_off), value + NO_FILES)

    def _answer(self, answer: wire.Answer, parcel: bytes) -> None:
        if self._events:
            self._send_events()
        answer.running = len(self._worker.calls) - 1
        self._send(answer, parcel)
        self._is_answered = True

    def _send(self, message: wire.Message, body: bytes = b"") -> None:
        if self._worker.id == self._connection:
            self._worker.send(wire.inbox("caller", self.request.sender), message, body)

    def _clean_up(self, _: object) -> None:
        try:
            self._timer.cancel()
            if self._is_ended and self.request.stored:  # Its caller may be in no state to.
                self._worker.store.discard(f"{self.request.call}.in")
            if self._folder:
                self._worker.scratch.remove(self._folder)
            if self._stopped_with and not self._is_answered:
                self._fail(*self._stopped_with)
        finally:
            self._is_answered = True
            self._worker.release(self)
