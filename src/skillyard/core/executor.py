"""The only call path.

resolve, authorise, validate, check paths, confirm, middleware, cache, attempts, bound the output, record
"""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from math import inf
from time import monotonic, time
from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec import Raw

from skillyard.core.cache import ResultCache
from skillyard.core.deadline import finish_in_time
from skillyard.core.files import CallFiles
from skillyard.core.outputs import bounded, encoded_within_limit, reported, with_files
from skillyard.core.permissions import Permissions
from skillyard.core.registry import Entry, SkillRegistry
from skillyard.core.slots import CappedSlots, Slots
from skillyard.observe import tracing
from skillyard.observe.endings import CANCELLED, OK, Ending, Observer
from skillyard.observe.history import CallHistory
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.base import Skill
from skillyard.skills.call import Call, Confirm, Progress, Route
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import (
    SkillConfirmationError,
    SkillError,
    SkillLimitError,
    SkillPermissionError,
    SkillRateError,
    SkillTimeoutError,
)
from skillyard.skills.result import Err, Ok, Outcome, SkillResult

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider

    from skillyard.core.admission import Admission
    from skillyard.observe.audit.writer import AuditLog
    from skillyard.observe.telemetry import Telemetry

Next: TypeAlias = Callable[[Call], Awaitable[Any]]
Middleware: TypeAlias = Callable[[Call, Next], Awaitable[Any]]

MAX_DEPTH = 8
MAX_NESTED_CALLS = 10_000
FIRST_RETRY_SECONDS = 0.05
# The host's own code, a server that the operator configured, and a worker that applies its own grants.
_ENFORCED_ELSEWHERE = ("injected", "mcp", "remote")

logger = logging.getLogger("skillyard")


