"""The only call path. Every front ends in `SkillExecutor.run`, which lists the steps in order."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from itertools import count
from time import monotonic
from typing import Any, TypeAlias

from skillyard.core.admission import Admission
from skillyard.core.attempts import Attempts
from skillyard.core.cache import ResultCache
from skillyard.core.call import CANCELLED, OK, Ending, ManagedCall, Observers
from skillyard.core.files import CallFiles
from skillyard.core.nesting import check_nested_call
from skillyard.core.outputs import bounded, reported
from skillyard.core.permissions import Permissions
from skillyard.core.registry import SkillRegistry
from skillyard.core.slots import Slots
from skillyard.sandbox.workspace import Workspace
from skillyard.sandbox.workspaces import Workspaces
from skillyard.skills.call import NO_LISTENERS, Call, Confirm, Listeners
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillConfirmationError, SkillError, SkillPermissionError
from skillyard.skills.request import OnLog, OnProgress, Request, Route
from skillyard.skills.result import Err, Ok, Outcome, SkillResult

Next: TypeAlias = Callable[[Call], Awaitable[Any]]
Middleware: TypeAlias = Callable[[Call, Next], Awaitable[Any]]


class SkillExecutor:
    """Takes each request through the same checks, runs its skill, and turns any exception into an `Err`.

    It owns the callers' permissions, the cache and the slots. It records nothing itself: `observers` do.
    """

    def __init__(
        self, registry: SkillRegistry, workspace: Workspace | None = None, confirm: Confirm | None = None
    ) -> None:
        config = registry.config
        self.registry = registry
        self.workspaces = Workspaces(config, workspace or Workspace(config))
        self.permissions = Permissions(registry.grants)
        self.confirm = confirm
        self.observers = Observers()
        self._admission = Admission(config) if config.user_limits else None
        self.slots = Slots(config)
        self._attempts = Attempts(registry, self.slots, self.observers)
        self._cache = ResultCache(registry) if config.cache_enabled else None
        self._middleware: list[Middleware] = []
        self._call_ids = count(1)

    def use(self, middleware: Middleware) -> Middleware:
        """Wrap every call. `await next(call)` gives the output or raises. The first added is outermost."""
        self._middleware.append(middleware)
        return middleware

    def execute(
        self,
        skill_name: str,
        params: dict[str, Any] | None = None,
        user_id: str | None = None,
        session_id: str | None = None,
        *,
        confirm: Confirm | None = None,
        on_progress: OnProgress | None = None,
        on_log: OnLog | None = None,
        paths_anywhere: bool = False,
        route: Route | None = None,
        earlier_results: tuple[str, ...] = (),
    ) -> Coroutine[Any, Any, Outcome]:
        """Run a skill. Every failure is an `Err`; only cancellation raises.

        `Request` explains the options.
        """
        request = Request(skill_name, params, user_id, session_id, route, paths_anywhere, earlier_results)
        return self.run(request, Listeners(confirm, on_progress, on_log))

    async def run(
        self, request: Request, listeners: Listeners = NO_LISTENERS, parent: Call | None = None
    ) -> Outcome:
        """As `execute`, for a request that is already made up, such as a stored job's."""
        started = monotonic()
        ending = Ending(request.skill, request.user_id, OK, 0.0, next(self._call_ids), None, parent)
        admitted = None
        try:
            if self._admission and not parent:
                self._admission.enter(request.user_id)
                admitted = self._admission
            call = ending.call = self._resolve(request, listeners, parent, ending.call_id)
            self._authorise(call)
            self._check_arguments(call)
            if call.definition.requires_confirmation:
                await self._confirm(call)
            output = await (self._through_middleware(call) if self._middleware else self._through_cache(call))
        except BaseException as raised:
            ending.duration_ms = (monotonic() - started) * 1000
            return Err(self._failure(ending, raised))
        finally:
            if admitted:
                admitted.leave(request.user_id)
        duration_ms = ending.duration_ms = (monotonic() - started) * 1000
        self.observers.tell_end(ending)
        name = call.definition.name
        return Ok(SkillResult(name, True, output, None, duration_ms, call.cached, call.metadata, call.id))

    def note_refusal(
        self,
        name: str | None,
        user_id: str | None,
        error: SkillError,
        status: int = 0,
        peer: str | None = None,
        is_listed: bool = True,
    ) -> None:
        """For a front that refuses a request before it becomes a call. `status` and `peer` are HTTP's."""
        ending = Ending(
            name, user_id, error.code, message=error.message, refused=True, status=status, peer=peer
        )
        ending.is_listed = is_listed
        self.observers.tell_end(ending)

    async def close(self) -> None:
        if self._cache:
            await self._cache.close()

    def check_grants(self, definition: SkillDefinition) -> None:
        """What is built in, registered from code or configured gets what it declares. Others only ask."""
        if definition.asks_for_grants and not self.registry.is_builtin(definition):
            self.permissions.check_requests(definition)

    async def is_confirmed(self, call: Call) -> bool:
        """Ask the call's own `confirm` callback, or else the executor's. With neither, it raises."""
        name, ask = call.definition.name, call.listeners.confirm or self.confirm
        if ask is None:
            raise SkillConfirmationError(
                f"{name} needs confirmation. Pass --yes, or give a `confirm` callback."
            )
        answer = ask(call)
        return bool(await answer if inspect.isawaitable(answer) else answer)

    def _resolve(
        self, request: Request, listeners: Listeners, parent: Call | None, number: int
    ) -> ManagedCall:
        entry = self.registry.resolve(request.skill)
        call = ManagedCall(entry.definition, {}, request, listeners, parent)
        call.id, call.entry, call.executor = number, entry, self
        for observer in self.observers.on_call:
            observer(call)
        return call

    def _authorise(self, call: ManagedCall) -> None:
        definition = call.definition
        if definition.permissions:
            self.permissions.check_caller(definition, call.user_id)
        if definition.requires_network or definition.environment:
            self.check_grants(definition)
        if call.parent:
            check_nested_call(call, call.parent, self.registry)
            if self._cache:
                self._cache.note_use(call.entry, call)

    def _check_arguments(self, call: ManagedCall) -> None:
        """Validate them against the skill's schema, and the paths among them against the workspace."""
        entry, request = call.entry, call.request
        call.arguments = entry.validator.prepare(request.params, call.definition.name)
        if entry.validator.names_paths or entry.skill.edits_workspace or call.definition.uses_cache_folder:
            call.files = CallFiles(entry, call)

    async def _confirm(self, call: Call) -> None:
        if not await self.is_confirmed(call):
            name = call.definition.name
            raise SkillPermissionError(f"{name} did not run, because its confirmation was declined.")

    async def _through_middleware(self, call: ManagedCall) -> Any:
        step: Next = partial(self._innermost, call)
        for middleware in reversed(self._middleware):
            step = partial(_call_with_next, middleware, step)
        return bounded(await step(call), call.definition)

    async def _innermost(self, call: ManagedCall, _passed_on: Call) -> Any:
        return await self._through_cache(call)

    def _through_cache(self, call: ManagedCall) -> Awaitable[Any]:
        files = call.files
        # A remembered answer would write no file.
        if call.definition.cacheable and self._cache and not (files and (files.outputs or files.edited)):
            version = call.entry, frozenset(self.permissions.held_by(call.user_id))
            run = partial(self._attempts.run, call, may_stay_encoded=False)
            return self._cache.through(version, call, files.inputs if files else [], run)
        return self._attempts.run(call, may_stay_encoded=not self._middleware)

    async def run_nested(self, parent: Call, name: str, params: dict[str, Any]) -> Outcome:
        """A skill's call to another, as the same user."""
        request = Request(
            name, params, parent.user_id, parent.session_id, earlier_results=parent.request.earlier_results
        )
        listeners = Listeners(parent.listeners.confirm, on_log=parent.write_log)
        attempt = parent.attempt
        outcome = await self._attempts.without_slot(parent, self.run(request, listeners, parent))
        if isinstance(outcome, Err):
            attempt.final_error = outcome.error
        elif outcome.value.metadata.get("confined") is False:
            parent.metadata["confined"] = False
        return outcome

    def _failure(self, ending: Ending, raised: BaseException) -> SkillError:
        """Tell the observers, and give the error for the caller. A cancellation is raised again."""
        if _ends_the_caller(raised):
            ending.outcome = CANCELLED
            self.observers.tell_end(ending)
            raise raised
        error = reported(raised, str(ending.skill))
        error.duration_ms, error.call_id = ending.duration_ms, ending.call_id
        ending.outcome, ending.message = error.code, error.message
        if ending.call and ending.call.change:
            error.metadata = error.metadata | dict(ending.call.change)
        has_started = ending.call is not None and ending.call.has_started
        ending.refused = error.is_refusal = not has_started and error.code not in ("failed", "timeout")
        self.observers.tell_end(ending)
        return error


def _ends_the_caller(raised: BaseException) -> bool:
    if isinstance(raised, asyncio.CancelledError):
        # A skill can meet the cancellation of other work. Only that of this call's task goes on.
        task = asyncio.current_task()
        return bool(task and task.cancelling())
    return not isinstance(raised, Exception | SystemExit)


def _call_with_next(middleware: Middleware, step: Next, call: Call) -> Awaitable[Any]:
    return middleware(call, step)
