"""A call as the executor holds it, and what the executor tells those who watch."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, Protocol

from msgspec import Struct

from skillyard.core.entry import Entry
from skillyard.core.files import CallFiles
from skillyard.core.registry import SkillRegistry
from skillyard.sandbox.workspace import Workspace
from skillyard.sandbox.workspaces import Workspaces
from skillyard.skills.call import Call
from skillyard.skills.errors import SkillPermissionError
from skillyard.skills.result import Outcome

OK, CANCELLED = "ok", "cancelled"

logger = logging.getLogger("skillyard")


class Executor(Protocol):
    """What a call needs of the `SkillExecutor` that runs it."""

    registry: SkillRegistry
    workspaces: Workspaces

    async def run_nested(self, parent: Call, name: str, params: dict[str, Any]) -> Outcome: ...


class ManagedCall(Call):
    """A call inside an executor, which knows its registry entry and can make nested calls."""

    id: int
    """Counts the executor's calls from 1. It becomes the `call_id` of the outcome."""
    entry: Entry
    executor: Executor
    files: CallFiles | None = None
    nested_changes: list[dict[str, Any]] | None = None
    """The `change` of each nested call that has left one, also if that call failed or was cancelled."""
    has_started = False
    """Whether the skill was ever run. If not, a failure was a refusal."""

    @property
    def workspace(self) -> Workspace:
        return self.executor.workspaces.of(self.user_id)

    async def outcome_of(self, name: str, params: dict[str, Any]) -> Outcome:
        nested = self.executor.run_nested(self, name, params)
        if self.loop is None:
            return await nested
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(nested, self.loop))

    async def take_turn(self, key: str, seconds: float, force: bool = False) -> float:
        from skillyard.core.turns import take_turn

        definition, folder = self.definition, self.executor.registry.config.cache_home()
        if self.sealed:
            raise SkillPermissionError(f"{definition.name} is sealed, so it cannot take turns.")
        # The built-in packs keep one rate limit for each host. No other pack may hold them up.
        owner = "" if self.executor.registry.is_builtin(definition) else definition.owner
        return await asyncio.to_thread(take_turn, folder, owner, key, seconds, force)


class Ending(Struct):
    """How a call ended, or how a request was refused before it became one."""

    skill: str | None
    """As it was asked for. Without a `call`, it is any text at all."""
    user_id: str | None
    outcome: str
    """An error's code, `ok` or `cancelled`."""
    duration_ms: float = 0.0
    call_id: int = 0
    call: ManagedCall | None = None
    parent: Call | None = None
    message: str | None = None
    """The error's. It can quote the arguments, so it is for the caller's eyes alone."""
    refused: bool = False
    """The skill never started."""
    status: int = 0
    """With `peer`, for an HTTP request that got no further than the server."""
    peer: str | None = None
    is_listed: bool = True
    """Among its user's recent calls. A stranger's request is not, and neither is one that only reads."""
    trace_id: str | None = None
    change_id: str | None = None


class Observers:
    """The functions that watch an executor: the history, the audit log, traces and metrics."""

    def __init__(self) -> None:
        self.on_call: list[Callable[[ManagedCall], None]] = []
        """A request has found its skill. Nothing has been checked yet."""
        self.on_attempt: list[Callable[[ManagedCall], None]] = []
        """The skill is about to run."""
        self.on_end: list[Callable[[Ending], None]] = []

    def tell_end(self, ending: Ending) -> None:
        if (call := ending.call) and call.change:
            ending.change_id = call.change["change_id"]
            if isinstance(caller := call.parent, ManagedCall) and not call.change.get("rolled_back"):
                caller.nested_changes = caller.nested_changes or []
                caller.nested_changes.append(dict(call.change))
        for observer in self.on_end:
            try:
                observer(ending)
            except Exception:  # The work is done, and its caller must have the answer.
                logger.exception("The end of a call could not be recorded.")