class SkillExecutor:
    def __init__(
        self, registry: SkillRegistry, workspace: Workspace | None = None, confirm: Confirm | None = None
    ) -> None:
        self.registry = registry
        self._config = config = registry.config
        self.workspace = workspace or Workspace(config)
        self.permissions = Permissions(config)
        self.confirm = confirm
        self.history = CallHistory()
        self._middleware: list[Middleware] = []
        self._cache = ResultCache(registry) if config.cache_enabled else None
        self.slots: Slots | CappedSlots = Slots(config.max_concurrent_executions)
        self.observers: list[Observer] = []
        self.audit: AuditLog | None = None
        self._admission: Admission | None = None
        self._telemetry: Telemetry | None = None
        if config.user_limits:
            from skillyard.core import admission

            self._admission = admission.Admission(config)
        if self._admission and any("max_concurrent" in limits for limits in config.user_limits.values()):
            self.slots = CappedSlots(config.max_concurrent_executions, self._admission.slots_of)
        if config.audit or (config.audit is None and config.audit_dir is not None):
            from skillyard.observe.audit import writer

            self.audit = writer.AuditLog(config)
            self.observers.append(self.audit.add)
        if tracing.has_providers():
            self.instrument()

    def instrument(
        self, tracer_provider: "TracerProvider | None" = None, meter_provider: "MeterProvider | None" = None
    ) -> None:
        """Make OpenTelemetry spans and metrics with these providers, or with the global ones."""
        from skillyard.observe.telemetry import Telemetry

        if self._telemetry:
            self.observers.remove(self._telemetry.end)
        self._telemetry = Telemetry(tracer_provider, meter_provider)
        self.observers.insert(0, self._telemetry.end)  # The audit log names its trace.

    def use(self, middleware: Middleware) -> Middleware:
        """Wrap every call. `await next(call)` gives the output or raises. The first added is outermost."""
        self._middleware.append(middleware)
        return middleware

    async def execute(
        self,
        skill_name: str,
        params: dict[str, Any] | None = None,
        user_id: str | None = None,
        session_id: str | None = None,
        *,
        confirm: Confirm | None = None,
        on_progress: Callable[[Progress], None] | None = None,
        on_log: Callable[[str], None] | None = None,
        paths_anywhere: bool = False,
        route: Route | None = None,
        lent: Sequence[str] = (),
        parent: Call | None = None,
    ) -> Outcome:
        """Run a skill. Every failure is an `Err`; only cancellation raises.

        `paths_anywhere` lets path arguments lie outside the workspace, for those that the operator typed.
        """
        started = monotonic()
        entry = call = files = span = admitted = None
        try:
            if self._admission and not parent:
                self._admission.enter(user_id)
                admitted = self._admission
            entry = self.registry.resolve(skill_name)
            if self._telemetry:
                span = self._telemetry.begin(entry, parent)
            definition = entry.definition
            if definition.permissions:
                self.permissions.check_caller(definition, user_id)
            if definition.requires_network or definition.environment:
                self.check_grants(definition)
            call = Call(
                definition, entry.validator.prepare(params, definition.name), user_id, session_id, self
            )
            if confirm or on_progress or on_log or route:
                call.confirm, call.on_progress, call.on_log, call.route = confirm, on_progress, on_log, route
            if lent:
                call.lent = lent
            if parent:
                self._nest(entry, call, parent)
            if span:
                call.span = span
            if entry.validator.names_paths or entry.skill.edits_workspace or definition.uses_cache_folder:
                files = CallFiles(self.workspace, entry, call, params, paths_anywhere)
            if definition.requires_confirmation:
                await self._confirm(call)
            if self._middleware:
                output = await self._through_middleware(entry, files, call)
            elif definition.cacheable:
                output = await self._through_cache(entry, files, call)
            else:
                output = await self._attempts(entry, files, call)
        except BaseException as raised:
            duration_ms = (monotonic() - started) * 1000
            ending = Ending(skill_name, user_id, CANCELLED, duration_ms, 0, entry, call, files, parent, span)
            if _ends_the_caller(raised):
                ending.call_id = self.history.add_failure(ending, None)
                self._tell(ending)
                raise
            error = reported(raised, skill_name)
            ending.outcome, error.duration_ms = error.code, duration_ms
            ending.call_id = error.call_id = self.history.add_failure(ending, error.message)
            ending.refused = (not call or call.deadline == inf) and error.code not in ("failed", "timeout")
            self._tell(ending)
            return Err(error)
        finally:
            if admitted:
                admitted.leave(user_id)
        duration_ms = (monotonic() - started) * 1000
        name, history = definition.name, self.history
        history.count = call_id = history.count + 1
        history.rows.append(
            (call_id, name, user_id, None, duration_ms, call.peak_memory_mb, call.logs, None, time())
        )
        if self.observers:
            self._tell(Ending(name, user_id, OK, duration_ms, call_id, entry, call, files, parent, span))
        return Ok(SkillResult(name, True, output, None, duration_ms, call.cached, call.metadata, call_id))

    def note_refusal(
        self,
        name: str | None,
        user_id: str | None,
        error: SkillError,
        status: int = 0,
        peer: str | None = None,
    ) -> None:
        """For a front that refuses a request before it becomes a call. `status` and `peer` are HTTP's."""
        self._tell(Ending(name, user_id, error.code, refused=True, status=status, peer=peer))

    async def close(self) -> None:
        if self.audit:
            self.audit.close()
        if self._cache:
            await self._cache.close()

    def _tell(self, ending: Ending) -> None:
        for observer in self.observers:
            try:
                observer(ending)
            except Exception:  # The work is done, and its caller must have the answer.
                logger.exception("The end of a call could not be recorded.")

    async def call_from(self, parent: Call, name: str, params: dict[str, Any]) -> Outcome:
        """A skill's call to another. The caller gives up its slot, or a limit of 1 would deadlock."""
        parent.nested_running += 1
        if parent.holds_slot:
            parent.holds_slot = False
            self.slots.give_back(parent.user_id)
        try:
            outcome = await self.execute(
                name,
                params,
                parent.user_id,
                parent.session_id,
                confirm=parent.confirm,
                on_log=parent.write_log,
                parent=parent,
            )
        finally:
            parent.nested_running -= 1
        if not parent.nested_running and parent.deadline > monotonic():
            await self.slots.take(parent.user_id)
            if parent.holds_slot or parent.nested_running or parent.deadline <= monotonic():
                self.slots.give_back(parent.user_id)
            else:
                parent.holds_slot = True
        if isinstance(outcome, Err):
            parent.nested_error = outcome.error
        elif outcome.value.metadata.get("confined") is False:
            parent.metadata["confined"] = False
        return outcome

    def check_grants(self, definition: SkillDefinition) -> None:
        """What is built in, registered from code or configured gets what it declares. Others only ask."""
        if definition.source not in _ENFORCED_ELSEWHERE and not self._is_builtin(definition):
            self.permissions.check_requests(definition)

    def _is_builtin(self, definition: SkillDefinition) -> bool:
        pack = self.registry.packs.get(definition.pack or "")
        return bool(pack and pack.builtin)

    def _nest(self, entry: Entry, call: Call, parent: Call) -> None:
        name, caller = call.definition.name, parent.definition
        root = parent.root
        root.nested_total += 1
        if parent.depth >= MAX_DEPTH or root.nested_total > MAX_NESTED_CALLS:
            raise SkillLimitError(
                f"{root.definition.name} passed the limit of {MAX_NESTED_CALLS:,} nested calls, {MAX_DEPTH} "
                "deep. Look for a skill that calls itself, or do more in each call."
            )
        if parent.sealed:
            raise SkillPermissionError(f"{caller.name} cannot call other skills.")
        if parent.deadline <= monotonic():
            raise SkillTimeoutError(f"{caller.name} has ended, so it cannot call {name}.")
        call.parent, call.depth, call.lent = parent, parent.depth + 1, parent.lent
        if self._cache:
            self._cache.note_use(entry, call)
        is_bounded = caller.sandbox_level != "none" and not self._is_builtin(caller)
        bound = call.bounded_by = parent if is_bounded else parent.bounded_by
        if bound and call.definition.requires_network and not bound.definition.requires_network:
            raise SkillPermissionError(
                f"{bound.definition.name} has no network, so it cannot call {name}, which has. "
                "Set execution.requires_network in its pack.yaml."
            )

    async def _confirm(self, call: Call) -> None:
        name, ask = call.definition.name, call.confirm or self.confirm
        if ask is None:
            raise SkillConfirmationError(
                f"{name} needs confirmation. Pass --yes, or give a `confirm` callback."
            )
        answer = ask(call)
        if not (await answer if inspect.isawaitable(answer) else answer):
            raise SkillPermissionError(f"{name} did not run, because its confirmation was declined.")

    async def _through_middleware(self, entry: Entry, files: CallFiles | None, call: Call) -> Any:
        step: Next = partial(self._through_cache, entry, files)
        for middleware in reversed(self._middleware):
            step = partial(_call_with_next, middleware, step)
        return bounded(await step(call), call.definition)

    def _through_cache(self, entry: Entry, files: CallFiles | None, call: Call) -> Awaitable[Any]:
        # A remembered answer would write no file.
        if call.definition.cacheable and self._cache and not (files and (files.outputs or files.edited)):
            run = partial(self._attempts, entry, files, call)
            version = entry, frozenset(self.permissions.held_by(call.user_id))
            return self._cache.through(version, call, files.inputs if files else [], run)
        return self._attempts(entry, files, call)

    async def _attempts(self, entry: Entry, files: CallFiles | None, call: Call) -> Any:
        definition, skill, slots = call.definition, entry.skill, self.slots
        retries = 0
        while True:
            if slots.free:
                slots.free -= 1
            else:
                await slots.take(call.user_id)
            call.holds_slot = True
            call.deadline = monotonic() + definition.timeout_seconds
            if call.parent and call.parent.deadline < call.deadline:
                call.deadline = call.parent.deadline
            try:
                if self.audit:
                    self.audit.begin(entry, call, files)
                work = with_files(entry, files, call, self._run) if files else skill.run(call)
                try:
                    waiting_on = work.send(None)
                except StopIteration as done:
                    output = done.value
                else:
                    output = await finish_in_time(work, waiting_on, call)
                if files or skill.bounds_own_output:
                    return output
                if call.parent and call.parent.relays and not (self._middleware or definition.cacheable):
                    return Raw(encoded_within_limit(output, definition))
                return bounded(output, definition)
            except SkillError as error:
                if not self._may_retry(error, call, retries):
                    raise
            finally:
                call.deadline = 0.0  # A thread that outlives its call can make no further ones.
                if call.holds_slot:
                    call.holds_slot = False
                    slots.give_back(call.user_id)
            await asyncio.sleep(FIRST_RETRY_SECONDS * 2**retries)
            call.metadata = {}
            retries += 1

    async def _run(self, skill: Skill, call: Call) -> Any:
        if not call.definition.uses_cache_folder:
            return await skill.run(call)
        from skillyard.core.cache_folders import lend_cache_folder

        pack = self.registry.packs.get(call.definition.pack or "")
        async with lend_cache_folder(self._config.state_folder(), self.workspace, pack, call):
            return await skill.run(call)

    def _may_retry(self, error: SkillError, call: Call, retries: int) -> bool:
        # A nested call has had its own retries, and repeating its caller would multiply them.
        came_from_nested_call = error is call.nested_error
        out_of_time = call.parent is not None and call.parent.deadline <= monotonic()
        if isinstance(error, SkillTimeoutError) and not call.definition.idempotent:
            return False
        if isinstance(error, SkillRateError):  # From another machine, which wants a longer pause.
            return False
        return (
            error.retryable
            and retries < self._config.max_retries
            and not (came_from_nested_call or out_of_time)
        )


def _ends_the_caller(raised: BaseException) -> bool:
    if isinstance(raised, asyncio.CancelledError):
        # A skill can meet the cancellation of other work. Only that of this call's task goes on.
        task = asyncio.current_task()
        return bool(task and task.cancelling())
    return not isinstance(raised, Exception | SystemExit)


def _call_with_next(middleware: Middleware, step: Next, call: Call) -> Awaitable[Any]:
    return middleware(call, step)
