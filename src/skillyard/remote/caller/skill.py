"""A worker's skill, as the caller's executor runs it."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from skillyard.core.executor import SkillExecutor
from skillyard.observe import tracing
from skillyard.remote import wire
from skillyard.remote.caller.files import TravellingFiles
from skillyard.remote.link import Link, new_id
from skillyard.remote.objects import TransferError
from skillyard.remote.parcels import damaged
from skillyard.skills import jsonvalue
from skillyard.skills.base import Skill
from skillyard.skills.call import Call
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import (
    SkillError,
    SkillUnavailableError,
    SkillValidationError,
    as_skill_error,
)
from skillyard.skills.reach import Reach, Rule
from skillyard.skills.request import Request

_NAME_SETTINGS = ("permission_denied", "limit_exceeded", "unavailable")
"""Such errors name a flag or a config key, which the reader would otherwise set on the caller, in vain."""
_decode = msgspec.json.Decoder(wire.Result).decode


class LostError(Exception):
    """A worker may have taken the call, and no answer will come."""


class Courier(Link):
    """What a remote skill needs of the fleet that offers it."""

    executor: SkillExecutor

    @abstractmethod
    async def exchange(
        self,
        skill: "RemoteSkill",
        call: Call,
        request: wire.Request,
        body: bytes,
        listener: Callable[[wire.Events | wire.Question], None],
    ) -> tuple[wire.Answer, bytes]:
        """Hand the request to a worker, and give its answer. Raises `LostError` if none will come."""


class RemoteSkill(Skill):
    def __init__(self, offered: wire.OfferedSkill, fleet: Courier) -> None:
        self.definition, self.instructions = offered.definition, offered.instructions
        self.accepted_schema, self.origin = offered.accepted_schema, offered.origin
        self._offered, self._fleet = offered, fleet

    def content_hash(self) -> str:
        return self._offered.content_hash

    def may_go_to(self, other: wire.OfferedSkill | None) -> bool:
        """Whether a call that was checked against this version can be run by that one."""
        if other is None or other is self._offered:
            return other is not None
        fields = ("parameters_schema", "idempotent", "permissions", "requires_network")
        return all(getattr(self.definition, key) == getattr(other.definition, key) for key in fields)

    def reach(self, definition: SkillDefinition) -> Reach:
        return Reach(None, [Rule("Runs", "On a worker, which applies its own sandbox, grants and limits.")])

    async def run(self, call: Call) -> Any:
        call.is_cacheable = False  # Only the worker knows what an answer depends on, so it keeps the cache.
        try:
            return await self._run(call)
        except LostError as lost:
            raise SkillUnavailableError(
                f"{self.definition.name} may or may not have run. {lost}",
                retryable=call.definition.idempotent,
            ) from None
        except SkillError as error:
            call.attempt.final_error = error  # It has had its retries, on the worker or in the store.
            raise

    async def _run(self, call: Call) -> Any:
        fleet, store, request = self._fleet, self._fleet.store, self._request(call)
        files, sources = None, []
        if call.grants:
            files = TravellingFiles(call, self._validator().schema)
            request.places = files.places
            sources = await asyncio.to_thread(files.gather, call.workspace)
        try:
            arguments = jsonvalue.encode(files.arguments if files else call.arguments)
        except (TypeError, ValueError) as error:
            raise SkillValidationError(
                f"{request.skill} takes its arguments as JSON values: {error}."
            ) from None
        body = await store.pack(f"{request.call}.in", arguments, sources, fleet.room_after(request))
        request.stored = body is None
        leftovers = [f"{request.call}.in"] if request.stored else []
        asking: set[asyncio.Task[None]] = set()
        try:
            listener = partial(self._hear, call, asking)
            answer, body = await fleet.exchange(self, call, request, body or b"", listener)
            if answer.stored:
                leftovers.append(f"{request.call}.out")
            result = await self._result(answer, body, files)
        finally:
            for question in asking:
                question.cancel()
            if leftovers:
                store.discard(*leftovers)
        if failure := result.failure:
            if answer.cut_off:
                raise LostError(failure.message)
            if failure.code in _NAME_SETTINGS:
                failure.message += " This is its worker's answer, so any setting belongs there."
            raise failure.error()
        call.cached, call.metadata = result.cached, call.metadata | result.metadata
        if files and files.left_out:
            call.metadata["not_sent"] = files.left_out
        return result.output

    def _request(self, call: Call) -> wire.Request:
        bound = call.bounded_by.definition if call.bounded_by else None
        return wire.Request(
            new_id(),
            "",
            self.definition.name,
            0,
            call.user_id,
            call.session_id,
            confirmed=call.definition.requires_confirmation,  # The executor has asked by now.
            bound=wire.Bound(bound.name, bound.requires_network) if bound else None,
            route=call.request.route,
            trace=tracing.outgoing_headers(),
            has_own_workspace=call.workspace.is_personal,
        )

    async def _result(self, answer: wire.Answer, body: bytes, files: TravellingFiles | None) -> wire.Result:
        try:
            value = await self._fleet.store.unpack(
                f"{answer.call}.out", None if answer.stored else body, files.outputs if files else {}
            )
        except TransferError as error:
            raise LostError(f"Its answer did not arrive. {error.message}") from None
        try:
            return _decode(files.with_own_paths(value, answer.call) if files else value)
        except (ValueError, RecursionError):
            raise damaged("the answer cannot be read") from None

    def _hear(
        self, call: Call, asking: set[asyncio.Task[None]], message: wire.Events | wire.Question
    ) -> None:
        if isinstance(message, wire.Question):
            asking.add(task := asyncio.create_task(self._answer(call, message)))
            task.add_done_callback(asking.discard)
            return
        for event in message.events:
            if isinstance(event, str):
                call.write_log(event)
            else:
                call.progress(*event)

    async def _answer(self, parent: Call, question: wire.Question) -> None:
        verdict = wire.Verdict(question.call, question.question)
        name = question.definition.name
        request = Request(name, question.arguments, parent.user_id, parent.session_id)
        call = Call(question.definition, question.arguments, request, parent.listeners, parent)
        try:
            verdict.agreed = await self._fleet.executor.is_confirmed(call)
        except Exception as raised:
            error = as_skill_error(raised, name)
            verdict.failure = wire.Failure(error.code, error.message)
        self._fleet.send(wire.inbox("worker", question.sender), verdict)
