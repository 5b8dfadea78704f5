"""The last step of a call: take a slot, run the skill under its deadline, and try again if that may help."""

import asyncio
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from time import monotonic
from typing import Any

from msgspec import Raw

from skillyard.core.call import ManagedCall, Observers
from skillyard.core.deadline import finish_in_time
from skillyard.core.files import CallFiles
from skillyard.core.outputs import bounded, encoded_within_limit, reported
from skillyard.core.registry import SkillRegistry
from skillyard.core.reporting import add_to_error, reported_output
from skillyard.core.slots import Slots
from skillyard.sandbox.changes.calls import note_nested
from skillyard.skills.call import Attempt, Call
from skillyard.skills.errors import SkillError, SkillRateError, SkillTimeoutError
from skillyard.skills.result import Outcome

FIRST_RETRY_SECONDS = 0.05


class Attempts:
    """Runs the skills of calls that the executor has checked, and gives their bounded outputs."""

    def __init__(self, registry: SkillRegistry, slots: Slots, observers: Observers) -> None:
        self._registry, self._slots, self._observers = registry, slots, observers

    async def run(self, call: ManagedCall, may_stay_encoded: bool) -> Any:
        """With `may_stay_encoded`, nothing in the host reads the output before the caller has it."""
        skill, parent, retries = call.entry.skill, call.parent, 0
        while True:
            if not self._slots.take_if_free(call.user_id):
                await self._slots.take(call.user_id)
            deadline = monotonic() + call.definition.timeout_seconds
            if parent:
                deadline = min(deadline, parent.attempt.deadline)
            attempt = call.attempt = Attempt("running", deadline, None, True)
            call.has_started = True
            try:
                for observer in self._observers.on_attempt:
                    observer(call)
                work = self._with_files(call, call.files) if call.files else skill.run(call)
                try:
                    waiting_on = work.send(None)
                except StopIteration as done:
                    output = done.value
                else:
                    output = await finish_in_time(work, waiting_on, call)
                if call.traffic or call.hiding:
                    output = reported_output(call, output)
                if call.files or skill.bounds_own_output:
                    return output
                if parent and parent.attempt.relays_outputs and may_stay_encoded:
                    return Raw(encoded_within_limit(output, call.definition))
                return bounded(output, call.definition)
            except SkillError as error:
                if not self._may_retry(error, call, retries):
                    if call.traffic or call.hiding:
                        raise add_to_error(call, error) from None
                    raise
            finally:
                attempt.state = "over"
                if call.nested_changes:
                    note_nested(call, call.nested_changes)
                if attempt.holds_slot:
                    attempt.holds_slot = False
                    self._slots.give_back(call.user_id)
            await asyncio.sleep(FIRST_RETRY_SECONDS * 2**retries)
            call.metadata = {}
            retries += 1

    async def without_slot(self, caller: Call, nested: Awaitable[Outcome]) -> Outcome:
        """A skill gives up its slot while it waits for another, or a limit of 1 would deadlock."""
        attempt = caller.attempt

        def needs_slot() -> bool:
            is_running = attempt.state == "running" and attempt.deadline > monotonic()
            return is_running and not attempt.holds_slot and not attempt.nested_running

        with attempt.waiting_for_others():
            if attempt.holds_slot:
                attempt.holds_slot = False
                self._slots.give_back(caller.user_id)
            outcome = await nested
        if needs_slot():
            await self._slots.take(caller.user_id)
            if needs_slot():  # Another of its nested calls may have started or ended meanwhile.
                attempt.holds_slot = True
            else:
                self._slots.give_back(caller.user_id)
        return outcome

    async def _with_files(self, call: ManagedCall, files: CallFiles) -> Any:
        """Grant the paths, run the skill, and move its outputs into place if it succeeds."""
        skill, arguments = call.entry.skill, call.arguments
        try:
            files.stage()
            async with AsyncExitStack() as granted:
                if call.definition.uses_cache_folder:
                    from skillyard.core.cache_folders import with_cache_folder

                    await granted.enter_async_context(with_cache_folder(self._registry, call))
                output = await skill.run(call)
            files.find_outputs()
            output = files.with_final_paths(
                output if skill.bounds_own_output else bounded(output, call.definition)
            )
            call.metadata = files.with_final_paths(call.metadata)
            if files.outputs:
                await files.commit()
            call.metadata |= call.change
        except Exception as raised:
            error = reported(raised, call.definition.name)
            error.args = (message := files.with_final_paths(error.message),)
            error.message = message
            raise error from error.__cause__
        finally:
            call.arguments = arguments
            files.discard()
        return output

    def _may_retry(self, error: SkillError, call: Call, retries: int) -> bool:
        if not error.retryable or retries >= self._registry.config.max_retries:
            return False
        if isinstance(error, SkillTimeoutError) and not call.definition.idempotent:
            return False
        if isinstance(error, SkillRateError):  # From another machine, which wants a longer pause.
            return False
        caller = call.parent.attempt if call.parent else None
        caller_has_ended = caller is not None and (caller.state == "over" or caller.deadline <= monotonic())
        return error is not call.attempt.final_error and not caller_has_ended
